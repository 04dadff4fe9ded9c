"""Runs a recurrence across ranks: summarize the slice, gather the summaries, and finish.

The backward mirrors that. A rank finds the gradient of its first state alone, gathers those, and
adds what the later ranks send to the gradient of its last state. One plain backward follows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.function import once_differentiable

from .._operators import run
from ._recurrence import Recurrence, Values
from ._slices import Group, Slice, choose, gather


@dataclass(frozen=True)
class _Chain:
    """The ranks on one side of this one, in the order in which a state comes through them."""

    recurrence: Recurrence
    slice: Slice
    ranks: list[int]
    transitions: Tensor
    """Theirs, in the order of their numbers."""
    passes: Tensor | None
    """For every rank, whether one sequence spans its slice. In a dense batch it always does."""

    def fold(self, offsets: Tensor) -> Tensor:
        """What reaches this rank, from every rank's offset."""
        if not self.ranks:
            return torch.zeros_like(offsets[0])
        passes = None if self.passes is None else _of(self.ranks, self.passes)
        descending = self.ranks[0] > self.ranks[-1]
        own = _of(self.ranks, offsets)
        return self.recurrence.fold(self.transitions, own, passes, descending)[1]


def _of(ranks: Sequence[int], gathered: Tensor) -> Tensor:
    return gathered.narrow(0, min(ranks, default=0), len(ranks))


def _find_slice(recurrence: Recurrence, values: Values, group: Group, start: int | None) -> Slice:
    name, axis = next(iter(recurrence.along_time(values).items()), (None, 0))
    if name is None:
        raise TypeError(f"no tensor with the axis '{recurrence.time}' is given")
    timed, axes, bounds = values[name], recurrence.axes(name), values.get(recurrence.bounds)
    if timed.dim() != len(axes):
        raise ValueError(f"'{name}' has rank {timed.dim()}; expected [{', '.join(axes)}]")
    if bounds is None:
        return Slice.dense(timed.device, group, recurrence.reverse)
    if not isinstance(bounds, Tensor) or bounds.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"'{recurrence.bounds}' must be a tensor of int32 or int64")
    if bounds.dim() != 1 or len(bounds) < 2:
        raise ValueError(f"'{recurrence.bounds}' must hold the bounds of at least one sequence")
    if bounds.device != timed.device:
        raise ValueError(f"'{recurrence.bounds}' is on {bounds.device}; expected {timed.device}")
    initial = values.get(recurrence.initial)
    if isinstance(initial, Tensor) and initial.shape[:1] != (len(bounds) - 1,):
        raise ValueError(
            f"'{recurrence.initial}' has the shape {list(initial.shape)}, but"
            f" '{recurrence.bounds}' has {len(bounds) - 1} sequences"
        )
    return Slice.packed(bounds, timed.shape[axis], start, group, recurrence.reverse)


@torch.no_grad()
def _exchange(recurrence: Recurrence, values: Values, part: Slice) -> tuple[Tensor, _Chain]:
    """The state that enters this rank, and the chain that its gradient will come back along."""
    leaving, values = part.leaving, dict(values)
    passes = (part.entering.flags & leaving.flags).any(0, keepdim=True)
    if leaving.bounds is not None:
        values[recurrence.bounds] = leaving.bounds
    if isinstance(initial := values.get(recurrence.initial), Tensor):
        values[recurrence.initial] = choose(~passes, leaving.pick(initial), None)
    parts = [*recurrence.summarize(values), passes]
    messages = gather(torch.cat([each.flatten().float() for each in parts]), part.group)
    sizes = [each.numel() for each in parts]
    transitions, offsets, flags = (
        message.reshape(len(messages), *each.shape)
        for message, each in zip(messages.split_with_sizes(sizes, 1), parts, strict=True)
    )
    spanned = None if part.bounds is None else flags[:, 0].bool()
    state = _Chain(recurrence, part, part.earlier, _of(part.earlier, transitions), spanned).fold(
        offsets
    )
    # A copy, so that the backward does not keep all the messages.
    kept = recurrence.transposed(_of(part.later, transitions).clone())
    return state, _Chain(recurrence, part, part.later[::-1], kept, spanned)


class _Mirror(torch.autograd.Function):
    """The identity on a call's outputs. Its backward brings in the later ranks' gradients."""

    @staticmethod
    def forward(
        ctx: Any, chain: _Chain, values: Values, names: list[str], *outputs: Tensor
    ) -> tuple[Tensor, ...]:
        tensors = {name: each for name, each in values.items() if isinstance(each, Tensor)}
        ctx.chain, ctx.names, ctx.tensors = chain, names, list(tensors)
        ctx.settings = {name: each for name, each in values.items() if name not in tensors}
        ctx.save_for_backward(*tensors.values())
        ctx.set_materialize_grads(False)
        return tuple(each.detach() for each in outputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        chain: _Chain = ctx.chain
        recurrence, entering = chain.recurrence, chain.slice.entering
        values = ctx.settings | dict(zip(ctx.tensors, ctx.saved_tensors, strict=True))
        seeds = {k: v for k, v in zip(ctx.names, gradients, strict=True) if v is not None}
        own = seeds.get(recurrence.last)

        values[recurrence.initial] = entering.pick(values[recurrence.initial])
        if entering.bounds is not None:
            values[recurrence.bounds] = entering.bounds
        picked = seeds if own is None else seeds | {recurrence.last: entering.pick(own)}
        offsets = gather(recurrence.initial_gradient(values, picked).float(), chain.slice.group)
        received = chain.fold(offsets)
        # A sequence that goes on has no last state here, so `own` is zero for it.
        seeds[recurrence.last] = choose(chain.slice.leaving.flags, received, own)
        return None, None, None, *map(seeds.get, ctx.names)


def across_ranks(
    recurrence: Recurrence, values: Values, group: Group, start: int | None, schedule: str | None
) -> dict[str, Tensor]:
    """The kernel's outputs on this rank's slice. A last state is zero unless it ends here."""
    if values.get(recurrence.last) is not None:
        raise TypeError(f"'{recurrence.last}' cannot be written into the caller's tensor")
    if start is not None and not isinstance(start, int):
        raise TypeError(f"'start' must be an int, not {type(start).__name__}")
    part = _find_slice(recurrence, values, group, start)
    recurrence.check(values)
    wants_last = recurrence.last not in values
    if dist.get_world_size(group) == 1:
        local = {} if part.bounds is None else {recurrence.bounds: part.bounds}
        return run(recurrence.program, {**values, **local}, schedule)

    values = {name: each for name, each in values.items() if name != recurrence.last}
    state, chain = _exchange(recurrence, values, part)
    initial = values.get(recurrence.initial)
    values[recurrence.initial] = choose(part.entering.flags, state, initial)
    if part.bounds is not None:
        values[recurrence.bounds] = part.bounds
    results = run(recurrence.program, values, schedule)
    if followed := {name: each for name, each in results.items() if each.requires_grad}:
        mirrored = _Mirror.apply(chain, values, list(followed), *followed.values())
        results |= zip(followed, mirrored, strict=True)
    last = results.pop(recurrence.last)
    return results | ({recurrence.last: choose(part.ending, last, None)} if wants_last else {})
