"""A rank's slice of time, and the sequences that cross its two ends."""

from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

Group = dist.ProcessGroup | None


def gather(message: Tensor, group: Group) -> Tensor:
    """Every rank's message, along a new first axis."""
    messages = message.new_empty(dist.get_world_size(group), *message.shape)
    dist.all_gather_into_tensor(messages.view(-1), message.contiguous().view(-1), group)
    return messages


def choose(flags: Tensor, chosen: Tensor, other: Tensor | None) -> Tensor:
    """For each sequence, its state in `chosen` if it is flagged, and else in `other` or zero."""
    flags = flags.reshape(-1, *[1] * (chosen.dim() - 1))
    return torch.where(flags, chosen, 0 if other is None else other)


@dataclass(frozen=True)
class Crossing:
    """The sequences with steps on both sides of one end: all rows, or at most one packed."""

    flags: Tensor
    """One for each packed sequence, or one for all rows."""
    index: Tensor | None = None
    """In a packed batch, that of the sequence, or any if there is none."""
    bounds: Tensor | None = None
    """A `cu_seqlens` for it alone."""

    def pick(self, states: Tensor) -> Tensor:
        return states if self.index is None else states.index_select(0, self.index)

    @staticmethod
    def at(position: int, bounds: Tensor) -> "Crossing":
        flags = (bounds[:-1] < position) & (bounds[1:] > position)
        found, index = flags.max(0, keepdim=True)
        return Crossing(flags, index, bounds.unfold(0, 2, 1).index_select(0, index)[0] * found)


@dataclass(frozen=True)
class Slice:
    """Nothing here waits for the device."""

    group: Group
    earlier: list[int]
    """The ranks that the recurrence passes before this one, in its order."""
    later: list[int]
    bounds: Tensor | None
    """`cu_seqlens`, counted from this rank's first step. A kernel clamps them."""
    entering: Crossing
    leaving: Crossing
    ending: Tensor
    """A flag for each sequence whose last state this rank holds."""

    @staticmethod
    def dense(device: torch.device, group: Group, reverse: bool) -> "Slice":
        earlier, later = _neighbours(group, reverse)
        entering, leaving = (
            torch.full((1,), bool(ranks), device=device) for ranks in (earlier, later)
        )
        return Slice(group, earlier, later, None, Crossing(entering), Crossing(leaving), ~leaving)

    @staticmethod
    def packed(
        bounds: Tensor, steps: int, start: int | None, group: Group, reverse: bool
    ) -> "Slice":
        if start is None:
            lengths = gather(bounds.new_full((), steps), group)
            bounds = bounds - lengths[: dist.get_rank(group)].sum(dtype=bounds.dtype)
        else:
            bounds = bounds - start
        before, after = _neighbours(group, reverse=False)
        # A sequence ends where the whole row does, at the latest.
        bounds = bounds if before else bounds.clamp(min=0)
        bounds = bounds if after else bounds.clamp(max=steps)
        first, last = Crossing.at(0, bounds), Crossing.at(steps, bounds)
        # The end of an empty sequence may lie between two ranks, and only one must take it.
        if reverse:
            ending = (bounds[:-1] >= 0) & (bounds[:-1] < steps + (not after))
            return Slice(group, after[::-1], before[::-1], bounds, last, first, ending)
        ending = (bounds[1:] >= bool(before)) & (bounds[1:] <= steps)
        return Slice(group, before, after, bounds, first, last, ending)


def _neighbours(group: Group, reverse: bool) -> tuple[list[int], list[int]]:
    rank, size = dist.get_rank(group), dist.get_world_size(group)
    if rank < 0:
        raise ValueError("this process is not in 'group'")
    before, after = list(range(rank)), list(range(rank + 1, size))
    return (after[::-1], before[::-1]) if reverse else (before, after)
