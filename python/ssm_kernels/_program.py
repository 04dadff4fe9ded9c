"""A kernel file bound to an architecture, under a name that a traced graph can hold."""

import functools
import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from ._launcher import Launcher
from ._library import CompileError
from ._source import parse

DerivedExtents = Callable[[Mapping[str, Any]], dict[str, Any]]
"""From extents and options by name, the extents of the axes that only outputs have."""

PROGRAMS: dict[str, "Program"] = {}


class Program:
    def __init__(self, text: bytes, path: str, arch: str | None, *, backward: bool) -> None:
        self._text, self._path, self.arch, self._backward = text, path, arch, backward
        self.source = parse(text, path, backward=backward)
        self.signature = self.source.signature
        self.launcher = Launcher(self.source, arch)
        self.derived_extents: DerivedExtents | None = None
        digest = hashlib.sha256(repr((text, path, arch, backward)).encode()).hexdigest()
        self.key = digest[:16]
        PROGRAMS[self.key] = self

    def __reduce__(self) -> tuple[object, ...]:
        """Handles cannot be copied or pickled, so the copy is made from the file's text."""
        return _restore, (self._text, self._path, self.arch, self._backward)

    @functools.cached_property
    def derivative(self) -> "Program":
        if self._backward:
            raise RuntimeError(f"{self.signature.name} has no second derivative")
        return program(self._text, self._path, self.arch, backward=True)

    @functools.cached_property
    def reused_outputs(self) -> frozenset[str]:
        """The outputs that the derivative can read states from, in place of recomputing them."""
        try:
            inputs = () if self._backward else self.derivative.signature.parameters
        except CompileError:
            inputs = ()  # That is reported if the backward pass is reached.
        return frozenset(self.signature.outputs).intersection(inputs)


program = functools.cache(Program)


def _restore(text: bytes, path: str, arch: str | None, backward: bool) -> Program:
    return program(text, path, arch, backward=backward)
