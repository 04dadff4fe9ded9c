"""A call as the arguments of an operator, which are a string and lists.

The string, the *form*, has these lines: the program's key, the schedule, then the names of
the tensors that are read, of those that are written, of the numbers, and of the outputs that
are not wanted. The results are a tensor for each output of the signature; where the call
allocated none, that is an empty tensor of bools.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from ._arguments import Arguments, Layout, Value, common_device
from ._program import PROGRAMS, Program
from ._source import INTERPRETER

Numbers = Sequence[float | int | bool]


def encode(program: Program, schedule: str | None, groups: Sequence[Iterable[str]]) -> str:
    names = [" ".join(list(group)) for group in groups]
    return "\n".join([program.key, " ".join((schedule or "").split()), *names])


def program_of(form: str) -> Program:
    return PROGRAMS[form.partition("\n")[0]]


def decode(
    form: str, read: Sequence[Tensor], written: Sequence[Tensor], numbers: Numbers
) -> tuple[Program, dict[str, Value], str | None]:
    key, schedule, *names, unwanted = form.split("\n")
    values: dict[str, Value] = dict.fromkeys(unwanted.split())
    for line, group in zip(names, (read, written, numbers), strict=True):
        values.update(zip(line.split(), group, strict=True))
    return PROGRAMS[key], values, schedule or None


def _results(
    program: Program, values: Mapping[str, Value], results: Mapping[str, Tensor]
) -> list[Tensor]:
    return [
        results[name]
        if name in results and name not in values
        else torch.empty(0, dtype=torch.bool, device=common_device(values))
        for name in program.signature.outputs
    ]


def run(
    form: str, read: Sequence[Tensor], written: Sequence[Tensor], numbers: Numbers
) -> list[Tensor]:
    program, values, schedule = decode(form, read, written, numbers)
    return _results(program, values, program.launcher.run(values, schedule))


def _example(size: int | torch.SymInt) -> int:
    """The value that a symbolic size has in the traced call, without fixing it there."""
    hint = size if isinstance(size, int) else size.node.hint
    return int(size) if hint is None else int(hint)


def trace(
    form: str, read: Sequence[Tensor], written: Sequence[Tensor], numbers: Numbers
) -> list[Tensor]:
    """The outputs of a call on tensors whose sizes may be symbols."""
    program, values, _ = decode(form, read, written, numbers)
    signature, source = program.signature, program.source
    examples: dict[str, Value | Layout] = {}
    known: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Tensor):
            shape, strides = map(_example, value.shape), map(_example, value.stride())
            examples[name] = Layout(tuple(shape), tuple(strides), value.dtype)
        else:
            examples[name] = known[name] = None if value is None else guard_scalar(value)
    arguments = Arguments(signature, examples)
    kernel = source.kernel(source.variant(arguments), INTERPRETER, None, on_gpu=False)

    tensors = {name: each for name, each in values.items() if isinstance(each, Tensor)}
    for name, tensor in tensors.items():
        known.update(zip(signature.parameters[name].axes, tensor.shape, strict=True))
    if program.derived_extents:
        known.update(program.derived_extents(known))
    results = {}
    for name, layout in arguments.outputs(kernel).items():
        axes = signature.parameters[name].axes
        if any(axis not in known for axis in axes):
            # Only the kernel knows this extent's formula, so the graph holds for these sizes alone.
            for tensor in tensors.values():
                for size in tensor.shape:
                    guard_scalar(size)
        sizes = [known.get(axis, size) for axis, size in zip(axes, layout.shape, strict=True)]
        order = sorted(range(len(axes)), key=lambda i: (-layout.strides[i], layout.shape[i] == 1))
        results[name] = torch.empty_permuted(
            sizes, order, dtype=layout.dtype, device=common_device(values)
        )
    return _results(program, values, results)
