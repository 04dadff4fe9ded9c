"""The least host time for a call that repeats an earlier one, as each step of decoding does."""

import operator
import threading
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, is_grad_enabled
from torch._C._dynamo.guards import TensorGuards
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from . import _operators
from ._arguments import Value
from ._dispatch import can_launch, is_watched
from ._launcher import Call
from ._program import Program

Buffers = tuple[Tensor | None, ...]
_MOST_FORMS, _MOST_SHAPES = 256, 16
# The places of the absent buffers, what picks the others, a check of those, and the call.
_Repeat = tuple[list[int], Callable[[Buffers], tuple[Any, ...]], Callable[..., bool], Call]


class _Memory(threading.local):
    def __init__(self) -> None:
        self.calls: dict[tuple[object, ...], list[_Repeat]] = {}


class Shortcut:
    """Runs a program on what `name(buffers, *settings)` makes of a function's arguments.

    That function must return the buffers in order, as they are or as views that start where
    they do. It is skipped when the tensors are laid out as an earlier call's were.
    """

    def __init__(self, program: Program, name: Callable[..., Mapping[str, Value]]) -> None:
        self._program, self._name, self._memory = program, name, _Memory()

    def run(self, buffers: Buffers, schedule: str | None, *settings: object) -> dict[str, Tensor]:
        if is_dynamo_compiling() or is_watched():
            return _operators.run(self._program, self._name(buffers, *settings), schedule)
        form = schedule, is_grad_enabled(), forward_ad._current_level, settings
        calls = self._memory.calls
        for absent, pick, check, call in calls.get(form, ()):
            for index in absent:
                if buffers[index] is not None:
                    break
            else:
                picked = pick(buffers)
                if check(*picked):
                    return call.run(picked)

        values = self._name(buffers, *settings)
        if not can_launch(values):
            return _operators.run(self._program, values, schedule)
        call, _ = self._program.launcher.prepare(values, schedule)
        absent = [index for index, each in enumerate(buffers) if each is None]
        pick = operator.itemgetter(*(i for i, each in enumerate(buffers) if each is not None))
        tensors = pick(buffers)
        # torch.compile's own checks of classes, shapes, strides, types, devices and dispatch keys.
        guards = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        if len(calls) >= _MOST_FORMS:
            calls.clear()
        calls[form] = [(absent, pick, guards.check, call), *calls.get(form, ())][:_MOST_SHAPES]
        return call.run(tensors)
