"""Kernels as PyTorch operators, for autograd, tracers, transforms and tensor subclasses.

A few operators serve every kernel: their first argument says which is called, and how.
Saved graphs hold their names and schemas, so those must not change.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _batching, _dispatch, _flops, _forms, _parts, _residuals, _tracing
from ._arguments import Value, check_words, split_numbers
from ._forms import Numbers
from ._library import BUILD
from ._program import Program

# torch.export cannot save a list of numbers that have different types.
_NUMBERS = "SymInt[] integers, float[] floats"


def run(
    program: Program,
    values: Mapping[str, Value],
    schedule: str | None,
    residuals: Tensor | None = None,
) -> dict[str, Tensor]:
    """Runs a call, with autograd. torch.compile traces this function."""
    if _dispatch.can_launch(values):
        return program.launcher.run(values, schedule)
    check_words("schedule", schedule)
    signature = program.signature
    _dispatch.refuse_tangents(signature.name, values)
    tensors = {name: each for name, each in values.items() if isinstance(each, Tensor)}
    for name, tensor in tensors.items():
        if tensor.is_nested:
            raise TypeError(f"'{name}' must be a dense tensor")
    read = {name: each for name, each in tensors.items() if name not in signature.written}
    written = {name: each for name, each in tensors.items() if name in signature.written}
    integers, floats = split_numbers(signature, values)
    unwanted = [name for name, each in values.items() if each is None]
    form = _forms.encode(program, schedule, (read, written, [*integers, *floats], unwanted))
    numbers = list(integers.values()), list(floats.values())

    if written:
        _check_writing(signature.name, next(iter(written)), tensors)
        if _dispatch.is_plain(values):
            return program.launcher.run(values, schedule)
        operator = _MUTATING[len(signature.outputs)]
        results = operator(form, list(read.values()), list(written.values()), *numbers)
        results = [results] if isinstance(results, Tensor) else results or []
    elif _dispatch.is_plain(values):
        results = _Eager.apply(form, *numbers, *read.values())
    elif _dispatch.is_transformed():
        results = _Transformed.apply(_Settings(form, *numbers), *read.values())
    elif residuals is not None and not torch.is_grad_enabled():
        results = _resume(form, list(read.values()), *numbers, residuals)
    elif _is_compiled_for_training(read):
        results = torch.ops.ssm_kernels.train(form, list(read.values()), *numbers, BUILD)
    else:
        results = _launch(form, list(read.values()), *numbers)
    return {
        name: written.get(name, result)
        for name, result in zip(signature.outputs, results, strict=True)
        if name in written or result.dtype != torch.bool
    }


def run_form(
    form: str, read: Sequence[Tensor], written: Sequence[Tensor], numbers: Numbers
) -> list[Tensor]:
    """`run`, on an operator's arguments."""
    program, values, schedule = _forms.decode(form, read, written, numbers)
    return _forms.listed(program, values, run(program, values, schedule))


def _serve(
    function: Callable[..., list[Tensor]],
    form: str,
    read: Sequence[Tensor],
    written: Sequence[Tensor],
    integers: Numbers,
    floats: Numbers,
) -> list[Tensor]:
    """The body of an operator. It cannot see tangents, and PyTorch would take theirs for zero."""
    if _dispatch.in_forward_mode():
        name = _forms.program_of(form).signature.name
        raise NotImplementedError(f"{name} has no forward-mode derivative")
    return function(form, read, written, [*integers, *floats])


# --- Calls that only allocate ---


@torch.library.custom_op(
    "ssm_kernels::launch",
    mutates_args=(),
    schema=f"(str form, Tensor[] read, {_NUMBERS}) -> Tensor[]",
)
def _launch(form: str, read: list[Tensor], integers: Numbers, floats: Numbers) -> list[Tensor]:
    return _serve(_forms.launch, form, read, (), integers, floats)


@_launch.register_fake
def _trace(form: str, read: list[Tensor], integers: Numbers, floats: Numbers) -> list[Tensor]:
    return _serve(_tracing.trace, form, read, (), integers, floats)


@_launch.register_vmap
def _map(
    batch: Any, dims: Any, form: str, read: list[Tensor], integers: Numbers, floats: Numbers
) -> tuple[list[Tensor], int]:
    def call(row: list[Tensor]) -> Any:
        return _launch(form, row, integers, floats)

    return _batching.run_mapped(
        call, form, batch.batch_size, read, dims[1], [*integers, *floats]
    ), 0


_flops.register(torch.ops.ssm_kernels.launch)


def _save(
    ctx: Any, inputs: tuple[Any, ...], output: Sequence[Tensor], residuals: Tensor | None = None
) -> None:
    ctx.form, read, ctx.integers, ctx.floats = inputs
    program = _forms.program_of(ctx.form)
    kept = {
        name: result
        for name, result in zip(program.signature.outputs, output, strict=True)
        if name in program.reused_outputs and result.is_floating_point()
    }
    ctx.reads, ctx.kept = len(read), list(kept)
    ctx.save_for_backward(*read, *kept.values(), residuals)
    ctx.set_materialize_grads(False)


