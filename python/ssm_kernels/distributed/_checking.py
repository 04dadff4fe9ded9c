"""Refuses a user's kernel that its state does not sum up, which would give wrong values."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from .._operators import run
from ._recurrence import Recurrence, Values

_STEPS = 4
"""Few, so that the first state has not decayed."""
_TOLERANCE = 0.05


@dataclass(frozen=True)
class CheckedRecurrence(Recurrence):
    """It tries its summary in the first call that has enough steps."""

    _has_passed: list[bool] = field(default_factory=lambda: [False])

    def __post_init__(self) -> None:
        _check_names(self)

    def check(self, values: Values) -> None:
        self._has_passed[0] = self._has_passed[0] or _check_summary(self, values)


def _check_names(recurrence: Recurrence) -> None:
    signature, state = recurrence.program.signature, recurrence.axes(recurrence.last)
    if signature.in_place:
        raise ValueError(f"{signature.name} updates '{signature.in_place[0]}' in place")
    if recurrence.last not in signature.outputs:
        raise ValueError(f"{signature.name} has no output '{recurrence.last}'")
    if recurrence.initial in signature.outputs or recurrence.axes(recurrence.initial) != state:
        raise ValueError(
            f"{signature.name} has no input '{recurrence.initial}'[{', '.join(state)}]"
        )
    if not state or recurrence.time in state:
        raise ValueError(f"'{recurrence.last}' needs an axis, and cannot have '{recurrence.time}'")
    for axis in (recurrence.keys, recurrence.values):
        if axis is not None and axis not in state[1:]:
            raise ValueError(f"'{axis}' is not an axis of '{recurrence.last}' after its first")
    if recurrence.values is not None and recurrence.keys in (None, recurrence.values):
        raise ValueError("'values' needs another axis as 'keys'")


@torch.no_grad()
def _check_summary(recurrence: Recurrence, values: Values) -> bool:
    """Holds a few steps against their two halves. Returns whether there were enough steps."""
    timed, name = recurrence.along_time(values), recurrence.program.signature.name
    if not timed or any(values[k].shape[axis:][:1] < (_STEPS,) for k, axis in timed.items()):
        return False
    left_out = recurrence.bounds, recurrence.initial, recurrence.last
    values = {k: v for k, v in values.items() if k not in left_out}

    def steps(first: int, count: int) -> Values:
        first = _STEPS - first - count if recurrence.reverse else first
        return {**values, **{k: values[k].narrow(v, first, count) for k, v in timed.items()}}

    half = _STEPS // 2
    transition, offset = recurrence.summarize(steps(0, half))
    state = torch.arange(offset.numel(), device=offset.device).sin().reshape(offset.shape)
    whole = run(recurrence.program, {**steps(0, _STEPS), recurrence.initial: state}, None)
    middle = recurrence.advance(state, transition.float(), offset.float())
    rest = run(recurrence.program, {**steps(half, half), recurrence.initial: middle}, None)
    for output, expected in whole.items():
        if recurrence.time in (axes := recurrence.axes(output)):
            first = 0 if recurrence.reverse else half
            expected = expected.narrow(axes.index(recurrence.time), first, half)
        elif output != recurrence.last:
            raise ValueError(f"'{output}' lacks the axis '{recurrence.time}'; pass it as None")
        if _differ(rest[output], expected):
            raise ValueError(
                f"{name} cannot be split: '{output}' changes when it restarts from"
                f" '{recurrence.initial}'. The steps must be affine in that state, mix it only"
                " along 'keys', and read no other step"
            )
    return True


def _differ(actual: Tensor, expected: Tensor) -> bool:
    return bool((actual - expected).float().norm() > _TOLERANCE * expected.float().norm())
