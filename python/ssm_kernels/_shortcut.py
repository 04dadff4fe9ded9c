"""The least host time for a call that repeats an earlier one, as each step of decoding does."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo.guards import TensorGuards
from torch.autograd import forward_ad

from . import _operators
from ._arguments import Value
from ._launcher import Call
from ._program import Program

Buffers = tuple[Tensor | None, ...]
_MOST_FORMS, _MOST_SHAPES = 256, 16


class _Memory(threading.local):
    def __init__(self) -> None:
        self.calls: dict[tuple[object, ...], list[tuple[Any, Call]]] = {}


class Shortcut:
    """Runs a program on what `name(buffers, *settings)` makes of a function's arguments.

    That function must return the buffers in order, as they are or as views that start where
    they do. It is skipped when the tensors are laid out as an earlier call's were.
    """

    def __init__(self, program: Program, name: Callable[..., Mapping[str, Value]]) -> None:
        self._program, self._name, self._memory = program, name, _Memory()

    def run(self, buffers: Buffers, schedule: str | None, *settings: object) -> dict[str, Tensor]:
        if torch.compiler.is_compiling():
            return _operators.run(self._program, self._name(buffers, *settings), schedule)
        tensors = [each for each in buffers if each is not None]
        modes = torch.is_grad_enabled(), forward_ad._current_level
        form = (schedule, modes, settings, *map(type, buffers))
        calls = self._memory.calls
        # These are torch.compile's own checks of shapes, strides, types, devices and modes.
        for guards, call in calls.get(form, ()):
            if guards.check(*tensors):
                return call.run(tensors)

        values = self._name(buffers, *settings)
        if not _operators.can_launch(values):
            return _operators.run(self._program, values, schedule)
        call, _ = self._program.launcher.prepare(values, schedule)
        guards = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        if len(calls) >= _MOST_FORMS:
            calls.clear()
        calls[form] = [(guards, call), *calls.get(form, ())][:_MOST_SHAPES]
        return call.run(tensors)
