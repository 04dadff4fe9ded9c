"""Launches a kernel on plain tensors, with little host time.

All that depends only on shapes, strides and types is worked out once and kept as a
`Call`. Repeating a call then costs one dictionary look-up and its addresses.
"""

import ctypes
import threading
from collections.abc import Mapping

import torch

from . import _library
from ._arguments import Arguments, Layout, Value, common_device
from ._library import check, library
from ._source import INTERPRETER, Source, device_arch

EMULATED_ARCH = "sm_90a"
_ALIGNMENT_BITS = 63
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
        self._on_gpu = device.type == "cuda"
        if self._on_gpu and arch == INTERPRETER:
            raise ValueError(f"the interpreter takes CPU tensors, but these are on {device}")
        arch = arch or (device_arch(device.index) if self._on_gpu else EMULATED_ARCH)
        self.variant = source.variant(arguments)
        self._kernel = source.kernel(self.variant, arch, schedule, on_gpu=self._on_gpu)

        self._given = list(arguments.tensors.values())
        self._written = [name for name in source.signature.written if name in arguments.tensors]
        self.schedule, self.workspace_size = arguments.plan(self._kernel)
        self._launch = _library.Launch(workspace_size=self.workspace_size)
        layouts = arguments.outputs(self._kernel)
        self._outputs: list[tuple[str, Layout | None, _library.DLTensor]] = []
        for name in source.signature.outputs:
            layout = None
            if name not in values:
                arguments.set(name, layout := layouts.get(name))
            if described := arguments.tensors.get(name):
                described.device_type = self._given[0].device_type
                described.device_id = self._given[0].device_id
                self._outputs.append((name, layout, described))
        self._call = (
            ctypes.c_void_p(self._kernel),
            ctypes.c_void_p(ctypes.addressof(arguments.pointers)),
            ctypes.c_size_t(arguments.count),
            ctypes.c_void_p(ctypes.addressof(self._launch)),
        )

    def run(self, values: Mapping[str, Value], addresses: list[int]) -> dict[str, torch.Tensor]:
        device = self._device
        if self._on_gpu:
            if device.index != torch._C._cuda_getDevice():
                with torch.cuda.device(device):
                    return self.run(values, addresses)
            # What Triton calls too: torch.cuda.current_stream takes microseconds.
            self._launch.stream = torch._C._cuda_getCurrentRawStream(device.index)
        for described, address in zip(self._given, addresses):  # noqa: B905
            described.data = address
        results = {}
        for name, layout, described in self._outputs:
            if layout is None:
                results[name] = values[name]
            else:
                results[name] = result = torch.empty_strided(
                    layout.shape, layout.strides, dtype=layout.dtype, device=device
                )
                described.data = result.data_ptr()
        if self.workspace_size:
            workspace = torch.empty(self.workspace_size, dtype=torch.uint8, device=device)
            self._launch.workspace = workspace.data_ptr()
        check(library.ssm_kernel_call(*self._call))
        for name in self._written:
            torch.autograd.graph.increment_version(values[name])  # type: ignore[arg-type]
        return results  # type: ignore[return-value]


class Launcher(threading.local):
    """Runs a source for one architecture. Each thread has its own calls to fill in."""

    def __init__(self, source: Source, arch: str | None) -> None:
        self._source, self._arch = source, arch
        self._calls: dict[tuple[object, ...], Call] = {}

    def run(self, values: Mapping[str, Value], schedule: str | None) -> dict[str, torch.Tensor]:
        facts: list[object] = [schedule, *values]
        addresses = []
        for value in values.values():
            if isinstance(value, torch.Tensor):
                address = value.data_ptr()
                addresses.append(address)
                alignment = address & _ALIGNMENT_BITS
                facts += value.shape, value.stride(), value.dtype, value.device, alignment
            else:
                # The text tells apart what compares equal, such as 0.0 and -0.0.
                facts.append(None if value is None else repr(value))
        key = tuple(facts)
        calls = self._calls
        call = calls.get(key)
        if call is None:
            if len(calls) >= _MOST_CALLS:
                calls.clear()
            call = calls[key] = Call(self._source, values, self._arch, schedule)
        return call.run(values, addresses)
