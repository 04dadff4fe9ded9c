"""Launches a kernel on plain tensors, with little host time.

All that depends only on shapes, strides and types is worked out once and kept as a
`Call`. Repeating a call then costs one dictionary look-up and its addresses.
"""

import ctypes
import threading
from collections.abc import Mapping, Sequence

import torch
from torch._C import _get_deterministic_algorithms as _is_deterministic
from torch._C import _increment_version
from torch._C._dynamo import guards

from . import _library
from ._arguments import Arguments, Layout, Value, common_device
from ._invariance import Remembered
from ._library import check
from ._source import INTERPRETER, Source, device_arch

EMULATED_ARCH = "sm_90a"
_MOST_CALLS = 4096


class Call:
    """A call's C arguments, complete but for the addresses."""

    def __init__(
        self, source: Source, values: Mapping[str, Value], arch: str | None, schedule: str | None
    ) -> None:
        self._arguments = arguments = Arguments(source.signature, values)
        self._device = device = common_device(values)
        if device.type not in ("cpu", "cuda"):
            raise ValueError(f"the tensors are on {device}; kernels run on cuda or cpu")
        self._on_gpu, self._index = device.type == "cuda", device.index
        if self._on_gpu and arch == INTERPRETER:
            raise ValueError(f"the interpreter takes CPU tensors, but these are on {device}")
        arch = arch or (device_arch(device.index) if self._on_gpu else EMULATED_ARCH)
        # What Inductor's code calls, to skip the dispatcher. It allocates on the current device.
        self._allocate = getattr(guards, f"_empty_strided_{device.type}")
        self.variant = source.variant(arguments)
        self._kernel = source.kernel(self.variant, arch, schedule, on_gpu=self._on_gpu)

        self._given = list(arguments.tensors.values())
        places = {name: index for index, name in enumerate(arguments.tensors)}
        self._written = [places[name] for name in source.signature.written if name in places]
        self.schedule, self.workspace_size = arguments.plan(self._kernel)
        self.general, self.microseconds = arguments.explain(self._kernel)
        self._launch = _library.Launch(workspace_size=self.workspace_size)
        layouts = arguments.outputs(self._kernel)
        # Each output, with how to allocate it or its place among the given tensors.
        self._outputs: list[tuple[str, Layout | int, _library.DLTensor]] = []
        for name in source.signature.outputs:
            if name not in values:
                arguments.set(name, layouts.get(name))
            if described := arguments.tensors.get(name):
                described.device_type = self._given[0].device_type
                described.device_id = self._given[0].device_id
                origin = places[name] if name in places else layouts[name]
                self._outputs.append((name, origin, described))
        self.output_names = [name for name, _, _ in self._outputs]
        # In the form that ctypes passes on, so that a launch converts nothing.
        self._call = (
            ctypes.c_void_p.from_param(self._kernel),
            ctypes.byref(arguments.pointers),
            ctypes.c_size_t.from_param(arguments.count),
            ctypes.byref(self._launch),
        )

    def run(self, tensors: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
        device = self._device
        if self._on_gpu:
            if self._index != torch._C._cuda_getDevice():
                with torch.cuda.device(device):
                    return self.run(tensors)
            # What Triton calls too: torch.cuda.current_stream takes microseconds.
            self._launch.stream = torch._C._cuda_getCurrentRawStream(self._index)
        for described, tensor in zip(self._given, tensors):  # noqa: B905
            described.data = tensor.data_ptr()
        results = {}
        for name, origin, described in self._outputs:
            if isinstance(origin, int):
                results[name] = tensors[origin]
                continue
            if _is_deterministic():  # Then PyTorch fills new tensors with NaN.
                result = torch.empty_strided(
                    origin.shape, origin.strides, dtype=origin.dtype, device=device
                )
            else:
                result = self._allocate(origin.shape, origin.strides, origin.dtype)
            results[name], described.data = result, result.data_ptr()
        if self.workspace_size:
            workspace = torch.empty(self.workspace_size, dtype=torch.uint8, device=device)
            self._launch.workspace = workspace.data_ptr()
        if status := _library.kernel_call(*self._call):
            try:
                check(status)
            except ValueError:
                # Addresses of another alignment can select code that needs more workspace.
                _, size = self._arguments.plan(self._kernel)
                if size <= self.workspace_size:
                    raise
                self.workspace_size = self._launch.workspace_size = size
                return self.run(tensors)
        for index in self._written:
            _increment_version((tensors[index],))
        return results


class Launcher(threading.local):
    """Runs a source for one architecture. Each thread has its own calls to fill in."""

    def __init__(self, source: Source, arch: str | None) -> None:
        self._source, self._arch = source, arch
        self._calls: dict[tuple[object, ...], Call] = Remembered()

    def prepare(
        self, values: Mapping[str, Value], schedule: str | None
    ) -> tuple[Call, list[torch.Tensor]]:
        facts: list[object] = [schedule, *values]
        tensors = []
        for name, value in values.items():
            if value is None:
                facts.append(None)
            elif isinstance(value, torch.Tensor):
                if value.layout is not torch.strided or value.is_nested:
                    raise TypeError(f"'{name}' must be a dense tensor")
                tensors.append(value)
                facts += value.shape, value.stride(), value.dtype, value.device
            else:
                # The text tells apart what compares equal, such as 0.0 and -0.0.
                facts.append(repr(value))
        key = tuple(facts)
        calls = self._calls
        call = calls.get(key)
        if call is None:
            if len(calls) >= _MOST_CALLS:
                calls.clear()
            call = calls[key] = Call(self._source, values, self._arch, schedule)
        return call, tensors

    def run(self, values: Mapping[str, Value], schedule: str | None) -> dict[str, torch.Tensor]:
        call, tensors = self.prepare(values, schedule)
        return call.run(tensors)
