"""A parsed kernel, and the variants compiled from it."""

import contextlib
import ctypes
import functools
import json
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from . import _cache, _invariance, _library, _ptxas
from ._arguments import Arguments, check_words
from ._library import check, library, take_bytes
from ._signature import Signature

INTERPRETER = "interpreter"
_PATIENCE_SECONDS = 1.0


def device_arch(index: int) -> str:
    """The architecture to compile for to run on that CUDA device."""
    arch = ctypes.c_char_p()
    check(library.ssm_device_arch(index, ctypes.byref(arch)))
    return (arch.value or b"").decode()


class Source:
    """One direction of a kernel. Its variants are `ssm_kernel` handles.

    They are never freed, since a captured CUDA graph may replay one at any time.
    """

    def __init__(self, text: bytes, path: str, *, backward: bool, residuals: bool = False) -> None:
        self._text, self._direction = text, (backward, residuals)
        self._handle = ctypes.c_void_p()
        result = ctypes.byref(self._handle)
        check(library.ssm_source_parse(text, len(text), os.fsencode(path), backward, result))
        if residuals:
            plain = ctypes.c_void_p(self._handle.value)
            try:
                check(library.ssm_source_with_residuals(plain, result))
            finally:
                library.ssm_source_destroy(plain)
        self.signature = Signature(library.ssm_source_signature(self._handle))
        # One for each process: a fork copies a lock, but not the thread that would release it.
        self._locks: dict[int, threading.Lock] = {}
        self._variants: dict[tuple[object, ...], int] = {}
        self._descriptions: dict[str, dict[str, Any]] = {}
        # Many variants have no residuals, and each new length would ask again.
        self._refusals: dict[tuple[object, ...], str] | None = {} if residuals else None

    def variant(self, arguments: Arguments) -> str:
        """Checks the arguments, and names the variant that suits them."""
        words = ctypes.c_void_p()
        result = ctypes.byref(words)
        check(library.ssm_source_variant(self._handle, arguments.pointers, arguments.count, result))
        return take_bytes(words).decode()

    def describe(self, variant: str) -> dict[str, Any]:
        """What `ssm_source_describe` says of a variant."""
        if variant not in self._descriptions:
            text = ctypes.c_void_p()
            check(library.ssm_source_describe(self._handle, variant.encode(), ctypes.byref(text)))
            self._descriptions[variant] = json.loads(take_bytes(text))
        return self._descriptions[variant]

    def kernel(self, variant: str, arch: str, schedule: str | None, *, on_gpu: bool) -> int:
        """The variant for CUDA tensors or for CPU tensors, compiled on first use."""
        check_words("arch", arch)
        check_words("schedule", schedule)
        schedule = _invariance.choose(schedule)
        key = (variant, arch, schedule, on_gpu, on_gpu and os.environ.get("SSM_PTXAS"))
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._refusals and key in self._refusals:
                raise _library.CompileError(self._refusals[key])
            if key not in self._variants:
                make = self._load_or_compile if on_gpu else self._emulate
                words = schedule.encode() if schedule else None
                try:
                    self._variants[key] = make(variant.encode(), arch.encode(), words)
                except _library.CompileError as error:
                    if self._refusals is not None:
                        self._refusals[key] = str(error)
                    raise
            return self._variants[key]

    def _emulate(self, variant: bytes, arch: bytes, schedule: bytes | None) -> int:
        kernel = ctypes.c_void_p()
        result = ctypes.byref(kernel)
        if arch == INTERPRETER.encode():
            check(library.ssm_source_interpret(self._handle, variant, result))
        else:
            with self._announcing(b"the emulator"):
                check(library.ssm_source_emulate(self._handle, variant, arch, schedule, result))
        return kernel.value or 0

    @contextlib.contextmanager
    def _announcing(self, target: bytes) -> Iterator[None]:
        """Says on stderr why the call is waiting, if it waits long."""
        line = f"ssm_kernels: compiling {self.signature.name} for {target.decode()}\n"
        timer = threading.Timer(_PATIENCE_SECONDS, _say, [line])
        timer.daemon = True
        with contextlib.suppress(RuntimeError):  # The interpreter is exiting, or out of threads.
            timer.start()
        try:
            yield
        finally:
            timer.cancel()
            if timer.is_alive():
                timer.join()

    def _load_or_compile(self, variant: bytes, arch: bytes, schedule: bytes | None) -> int:
        found = _ptxas.find()
        tools = _library.BUILD, _ptxas.fingerprint(found)
        entry = _cache.entry(*tools, self._text, *self._direction, variant, arch, schedule)
        if entry:
            with contextlib.suppress(OSError, _library.BadBundleError):
                return _load(entry.read_bytes())
        memory, size = ctypes.c_void_p(), ctypes.c_size_t()
        results = ctypes.byref(memory), ctypes.byref(size)
        ptxas = os.fsencode(found) if found else None
        with self._announcing(arch):
            check(
                library.ssm_source_compile(self._handle, variant, arch, schedule, ptxas, *results)
            )
        bundle = take_bytes(memory, size.value)
        if entry:
            _cache.store(entry, bundle)
        return _load(bundle)


def _say(line: str) -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # There may be no stderr.
        sys.stderr.write(line)
        sys.stderr.flush()


def _load(bundle: bytes) -> int:
    kernel = ctypes.c_void_p()
    check(library.ssm_kernel_load(bundle, len(bundle), ctypes.byref(kernel)))
    return kernel.value or 0


@functools.cache
def parse(text: bytes, path: str, *, backward: bool) -> Source:
    """Equal files share one source, and so their compiled variants."""
    return Source(text, path, backward=backward)
