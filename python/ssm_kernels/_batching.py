"""`vmap`: one launch if an axis of the kernel can take in the mapped one, or else one each."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from . import _forms, _tracing


def rows(size: int, tensors: Sequence[Tensor], dims: Sequence[int | None]) -> list[list[Tensor]]:
    """The tensors of each call."""
    if size == 0:
        raise ValueError("vmap cannot map a kernel over an empty axis")
    # The derivative of `unbind` is one copy, where that of each `select` would be one.
    columns = [
        [tensor] * size if dim is None else tensor.unbind(dim)
        for tensor, dim in zip(tensors, dims, strict=True)
    ]
    return [[column[index] for column in columns] for index in range(size)]


def stack(calls: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """Each result of the calls, with the mapped axis first."""
    return [torch.stack(results) for results in zip(*calls, strict=True)]


def _find_places(
    form: str, row: Sequence[Tensor], dims: Sequence[int | None], numbers: _forms.Numbers
) -> tuple[list[int | None], list[int | None]] | None:
    """Where each input and each output has an axis whose positions do not affect each other."""
    program, values, _ = _forms.decode(form, row, (), numbers)
    parameters = program.signature.parameters
    read = [name for name, each in values.items() if isinstance(each, Tensor)]
    for names in _tracing.describe(program, values)["independent"]:
        places = {
            name: next((i for i, axis in enumerate(each.axes) if axis in names), None)
            for name, each in parameters.items()
        }
        mapped = [name for name, dim in zip(read, dims, strict=True) if dim is not None]
        if all(places[name] is not None for name in mapped):
            return [places[n] for n in read], [places[n] for n in program.signature.outputs]
    return None


def run_mapped(
    call: Callable[[list[Tensor]], list[Tensor]],
    form: str,
    size: int,
    read: Sequence[Tensor],
    dims: Sequence[int | None],
    numbers: _forms.Numbers,
) -> list[Tensor]:
    """The results of a call that writes to no argument, with the mapped axis first."""
    stacked = [
        each.expand(size, *each.shape) if dim is None else each.movedim(dim, 0)
        for each, dim in zip(read, dims, strict=True)
    ]
    found = size > 0 and _find_places(form, [each[0] for each in stacked], dims, numbers)
    if not found:
        return stack([call(row) for row in rows(size, read, dims)])
    merged = [
        own if place is None else each.movedim(0, place).flatten(place, place + 1)
        for own, each, place in zip(read, stacked, found[0], strict=True)
    ]
    return [
        each.expand(size, *each.shape)
        if place is None or each.dtype == torch.bool
        else torch.unflatten(each, place, (size, each.shape[place] // size)).movedim(place, 0)
        for each, place in zip(call(merged), found[1], strict=True)
    ]
