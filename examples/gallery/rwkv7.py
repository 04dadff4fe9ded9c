"""RWKV-7: a diagonal transition plus one of rank one."""

from typing import Annotated

from ssm_kernels import language as sl

Keys, Values = Annotated[sl.Value, "b t h n"], Annotated[sl.Value, "b t h p"]


@sl.kernel
def rwkv7(r: Keys, k: Keys, v: Values, w: Keys, a: Keys, b: Keys):
    S = sl.state("n p", along="t")
    S = S * sl.exp(w) + (S * a).sum("n") * b + k * v
    return (r * S).sum("n")
