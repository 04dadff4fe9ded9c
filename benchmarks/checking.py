"""Holds a slice of a large call against the float64 reference.

The slice is the last row's last channels at its last steps, where a wrong carry, tail or
offset shows. The reference starts early enough for the steps before it to have decayed.
"""

import math

from torch import Tensor

import problems
import reference
from rows import Row

MAIN_OUTPUT = {
    "linear_scan": ("h", "btc"),
    "selective_states": ("h", "btcn"),
    "selective_scan": ("y", "btc"),
    "state_update": ("y", "bthp"),
    "chunk_decay": ("segsum", "bh"),
    "mimo_forward": ("y", "bthp"),
}
_RUN_IN, _COMPARED = 1024, 512
_KEPT = {"b": 1, "S": 1, "K": 1, "g": 1, "h": 1, "c": 8, "t": _RUN_IN + _COMPARED}


def _cut(tensor: Tensor, axes: str) -> Tensor:
    index = tuple(slice(-_KEPT[axis] if axis in _KEPT else None, None) for axis in axes)
    return tensor.detach()[index].to("cpu", copy=True)


def cut_inputs(row: Row, arguments: problems.Arguments) -> problems.Arguments:
    """The slice's inputs. Take them before the call, which may change some in place."""
    cut = {name: each for name, each in arguments.items() if name != "slots"}
    for name, each in cut.items():
        if isinstance(each, Tensor):
            axes = "bt" if name == "parents" else problems.axes(row.kernel, name)
            cut[name] = _cut(each, axes.removesuffix("t") if row.kernel == "chunk_decay" else axes)
    return cut


def error(
    row: Row, inputs: problems.Arguments, results: dict[str, Tensor], seed: Tensor | None
) -> float:
    """The largest error in the slice, or infinity if any result is not finite anywhere."""
    if not all(each.isfinite().all() for each in results.values()):
        return math.inf
    name, axes = MAIN_OUTPUT[row.kernel]
    expected = {name: reference.forward(row.kernel, inputs)[name]}
    if seed is not None:
        gradients = reference.backward(row.kernel, inputs, {f"d_{name}": _cut(seed, axes)})
        # The other gradients sum over what lies outside the slice.
        expected |= {k: v for k, v in gradients.items() if problems.axes(row.kernel, k[2:]) == axes}
    first = _RUN_IN if "t" in axes and row.sizes["t"] > _KEPT["t"] else 0
    return max(
        reference.error(_cut(results[key], axes)[:, first:], each[:, first:])
        for key, each in expected.items()
    )
