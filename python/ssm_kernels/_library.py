"""The C API of ssm/runtime.h and ssm/compiler.h, through ctypes.

Nothing here links Python or PyTorch, so one build serves every version of both.
"""

import ctypes
import os
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

MAX_RANK = 8
WANTED = 1
"""The address that stands for an output which is not yet allocated."""


class CompileError(ValueError):
    """A kernel file is invalid, or the variant that a call needs is."""


class MissingVariantError(RuntimeError):
    """None of a variant's candidates takes the call."""


class BadBundleError(RuntimeError):
    """Compiled code is damaged or has another format version."""


class DataType(ctypes.Structure):
    _fields_ = (("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16))


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("dtype", DataType),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class Parameter(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("role", c_int),
        ("element", c_int),
        ("optional", c_int32),
        ("rank", c_int32),
        ("axes", c_char_p * MAX_RANK),
        ("default_float", c_double),
        ("default_integer", c_int64),
    )


class Launch(ctypes.Structure):
    _fields_ = (
        ("stream", c_void_p),
        ("workspace", c_void_p),
        ("workspace_size", c_size_t),
        ("schedule", c_char_p),
    )


class Output(ctypes.Structure):
    _fields_ = (
        ("dtype", DataType),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    )


_Status = c_int
_Result = POINTER(c_void_p)
_PROTOTYPES: dict[str, tuple[type | None, list[type]]] = {
    "ssm_last_error": (c_char_p, []),
    "ssm_free": (None, [c_void_p]),
    "ssm_device_arch": (_Status, [c_int, POINTER(c_char_p)]),
    "ssm_kernel_load": (_Status, [c_char_p, c_size_t, _Result]),
    "ssm_kernel_destroy": (None, [c_void_p]),
    "ssm_kernel_name": (c_char_p, [c_void_p]),
    "ssm_kernel_parameter_count": (c_size_t, [c_void_p]),
    "ssm_kernel_parameter": (POINTER(Parameter), [c_void_p, c_size_t]),
    "ssm_kernel_plan": (
        _Status,
        [c_void_p, c_void_p, c_size_t, c_char_p, POINTER(c_size_t), POINTER(c_char_p)],
    ),
    "ssm_kernel_explain": (
        _Status,
        [c_void_p, c_void_p, c_size_t, c_char_p, POINTER(c_int32), POINTER(c_double)],
    ),
    "ssm_kernel_outputs": (_Status, [c_void_p, c_void_p, c_size_t, POINTER(Output)]),
    "ssm_source_parse": (_Status, [c_char_p, c_size_t, c_char_p, c_int, _Result]),
    "ssm_source_with_residuals": (_Status, [c_void_p, _Result]),
    "ssm_source_destroy": (None, [c_void_p]),
    "ssm_source_signature": (c_void_p, [c_void_p]),
    "ssm_source_variant": (_Status, [c_void_p, c_void_p, c_size_t, _Result]),
    "ssm_source_describe": (_Status, [c_void_p, c_char_p, _Result]),
    "ssm_source_compile": (
        _Status,
        [c_void_p, c_char_p, c_char_p, c_char_p, c_char_p, _Result, POINTER(c_size_t)],
    ),
    "ssm_source_emulate": (_Status, [c_void_p, c_char_p, c_char_p, c_char_p, _Result]),
    "ssm_source_interpret": (_Status, [c_void_p, c_char_p, _Result]),
}
_EXCEPTIONS: dict[int, type[Exception]] = {
    1: ValueError,
    2: MissingVariantError,
    3: BadBundleError,
    5: CompileError,
    6: MemoryError,
}

PATH = Path(os.environ.get("SSM_LIBRARY_DIR") or Path(__file__).parent / "lib").resolve()
PATH /= "libssm_compiler.so"


def _open() -> ctypes.CDLL:
    try:
        opened = ctypes.CDLL(str(PATH))
    except OSError as error:
        raise ImportError(
            f"{error}. To run ssm_kernels from a source tree, set SSM_LIBRARY_DIR to the"
            " build's lib folder."
        ) from None
    for name, (result, arguments) in _PROTOTYPES.items():
        function = getattr(opened, name)
        function.restype, function.argtypes = result, arguments
    return opened


library = _open()
kernel_call = library.ssm_kernel_call
"""It has no prototype, which costs time in each call, so its arguments must have C types."""
BUILD = f"{PATH.stat().st_size} {PATH.stat().st_mtime_ns}"
"""Tells the compiler that this process loaded from any other build."""


LOCATORS: dict[str, Callable[[str], str]] = {}
"""For the path of each generated source, what points its diagnostics at the user's own lines."""


def locate(message: str) -> str:
    for path, locator in list(LOCATORS.items()):
        if path in message:
            message = locator(message)
    return message


def check(status: int) -> None:
    """Raises the exception that a status stands for."""
    if status:
        message = library.ssm_last_error().decode(errors="replace")
        raise _EXCEPTIONS.get(status, RuntimeError)(locate(message))


def take_bytes(memory: c_void_p, size: int = -1) -> bytes:
    """Copies and frees what the library allocated; by default, a C string."""
    try:
        return ctypes.string_at(memory, size)
    finally:
        library.ssm_free(memory)
