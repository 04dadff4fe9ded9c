"""Rows of the built-in scans, with the arguments that models give them."""

from dataclasses import replace

import torch

from row import BF16, COPY_BYTES_PER_US, F32, Row

# h, p, n and g in Mamba-2, Granite 4, Bamba, Nemotron and Falcon-H1.
DEPLOYED = [
    (24, 64, 128, 1),
    (128, 32, 128, 1),
    (128, 80, 128, 8),
    (64, 80, 96, 8),
    (256, 64, 256, 8),
    (24, 32, 64, 1),
    (32, 128, 256, 2),
]
# One for each element of the state at each step bounds `selective_scan`.
_EXPONENTIALS_PER_US = 3.42e6


def floors(row: Row) -> tuple[float, float]:
    """Those of forward and of forward + backward, for a dense row of the three kernels below."""
    sizes = {"g": 1} | row.sizes
    tokens = sizes["b"] * sizes["t"]
    element_us = tokens * row.dtype.itemsize / COPY_BYTES_PER_US
    if row.kernel == "linear_scan":
        return 3 * sizes["c"] * element_us, 8 * sizes["c"] * element_us
    keys = 2 * sizes["g"] * sizes["n"]
    if row.kernel == "ssd":
        moved = (2 * sizes["h"] * sizes["p"] + keys + sizes["h"]) * element_us
        return moved, moved * 420 / 94  # The GEMMs bound it, as in ssd/8x4096x32.
    inputs = (3 if "z" in row.present else 2) * sizes["c"] + keys
    busy = tokens * sizes["c"] * sizes["n"] / _EXPONENTIALS_PER_US
    forward, both = (inputs + sizes["c"]) * element_us, (3 * inputs + 2 * sizes["c"]) * element_us
    return max(forward, busy), max(both, busy * 1240 / 314)


def _floored(row: Row, axis: str) -> Row:
    """`axis` is the contiguous one."""
    return replace(row, floor=floors(row)[0], contiguous="t" if axis == "t" else None)


def linear(b: int, t: int, c: int, axis: str, dtype: torch.dtype = BF16) -> Row:
    name = f"linear/{b}x{t}x{c}/{axis}"
    return _floored(Row(name, "linear_scan", dict(b=b, t=t, c=c), 0, None, dtype), axis)


def mamba1(b: int, t: int, c: int, axis: str) -> Row:
    """Vision Mamba's call is the same."""
    name, sizes = f"selective/{b}x{t}x{c}x16/{axis}", dict(b=b, t=t, c=c, n=16)
    row = Row(name, "selective_scan", sizes, 0, None, BF16, ("D", "z", "dt_bias"))
    return _floored(replace(row, options={"dt_softplus": True}, unwanted=("h_last",)), axis)


def vmamba(b: int, t: int, c: int, axis: str) -> Row:
    """Its four directions are groups."""
    name, sizes = f"selective/{b}x{t}x{c}x1/{axis}", dict(b=b, t=t, c=c, n=1, g=4)
    row = replace(mamba1(b, t, c, axis), name=name, sizes=sizes, dtype=F32)
    return _floored(replace(row, present=("D", "dt_bias")), axis)


def ssd(name: str, b: int, t: int, heads: tuple[int, int, int, int], axis: str = "p") -> Row:
    """`heads` is h, p, n and g."""
    sizes = dict(b=b, t=t) | dict(zip("hpng", heads, strict=True))
    row = Row(name, "ssd", sizes, 0, None, BF16, ("D", "dt_bias"), {"dt_softplus": True})
    return _floored(replace(row, unwanted=("h_last",), tied={"D": "p"}), axis)


def mamba3(
    name: str, kernel: str, sizes: dict[str, int], floor: float, target: float | None
) -> Row:
    """With `D` and `z`. At rank 1 it is the SISO model."""
    sizes = sizes | dict(p=64, n=128, g=1, m=32)
    lasts = {"mimo_forward": ("h_last", "k_last"), "mamba3_step": ()}
    unwanted = lasts.get(kernel, ("angle_last", "h_last", "k_last", "v_last"))
    row = Row(name, kernel, sizes, floor, target, BF16, ("z", "D"), unwanted=unwanted)
    if sizes["r"] == 1:
        return replace(row, options={"adjacent_pairs": True})
    return replace(row, present=("z", "D", "mimo_v", "mimo_o", "mimo_z"))
