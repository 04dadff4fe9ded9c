"""Mamba-1's selective scan: each element of the state has its own decay."""

from typing import Annotated

from ssm_kernels import language as sl

Signal, Keys = Annotated[sl.Value, "b t c"], Annotated[sl.Value, "b t n"]
Rates, Channels = Annotated[sl.Value, "c n"], Annotated[sl.Value, "c"]


@sl.kernel
def mamba1(x: Signal, dt: Signal, A: Rates, B: Keys, C: Keys, D: Channels, z: Signal | None = None):
    step = sl.softplus(dt)
    h = sl.state("c n", along="t")
    h *= sl.exp(step * A)
    h += step * x * B
    y = (h * C).sum("n") + D * x
    return y if z is None else y * sl.silu(z)
