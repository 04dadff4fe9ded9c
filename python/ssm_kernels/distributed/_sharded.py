"""Runs a recurrence on DTensors that are sharded by batch, head or time."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from .._operators import run
from ._exchange import across_ranks
from ._recurrence import Recurrence, Values

# Axes that are cut together: a dense batch's rows are its sequences, and a group serves a run of
# heads or channels.
_COMPANIONS = {"b": "seq", "seq": "b", "h": "g", "c": "g"}


def _extents(recurrence: Recurrence, tensors: Values) -> dict[str, int]:
    found: dict[str, int] = {}
    for name, tensor in tensors.items():
        axes = recurrence.axes(name)
        if len(axes) != tensor.dim():
            raise ValueError(f"'{name}' has rank {tensor.dim()}; expected [{', '.join(axes)}]")
        found |= zip(axes, tensor.shape, strict=True)
    found["seq"] = found["bounds"] - 1 if "bounds" in found else found.get("b", 1)
    return found


def _cut_axes(
    recurrence: Recurrence, sharded: dict[str, DTensor], dim: int, extents: dict[str, int]
) -> set[str]:
    """The axes that a dimension of the mesh cuts. Its first sharded tensor with time decides."""
    for name in recurrence.along_time(sharded):
        placement, ranks = sharded[name].placements[dim], sharded[name].device_mesh.size(dim)
        if not isinstance(placement, Shard):
            continue
        axis, state = recurrence.axes(name)[placement.dim], recurrence.axes(recurrence.last)
        if axis == "g":
            axis = "h" if "h" in state else "c"
        cut = {axis, _COMPANIONS.get(axis, axis)} - ({"g"} if extents.get("g", 1) == 1 else set())
        if axis != recurrence.time and not cut & set(state[:2]) - {recurrence.keys}:
            raise ValueError(f"'{name}' is sharded along '{axis}'; shard by batch, head or time")
        if "b" in cut and "bounds" in extents:
            raise ValueError(f"'{name}' is a packed batch, so it cannot be sharded along 'b'")
        if "g" in cut and extents["g"] % ranks:
            raise ValueError(f"{extents['g']} groups cannot be shared among {ranks} ranks")
        return cut
    return set()


def _placements(axes: Sequence[str], cuts: list[set[str]], other: Placement) -> list[Placement]:
    """`other` is for the dimensions that cut the call, but none of these axes."""
    places = ([axes.index(axis) for axis in cut if axis in axes] for cut in cuts)
    return [
        Shard(min(place)) if place else other if cut else Replicate()
        for place, cut in zip(places, cuts, strict=True)
    ]


def on_mesh(recurrence: Recurrence, values: Values, schedule: str | None) -> dict[str, Tensor]:
    """A plain tensor counts as replicated. With time sharded, a last state is a partial sum."""
    tensors = {name: each for name, each in values.items() if isinstance(each, Tensor)}
    sharded = {name: each for name, each in tensors.items() if isinstance(each, DTensor)}
    mesh = next(iter(sharded.values())).device_mesh
    for name, each in sharded.items():
        if each.device_mesh != mesh:
            raise ValueError(f"'{name}' is on another mesh than '{next(iter(sharded))}'")
    extents = _extents(recurrence, tensors)
    cuts = [_cut_axes(recurrence, sharded, dim, extents) for dim in range(mesh.ndim)]
    if sum(map(len, cuts)) != len(set().union(*cuts)):
        raise ValueError("two dimensions of the mesh shard one axis; flatten them into one")

    local: dict[str, Any] = dict(values)
    for name, tensor in tensors.items():
        axes = recurrence.axes(name)
        whole = sharded[name] if name in sharded else DTensor.from_local(tensor, mesh)
        placed = whole.redistribute(mesh, _placements(axes, cuts, Replicate()))
        local[name] = placed.to_local(grad_placements=_placements(axes, cuts, Partial()))

    if {recurrence.time} in cuts:
        dim, steps = cuts.index({recurrence.time}), extents[recurrence.time]
        start = min(-(steps // -mesh.size(dim)) * mesh.get_local_rank(dim), steps)
        results = across_ranks(recurrence, local, mesh.get_group(dim), start, schedule)
    else:
        results = run(recurrence.program, local, schedule)

    def join(result: Tensor, axes: Sequence[str]) -> Tensor:
        shape = torch.Size(extents.get(*each) for each in zip(axes, result.shape, strict=True))
        like = torch.empty_permuted(shape, result.dim_order(), device="meta")
        placements = _placements(axes, cuts, Partial())
        return DTensor.from_local(result, mesh, placements, shape=shape, stride=like.stride())

    return {name: join(each, recurrence.axes(name)) for name, each in results.items()}