def _gradients(
    ctx: Any,
    gradients: Sequence[Tensor | None],
    wanted: Sequence[bool],
    sources: Sequence[tuple[Any, int]] = (),
) -> list[Tensor | None]:
    """`sources` are the autograd nodes that made the inputs, which may place their gradients."""
    (*saved, residuals), numbers = ctx.saved_tensors, [*ctx.integers, *ctx.floats]
    program, values, schedule = _forms.decode(ctx.form, saved[: ctx.reads], (), numbers)
    derivative = program.derivative
    read = [name for name, each in values.items() if isinstance(each, Tensor)]
    values = {name: each for name, each in values.items() if each is not None}
    values.update(zip(ctx.kept, saved[ctx.reads :], strict=True))
    seeds = {
        f"d_{name}": gradient
        for name, gradient in zip(program.signature.outputs, gradients, strict=True)
        if gradient is not None and gradient.is_floating_point()
    }
    if not seeds:
        return [None] * len(read)
    for name, needed in zip(read, wanted, strict=True):
        if not needed and f"d_{name}" in derivative.signature.outputs:
            values[f"d_{name}"] = None
    for name, place in zip(read, _parts.places(sources, gradients), strict=False):
        if place is not None:
            values[f"d_{name}"] = place
    values.update(seeds)
    if residuals is not None and _dispatch.can_launch(values):
        results = _residuals.differentiate(derivative, values, residuals, schedule)
    else:
        results = run(derivative, values, schedule, residuals if hasattr(ctx, "compiled") else None)
    return [results.get(f"d_{name}") for name in read]


def _differentiate(ctx: Any, gradients: list[Tensor | None]) -> tuple[object, ...]:
    # PyTorch takes an empty list for a list of tensors, and wants a list back.
    numbers: list[object] = [None if each else [] for each in (ctx.integers, ctx.floats)]
    return None, _gradients(ctx, gradients, ctx.needs_input_grad[1]), *numbers


_launch.register_autograd(_differentiate, setup_context=_save)


# --- Residuals under torch.compile. No saved graph holds these operators. ---


@_tracing.constant_in_graphs
def _is_exporting() -> bool:
    """Asked outside the trace, in which PyTorch 2.11 answers yes for torch.compile too."""
    return torch.compiler.is_exporting()


def _is_compiled_for_training(read: Mapping[str, Tensor]) -> bool:
    return (
        torch.compiler.is_dynamo_compiling()
        and not _is_exporting()
        and torch.is_grad_enabled()
        and any(each.requires_grad for each in read.values())
    )


def _train(
    form: str, read: list[Tensor], integers: Numbers, floats: Numbers, build: str
) -> list[Tensor]:
    """Only a composite operator sees whether sizes are symbols. `build` keys PyTorch's caches."""
    shape = _residuals.shape_for(*_forms.decode(form, read, (), [*integers, *floats]))
    if shape is None:
        return list(_launch(form, read, integers, floats))
    return list(_launch_saving(form, read, integers, floats, shape)[:-1])


torch.library.define(
    "ssm_kernels::train", f"(str form, Tensor[] read, {_NUMBERS}, str build) -> Tensor[]"
)
torch.library.impl("ssm_kernels::train", "CompositeImplicitAutograd", _train)


@torch.library.custom_op(
    "ssm_kernels::launch_saving",
    mutates_args=(),
    schema=f"(str form, Tensor[] read, {_NUMBERS}, int[] shape) -> Tensor[]",
)
def _launch_saving(
    form: str, read: list[Tensor], integers: Numbers, floats: Numbers, shape: list[int]
) -> list[Tensor]:
    program, values, schedule = _forms.decode(form, read, (), [*integers, *floats])
    results = _residuals.save(program, values, schedule, shape)
    return [*_forms.listed(program, values, results), results[_residuals.NAME]]


@_launch_saving.register_fake
def _trace_saving(
    form: str, read: list[Tensor], integers: Numbers, floats: Numbers, shape: list[int]
) -> list[Tensor]:
    residuals = torch.empty(shape, dtype=torch.int32, device=read[0].device)
    return [*_trace(form, read, integers, floats), residuals]


def _save_residuals(ctx: Any, inputs: tuple[Any, ...], output: Sequence[Tensor]) -> None:
    ctx.compiled = True
    _save(ctx, inputs[:-1], output[:-1], output[-1])


_launch_saving.register_autograd(
    lambda ctx, gradients: (*_differentiate(ctx, gradients[:-1]), None),
    setup_context=_save_residuals,
)


@torch.library.custom_op(
    "ssm_kernels::launch_from_residuals",
    mutates_args=(),
    schema=f"(str form, Tensor[] read, {_NUMBERS}, Tensor residuals) -> Tensor[]",
)
def _resume(
    form: str, read: list[Tensor], integers: Numbers, floats: Numbers, residuals: Tensor
) -> list[Tensor]:
    derivative, values, schedule = _forms.decode(form, read, (), [*integers, *floats])
    results = _residuals.differentiate(derivative, values, residuals, schedule)
    return _forms.listed(derivative, values, results)


