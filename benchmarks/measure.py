"""The jobs that workers run: compile a row, check it and time it."""

import contextlib
import math
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import checking
import problems
import reference
import ssm_kernels
import timing
from peers import Rival
from rows import Row
from workers import Result

Forward = Callable[..., Any]
"""An implementation. It returns the row's outputs in order, or only the first."""


@contextlib.contextmanager
def _empty_tensors_poisoned() -> Iterator[None]:
    """Otherwise an output that is never written may hold an earlier call's right values."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


class Fixture:
    """A row's inputs on the device, which serve any number of measurements."""

    def __init__(self, row: Row, sample: bytes, device: str, contiguous: str | None) -> None:
        self.row, self.contiguous = row, contiguous
        self._sample: checking.Sample = pickle.loads(sample)
        self.arguments = row.arrange(
            checking.plant(row.draw(device), self._sample.inputs), contiguous
        )
        self.bound = reference.bound(row.kernel, self.arguments, gradient=row.backward)
        self.default_results: dict[str, Tensor] = {}
        self._seeds: dict[str, Tensor] = {}
        self._sets: list[problems.Arguments] = []
        self._timer = timing.Timer()

    def call(self, forward: Forward, arguments: problems.Arguments) -> dict[str, Tensor]:
        leaves = {
            name: each.detach().requires_grad_()
            for name, each in arguments.items()
            if self.row.backward and problems.axes(self.row.kernel, name)
        }
        found = forward(**arguments | leaves)
        found = [found] if isinstance(found, Tensor) else list(found)
        results = dict(zip(self._sample.outputs, found, strict=False))
        if self.row.backward:
            if not self._seeds:
                seeds = {f"d_{name}": torch.randn_like(each) for name, each in results.items()}
                self._seeds = checking.plant(seeds, self._sample.seeds)
            gradients = torch.autograd.grad(found, [*leaves.values()], [*self._seeds.values()])
            results |= zip((f"d_{name}" for name in leaves), gradients, strict=True)
        return {name: each.detach() for name, each in results.items()}

    def results(self, forward: Forward) -> dict[str, Tensor]:
        """What one call gives and writes. The inputs stay as they are."""
        written = {k: v.clone() for k, v in self.arguments.items() if k in problems.IN_PLACE}
        return self.call(forward, self.arguments | written) | written

    def check(self, results: dict[str, Tensor]) -> Result:
        error, worst = checking.error(self._sample, results)
        return {"error": error, "worst": worst, "bound": self.bound, "right": error <= self.bound}

    def time(self, forward: Forward) -> Result:
        if not self._sets:
            tensors = [each for each in self.arguments.values() if isinstance(each, Tensor)]
            size = sum(each.untyped_storage().nbytes() for each in tensors)
            for _ in range(math.ceil(timing.ROTATED_BYTES / size)):
                self._sets.append(self.row.arrange(self.row.draw("cuda"), self.contiguous))
        result = {}
        if self.row.backward:
            result["peak_mb"] = timing.peak_mb(lambda: self.call(forward, self.arguments))
        result["us"] = self._timer.device_us(lambda each: self.call(forward, each), self._sets)
        return result


_latest: list[Fixture] = []


