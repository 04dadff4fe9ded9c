"""A forward that saves its checkpoints, and the backward that reads them.

Each gives None where it cannot serve a call, and autograd then takes the plain kernel.
"""

import contextlib
import functools
import os
from collections.abc import Mapping

from torch import Tensor

from ._arguments import Arguments, Layout, Value
from ._launcher import Call, Launcher
from ._library import CompileError
from ._program import Program
from ._source import INTERPRETER, Source

NAME = "residuals"
_MOST_REFUSALS = 4096


class Training:
    """One direction of a program, with the parameter `residuals`."""

    def __init__(self, program: Program, *, backward: bool) -> None:
        self.source = Source(program.text, program.path, backward=backward, residuals=True)
        self._launcher = Launcher(self.source, program.arch)
        self._refused: set[tuple[object, ...]] = set()

    def prepare(self, values: Mapping[str, Value], schedule: str | None) -> Call | None:
        # Asking the compiler again would take longer than a small call does.
        key = (schedule, *values, *map(_describe, values.values())) if self._refused else None
        if key in self._refused:
            return None
        try:
            return self._launcher.prepare(values, schedule)[0]
        except ValueError:
            # If the call itself is at fault, the plain kernel says so.
            if len(self._refused) >= _MOST_REFUSALS:
                self._refused.clear()
            self._refused.add((schedule, *values, *map(_describe, values.values())))
            return None

    def run(self, values: Mapping[str, Value], schedule: str | None) -> dict[str, Tensor] | None:
        call = self.prepare(values, schedule)
        return call and call.run([each for each in values.values() if isinstance(each, Tensor)])


def _describe(value: Value) -> object:
    return (value.shape, value.dtype, value.device) if isinstance(value, Tensor) else value


@functools.cache
def _pair(program: Program) -> tuple[Training, Training] | None:
    if program.arch == INTERPRETER or program.is_backward:
        return None
    try:
        return Training(program, backward=False), Training(program, backward=True)
    except CompileError:
        return None


def forward_of(program: Program) -> Training | None:
    pair = _pair(program) if os.environ.get("SSM_RESIDUALS") != "0" else None
    return pair[0] if pair else None


def backward_of(program: Program) -> Training | None:
    pair = _pair(program)
    return pair[1] if pair else None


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
    forward, backward = forward_of(program), backward_of(program)
    if not forward or not backward:
        return

    def build(source: Source, given: Mapping[str, Value | Layout]) -> dict[str, Layout]:
        arguments = Arguments(source.signature, given)
        kernel = source.kernel(source.variant(arguments), arch, schedule, on_gpu=True)
        return arguments.outputs(kernel)

    with contextlib.suppress(CompileError):
        outputs = build(forward.source, values)
        given: dict[str, Value | Layout] = {k: v for k, v in values.items() if v is not None}
        given |= {f"d_{name}": None for name, each in read.items() if not each.requires_grad}
        given |= {f"d_{name}": each for name, each in outputs.items()} | outputs
        known = backward.source.signature.parameters
        build(backward.source, {name: each for name, each in given.items() if name in known})
