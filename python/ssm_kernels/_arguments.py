"""Python arguments as the array of pointers that the C API takes."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import torch

from . import _library
from ._library import check, library
from ._signature import Element, Signature

Value = torch.Tensor | float | int | bool | None

_DLPACK_TYPES = {
    torch.int32: (0, 32),
    torch.int64: (0, 64),
    torch.float16: (2, 16),
    torch.float32: (2, 32),
    torch.bfloat16: (4, 16),
    torch.bool: (6, 8),
    torch.int8: (0, 8),
    torch.float8_e4m3fn: (10, 8),
}
_TORCH_TYPES = {code: dtype for dtype, code in _DLPACK_TYPES.items()}
_DLPACK_CPU, _DLPACK_CUDA = 1, 2


@dataclass(frozen=True)
class Layout:
    """A tensor without its data."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


class Arguments:
    """One call's arguments. An output that is not named is wanted; one that is None is not."""

    def __init__(self, signature: Signature, values: Mapping[str, Value | Layout]) -> None:
        self._signature = signature
        self._numbers: list[ctypes.c_double | ctypes.c_int64] = []
        self.tensors: dict[str, _library.DLTensor] = {}
        self.count = len(signature.parameters)
        self.pointers = (ctypes.c_void_p * self.count)()
        for name in signature.outputs:
            self.pointers[signature.parameters[name].index] = _library.WANTED
        for name, value in values.items():
            self.set(name, value)

    def set(self, name: str, value: Value | Layout) -> None:
        parameter = self._signature.parameters.get(name)
        if parameter is None:
            known = ", ".join(self._signature.parameters)
            raise TypeError(f"{self._signature.name} has no argument '{name}'; it has {known}")
        if value is None:
            self.pointers[parameter.index] = None
        elif parameter.is_buffer:
            self.tensors[name] = _describe_tensor(name, value)
            self.pointers[parameter.index] = ctypes.addressof(self.tensors[name])
        else:
            self._numbers.append(_describe_number(name, parameter.element, value))
            self.pointers[parameter.index] = ctypes.addressof(self._numbers[-1])

    def plan(self, kernel: int) -> tuple[str, int]:
        """The schedule that `kernel` would pick, and the bytes of workspace that it needs."""
        size, schedule = ctypes.c_size_t(), ctypes.c_char_p()
        results = ctypes.byref(size), ctypes.byref(schedule)
        check(library.ssm_kernel_plan(kernel, self.pointers, self.count, None, *results))
        return (schedule.value or b"").decode(), size.value

    def explain(self, kernel: int) -> tuple[bool, float]:
        """Whether `kernel` would pick its general candidate, and the microseconds it expects."""
        general, microseconds = ctypes.c_int32(), ctypes.c_double()
        results = ctypes.byref(general), ctypes.byref(microseconds)
        check(library.ssm_kernel_explain(kernel, self.pointers, self.count, None, *results))
        return bool(general.value), microseconds.value

    def outputs(self, kernel: int) -> dict[str, Layout]:
        """How to allocate each wanted output that `kernel` produces."""
        found = (_library.Output * self.count)()
        check(library.ssm_kernel_outputs(kernel, self.pointers, self.count, found))
        return {
            name: Layout(
                tuple(output.shape[: output.rank]),
                tuple(output.strides[: output.rank]),
                _TORCH_TYPES[output.dtype.code, output.dtype.bits],
            )
            for name, output in zip(self._signature.parameters, found, strict=True)
            if output.rank >= 0
        }


def _describe_tensor(name: str, value: Value | Layout) -> _library.DLTensor:
    described = _library.DLTensor(device_type=_DLPACK_CPU)
    if isinstance(value, torch.Tensor):
        if value.layout is not torch.strided:
            raise TypeError(f"'{name}' must be a dense tensor, not {value.layout}")
        described.data = value.data_ptr()
        if value.is_cuda:
            described.device_type, described.device_id = _DLPACK_CUDA, value.device.index
        value = Layout(tuple(value.shape), value.stride(), value.dtype)
    if not isinstance(value, Layout):
        raise TypeError(f"'{name}' must be a tensor, not {_type_name(value)}")
    if value.dtype not in _DLPACK_TYPES:
        raise TypeError(
            f"'{name}' is {value.dtype}; floats must be float32, float16 or bfloat16, and"
            " indices int32 or int64. Flags may be bool, and a pool int8 or float8_e4m3fn"
        )
    described.ndim = rank = len(value.shape)
    described.dtype = _library.DataType(*_DLPACK_TYPES[value.dtype], 1)
    described.shape = (ctypes.c_int64 * rank)(*value.shape)
    described.strides = (ctypes.c_int64 * rank)(*value.strides)
    return described


def _describe_number(
    name: str, element: Element, value: object
) -> ctypes.c_double | ctypes.c_int64:
    if element is Element.FLOAT and isinstance(value, Real):
        return ctypes.c_double(float(value))
    if element is Element.FLAG and isinstance(value, Integral) and int(value) in (0, 1):
        return ctypes.c_int64(int(value))
    if element is Element.INTEGER and isinstance(value, Integral):
        if not -(2**63) <= int(value) < 2**63:
            raise ValueError(f"'{name}' is {value}, which does not fit in 64 bits")
        return ctypes.c_int64(int(value))
    wanted = {Element.FLOAT: "a number", Element.INTEGER: "an integer", Element.FLAG: "a bool"}
    raise TypeError(f"'{name}' must be {wanted[element]}, not {_type_name(value)}")


def split_numbers(
    signature: Signature, values: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The integers and flags, and the floats. Each becomes Python's own, or stays a symbol."""
    integers: dict[str, Any] = {}
    floats: dict[str, Any] = {}
    for name, value in values.items():
        if value is None or isinstance(value, torch.Tensor):
            continue
        if isinstance(value, (bool, torch.SymBool)):
            integers[name] = 1 if value else 0
        elif isinstance(value, (int, torch.SymInt)):
            integers[name] = value
        elif isinstance(value, (float, torch.SymFloat)):
            floats[name] = value
        else:
            Arguments(signature, {name: value})  # It refuses what is no number.
            if isinstance(value, Integral):
                integers[name] = int(value)
            else:
                floats[name] = float(value)
    return integers, floats


def _type_name(value: object) -> str:
    """With its module, since NumPy has a `bool` of its own."""
    return f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")


def check_words(name: str, words: object) -> None:
    """Checks a schedule or an architecture."""
    if words is not None and not isinstance(words, str):
        raise TypeError(f"'{name}' must be a string, not {_type_name(words)}")


def common_device(values: Mapping[str, Value]) -> torch.device:
    """The one device that holds every tensor."""
    devices = {name: each.device for name, each in values.items() if isinstance(each, torch.Tensor)}
    first = next(iter(devices), None)
    if first is None:
        raise TypeError("a call needs at least one tensor")
    for name, device in devices.items():
        if device != devices[first]:
            raise ValueError(f"'{name}' is on {device}, but '{first}' is on {devices[first]}")
    return devices[first]