_resume.register_fake(lambda *arguments: _trace(*arguments[:-1]))
_flops.register(torch.ops.ssm_kernels.launch_saving)
_flops.register(torch.ops.ssm_kernels.launch_from_residuals)


class _Eager(torch.autograd.Function):
    """`_launch` for plain tensors. An operator's first call spends seconds on imports."""

    @staticmethod
    def forward(
        ctx: Any, form: str, integers: Numbers, floats: Numbers, *read: Tensor
    ) -> tuple[Tensor, ...]:
        program, values, schedule = _forms.decode(form, read, (), [*integers, *floats])
        training = _residuals.forward_of(program) if any(ctx.needs_input_grad) else None
        found = training.run(values, schedule) if training else None
        residuals = found.pop(_residuals.NAME) if found else None
        results = _forms.listed(program, values, found or program.launcher.run(values, schedule))
        _save(ctx, (form, read, integers, floats), results, residuals)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[3:]
        return None, None, None, *_gradients(ctx, gradients, wanted, ctx.next_functions)


class _Settings:
    """What is not a tensor, as one value that `torch.func` does not look into."""

    def __init__(self, form: str, integers: Numbers, floats: Numbers) -> None:
        self.form, self.integers, self.floats = form, integers, floats

    def run(self, read: Sequence[Tensor]) -> list[Tensor]:
        return run_form(self.form, read, (), [*self.integers, *self.floats])


class _Transformed(torch.autograd.Function):
    """`_launch` under `torch.func`, which cannot differentiate an operator."""

    @staticmethod
    def forward(settings: _Settings, *read: Tensor) -> tuple[Tensor, ...]:
        return tuple(settings.run(read))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        settings, *read = inputs
        _save(ctx, (settings.form, read, settings.integers, settings.floats), output)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        return None, *_gradients(ctx, gradients, ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> None:
        name = _forms.program_of(ctx.form).signature.name
        raise NotImplementedError(f"{name} has no forward-mode derivative")

    @staticmethod
    def vmap(
        batch: Any, dims: Any, settings: _Settings, *read: Tensor
    ) -> tuple[tuple[Tensor, ...], int]:
        mapped = batch.batch_size, read, dims[1:], [*settings.integers, *settings.floats]
        return tuple(_batching.run_mapped(settings.run, settings.form, *mapped)), 0


# --- Calls that write to the caller's tensors ---

_MUTATING: dict[int, Callable[..., Any]] = {}


def _check_writing(kernel: str, written: str, tensors: Mapping[str, Tensor]) -> None:
    if torch.is_grad_enabled() and any(each.requires_grad for each in tensors.values()):
        raise RuntimeError(
            f"{kernel} writes to '{written}', so autograd cannot follow it; call it under"
            " torch.no_grad()"
        )
    if not torch.compiler.is_compiling() and torch._C._get_tracing_state():
        raise RuntimeError(
            f"{kernel} writes to '{written}', which torch.jit.trace and the legacy ONNX export"
            " would lose; use torch.export"
        )


def _map_in_place(
    batch: Any, dims: Any, form: str, read: list[Tensor], written: list[Tensor], *numbers: Numbers
) -> tuple[object, int | None]:
    size, settings = batch.batch_size, [*numbers[0], *numbers[1]]
    program, mapped, _ = _forms.decode(form, dims[1], dims[2], settings)
    for name in _forms.written_names(form):
        if mapped[name] is None:
            raise ValueError(f"{program.signature.name} writes to '{name}', so vmap must map it")
    rows = _batching.rows(size, read, dims[1]), _batching.rows(size, written, dims[2])
    calls = [run_form(form, *row, settings) for row in zip(*rows, strict=True)]
    results = _batching.stack(calls)
    return _forms.unlisted(results), 0 if results else None


def mutating_schema(outputs: int, numbers: str = _NUMBERS) -> str:
    returns = ", ".join(["Tensor"] * outputs)
    return f"(str form, Tensor[] read, Tensor(a!)[] written, {numbers}) -> ({returns})"


@functools.cache
def define_mutating(outputs: int) -> None:
    """torch.compile needs an operator that mutates to return a fixed number of tensors."""
    operator = torch.library.custom_op(
        f"ssm_kernels::launch_in_place_{outputs}",
        lambda *arguments: _forms.unlisted(_serve(_forms.launch, *arguments)),
        mutates_args=("written",),
        schema=mutating_schema(outputs),
    )
    operator.register_fake(lambda *arguments: _forms.unlisted(_serve(_tracing.trace, *arguments)))
    operator.register_vmap(_map_in_place)
    _flops.register(getattr(torch.ops.ssm_kernels, f"launch_in_place_{outputs}"))
    _MUTATING[outputs] = operator
