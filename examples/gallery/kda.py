"""Kimi Delta Attention: the delta rule with a decay for each key."""

from typing import Annotated

from ssm_kernels import language as sl

Keys, Values = Annotated[sl.Value, "b t h n"], Annotated[sl.Value, "b t h p"]


@sl.kernel
def kda(q: Keys, k: Keys, v: Values, g: Keys, beta: Annotated[sl.Value, "b t h"]):
    S = sl.state("n p", along="t")
    S *= sl.exp(g)
    S += k * beta * (v - (k * S).sum("n"))
    return (q * S).sum("n")
