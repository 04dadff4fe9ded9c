"""A forward that saves its checkpoints, and the backward that reads them.

Where one cannot serve a call, autograd takes the plain kernel.
"""

import contextlib
import functools
import os
from collections.abc import Mapping

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from ._arguments import Arguments, Layout, Value, common_device
from ._launcher import EMULATED_ARCH, Call, Launcher
from ._library import CompileError, MissingVariantError
from ._program import Program
from ._source import INTERPRETER, Source, device_arch

NAME = "residuals"
_MOST_REFUSALS = 4096


class Training:
    """One direction of a program, with the parameter `residuals`."""

    def __init__(self, program: Program) -> None:
        self.source = Source(
            program.text, program.path, backward=program.is_backward, residuals=True
        )
        self._launcher = Launcher(self.source, program.arch)
        self._refused: set[tuple[object, ...]] = set()

    def build(
        self, values: Mapping[str, Value | Layout], arch: str, schedule: str | None, *, on_gpu: bool
    ) -> dict[str, Layout]:
        """Compiles the variant for such a call, and gives the layouts of its outputs."""
        arguments = Arguments(self.source.signature, values)
        variant = self.source.variant(arguments)
        return arguments.outputs(self.source.kernel(variant, arch, schedule, on_gpu=on_gpu))

    def prepare(self, values: Mapping[str, Value], schedule: str | None) -> Call | None:
        # Asking the compiler again would take longer than a small call does.
        key = (schedule, *values, *map(_describe, values.values())) if self._refused else None
        if key in self._refused:
            return None
        try:
            return self._launcher.prepare(values, schedule)[0]
        except (ValueError, MissingVariantError):
            # If the call itself is at fault, the plain kernel says so.
            if len(self._refused) >= _MOST_REFUSALS:
                self._refused.clear()
            self._refused.add((schedule, *values, *map(_describe, values.values())))
            return None

    def run(self, values: Mapping[str, Value], schedule: str | None) -> dict[str, Tensor] | None:
        call = self.prepare(values, schedule)
        if call is None:
            return None
        return call.run([each for each in values.values() if isinstance(each, Tensor)])


def _describe(value: Value) -> object:
    return (value.shape, value.dtype, value.device) if isinstance(value, Tensor) else value


@functools.cache
def _training(program: Program) -> Training | None:
    try:
        return None if program.arch == INTERPRETER else Training(program)
    except CompileError:
        return None


def forward_of(program: Program) -> Training | None:
    is_wanted = not program.is_backward and os.environ.get("SSM_RESIDUALS") != "0"
    return _training(program) if is_wanted else None


def backward_of(derivative: Program) -> Training | None:
    return _training(derivative)


def differentiate(
    derivative: Program, values: Mapping[str, Value], residuals: Tensor, schedule: str | None
) -> dict[str, Tensor]:
    training = backward_of(derivative)
    results = training.run({**values, NAME: residuals}, schedule) if training else None
    return derivative.launcher.run(values, schedule) if results is None else results


def shape_for(
    program: Program, values: Mapping[str, Value], schedule: str | None
) -> list[int] | None:
    """The shape of a traced call's residuals. A graph with symbolic sizes goes without."""
    training = forward_of(program)
    if not training or torch._C._are_functorch_transforms_active():
        return None
    described: dict[str, Value | Layout] = dict(values)
    for name, each in values.items():
        numbers = (*each.shape, *each.stride()) if isinstance(each, Tensor) else (each,)
        if any(isinstance(number, (torch.SymInt, torch.SymFloat)) for number in numbers):
            return None
        if isinstance(each, Tensor):
            if type(each) not in (Tensor, torch.nn.Parameter, FakeTensor, FunctionalTensor):
                return None
            described[name] = Layout(tuple(each.shape), each.stride(), each.dtype)
    try:
        device = common_device(values)
        on_gpu = device.type == "cuda"
        arch = program.arch or (device_arch(device.index) if on_gpu else EMULATED_ARCH)
        return list(training.build(described, arch, schedule, on_gpu=on_gpu)[NAME].shape)
    except (TypeError, ValueError, RuntimeError):
        return None


def save(
    program: Program, values: Mapping[str, Value], schedule: str | None, shape: list[int]
) -> dict[str, Tensor]:
    """Runs the forward for a graph that expects residuals of that shape."""
    training = _training(program)
    results = training.run(values, schedule) if training else None
    if results is None or list(results[NAME].shape) != shape:
        raise RuntimeError(
            f"this graph was compiled for other residuals of {program.signature.name}; compile it"
            " again, or set SSM_RESIDUALS=0"
        )
    return results


def precompile(
    program: Program, values: Mapping[str, Value], arch: str, schedule: str | None
) -> None:
    """Compiles both directions, for a dense gradient of every output."""
    read = {
        name: each
        for name, each in values.items()
        if isinstance(each, Tensor) and name not in program.signature.written
    }
    if not any(each.requires_grad for each in read.values()):
        return
    forward = forward_of(program)
    if not forward:
        return
    with contextlib.suppress(CompileError):
        outputs = forward.build(values, arch, schedule, on_gpu=True)
        backward = backward_of(program.derivative)
        assert backward
        given: dict[str, Value | Layout] = {k: v for k, v in values.items() if v is not None}
        given |= {f"d_{name}": None for name, each in read.items() if not each.requires_grad}
        given |= {f"d_{name}": each for name, each in outputs.items()} | outputs
        known = backward.source.signature.parameters
        given = {name: each for name, each in given.items() if name in known}
        backward.build(given, arch, schedule, on_gpu=True)
