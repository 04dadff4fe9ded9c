"""The least host time for a call that repeats an earlier one, as each step of decoding does."""

import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor, is_grad_enabled
from torch._C._dynamo.guards import TensorGuards
from torch.autograd import Function, forward_ad
from torch.compiler import is_dynamo_compiling

from . import _operators, _parts, _residuals
from ._arguments import Value
from ._dispatch import can_launch, in_forward_mode, is_plain, is_watched
from ._invariance import Remembered
from ._launcher import Call
from ._program import Program

Buffers = tuple[Tensor | None, ...]
_MOST_FORMS, _MOST_SHAPES = 256, 16
# The places of the absent buffers, what picks the others, a check of those, and the call.
_Repeat = tuple[
    list[int], Callable[[Buffers], tuple[Any, ...]], Callable[..., bool], "Call | _Recorded"
]


class _Memory(threading.local):
    def __init__(self) -> None:
        self.calls: dict[tuple[object, ...], list[_Repeat]] = Remembered()


class Shortcut:
    """Runs a program on what `name(buffers, *settings)` makes of a function's arguments.

    That function must return the buffers in order, as they are or as views that start where
    they do. It is skipped when the tensors are laid out as an earlier call's were.

    With `trains`, that holds for calls that autograd records too. The function may then only
    expand a buffer along new last axes. `reader` serves a derivative that is given its
    residuals.
    """

    def __init__(
        self,
        program: Program,
        name: Callable[..., Mapping[str, Value]],
        *,
        trains: bool = False,
        reader: _residuals.Training | None = None,
    ) -> None:
        self._program, self._name, self._memory = program, name, _Memory()
        self._trains, self._reader = trains, reader

    def run(self, buffers: Buffers, schedule: str | None, *settings: object) -> dict[str, Tensor]:
        if is_dynamo_compiling() or is_watched():
            return self._run_slowly(self._name(buffers, *settings), schedule)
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
        is_recorded = not can_launch(values)
        if is_recorded and not (self._trains and is_plain(values) and not in_forward_mode()):
            return self._run_slowly(values, schedule)
        training = _residuals.forward_of(self._program) if is_recorded else self._reader
        saving = training.prepare(values, schedule) if training else None
        if self._reader and not saving:
            return self._run_slowly(values, schedule)
        call = saving or self._program.launcher.prepare(values, schedule)[0]
        if is_recorded:
            call = _Recorded(self._program, call, values, schedule, saves=saving is not None)
        absent = [index for index, each in enumerate(buffers) if each is None]
        given = [index for index, each in enumerate(buffers) if each is not None]
        # With one index, it would give that tensor and not a tuple.
        pick = operator.itemgetter(*given if len(given) > 1 else [slice(given[0], given[0] + 1)])
        tensors = pick(buffers)
        # torch.compile's own checks of classes, shapes, strides, types, devices and dispatch keys.
        guards = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        if len(calls) >= _MOST_FORMS:
            calls.clear()
        calls[form] = [(absent, pick, guards.check, call), *calls.get(form, ())][:_MOST_SHAPES]
        return call.run(tensors)

    def _run_slowly(self, values: Mapping[str, Value], schedule: str | None) -> dict[str, Tensor]:
        if self._reader:
            values = {name: each for name, each in values.items() if name != _residuals.NAME}
        return _operators.run(self._program, values, schedule)


class _Recorded:
    """A call that autograd records. Its derivative is a shortcut too."""

    def __init__(
        self,
        program: Program,
        call: Call,
        values: Mapping[str, Value],
        schedule: str | None,
        *,
        saves: bool,
    ) -> None:
        self.program, self.call, self.schedule = program, call, schedule
        tensors = {name: each for name, each in values.items() if isinstance(each, Tensor)}
        self._shapes = {name: each.shape for name, each in tensors.items()}
        self._gradients = [f"d_{name}" for name in tensors]
        self._unwanted = [f"d_{name}" for name, each in tensors.items() if not each.requires_grad]
        self._numbers = {k: v for k, v in values.items() if v is not None and k not in tensors}
        self._outputs = call.output_names[:-1] if saves else call.output_names
        self.kept = [name for name in self._outputs if name in program.reused_outputs]
        self.kept += [_residuals.NAME] if saves else []
        self.saves = saves
        self._backward: Shortcut | None = None

    def run(self, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        return dict(zip(self._outputs, _record(self, *tensors), strict=True))

    def _name_backward(self, buffers: Buffers) -> dict[str, Value]:
        names = *self._shapes, *self.kept, *(f"d_{k}" for k in self._outputs), *self._gradients
        values = {k: v for k, v in zip(names, buffers, strict=True) if v is not None}
        for name, shape in self._shapes.items():
            new_axes = (None,) * (len(shape) - values[name].dim())
            values[name] = values[name][(..., *new_axes)].expand(shape)
        known = self.program.derivative.signature.outputs
        return {**values, **self._numbers, **{k: None for k in self._unwanted if k in known}}

    def differentiate(self, ctx: Any, seeds: Buffers) -> list[Tensor | None]:
        if all(each is None for each in seeds):
            return [None] * len(self._gradients)
        if self._backward is None:
            reader = _residuals.backward_of(self.program.derivative) if self.saves else None
            self._backward = Shortcut(self.program.derivative, self._name_backward, reader=reader)
        saved, places = ctx.saved_tensors, _parts.places(ctx.next_functions, seeds)
        results = self._backward.run((*saved, *seeds, *places), self.schedule)
        gradients = [results.get(name) for name in self._gradients]
        for index, gradient in enumerate(gradients):
            if gradient is not None and gradient.dim() > (rank := saved[index].dim()):
                gradients[index] = gradient.sum(list(range(rank, gradient.dim())))
        return gradients


class _Repeated(Function):
    @staticmethod
    def forward(ctx: Any, recorded: _Recorded, *tensors: Tensor) -> tuple[Tensor, ...]:
        results = recorded.call.run(tensors)
        ctx.recorded = recorded
        ctx.save_for_backward(*tensors, *[results[name] for name in recorded.kept])
        ctx.set_materialize_grads(False)
        return tuple(results.values())[: -1 if recorded.saves else None]

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *ctx.recorded.differentiate(ctx, seeds)


# `Function.apply` only adds what `torch.func` needs, and none of its transforms is at work.
_record = super(Function, _Repeated).apply
