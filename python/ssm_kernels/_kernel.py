"""A kernel file as a function of tensors."""

import os
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from . import _built_in, _first_release, _operators, _residuals
from ._arguments import Arguments, Value, check_words
from ._launcher import Call
from ._program import Program, program


@dataclass(frozen=True)
class Plan:
    """What a call would do."""

    variant: str
    """The `name=value` words that `ssm-compile` takes with `-D`."""
    schedule: str
    workspace_size: int
    """In bytes."""
    general: bool = False
    """Whether the strides or addresses suit only the slow candidate that takes any."""
    microseconds: float = 0.0
    """The time that the cost model expects on the GPU, or 0 if there is no estimate."""


class Kernel:
    """What `load` returns."""

    def __init__(self, program: Program, schedule: str | None) -> None:
        self._program, self._schedule = program, schedule
        _operators.define_mutating(len(program.signature.outputs))
        _first_release.define_mutating(len(program.signature.outputs))

    def __reduce__(self) -> tuple[object, ...]:
        """Another process must run `__init__` too, for its operator."""
        return Kernel, (self._program, self._schedule)

    def __repr__(self) -> str:
        return f"<ssm kernel {self._program.signature.name}({', '.join(self.parameters)})>"

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the inputs, outputs and options."""
        return tuple(self._program.signature.parameters)

    def __call__(self, /, **arguments: Value) -> dict[str, Tensor]:
        """Runs the kernel, and returns its outputs by name.

        Arguments have the names that the kernel file gives them. An output is allocated,
        unless it is passed too: as a tensor to write into, or as None if it is not wanted.
        """
        return _operators.run(self._program, arguments, self._schedule)

    @property
    def backward(self) -> "Kernel":
        """The derivative, which autograd calls.

        It takes the same inputs and `d_<output>`, and returns `d_<input>`.
        """
        return Kernel(self._program.derivative, self._schedule)

    def plan(self, /, **arguments: Value) -> Plan:
        """What the same call would do. It compiles the variant, but runs nothing."""
        call = Call(self._program.source, arguments, self._program.arch, self._schedule)
        return Plan(
            call.variant, call.schedule, call.workspace_size, call.general, call.microseconds
        )

    def compile(self, arch: str, /, **arguments: Value) -> str:
        """Puts the variant for such a call on a GPU into the disk cache, and names it.

        It needs no GPU, and the tensors may be on any device, `meta` included. If one requires a
        gradient, the two variants that autograd would call with residuals are compiled too.
        """
        _residuals.precompile(self._program, arguments, arch, self._schedule)
        source = self._program.source
        variant = source.variant(Arguments(source.signature, arguments))
        source.kernel(variant, arch, self._schedule, on_gpu=True)
        return variant


def load(
    path: str | os.PathLike[str], *, schedule: str | None = None, arch: str | None = None
) -> Kernel:
    """Reads a kernel file. A name such as "selective_scan" stands for a built-in one.

    `schedule` pins the schedule, in the words of `ssm-compile --schedule`. `arch` is the
    architecture to compile for, or "interpreter"; by default it is $SSM_ARCH, or else the
    card's own, and sm_90a on the emulator.
    """
    file = Path(path)
    if isinstance(path, str) and path.isidentifier():
        if path not in _built_in.FILES and not file.exists():
            known = ", ".join(sorted(_built_in.FILES))
            raise FileNotFoundError(f"'{path}' is neither a file nor one of the kernels {known}")
        file = _built_in.FILES.get(path, file)
    check_words("arch", arch)
    arch = arch or os.environ.get("SSM_ARCH") or None
    return Kernel(program(file.read_bytes(), str(file), arch, backward=False), schedule)
