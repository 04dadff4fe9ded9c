"""One translation of a function, parsed and ready to run."""

import functools
import hashlib
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _dispatch, _kernel, _library, _operators, _tracing
from .._program import program
from .._shortcut import Buffers, Shortcut
from ._graph import Place, user_frame
from ._translation import BOOL, COMPLEX, REAL, WHOLE, Translation


class StepByStepWarning(UserWarning):
    """A matrix state runs one step at a time on a GPU, which is slow for long sequences."""


def kind_of(dtype: torch.dtype) -> str:
    if dtype.is_floating_point:
        return REAL
    return COMPLEX if dtype.is_complex else BOOL if dtype == torch.bool else WHOLE


def stored(name: str, tensor: Tensor, kind: str) -> Tensor:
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


def _count_sequences(sequences: str, bounds: str, known: Mapping[str, Any]) -> dict[str, Any]:
    return {sequences: known[bounds] - 1}


def _locate(path: str, places: Sequence[Place], message: str) -> str:
    """A diagnostic, with the Python line in place of the generated one and its caret."""
    pattern = rf"{re.escape(path)}:(\d+)(?::\d+)?: (.*)(?:\n.*\n *\^)?"
    return re.sub(pattern, lambda found: places[int(found[1]) - 1].describe(found[2]), message)


class Traced:
    """Its methods take the kernel's input tensors and its scalars, each in the kernel's order."""

    def __init__(
        self, translation: Translation, arch: str | None, schedule: str | None, *, warns: bool
    ) -> None:
        self.translation, self._schedule, self._warns = translation, schedule, warns
        text = translation.text.encode()
        path = f"<kernel {hashlib.sha256(text).hexdigest()[:16]}>"
        _library.LOCATORS[path] = functools.partial(_locate, path, translation.places)
        self._program = program(text, path, arch, backward=False)
        self._loaded = _kernel.Kernel(self._program, schedule)
        if translation.sequences[0]:
            extents = functools.partial(_count_sequences, *translation.sequences)
            self._program.derived_extents = extents
        signature = self._program.signature
        given = [name for name in signature.parameters if name not in signature.outputs]
        self._names = sorted(given, key=lambda name: not signature.parameters[name].is_buffer)
        self._shortcut = Shortcut(self._program, self._name_new, trains=not signature.in_place)
        self._warned: set[str] = set()

    def _name(self, tensors: Sequence[Any], scalars: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self._names, [*tensors, *scalars], strict=True))

    def _name_new(self, tensors: Buffers, *scalars: Any) -> dict[str, Any]:
        """The arguments of a call that is not like a recent one."""
        values = self._name(tensors, scalars)
        on_gpu = all(isinstance(each, Tensor) and each.is_cuda for each in tensors)
        if self._warns and on_gpu and _dispatch.is_plain(values):
            for remark in set(self.remarks(tensors, scalars)) - self._warned:
                self._warned.add(remark)
                if "runs step by step" in remark:
                    frame = user_frame()
                    place = frame.f_code.co_filename, frame.f_lineno
                    warnings.warn_explicit(remark, StepByStepWarning, *place)
        return values

    def run(self, tensors: Sequence[Any], scalars: Sequence[Any]) -> dict[str, Tensor]:
        if torch.compiler.is_compiling():
            return _operators.run(self._program, self._name(tensors, scalars), self._schedule)
        return self._shortcut.run(tuple(tensors), self._schedule, *scalars)

    def plan(self, tensors: Sequence[Any], scalars: Sequence[Any]) -> _kernel.Plan:
        return self._loaded.plan(**self._name(tensors, scalars))

    def remarks(self, tensors: Sequence[Any], scalars: Sequence[Any]) -> list[str]:
        remarks = _tracing.describe(self._program, self._name(tensors, scalars))["remarks"]
        return [_library.locate(each).rstrip() for each in remarks]

    def results(self, outputs: Mapping[str, Tensor]) -> Any:
        """In the form in which the function returned them."""
        structure = self.translation.structure
        results = [
            each and _returned(outputs[each[0]], each[1]) for each in self.translation.results
        ]
        if isinstance(structure, tuple):
            return dict(zip(structure, results, strict=True))
        return results[0] if structure is None else tuple(results)

    def last_states(self, outputs: Mapping[str, Tensor]) -> Any:
        lasts = [_returned(outputs[name], kind) for _, name, kind in self.translation.states]
        return lasts[0] if len(lasts) == 1 else tuple(lasts)
