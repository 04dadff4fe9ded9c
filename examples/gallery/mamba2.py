"""Mamba-2: one decay a head, and groups of heads that share B and C."""

from typing import Annotated

from ssm_kernels import language as sl

Values, Keys = Annotated[sl.Value, "b t h p"], Annotated[sl.Value, "b t g n"]
Gates, Heads = Annotated[sl.Value, "b t h"], Annotated[sl.Value, "h"]


@sl.kernel(factors={"h": "g j"})
def mamba2(x: Values, dt: Gates, A: Heads, B: Keys, C: Keys, D: Heads, dt_bias: Heads):
    step = sl.softplus(dt + dt_bias)
    S = sl.state("p n", along="t")
    S *= sl.exp(step * A)
    S += step * x * B
    return (S * C).sum("n") + D * x
