"""Gated DeltaNet: the delta rule with one decay a head."""

from typing import Annotated

from ssm_kernels import language as sl

Keys, Values = Annotated[sl.Value, "b t h n"], Annotated[sl.Value, "b t h p"]
Gates = Annotated[sl.Value, "b t h"]


@sl.kernel
def gated_deltanet(q: Keys, k: Keys, v: Values, g: Gates, beta: Gates):
    S = sl.state("n p", along="t")
    S *= sl.exp(g)
    S += k * beta * (v - (k * S).sum("n"))
    return (q * S).sum("n")
