"""Kernels as PyTorch operators, for autograd, torch.compile and tensor subclasses.

A few operators serve every kernel: their first argument says which is called, and how.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _forms
from ._arguments import Value, check_words
from ._forms import Numbers
from ._program import Program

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
    form = _forms.encode(program, schedule, (read, written, numbers, unwanted))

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


# --- Calls that only allocate ---


@torch.library.custom_op(
    "ssm_kernels::call",
    mutates_args=(),
    schema="(str form, Tensor[] read, Scalar[] numbers) -> Tensor[]",
)
def _call(form: str, read: list[Tensor], numbers: Numbers) -> list[Tensor]:
    return _forms.run(form, read, (), numbers)


@_call.register_fake
def _trace_call(form: str, read: list[Tensor], numbers: Numbers) -> list[Tensor]:
    return _forms.trace(form, read, (), numbers)


def _save(ctx: Any, inputs: tuple[str, list[Tensor], Numbers], output: list[Tensor]) -> None:
    ctx.form, read, ctx.numbers = inputs
    program = _forms.program_of(ctx.form)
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
    program, values, schedule = _forms.decode(ctx.form, saved[: ctx.reads], (), ctx.numbers)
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
        results = _forms.run(form, read, (), numbers)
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
        lambda *arguments: returning(_forms.run, *arguments),
        mutates_args=("written",),
        schema=f"(str form, Tensor[] read, Tensor(a!)[] written, Scalar[] numbers) -> ({returns})",
    )
    operator.register_fake(functools.partial(returning, _forms.trace))
    _MUTATING[outputs] = operator
