"""Holds the end of a large call against the float64 reference.

A small problem is solved on the CPU, and becomes the last row's last channels at the last
steps, where a wrong carry, tail or offset shows. It starts early enough for the steps
before it to have decayed.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

import problems
import reference
from rows import Row

_RUN_IN, _COMPARED = 1024, 512
_MOST = {"b": 1, "g": 1, "h": 1, "c": 8, "t": _RUN_IN + _COMPARED}


@dataclass(frozen=True)
class Sample:
    inputs: dict[str, Tensor]
    seeds: dict[str, Tensor]
    """The outputs' gradients."""
    outputs: list[str]
    expected: dict[str, Tensor]


def solve(row: Row) -> Sample:
    torch.manual_seed(0)
    most = _MOST | ({"t": row.sizes["t"]} if row.kernel == "chunk_decay" else {})
    small = replace(
        row, sizes={k: min(v, most.get(k, v)) for k, v in row.sizes.items()}, lengths=()
    )
    inputs = small.draw("cpu")
    arguments = small.arrange(inputs)
    with torch.no_grad():
        expected = reference.forward(row.kernel, arguments)
    expected = {name: each for name, each in expected.items() if name not in row.unwanted}
    outputs = [name for name in expected if name not in arguments]
    seeds = {}
    if row.backward:
        seeds = {f"d_{name}": torch.randn(expected[name].shape).to(row.dtype) for name in outputs}
        for name, gradient in reference.backward(row.kernel, arguments, seeds).items():
            axes = set(problems.axes(row.kernel, name.removeprefix("d_")))
            # The other gradients sum over what lies outside the sample.
            if "t" in axes and axes & set("ch"):
                expected[name] = gradient
    if small.sizes.get("t") != row.sizes.get("t"):
        for name, each in expected.items():
            time = (problems.axes(row.kernel, name.removeprefix("d_")) or "bt").index("t")
            expected[name] = each.narrow(time, _RUN_IN, _COMPARED).clone()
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
