"""Kernels as PyTorch operators, for autograd, torch.compile and tensor subclasses.

A few operators serve every kernel. Their first argument, the *form*, is a string of
lines: the program's key, the schedule, then the names of the tensors that are read, of
those that are written, of the numbers, and of the outputs that are not wanted.
An operator returns a tensor for each output of the signature; where it allocated none,
that is an empty tensor of bools.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import guard_scalar

from ._arguments import Arguments, Layout, Value, check_words, common_device
from ._program import PROGRAMS, Program
from ._source import INTERPRETER

Numbers = Sequence[float | int | bool]
_PLAIN = (Tensor, torch.nn.Parameter)


def _is_plain(values: Mapping[str, Value], refuse_gradients: bool) -> bool:
    """Whether PyTorch's dispatcher, which is slow, has nothing to add."""
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack():
        return False
    for value in values.values():
        if (
            value is not None
            and isinstance(value, Tensor)
            and (
                type(value) not in _PLAIN
                or (refuse_gradients and value.requires_grad)
                or value.is_neg()
                or value.is_meta
            )
        ):
            return False
    return True


def can_launch(values: Mapping[str, Value]) -> bool:
    # Inside a dual level, a launch that autograd does not see would drop the tangents silently.
    return _is_plain(values, torch.is_grad_enabled()) and forward_ad._current_level < 0


def run(program: Program, values: Mapping[str, Value], schedule: str | None) -> dict[str, Tensor]:
    """Runs a call, with autograd. torch.compile traces this function."""
    if can_launch(values):
        return program.launcher.run(values, schedule)
    check_words("schedule", schedule)
    signature = program.signature
    tensors = {name: each for name, each in values.items() if isinstance(each, Tensor)}
    if forward_ad._current_level >= 0:
        for name, tensor in tensors.items():
            if torch._unpack_dual(tensor, forward_ad._current_level).tangent is not None:
                raise NotImplementedError(
                    f"'{name}' has a tangent, but {signature.name} has no forward-mode derivative"
                )
    read = {name: each for name, each in tensors.items() if name not in signature.written}
    written = {name: each for name, each in tensors.items() if name in signature.written}
    numbers = {
        name: each for name, each in values.items() if each is not None and name not in tensors
    }
    unwanted = [name for name, each in values.items() if each is None]
    names = [" ".join(list(group)) for group in (read, written, numbers, unwanted)]
    form = "\n".join([program.key, " ".join((schedule or "").split()), *names])

    if not written and _is_plain(values, refuse_gradients=False):
        results = _Eager.apply(form, list(numbers.values()), *read.values())
    elif not written:
        results = _call(form, list(read.values()), list(numbers.values()))
    else:
        if torch.is_grad_enabled() and any(each.requires_grad for each in tensors.values()):
            raise RuntimeError(
                f"{signature.name} writes to '{next(iter(written))}', so autograd cannot follow"
                " it; call it under torch.no_grad()"
            )
        operator = _MUTATING[len(signature.outputs)]
        results = operator(
            form, list(read.values()), list(written.values()), list(numbers.values())
        )
        results = [results] if isinstance(results, Tensor) else results or []
    return {
        name: written.get(name, result)
        for name, result in zip(signature.outputs, results, strict=True)
        if name in written or result.dtype != torch.bool
    }


def _decode(
    form: str, read: Sequence[Tensor], written: Sequence[Tensor], numbers: Numbers
) -> tuple[Program, dict[str, Value], str | None]:
    key, schedule, *names, unwanted = form.split("\n")
    values: dict[str, Value] = dict.fromkeys(unwanted.split())
    for line, group in zip(names, (read, written, numbers), strict=True):
        values.update(zip(line.split(), group, strict=True))
    return PROGRAMS[key], values, schedule or None


def _encode(
    program: Program, values: Mapping[str, Value], results: Mapping[str, Tensor]
) -> list[Tensor]:
    return [
        results[name]
        if name in results and name not in values
        else torch.empty(0, dtype=torch.bool, device=common_device(values))
        for name in program.signature.outputs
    ]


def _run(
    form: str, read: Sequence[Tensor], written: Sequence[Tensor], numbers: Numbers
) -> list[Tensor]:
    program, values, schedule = _decode(form, read, written, numbers)
    return _encode(program, values, program.launcher.run(values, schedule))


