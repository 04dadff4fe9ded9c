"""A kernel file bound to an architecture, under a name that a traced graph can hold."""

import functools
import hashlib

from . import _built_in
from ._launcher import Launcher
from ._library import CompileError
from ._source import parse

PROGRAMS: list["Program"] = []
_BY_KEY: dict[str, "Program"] = {}


class Program:
    def __init__(self, text: bytes, path: str, arch: str | None, *, backward: bool) -> None:
        self.text, self.path, self.arch, self.is_backward = text, path, arch, backward
        self.source = parse(text, path, backward=backward)
        self.signature = self.source.signature
        self.launcher = Launcher(self.source, arch)
        built_in = _built_in.name_of(path)
        self.derived_extents = functools.partial(_built_in.derived_extents, built_in)
        # Not a cached_property: before Python 3.12 that holds a lock, which a fork would copy.
        self._reused_outputs: frozenset[str] | None = None
        # It has no path, so a saved graph runs under any installation. PyTorch's caches need
        # the digest even of a built-in.
        name = f"ssm_kernels.{built_in}" if built_in else self.signature.name
        direction = "backward" if backward else "forward"
        self.key = f"{name}:{hashlib.sha256(text).hexdigest()[:16]}:{arch or ''}:{direction}"
        PROGRAMS.append(self)
        _BY_KEY.setdefault(self.key, self)

    def __reduce__(self) -> tuple[object, ...]:
        """Handles cannot be copied or pickled, so the copy is made from the file's text."""
        return _restore, (self.text, self.path, self.arch, self.is_backward)

    @property
    def derivative(self) -> "Program":
        if self.is_backward:
            raise RuntimeError(f"{self.signature.name} has no second derivative")
        return program(self.text, self.path, self.arch, backward=True)

    @property
    def reused_outputs(self) -> frozenset[str]:
        """The outputs that the derivative can read states from, in place of recomputing them."""
        if self._reused_outputs is None:
            try:
                inputs = () if self.is_backward else self.derivative.signature.parameters
            except CompileError:
                inputs = ()  # That is reported if the backward pass is reached.
            self._reused_outputs = frozenset(self.signature.outputs).intersection(inputs)
        return self._reused_outputs


program = functools.cache(Program)


def _restore(text: bytes, path: str, arch: str | None, backward: bool) -> Program:
    return program(text, path, arch, backward=backward)


def find(key: str) -> Program:
    """The program that a graph calls, which another process or release may have traced."""
    if key not in _BY_KEY:
        name, digest, arch, direction = key.rsplit(":", 3)
        file = _built_in.FILES.get(name.removeprefix("ssm_kernels.")) if "." in name else None
        if direction == "backward":
            _BY_KEY[key] = find(f"{name}:{digest}:{arch}:forward").derivative
        elif file:
            _BY_KEY[key] = program(file.read_bytes(), str(file), arch or None, backward=False)
        else:
            raise RuntimeError(
                f"this graph calls the kernel {name}, which is not loaded; first call"
                f" ssm_kernels.load on a file with the same text, and with arch={arch or None}"
            )
    return _BY_KEY[key]
