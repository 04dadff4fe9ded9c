"""`kernel`, which makes a function of tensors from one of values."""

import functools
import hashlib
import operator
import os
import re
import threading
import types
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

import torch
from torch import Tensor

from .. import _kernel, _library, _operators, _tracing
from .._arguments import check_words
from .._program import program
from ._graph import Place, user_frame
from ._parameters import REQUIRED, Parameter, check_axes, read_signature
from ._translation import (
    BOOL,
    COMPLEX,
    LONGEST_STATIC,
    REAL,
    WHOLE,
    Definition,
    Mode,
    Request,
    Translation,
    Translator,
)

_CALL, _PREFILL, _RESUME, _STEPS, _STEP = map(int, Mode)
_LOCK = threading.RLock()


class StepByStepWarning(UserWarning):
    """A matrix state runs one step at a time on a GPU, which is slow for long sequences."""


def _kind(dtype: torch.dtype) -> str:
    if dtype.is_floating_point:
        return REAL
    return COMPLEX if dtype.is_complex else BOOL if dtype == torch.bool else WHOLE


def _stored(name: str, tensor: Tensor, kind: str) -> Tensor:
    """A tensor as the kernel takes it."""
    if kind == COMPLEX:
        if tensor.dtype != torch.complex64:
            raise TypeError(f"'{name}' is {tensor.dtype}; it must be complex64")
        return torch.view_as_real(tensor.resolve_conj())
    return tensor.to(torch.int32) if kind == BOOL else tensor


def _returned(tensor: Tensor, kind: str) -> Tensor:
    if kind == COMPLEX:
        return torch.view_as_complex(tensor if tensor.stride(-1) == 1 else tensor.contiguous())
    return tensor != 0 if kind == BOOL else tensor


class _Traced:
    """One translation of a function, parsed."""

    def __init__(self, translation: Translation, arch: str | None, schedule: str | None) -> None:
        self.translation, self.is_explained = translation, False
        text = translation.text.encode()
        path = f"<kernel {hashlib.sha256(text).hexdigest()[:16]}>"
        _library.LOCATORS[path] = functools.partial(_locate, path, translation.places)
        self.program = program(text, path, arch, backward=False)
        self.loaded = _kernel.Kernel(self.program, schedule)
        if translation.sequences[0]:
            extents = functools.partial(_count_sequences, *translation.sequences)
            self.program.derived_extents = extents


def _count_sequences(sequences: str, bounds: str, known: Mapping[str, Any]) -> dict[str, Any]:
    return {sequences: known[bounds] - 1}


def _locate(path: str, places: Sequence[Place], message: str) -> str:
    """A diagnostic, with the Python line in place of the generated one and its caret."""
    pattern = rf"{re.escape(path)}:(\d+)(?::\d+)?: (.*)(?:\n.*\n *\^)?"
    return re.sub(pattern, lambda found: places[int(found[1]) - 1].describe(found[2]), message)