# --- Shapes without data ---


def _example(size: int | torch.SymInt) -> int:
    """The value that a symbolic size has in the traced call, without fixing it there."""
    hint = size if isinstance(size, int) else size.node.hint
    return int(size) if hint is None else int(hint)


def _trace(
    form: str, read: Sequence[Tensor], written: Sequence[Tensor], numbers: Numbers
) -> list[Tensor]:
    """The outputs of a call on tensors whose sizes may be symbols."""
    program, values, _ = _decode(form, read, written, numbers)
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
    return _encode(program, values, results)


# --- Calls that only allocate ---


@torch.library.custom_op(
    "ssm_kernels::call",
    mutates_args=(),
    schema="(str form, Tensor[] read, Scalar[] numbers) -> Tensor[]",
)
def _call(form: str, read: list[Tensor], numbers: Numbers) -> list[Tensor]:
    return _run(form, read, (), numbers)


@_call.register_fake
def _trace_call(form: str, read: list[Tensor], numbers: Numbers) -> list[Tensor]:
    return _trace(form, read, (), numbers)


def _save(ctx: Any, inputs: tuple[str, list[Tensor], Numbers], output: list[Tensor]) -> None:
    ctx.form, read, ctx.numbers = inputs
    program = PROGRAMS[ctx.form.partition("\n")[0]]
    kept = {
        name: result
        for name, result in zip(program.signature.outputs, output, strict=True)
        if name in program.reused_outputs and result.is_floating_point()
    }
    ctx.reads, ctx.kept = len(read), list(kept)
    ctx.save_for_backward(*read, *kept.values())
    ctx.set_materialize_grads(False)


def _gradients(
    ctx: Any, gradients: Sequence[Tensor | None], wanted: Sequence[bool]
) -> list[Tensor | None]:
    saved = ctx.saved_tensors
    program, values, schedule = _decode(ctx.form, saved[: ctx.reads], (), ctx.numbers)
    derivative = program.derivative
    read = [name for name, each in values.items() if isinstance(each, Tensor)]
    values = {name: each for name, each in values.items() if each is not None}
    values.update(zip(ctx.kept, saved[ctx.reads :], strict=True))
    for name, gradient in zip(program.signature.outputs, gradients, strict=True):
        if gradient is not None and gradient.is_floating_point():
            values[f"d_{name}"] = gradient
    for name, needed in zip(read, wanted, strict=True):
        if not needed and f"d_{name}" in derivative.signature.outputs:
            values[f"d_{name}"] = None
    results = run(derivative, values, schedule)
    return [results.get(f"d_{name}") for name in read]


def _differentiate(ctx: Any, gradients: list[Tensor | None]) -> tuple[object, ...]:
    # PyTorch takes an empty list for a list of tensors, and wants a list back.
    return None, _gradients(ctx, gradients, ctx.needs_input_grad[1]), None if ctx.numbers else []


_call.register_autograd(_differentiate, setup_context=_save)


class _Eager(torch.autograd.Function):
    """`_call` for plain tensors. An operator's first call spends seconds on imports."""

    @staticmethod
    def forward(ctx: Any, form: str, numbers: Numbers, *read: Tensor) -> tuple[Tensor, ...]:
        results = _run(form, read, (), numbers)
        _save(ctx, (form, list(read), numbers), results)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, None, *_gradients(ctx, gradients, ctx.needs_input_grad[2:])


# --- Calls that write to the caller's tensors ---

_MUTATING: dict[int, Callable[..., Any]] = {}


def define_mutating(outputs: int) -> None:
    """torch.compile needs an operator that mutates to return a fixed number of tensors."""
    if outputs in _MUTATING:
        return

    def returning(function: Callable[..., list[Tensor]], *arguments: Any) -> Any:
        results = function(*arguments)
        return results[0] if outputs == 1 else tuple(results) or None

    returns = ", ".join(["Tensor"] * outputs)
    operator = torch.library.custom_op(
        f"ssm_kernels::call_in_place_{outputs}",
        lambda *arguments: returning(_run, *arguments),
        mutates_args=("written",),
        schema=f"(str form, Tensor[] read, Tensor(a!)[] written, Scalar[] numbers) -> ({returns})",
    )
    operator.register_fake(functools.partial(returning, _trace))
    _MUTATING[outputs] = operator
