"""Splits Triton's autotuning into jobs, so that its compiles can run on every core.

Left alone, it compiles each configuration of each kernel in turn, in the process that measures.
Here a call on `meta` tensors lists the compiles that it would need. Workers do those without the
GPU, and the process that measures then finds them in Triton's disk cache.
"""

import contextlib
import json
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import timing
from workers import Result

Choices = dict[tuple[str, str], dict[tuple[object, ...], int]]
"""For each kernel, by module and name: the configuration that won under each key."""


@dataclass(frozen=True)
class Compile:
    module: str
    kernel: str
    specialization: str


def _unwrap(value: Any) -> Any:
    """`triton.heuristics` may stand before an autotuner."""
    while isinstance(value, import_module("triton.runtime").Heuristics):
        value = value.fn
    return value


def _autotuners(module: str) -> dict[tuple[str, str], Any]:
    """Those of the package that holds this module."""
    import_module(module)
    package, kind = module.partition(".")[0], import_module("triton.runtime").Autotuner
    loaded = [each for name, each in [*sys.modules.items()] if name.startswith(f"{package}.")]
    values = (_unwrap(value) for each in loaded for value in vars(each).values())
    found = [value for value in values if isinstance(value, kind)]
    return {(each.base_fn.__module__, each.base_fn.__name__): each for each in found}


def _time_launch(launch: Callable[[], object], quantiles: tuple[float, ...]) -> list[float]:
    """Triton's own benchmark takes 125 ms for each configuration."""
    launch()
    return [statistics.median(timing.cold_us(launch, 5))] * len(quantiles)


def adopt(module: str, choices: Choices, benchmark: Callable[..., object] = _time_launch) -> None:
    """Replaces all that the autotuners have chosen. They still tune for any other key."""
    for name, tuner in _autotuners(module).items():
        tuner.cache = {key: tuner.configs[index] for key, index in choices.get(name, {}).items()}
        tuner.do_bench, tuner.cache_results = benchmark, False


def chosen(module: str) -> Choices:
    return {
        name: {key: tuner.configs.index(config) for key, config in tuner.cache.items()}
        for name, tuner in _autotuners(module).items()
    }


def to_json(choices: Choices) -> list[Any]:
    return [[*name, key, index] for name, found in choices.items() for key, index in found.items()]


def from_json(entries: list[Any]) -> Choices:
    choices: Choices = {}
    for module, kernel, key, index in entries:
        choices.setdefault((module, kernel), {})[tuple(key)] = index
    return choices


class Kept:
    """The choices for each row, in a file that lasts from one run to the next."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._rows = json.loads(path.read_text()) if path and path.exists() else {}

    def get(self, row: str) -> Result | None:
        return {"choices": from_json(self._rows[row])} if row in self._rows else None

    def put(self, row: str, choices: Choices) -> None:
        if self._path:
            self._rows[row] = to_json(choices)
            self._path.write_text(json.dumps(self._rows))


@contextlib.contextmanager
def _without_gpu(card: Result) -> Iterator[None]:
    """Answers what Triton and its callers ask of the device."""
    target = import_module("triton.backends.compiler").GPUTarget("cuda", card["capability"], 32)
    limits = {"multiprocessor_count": card["processors"], "max_shared_mem": card["shared_bytes"]}
    driver = SimpleNamespace(
        utils=SimpleNamespace(get_device_properties=lambda device: limits),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: target,
    )
    properties = SimpleNamespace(
        name=card["card"],
        major=card["capability"] // 10,
        minor=card["capability"] % 10,
        multi_processor_count=card["processors"],
        shared_memory_per_block_optin=card["shared_bytes"],
    )
    with (
        mock.patch.object(import_module("triton.runtime").driver, "_active", driver),
        mock.patch("torch.cuda.device", contextlib.nullcontext),
        mock.patch("torch.cuda.get_device_properties", return_value=properties),
    ):
        yield


def list_compiles(
    module: str, choices: Choices, card: Result, call: Callable[[], object]
) -> list[Compile]:
    """What `call` needs, with every configuration where there is no choice yet."""
    found = []

    def note(*, fn: Any, compile: dict[str, Any], **rest: object) -> bool:
        found.append(Compile(fn.module, fn.name, compile["specialization_data"]))
        return True  # Triton then neither compiles nor launches.

    def visit(launch: Callable[[], object], quantiles: tuple[float, ...]) -> list[float]:
        launch()
        return [0] * len(quantiles)

    adopt(module, choices, visit)
    settings = import_module("triton").knobs.runtime
    with _without_gpu(card), mock.patch.object(settings, "jit_cache_hook", note):
        call()
    return list(dict.fromkeys(found))


def run_compile(job: Compile, card: Result) -> Result:
    """Fills Triton's disk cache with a kernel and with the C code that launches it."""
    function = getattr(import_module(job.module), job.kernel)
    while not hasattr(function, "preload"):
        function = function.fn
    with _without_gpu(card):
        kernel = function.preload(job.specialization)
    function.device_caches.clear()  # Or `list_compiles` would launch it.
    import_module("triton.backends.nvidia.driver").CudaLauncher(kernel.src, kernel.metadata)
    return {}
