"""The jobs that workers run: compile a row, check it and time it."""

import contextlib
import gc
import os
import pickle
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch

import autotuning
import checking
import gallery
import layer_rows
import problems
import ssm_kernels
import timing
from fixture import Fixture, Forward, leaves_of
from peers import Rival
from row import Row
from workers import Result


@contextlib.contextmanager
def _empty_tensors_poisoned() -> Iterator[None]:
    """Otherwise an output that is never written may hold an earlier call's right values."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def _call_once(row: Row, rival: Rival, device: str) -> None:
    row = replace(row, contiguous=rival.contiguous)
    arguments = row.arrange(row.draw(device))
    leaves = leaves_of(row, arguments)
    output = rival.function(**arguments | leaves)
    if row.backward:
        torch.autograd.grad(output, [*leaves.values()], row.seed(output))


_latest: list[Fixture] = []
_timer = timing.Timer()


@dataclass(frozen=True)
class Bench:
    """Runs jobs on a device. On "cpu" it checks values and times nothing."""

    device: str
    arch: str | None
    most_sets: int | None = None
    """Limits a graph's calls, which for a small row would be thousands."""
    weighs_memory: bool = True

    def describe_card(self) -> Result:
        major, minor = torch.cuda.get_device_capability()
        properties = torch.cuda.get_device_properties(0)
        return {
            "card": torch.cuda.get_device_name(),
            "arch": self.arch or f"sm_{major}{minor}{'a' if major == 9 else ''}",
            "capability": 10 * major + minor,
            "processors": properties.multi_processor_count,
            "shared_bytes": properties.shared_memory_per_block_optin,
            "copy_tb_per_s": timing.copy_tb_per_s(),
            "torch": str(torch.__version__),
        }

    def prepare(self) -> Result:
        """Does the imports and loads of a first measurement, while the kernels compile."""
        with _empty_tensors_poisoned():
            torch.empty(1, device=self.device).normal_().isfinite().all().item()
        leaf = torch.ones(1, device=self.device, requires_grad=True)
        torch.autograd.grad(leaf * 2, leaf, leaf.detach())
        gc.freeze()  # Each collection would walk through all that has been imported.
        return {}

    def solve(self, corner: checking.Corner) -> Result:
        return {"sample": pickle.dumps(checking.solve(corner))}

    def compile(self, rows: list[Row], schedule: str | None, arch: str, backward: bool) -> Result:
        """Fills the disk cache, without touching the GPU."""
        for row in rows:
            if row.kernel == "mamba2_core":  # Its kernels compile in its first call.
                continue
            kernel, arguments = self._load(row, schedule), row.arrange(row.draw("meta"))
            unwanted = row.omitted()
            if not backward:
                kernel.compile(arch, **arguments, **unwanted)
                continue
            kernel.compile(arch, **arguments | leaves_of(row, arguments), **unwanted)
            outputs = kernel(**arguments, **unwanted)
            arguments |= {k: v for k, v in outputs.items() if k in kernel.backward.parameters}
            seeds = {f"d_{name}": row.seed(each) for name, each in outputs.items()}
            kernel.backward.compile(arch, **arguments, **seeds)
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
        arguments = fixture.arguments | row.omitted()
        if row.kernel == "mamba2_core":
            result["schedule"] = "several"
        else:
            result["schedule"] = self._load(row, schedule).plan(**arguments).schedule
        return result | self._time(fixture, forward)

    def rival(self, row: Row, sample: bytes, rival: Rival, choices: autotuning.Choices) -> Result:
        if rival.autotuned:
            autotuning.adopt(rival.autotuned, choices)
        fixture = self._fixture(replace(row, contiguous=rival.contiguous), sample)
        return fixture.check(fixture.results(rival.function)) | self._time(fixture, rival.function)

    def list_compiles(
        self, rows: list[Row], rival: Rival, choices: autotuning.Choices, card: Result
    ) -> Result:
        """What Triton would compile for an autotuned rival. It does not touch the GPU."""
        assert rival.autotuned
        calls = (partial(_call_once, row, rival, "meta") for row in rows)
        found = (autotuning.list_compiles(rival.autotuned, choices, card, call) for call in calls)
        return {"compiles": [each for compiles in found for each in compiles]}

    def autotune(self, row: Row, rival: Rival) -> Result:
        assert rival.autotuned
        autotuning.adopt(rival.autotuned, {})
        _call_once(row, rival, self.device)
        return {"choices": autotuning.chosen(rival.autotuned)}

    def warm(self, row: Row, sample: bytes, rival: Rival) -> Result:
        """Has a rival fill its own cache of compiled code."""
        self._fixture(replace(row, contiguous=rival.contiguous), sample).results(rival.function)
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
            self._fixture(row, self.solve(checking.corner(row))["sample"]),
            self._forward(row, schedule),
        )
        fixture.results(forward)
        if self.device == "cuda":
            torch.cuda.synchronize()
            with torch.cuda.profiler.profile():
                fixture.call(forward, fixture.arguments)
                torch.cuda.synchronize()

    def _load(self, row: Row, schedule: str | None) -> ssm_kernels.Kernel:
        if row.example:
            return gallery.load(row.example, schedule, self.arch)
        return ssm_kernels.load(problems.source(row.kernel), schedule=schedule, arch=self.arch)

    def _forward(self, row: Row, schedule: str | None = None) -> Forward:
        if row.kernel == "mamba2_core":
            core = ssm_kernels.compat.mamba_split_conv1d_scan_combined
            return partial(layer_rows.run_mamba2_core, core)
        kernel, unwanted = self._load(row, schedule), row.omitted()
        return lambda **arguments: kernel(**arguments, **unwanted).values()

    def _time(self, fixture: Fixture, forward: Forward) -> Result:
        if self.device != "cuda":
            return {}
        weighed = fixture.row.backward and self.weighs_memory
        result = {"peak_mb": fixture.peak_mb(forward)} if weighed else {}
        return result | {"us": fixture.time(forward, _timer, self.most_sets)}

    def _fixture(self, row: Row, sample: bytes) -> Fixture:
        if not _latest or _latest[0].row != row:
            _latest.clear()
            if self.device == "cuda":
                _timer.make_room()
            _latest.append(Fixture(row, sample, self.device))
        return _latest[0]
