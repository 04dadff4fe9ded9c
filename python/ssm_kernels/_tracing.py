"""The outputs of a call on tensors that have no data, and whose sizes may be symbols."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from . import _forms
from ._arguments import Arguments, Layout, Value, common_device
from ._program import Program
from ._signature import Role
from ._source import INTERPRETER

# Stands for a size that depends on data. Below it an axis has no layout, and above it may not fit.
_SOME = 2
_Function = TypeVar("_Function", bound=Callable[..., Any])


def constant_in_graphs(function: _Function) -> _Function:
    """What torch.compiler.assume_constant_result does, without its seconds of imports."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def _depends_on_data(size: object) -> bool:
    return isinstance(size, torch.SymInt) and size.node.hint is None


def _example(size: Any) -> int:
    """The value that a symbolic size has in the traced call, without fixing it there."""
    if isinstance(size, int):
        return size
    if not _depends_on_data(size):
        return int(size.node.hint)
    formula = size.node.expr
    return max(int(formula.subs(dict.fromkeys(formula.free_symbols, _SOME))), _SOME)


def _extents(program: Program, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    """The extent of each axis. A wrong name or rank is left for the compiler to report."""
    extents: dict[str, Any] = {}
    for name, tensor in tensors.items():
        parameter = program.signature.parameters.get(name)
        for axis, size in zip(parameter.axes if parameter else (), tensor.shape, strict=False):
            other = extents.setdefault(axis, size)
            if _depends_on_data(size) or _depends_on_data(other):
                torch._check(size == other)
                extents[axis] = size if _depends_on_data(other) else other
    return extents


def _layout(tensor: Tensor, axes: Sequence[str], extents: Mapping[str, int]) -> Layout:
    """A layout like the tensor's, with these extents in place of its own."""
    shape = tuple(map(_example, tensor.shape))
    if extents and len(axes) == len(shape):
        shape = tuple(extents[axis] for axis in axes)
    return Layout(shape, tuple(map(_example, tensor.stride())), tensor.dtype)


def example_extents(program: Program, tensors: Mapping[str, Tensor]) -> dict[str, int]:
    return {axis: _example(size) for axis, size in _extents(program, tensors).items()}


def describe(program: Program, values: Mapping[str, Any]) -> dict[str, Any]:
    """What `ssm_source_describe` says of a call, whose tensors need have no data."""
    tensors = {name: each for name, each in values.items() if isinstance(each, Tensor)}
    is_open = any(_depends_on_data(size) for each in tensors.values() for size in each.shape)
    extents = example_extents(program, tensors) if is_open else {}
    parameters, examples = program.signature.parameters, dict(values)
    for name, value in values.items():
        if name in tensors:
            axes = parameters[name].axes if name in parameters else ()
            examples[name] = _layout(value, axes, extents)
        elif isinstance(value, (torch.SymInt, torch.SymFloat)):
            examples[name] = _example(value)
    return program.source.describe(program.source.variant(Arguments(program.signature, examples)))


def _unknown_extent(example: int, tensors: Mapping[str, Tensor]) -> int | torch.SymInt:
    """The extent of an output's axis whose formula only the kernel knows."""
    sizes = [size for tensor in tensors.values() for size in tensor.shape]
    if any(map(_depends_on_data, sizes)):
        return torch.library.get_ctx().new_dynamic_size()
    for size in sizes:
        guard_scalar(size)  # The graph holds for these sizes alone.
    return example


def trace(
    form: str, read: Sequence[Tensor], written: Sequence[Tensor], numbers: _forms.Numbers
) -> list[Tensor]:
    program, values, _ = _forms.decode(form, read, written, numbers)
    parameters, source = program.signature.parameters, program.source
    tensors = {name: each for name, each in values.items() if isinstance(each, Tensor)}
    settings: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, torch.SymInt) and parameters[name].role is Role.SCALAR:
            settings[name] = _example(value)
        elif not isinstance(value, Tensor):
            settings[name] = None if value is None else guard_scalar(value)

    # The compiler checks one example of the call, and gives its outputs' types and layouts.
    extents = _extents(program, tensors)
    invented: dict[str, int] = {}
    if any(_depends_on_data(size) for each in tensors.values() for size in each.shape):
        invented = {axis: _example(size) for axis, size in extents.items()}
        invented |= program.derived_extents(invented | settings)
    examples: dict[str, Value | Layout] = dict(settings)
    for name, tensor in tensors.items():
        axes = parameters[name].axes if name in parameters else ()
        examples[name] = _layout(tensor, axes, invented)
    arguments = Arguments(program.signature, examples)
    kernel = source.kernel(source.variant(arguments), INTERPRETER, None, on_gpu=False)

    for axis, size in program.derived_extents(extents | settings).items():
        # Older versions cannot lay out a tensor whose extent is a formula of such sizes.
        if not _depends_on_data(size) or torch.__version__ >= "2.11":
            extents.setdefault(axis, size)
    results = {}
    for name, layout in arguments.outputs(kernel).items():
        axes = parameters[name].axes
        for axis, size in zip(axes, layout.shape, strict=True):
            if axis not in extents:
                extents[axis] = _unknown_extent(size, tensors)
        sizes = [extents[axis] for axis in axes]
        order = sorted(range(len(axes)), key=lambda i: (-layout.strides[i], layout.shape[i] == 1))
        results[name] = torch.empty_permuted(
            sizes, order, dtype=layout.dtype, device=common_device(values)
        )
    return _forms.listed(program, values, results)
