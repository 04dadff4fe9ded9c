"""Rows of the convolution, the norm, and all that lies between Mamba-2's projections."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor

from row import BF16, Row, both_ways


def _rows() -> Iterator[Row]:
    tokens = dict(b=8, t=4096)
    conv = Row("conv/8x4096x4352", "causal_conv", tokens | dict(c=4352, w=4), 187, 200, BF16)
    conv = replace(conv, present=("bias",), options={"silu": True}, unwanted=("x_last",))
    yield from both_ways(replace(conv, narrow=("weight", "bias")), 468, 560)
    norm = Row("norm/8x4096x4096", "gated_norm", tokens | dict(g=1, c=4096), 264, 275, BF16)
    yield from both_ways(replace(norm, present=("z",), narrow=("weight",)), 704, 800)
    heads = dict(h=64, p=64, n=128, g=1, w=4)
    core = Row("core/mamba2/8x4096x64", "mamba2_core", tokens | heads, 634, 650, BF16)
    narrow = "conv1d_weight", "conv1d_bias", "rmsnorm_weight"
    yield from both_ways(replace(core, narrow=narrow), 1633, 2800)


def run_mamba2_core(function: Any, zxbcdt: Tensor, **weights: Tensor) -> Any:
    """Calls a `mamba_split_conv1d_scan_combined` on that row's arguments."""
    p = len(weights["rmsnorm_weight"]) // len(weights["A"])
    settings = dict(chunk_size=256, rmsnorm_eps=1e-5, headdim=p, norm_before_gate=False)
    return function(zxbcdt, **weights, **settings)


ROWS = list(_rows())
