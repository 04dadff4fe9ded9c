"""Rows of the convolution, the norm, and all that lies between Mamba-2's projections."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor

import families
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


def _mamba1() -> Iterator[Row]:
    dense = families.mamba1(8, 2048, 4096, "c")
    row = replace(dense, kernel="selective_scan_packed", baseline=(dense.name, 1.3))
    backwards = replace(row, name="selective/reverse", options=row.options | {"reverse": True})
    lengths = (64, 3001, 517, 1290, 96, 2222, 173, 811, 1999, 345, 3600, 218, 2048)
    sizes = row.sizes | dict(b=1, t=sum(lengths))
    for each in (backwards, replace(row, name="selective/packed", sizes=sizes, lengths=lengths)):
        yield from both_ways(each, families.floors(dense)[1], None)


def run_mamba2_core(function: Any, zxbcdt: Tensor, **weights: Tensor) -> Any:
    """Calls a `mamba_split_conv1d_scan_combined` on that row's arguments."""
    p = len(weights["rmsnorm_weight"]) // len(weights["A"])
    settings = dict(chunk_size=256, rmsnorm_eps=1e-5, headdim=p, norm_before_gate=False)
    return function(zxbcdt, **weights, **settings)


ROWS = [*_rows(), *_mamba1()]
