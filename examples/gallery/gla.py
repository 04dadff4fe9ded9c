"""Gated linear attention: a decay for each key."""

from typing import Annotated

from ssm_kernels import language as sl

Keys, Values = Annotated[sl.Value, "b t h n"], Annotated[sl.Value, "b t h p"]


@sl.kernel
def gla(q: Keys, k: Keys, v: Values, g: Keys, scale: float = 1.0):
    S = sl.state("n p", along="t")
    S *= sl.exp(g)
    S += k * v
    return scale * (q * S).sum("n")