class Kernel:
    """What `kernel` returns. A call takes tensors where the function takes values."""

    def __init__(
        self, definition: Definition, positional: int, arch: str | None, schedule: str | None
    ) -> None:
        functools.update_wrapper(self, definition.function)
        self._definition, self._arch, self._schedule = definition, arch, schedule
        self._name, self._parameters = definition.function.__name__, tuple(definition.parameters)
        self._positional = positional
        self._known = tuple(each.name for each in self._parameters)
        # torch.compile can read an attribute that was set while it traced, but not such an item.
        self._traces = types.ModuleType("traces")
        self._keys: dict[tuple[Any, ...], str] = {}

    def __repr__(self) -> str:
        return f"<sl.kernel {self._name}({', '.join(self._known)})>"

    def __reduce__(self) -> str:
        """By name, as a function is."""
        return self._definition.function.__qualname__

    def __call__(self, /, *args: Any, cu_seqlens: Tensor | None = None, **kwargs: Any) -> Any:
        """Runs the kernel, with autograd. With `cu_seqlens`, the batch is one packed row."""
        traced, values = self._prepare(_CALL, self._bind(args, kwargs), cu_seqlens)
        return self._results(traced, self._run(traced, values))

    def prefill(
        self, /, *args: Any, states: Any = None, cu_seqlens: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        """A call's results, and its last states. It goes on from `states`, if they are given.

        The states are a tensor, or a tuple if there are several, with a row for each sequence.
        """
        mode = _PREFILL if states is None else _RESUME
        traced, values = self._prepare(mode, self._bind(args, kwargs), cu_seqlens, states)
        outputs = self._run(traced, values)
        lasts = [_returned(outputs[name], kind) for _, name, kind in traced.translation.states]
        return self._results(traced, outputs), lasts[0] if len(lasts) == 1 else tuple(lasts)

    def step(
        self,
        states: Any,
        /,
        *args: Any,
        slots: Tensor | None = None,
        pad_slot: int = -1,
        **kwargs: Any,
    ) -> Any:
        """Decodes: row `i` advances the states at `slots[i]`, or at `i`, in place.

        `states` is as `prefill` gives it, with any number of slots for rows. The tensors may have
        a few steps, or no axis for time. A row whose slot is `pad_slot` or is outside the pool
        changes nothing, and its results are zero.
        """
        traced, values = self._prepare_step(states, self._bind(args, kwargs), slots, pad_slot)
        return self._results(traced, _operators.run(traced.program, values, self._schedule))

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The kernel in the `ssm` dialect, as `ssm-compile` and `ssm_kernels.load` take it.

        The arguments are those of a call, and decide what is optional. A tensor that is needed
        may be left out. With `step=True` it is the kernel of `step`, and with `prefill=True`
        that of `prefill`; pass anything as `cu_seqlens`, `slots` or `states` to have those too.
        """
        rows = [kwargs.pop(name, None) for name in ("cu_seqlens", "slots")]
        mode = _CALL if kwargs.pop("states", None) is None else _RESUME
        for name, chosen in ("prefill", max(mode, _PREFILL)), ("step", _STEPS):
            mode = chosen if name not in self._known and kwargs.pop(name, False) else mode
        given = self._bind(args, kwargs, partly=True)
        described = tuple(
            self._describe(parameter, each, is_example=True)
            for parameter, each in zip(self._parameters, given, strict=True)
        )
        has_rows = any(each is not None for each in rows)
        return self._find(mode, has_rows, described, given).translation.text

    def plan(self, /, *args: Any, cu_seqlens: Tensor | None = None, **kwargs: Any) -> _kernel.Plan:
        """What the same call would do. It compiles the variant, but runs nothing."""
        traced, values = self._prepare(_CALL, self._bind(args, kwargs), cu_seqlens)
        return traced.loaded.plan(**values)

    def remarks(self, /, *args: Any, cu_seqlens: Tensor | None = None, **kwargs: Any) -> list[str]:
        """For the same call, whether each matrix state runs in chunks, and if not, why."""
        return self._remarks(*self._prepare(_CALL, self._bind(args, kwargs), cu_seqlens))

    def _bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], partly: bool = False
    ) -> list[Any]:
        if len(args) > self._positional:
            raise TypeError(
                f"{self._name} takes {self._positional} positional arguments, not {len(args)}"
            )
        for name in kwargs:
            if name not in self._known[len(args) :]:
                fault = "two values for" if name in self._known else "no parameter"
                raise TypeError(f"{self._name} has {fault} '{name}'")
        given = list(args)
        for parameter in self._parameters[len(args) :]:
            given.append(kwargs.get(parameter.name, parameter.default))
            is_traced = parameter.axes is None and not parameter.is_scalar
            if given[-1] is REQUIRED and (is_traced or not partly):
                raise TypeError(f"{self._name} needs '{parameter.name}'")
        return given

    def _describe(self, parameter: Parameter, given: Any, is_example: bool = False) -> Any:
        """What a trace needs to know of an argument."""
        if parameter.axes is None:
            if isinstance(given, Tensor):
                raise TypeError(f"'{parameter.name}' has no axes, so it cannot be a tensor")
            if parameter.is_scalar and given is not None:
                return REAL
            # Under torch.compile, this fixes an integer that is a symbol.
            return operator.index(given) if type(given) is int else given
        if isinstance(given, Tensor):
            return _kind(given.dtype)
        if given is None and parameter.default is None:
            return None
        if is_example:
            return _kind(parameter.dtype or torch.float32)
        raise TypeError(f"'{parameter.name}' must be a tensor, not {type(given).__name__}")

    def _trace(self, *request: Any) -> str:
        """Names the attribute of `_traces` for a request."""
        # The types tell True from 1.
        key = request, tuple(map(type, request[2]))
        try:
            return self._keys[key]
        except KeyError:
            pass
        except TypeError as error:
            raise TypeError(f"the options of {self._name} must be hashable: {error}") from None
        translation = Translator(self._definition, Request(*request)).run()
        traced = _Traced(translation, self._arch, self._schedule)
        with _LOCK:
            name = self._keys.get(key) or f"trace{len(self._keys)}"
            setattr(self._traces, name, traced)
            self._keys[key] = name
        return name

    # What torch.compiler.assume_constant_result does, without its seconds of imports.
    _trace._dynamo_marked_constant = True  # type: ignore[attr-defined]

    def _find(
        self, mode: int, has_rows: bool, described: tuple[Any, ...], given: Sequence[Any]
    ) -> _Traced:
        traced: _Traced = getattr(self._traces, self._trace(mode, has_rows, described))
        long_axes = [
            axis
            for axis, number, dim in traced.translation.unsure
            if isinstance(given[number], Tensor)
            and dim < given[number].ndim
            and given[number].shape[dim] > LONGEST_STATIC
        ]
        if long_axes:
            traced = getattr(self._traces, self._trace(mode, has_rows, described, tuple(long_axes)))
        return traced

    def _prepare(
        self, mode: int, given: Sequence[Any], rows: Tensor | None, states: Any = None
    ) -> tuple[_Traced, dict[str, Any]]:
        """The trace for a call, and its arguments under the kernel's names."""
        described = tuple(
            [self._describe(*each) for each in zip(self._parameters, given, strict=True)]
        )
        traced = self._find(mode, rows is not None, described, given)
        translation, values = traced.translation, {}
        for parameter, name, kind, each in zip(
            self._parameters, translation.names, described, given, strict=True
        ):
            if parameter.axes is not None and each is not None:
                values[name] = each if kind == REAL else _stored(parameter.name, each, kind)
            elif parameter.is_scalar and each is not None:
                values[name] = each
        if rows is not None:
            values[translation.rows] = rows
        if mode >= _RESUME:
            states = states if isinstance(states, (tuple, list)) else [states]
            count = len(translation.states)
            if len(states) != count or not all([isinstance(each, Tensor) for each in states]):
                wanted = "one tensor" if count == 1 else f"a tuple of {count} tensors"
                raise TypeError(f"the states of {self._name} are {wanted}, as prefill gives them")
            for (name, _, kind), each in zip(translation.states, states, strict=True):
                values[name] = _stored(name, each, kind)
        return traced, values

    def _prepare_step(
        self, states: Any, given: Sequence[Any], slots: Tensor | None, pad_slot: int
    ) -> tuple[_Traced, dict[str, Any]]:
        mode = _STEPS
        for parameter, each in zip(self._parameters, given, strict=True):
            if isinstance(each, Tensor) and each.ndim < len(parameter.axes or ()):
                mode = _STEP
                break
        traced, values = self._prepare(mode, given, slots, states)
        if slots is not None:
            values[traced.translation.pad_slot] = pad_slot
        return traced, values

    def _remarks(self, traced: _Traced, values: Mapping[str, Any]) -> list[str]:
        remarks = _tracing.describe(traced.program, values)["remarks"]
        return [_library.locate(each).rstrip() for each in remarks]

    def _run(self, traced: _Traced, values: Mapping[str, Any]) -> dict[str, Tensor]:
        outputs = _operators.run(traced.program, values, self._schedule)
        if not torch.compiler.is_compiling() and not traced.is_explained:
            tensors = [each for each in values.values() if isinstance(each, Tensor)]
            if all(type(each) in (Tensor, torch.nn.Parameter) and each.is_cuda for each in tensors):
                traced.is_explained = True
                self._warn(traced, values)
        return outputs

    def _warn(self, traced: _Traced, values: Mapping[str, Any]) -> None:
        if self._definition.chunked is False or torch._C._are_functorch_transforms_active():
            return
        for remark in self._remarks(traced, values):
            if "runs step by step" in remark:
                warnings.warn(remark, StepByStepWarning, stacklevel=4)

    def _results(self, traced: _Traced, outputs: Mapping[str, Tensor]) -> Any:
        translation = traced.translation
        results = [each and _returned(outputs[each[0]], each[1]) for each in translation.results]
        if translation.structure is None:
            return results[0]
        if translation.structure is tuple:
            return tuple(results)
        return dict(zip(translation.structure, results, strict=True))  # type: ignore[arg-type]


@overload
def kernel(function: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(
    *,
    chunked: bool | None = None,
    factors: Mapping[str, str] | None = None,
    sizes: Mapping[str, int] | None = None,
    static: str | None = None,
    schedule: str | None = None,
    arch: str | None = None,
) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Callable[..., Any] | None = None, /, **settings: Any) -> Any:
    """Makes a GPU kernel, with its backward and its decoding step, from one step of a recurrence.

    `chunked` says whether matrix states run as GEMMs on chunks; by default they do if the keys or
    values have 16 bits. `factors={"h": "g j"}` views an axis as two, as groups of heads need.
    `sizes={"half": 2}` gives an axis a fixed size. `static` lists the axes whose sizes are compiled
    in. `schedule` and `arch` are those of `ssm_kernels.load`.
    """
    if function is None:
        return functools.partial(kernel, **settings)
    return _define(function, **settings)


def _define(
    function: Callable[..., Any],
    *,
    chunked: bool | None = None,
    factors: Mapping[str, str] | None = None,
    sizes: Mapping[str, int] | None = None,
    static: str | None = None,
    schedule: str | None = None,
    arch: str | None = None,
) -> Kernel:
    if not isinstance(function, types.FunctionType):
        raise TypeError(f"sl.kernel takes a Python function, not {type(function).__name__}")
    if chunked is not None and not isinstance(chunked, bool):
        raise TypeError(f"'chunked' must be True, False or None, not {chunked!r}")
    for name, words in ("static", static), ("schedule", schedule), ("arch", arch):
        check_words(name, words)
    place = Place(function.__code__.co_filename, function.__code__.co_firstlineno)
    parameters, positional, results = read_signature(function, user_frame().f_locals, place)
    sizes = dict(sizes or {})
    pairs: dict[str, tuple[str, str]] = {}
    for axis, size in sizes.items():
        check_axes((axis,), place)
        if not isinstance(size, int) or size < 1:
            raise place.error(f"the size of '{axis}' must be a positive integer, not {size!r}")
    known = {axis for each in parameters for axis in each.axes or ()} | set(sizes)
    for axis, names in (factors or {}).items():
        _, *pair = check_axes((axis, *str(names).split()), place)
        if len(pair) != 2 or axis not in known or known.isdisjoint(pair) or pairs.keys() & pair:
            raise place.error(
                f"'{axis}' must be an axis of a parameter, and have two factors of which a"
                " parameter or `sizes` gives one; factor larger axes first"
            )
        pairs[axis] = pair[0], pair[1]
        known.update(pair)
    statics = None if static is None else tuple(static.split())
    for axis in statics or ():
        if axis not in known:
            raise place.error(f"no parameter has the static axis '{axis}'")
    definition = Definition(function, place, parameters, results, pairs, sizes, statics, chunked)
    return Kernel(definition, positional, arch or os.environ.get("SSM_ARCH") or None, schedule)
