"""A call as the arguments of an operator, which are a string and lists.

The string, the *form*, has these lines: the program's key, the schedule, then the names of
the tensors that are read, of those that are written, of the numbers, and of the outputs that
are not wanted. The results are a tensor for each output of the signature; where the call
allocated none, that is an empty tensor of bools. Saved graphs hold forms, so this must not change.
"""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor

from ._arguments import Value, common_device
from ._program import Program, find

Numbers = Sequence[float | int | bool]


def encode(program: Program, schedule: str | None, groups: Sequence[Iterable[str]]) -> str:
    names = [" ".join(list(group)) for group in groups]
    return "\n".join([program.key, " ".join((schedule or "").split()), *names])


def program_of(form: str) -> Program:
    return find(form.partition("\n")[0])


def written_names(form: str) -> list[str]:
    return form.split("\n")[3].split()


def decode(
    form: str, read: Sequence[Tensor], written: Sequence[Tensor], numbers: Numbers
) -> tuple[Program, dict[str, Value], str | None]:
    key, schedule, *names, unwanted = form.split("\n")
    values: dict[str, Value] = dict.fromkeys(unwanted.split())
    for line, group in zip(names, (read, written, numbers), strict=True):
        values.update(zip(line.split(), group, strict=True))
    return find(key), values, schedule or None


def listed(
    program: Program, values: Mapping[str, Value], results: Mapping[str, Tensor]
) -> list[Tensor]:
    """A call's results, as an operator returns them."""
    return [
        results[name]
        if name in results and name not in values
        else torch.empty(0, dtype=torch.bool, device=common_device(values))
        for name in program.signature.outputs
    ]


def unlisted(results: Sequence[Tensor]) -> Tensor | tuple[Tensor, ...] | None:
    """That list, as an operator with a fixed number of results returns it."""
    return results[0] if len(results) == 1 else tuple(results) or None


def launch(
    form: str, read: Sequence[Tensor], written: Sequence[Tensor], numbers: Numbers
) -> list[Tensor]:
    program, values, schedule = decode(form, read, written, numbers)
    return listed(program, values, program.launcher.run(values, schedule))
