"""Holds the end of a large call against the float64 reference.

A small problem is solved on the CPU, and becomes the last row's last channels at the last
steps, where a wrong carry, tail or offset shows. It starts early enough for the steps
before it to have decayed.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

import problems
import reference
from row import Row

_RUN_IN, _COMPARED = 1024, 512
# These forget slowly or never, look ahead, or have time on another axis of their outputs.
_WHOLE_LENGTH = {"chunk_decay", "rglru", "lru", "bidir", "mlstm", "viterbi"}
_FEWEST_VALUES = 512


@dataclass(frozen=True)
class Sample:
    inputs: dict[str, Tensor]
    seeds: dict[str, Tensor]
    """The outputs' gradients."""
    outputs: list[str]
    expected: dict[str, Tensor]


@dataclass(frozen=True)
class Corner:
    """The part of a row that is solved. Rows that differ only in their sizes may share it."""

    row: Row
    cut: str
    """The axes along which the whole row has more."""


def corner(row: Row) -> Corner:
    sizes = row.sizes
    # The error of a few values says little, so a short row gives more channels of its last group.
    width = max(_FEWEST_VALUES // sizes["t"], 1) if row.kernel in ("selective_scan", "ssd") else 1
    most = {"b": 1, "g": 1, "h": width, "c": max(width, 8)}
    if row.kernel in ("mixer", "mamba2_core"):  # Its norm spans a group's heads.
        most["h"] = sizes["h"]
    if row.kernel == "gated_norm":
        most["c"] = sizes["c"]
    for axis in sizes.keys() & {"h", "c"}:
        most[axis] = min(most[axis], sizes[axis] // sizes.get("g", 1))
    if row.kernel not in _WHOLE_LENGTH and not row.options.get("reverse"):
        most["t"] = _RUN_IN + _COMPARED
    small = {axis: min(size, most.get(axis, size)) for axis, size in sizes.items()}
    lengths: list[int] = []
    for length in reversed(row.lengths):
        if (room := small["t"] - sum(lengths)) > 0:
            lengths.insert(0, min(length, room))
    same = "dtype present options unwanted tied state_dtype narrow backward summed"
    settings = {name: getattr(row, name) for name in same.split()}
    cut = "".join(axis for axis in "tch" if small.get(axis) != sizes.get(axis))
    return Corner(Row("", row.kernel, small, 0, None, lengths=tuple(lengths), **settings), cut)


def solve(corner: Corner) -> Sample:
    torch.manual_seed(0)
    row = corner.row
    inputs = row.draw("cpu")
    arguments = row.arrange(inputs)
    with torch.no_grad():
        expected = reference.forward(row.kernel, arguments)
    expected = {name: each for name, each in expected.items() if name not in row.unwanted}
    outputs = [name for name in expected if name not in arguments]
    seeds = {}
    if row.backward:
        seeds = {f"d_{k}": row.seed(torch.empty(expected[k].shape)).to(row.dtype) for k in outputs}
        for name, gradient in reference.backward(row.kernel, arguments, seeds).items():
            # The other gradients sum over what lies outside the sample.
            if {"t", *corner.cut} <= set(problems.axes(row.kernel, name.removeprefix("d_"))):
                expected[name] = gradient
    for name, each in expected.items() if "t" in corner.cut else ():
        if not name.endswith("_last"):
            time = (problems.axes(row.kernel, name.removeprefix("d_")) or "bt").index("t")
            expected[name] = each.narrow(time, _RUN_IN, _COMPARED).clone()
        elif row.lengths and row.lengths[0] < _RUN_IN:
            expected[name] = each[1:]  # The first sequence has lost its start.
    return Sample(inputs, seeds, outputs, expected)


def _end(large: Tensor, small: Tensor) -> Tensor:
    return large[tuple(slice(-size, None) for size in small.shape)]


def plant(large: dict[str, Tensor], small: Mapping[str, Tensor]) -> dict[str, Tensor]:
    for name, each in small.items():
        _end(large[name], each).copy_(each)
    return large


def error(sample: Sample, results: Mapping[str, Tensor]) -> tuple[float, str]:
    """The largest error and its result's name. It is infinite if any element is not finite."""
    errors = []
    for name, result in results.items():
        if not result.isfinite().all():
            return math.inf, name
        if name in sample.expected:
            actual = _end(result, sample.expected[name]).cpu()
            expected = reference.unwrapped(name, actual, sample.expected[name])
            errors.append((reference.error(actual, expected), name))
    return max(errors)


def difference(left: Mapping[str, Tensor], right: Mapping[str, Tensor]) -> float:
    """The largest error between whole results, which must be finite."""
    return max(reference.error(left[name], each) for name, each in right.items())
