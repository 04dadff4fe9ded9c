"""`kernel`, which makes a function of tensors from one of values."""

import functools
import operator
import os
import threading
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

import torch
from torch import Tensor

from .._arguments import check_words
from .._kernel import Plan
from .._tracing import constant_in_graphs
from ._graph import Place, user_frame
from ._parameters import REQUIRED, Parameter, check_axes, read_signature
from ._traced import Traced, kind_of, stored
from ._translation import LONGEST_STATIC, REAL, Definition, Mode, Request, Translator

# torch.compile traces plain integers best.
_CALL, _PREFILL, _RESUME, _STEPS, _STEP = map(int, Mode)
_LOCK = threading.Lock()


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
        traced, tensors, scalars = self._prepare(_CALL, self._bind(args, kwargs), cu_seqlens)
        return traced.results(traced.run(tensors, scalars))

    def prefill(
        self, /, *args: Any, states: Any = None, cu_seqlens: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        """A call's results, and its last states. It goes on from `states`, if they are given.

        The states are a tensor, or a tuple if there are several, with a row for each sequence.
        """
        mode = _PREFILL if states is None else _RESUME
        traced, tensors, scalars = self._prepare(mode, self._bind(args, kwargs), cu_seqlens, states)
        outputs = traced.run(tensors, scalars)
        return traced.results(outputs), traced.last_states(outputs)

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
        given, mode = self._bind(args, kwargs), _STEPS
        for parameter, each in zip(self._parameters, given, strict=True):
            if isinstance(each, Tensor) and each.ndim < len(parameter.axes or ()):
                mode = _STEP
                break
        traced, tensors, scalars = self._prepare(mode, given, slots, states)
        return traced.results(
            traced.run(tensors, scalars if slots is None else [*scalars, pad_slot])
        )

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

    def plan(self, /, *args: Any, cu_seqlens: Tensor | None = None, **kwargs: Any) -> Plan:
        """What the same call would do. It compiles the variant, but runs nothing."""
        traced, tensors, scalars = self._prepare(_CALL, self._bind(args, kwargs), cu_seqlens)
        return traced.plan(tensors, scalars)

    def remarks(self, /, *args: Any, cu_seqlens: Tensor | None = None, **kwargs: Any) -> list[str]:
        """For the same call, whether each matrix state runs in chunks, and if not, why."""
        traced, tensors, scalars = self._prepare(_CALL, self._bind(args, kwargs), cu_seqlens)
        return traced.remarks(tensors, scalars)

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
            return kind_of(given.dtype)
        if given is None and parameter.default is None:
            return None
        if is_example:
            return kind_of(parameter.dtype or torch.float32)
        raise TypeError(f"'{parameter.name}' must be a tensor, not {type(given).__name__}")

    @constant_in_graphs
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
        traced = Traced(
            translation, self._arch, self._schedule, warns=self._definition.chunked is not False
        )
        with _LOCK:
            name = self._keys.get(key) or f"trace{len(self._keys)}"
            setattr(self._traces, name, traced)
            self._keys[key] = name
        return name

    def _find(
        self, mode: int, has_rows: bool, described: tuple[Any, ...], given: Sequence[Any]
    ) -> Traced:
        traced: Traced = getattr(self._traces, self._trace(mode, has_rows, described))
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
    ) -> tuple[Traced, list[Any], list[Any]]:
        """The trace for a call, and its tensors and scalars."""
        described, tensors, scalars = [], [], []
        for parameter, each in zip(self._parameters, given, strict=True):
            if parameter.axes is not None and isinstance(each, Tensor) and each.is_floating_point():
                described.append(REAL)
                tensors.append(each)
                continue
            described.append(self._describe(parameter, each))
            if parameter.axes is not None and each is not None:
                tensors.append(stored(parameter.name, each, described[-1]))
            elif parameter.is_scalar and each is not None:
                scalars.append(each)
        traced = self._find(mode, rows is not None, tuple(described), given)
        if rows is not None:
            tensors.append(rows)
        if mode >= _RESUME:
            states = states if isinstance(states, (tuple, list)) else [states]
            count = len(traced.translation.states)
            if len(states) != count or not all([isinstance(each, Tensor) for each in states]):
                wanted = "one tensor" if count == 1 else f"a tuple of {count} tensors"
                raise TypeError(f"the states of {self._name} are {wanted}, as prefill gives them")
            for (name, _, kind), each in zip(traced.translation.states, states, strict=True):
                tensors.append(stored(name, each, kind))
        return traced, tensors, scalars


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