@dataclass(frozen=True)
class Bench:
    """Runs jobs on a device. On "cpu" it checks values and times nothing."""

    device: str
    arch: str | None

    def describe_card(self) -> Result:
        major, minor = torch.cuda.get_device_capability()
        return {
            "card": torch.cuda.get_device_name(),
            "arch": self.arch or f"sm_{major}{minor}{'a' if major == 9 else ''}",
            "copy_tb_per_s": timing.copy_tb_per_s(),
            "torch": str(torch.__version__),
        }

    def prepare(self) -> Result:
        """Does the imports and loads of a first measurement, while the kernels compile."""
        with _empty_tensors_poisoned():
            torch.empty(1, device=self.device).normal_().isfinite().all().item()
        return {}

    def solve(self, row: Row) -> Result:
        return {"sample": pickle.dumps(checking.solve(row))}

    def compile(self, row: Row, schedule: str | None, arch: str, backward: bool) -> Result:
        """Fills the disk cache, without touching the GPU."""
        kernel, arguments = self._load(row, schedule), row.arrange(row.draw("meta"))
        if not backward:
            kernel.compile(arch, **arguments, **dict.fromkeys(row.unwanted))
            return {}
        leaves = {
            k: v.requires_grad_() for k, v in arguments.items() if problems.axes(row.kernel, k)
        }
        outputs = kernel(**arguments | leaves, **dict.fromkeys(row.unwanted))
        arguments |= {k: v for k, v in outputs.items() if k in kernel.backward.parameters}
        kernel.backward.compile(arch, **arguments, **{f"d_{k}": v for k, v in outputs.items()})
        return {}

    def ours(self, row: Row, sample: bytes, schedule: str | None, compare: bool = False) -> Result:
        """With `compare`, every element is held against the default schedule's too."""
        fixture, forward = self._fixture(row, sample), self._forward(row, schedule)
        with _empty_tensors_poisoned():
            results = fixture.results(forward)
        result = fixture.check(results)
        if compare and result["right"]:
            fixture.default_results = fixture.default_results or fixture.results(self._forward(row))
            result["difference"] = checking.difference(results, fixture.default_results)
            result["right"] = result["difference"] <= 2 * fixture.bound
        del results
        arguments = fixture.arguments | dict.fromkeys(row.unwanted)
        result["schedule"] = self._load(row, schedule).plan(**arguments).schedule
        return result | (fixture.time(forward) if self.device == "cuda" else {})

    def rival(self, row: Row, sample: bytes, rival: Rival) -> Result:
        fixture = self._fixture(row, sample, rival.contiguous)
        result = fixture.check(fixture.results(rival.function))
        return result | (fixture.time(rival.function) if self.device == "cuda" else {})

    def warm(self, row: Row, sample: bytes, rival: Rival) -> Result:
        """Has a rival fill its own cache of compiled code."""
        self._fixture(row, sample, rival.contiguous).results(rival.function)
        _latest.clear()
        torch.cuda.empty_cache()
        return {}

    def host_time(self, row: Row) -> Result:
        function, arguments = getattr(ssm_kernels, row.kernel), row.arrange(row.draw(self.device))
        return {"host_us": timing.host_us(lambda: function(**arguments))}

    def first_call(self, row: Row) -> Result:
        """The seconds that each direction takes with an empty cache. It needs a new process."""
        arguments, seconds = row.arrange(row.draw(self.device)), {}
        leaves = [
            v.requires_grad_(row.backward)
            for k, v in arguments.items()
            if problems.axes(row.kernel, k)
        ]
        with tempfile.TemporaryDirectory() as os.environ["SSM_CACHE_DIR"]:
            start = time.perf_counter()
            outputs = list(self._forward(row)(**arguments))
            outputs[0].cpu()
            seconds["forward"] = time.perf_counter() - start
            if row.backward:
                seeds = [each.detach() for each in outputs]
                torch.autograd.grad(outputs, leaves, seeds)[0].cpu()
                seconds["backward"] = time.perf_counter() - start - seconds["forward"]
        return seconds

    def once(self, row: Row, schedule: str | None) -> None:
        """Makes one call between cudaProfilerStart and cudaProfilerStop."""
        fixture, forward = (
            self._fixture(row, self.solve(row)["sample"]),
            self._forward(row, schedule),
        )
        fixture.results(forward)
        if self.device == "cuda":
            torch.cuda.synchronize()
            with torch.cuda.profiler.profile():
                fixture.call(forward, fixture.arguments)
                torch.cuda.synchronize()

    def _load(self, row: Row, schedule: str | None) -> ssm_kernels.Kernel:
        return ssm_kernels.load(problems.source(row.kernel), schedule=schedule, arch=self.arch)

    def _forward(self, row: Row, schedule: str | None = None) -> Forward:
        kernel, unwanted = self._load(row, schedule), dict.fromkeys(row.unwanted)
        return lambda **arguments: kernel(**arguments, **unwanted).values()

    def _fixture(self, row: Row, sample: bytes, contiguous: str | None = None) -> Fixture:
        if not _latest or (_latest[0].row, _latest[0].contiguous) != (row, contiguous):
            _latest.clear()
            torch.cuda.empty_cache()
            _latest.append(Fixture(row, sample, self.device, contiguous))
        return _latest[0]
