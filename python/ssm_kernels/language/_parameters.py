"""What a function's annotations say of its parameters and results."""

import inspect
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import torch

from ._graph import Place

MOST_AXES = 8
RESERVED = "cu_seqlens", "states", "slots", "pad_slot"
REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Layout:
    """What `Annotated[sl.Value, "b t c", torch.float32]` says. Either part may be missing."""

    axes: tuple[str, ...] | None = None
    dtype: torch.dtype | None = None


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Any
    axes: tuple[str, ...] | None
    """Only a tensor has them."""
    dtype: torch.dtype | None
    is_scalar: bool
    """Whether it is a float that each call gives, and not a Python value that is traced."""


def _alternatives(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if is_union else (hint,)


def check_axes(axes: tuple[str, ...], place: Place) -> tuple[str, ...]:
    for axis in axes:
        if not (axis.isascii() and axis.isidentifier() and axis[0].isalpha()):
            raise place.error(
                f"'{axis}' cannot name an axis: use a letter, then letters, digits or underscores"
            )
        if axes.count(axis) > 1:
            raise place.error(f"axis '{axis}' is named twice in \"{' '.join(axes)}\"")
    if len(axes) > MOST_AXES:
        raise place.error(f"a tensor has at most {MOST_AXES} axes")
    return axes


def _layout(hint: Any, place: Place) -> Layout:
    notes = [
        note
        for each in _alternatives(hint)
        if typing.get_origin(each) is Annotated
        for note in each.__metadata__
    ]
    names = next((each for each in notes if isinstance(each, str)), None)
    axes = None if names is None else check_axes(tuple(names.replace(",", " ").split()), place)
    return Layout(axes, next((each for each in notes if isinstance(each, torch.dtype)), None))


def read_signature(
    function: Callable[..., Any], scope: Mapping[str, Any], place: Place
) -> tuple[list[Parameter], int, list[Layout]]:
    """The parameters, how many may be positional, and the layouts of the results.

    `scope` has the local names that annotations in quotes may use.
    """
    try:
        hints = typing.get_type_hints(function, localns=dict(scope), include_extras=True)
    except (NameError, SyntaxError, TypeError) as error:
        raise place.error(
            f'cannot read the annotations ({error}); write Annotated[sl.Value, "b t c"]'
        ) from None
    parameters, positional = [], 0
    for name, each in inspect.signature(function).parameters.items():
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise place.error(f"a kernel names each of its parameters, so it cannot have {each}")
        if name in RESERVED:
            raise place.error(f"every kernel takes '{name}' by itself; leave it out or rename it")
        layout = _layout(hints.get(name), place)
        hint = _alternatives(hints.get(name, type(each.default)))
        is_tensor = any(getattr(one, "__name__", "") in ("Value", "Tensor") for one in hint)
        if layout.axes is None and (is_tensor or (name not in hints and each.default is REQUIRED)):
            raise place.error(
                f"'{name}' needs its axes, as in {name}: Annotated[sl.Value, \"b t c\"], or a type"
                " such as float, int or bool"
            )
        is_scalar = layout.axes is None and float in hint
        parameters.append(Parameter(name, each.default, layout.axes, layout.dtype, is_scalar))
        positional += each.kind is not each.KEYWORD_ONLY
    returned = hints.get("return")
    results = typing.get_args(returned) if typing.get_origin(returned) is tuple else [returned]
    return parameters, positional, [_layout(each, place) for each in results]
