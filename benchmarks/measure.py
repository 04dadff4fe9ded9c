"""The jobs that workers run: compile a row, check it and time it."""

import math
from collections.abc import Callable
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
from rows import Row, with_sequences_contiguous

Result = dict[str, Any]


class Subject:
    """An implementation of a row's forward pass, or of both passes."""

    def __init__(self, row: Row, forward: Callable[..., Tensor]) -> None:
        self._row, self._forward = row, forward
        self.seed: Tensor | None = None

    def __call__(self, arguments: problems.Arguments) -> dict[str, Tensor]:
        name = checking.MAIN_OUTPUT[self._row.kernel][0]
        if not self._row.backward:
            return {name: self._forward(**arguments)}
        leaves = {k: v.detach().requires_grad_() for k, v in _tensors(arguments).items()}
        output = self._forward(**arguments | leaves)
        if self.seed is None:
            self.seed = torch.empty_like(output).normal_()
        gradients = torch.autograd.grad(output, list(leaves.values()), self.seed)
        named = zip(leaves, gradients, strict=True)
        return {name: output.detach(), **{f"d_{key}": each for key, each in named}}


def _tensors(arguments: problems.Arguments) -> dict[str, Tensor]:
    return {name: each for name, each in arguments.items() if isinstance(each, Tensor)}


@dataclass(frozen=True)
class Bench:
    """Runs jobs on a device. On "cpu" it checks values and times nothing."""

    device: str
    arch: str | None

    def describe_card(self) -> Result:
        major, minor = torch.cuda.get_device_capability()
        return {
            "card": torch.cuda.get_device_name(),
            "arch": f"sm_{major}{minor}{'a' if major == 9 else ''}",
            "copy_tb_per_s": timing.copy_tb_per_s(),
            "torch": str(torch.__version__),
        }

    def compile(self, row: Row, schedule: str | None, arch: str) -> Result:
        """Fills the disk cache, without touching the GPU."""
        kernel, arguments = self._load(row, schedule), row.arguments("meta")
        kernel.compile(arch, **arguments, **dict.fromkeys(row.unwanted))
        if row.backward:
            name = checking.MAIN_OUTPUT[row.kernel][0]
            like = arguments["x" if "x" in arguments else "u"]
            given = {key: like for key in (name, f"d_{name}") if key in kernel.backward.parameters}
            kernel.backward.compile(arch, **arguments, **given)
        return {}

    def ours(self, row: Row, schedule: str | None = None) -> Result:
        kernel, arguments = self._load(row, schedule), self._arguments(row)
        result = self._measure(row, self._subject(row, schedule), arguments, None)
        result["schedule"] = kernel.plan(**arguments, **dict.fromkeys(row.unwanted)).schedule
        if self.device == "cuda" and row.kernel == "state_update" and row.sizes["b"] == 1:
            result["host_us"] = timing.host_us(lambda: kernel(**arguments))
        return result

    def rival(self, row: Row, rival: Rival) -> Result:
        arguments = self._arguments(row, rival.contiguous)
        return self._measure(row, Subject(row, rival.function), arguments, rival.contiguous)

    def candidate(self, row: Row, schedule: str, compare: bool) -> Result:
        """As `ours`; with `compare`, every result is held against the default schedule's too."""
        result = self.ours(row, schedule)
        if compare:
            outputs = []
            for words in (None, schedule):
                torch.manual_seed(0)
                arguments = self._arguments(row)
                written = {name: arguments[name] for name in arguments.keys() & {"state", "cache"}}
                outputs.append(self._subject(row, words)(arguments) | written)
            errors = [reference.error(outputs[1][name], each) for name, each in outputs[0].items()]
            result["difference"] = math.inf if any(map(math.isnan, errors)) else max(errors)
            result["right"] &= result["difference"] <= 2 * result["bound"]
        return result

    def once(self, row: Row, schedule: str | None) -> None:
        """Makes one call between cudaProfilerStart and cudaProfilerStop."""
        subject, arguments = self._subject(row, schedule), self._arguments(row)
        subject(arguments)
        if self.device == "cuda":
            torch.cuda.synchronize()
            with torch.cuda.profiler.profile():
                subject(arguments)
                torch.cuda.synchronize()

    def _load(self, row: Row, schedule: str | None) -> ssm_kernels.Kernel:
        return ssm_kernels.load(row.kernel, schedule=schedule, arch=self.arch)

    def _subject(self, row: Row, schedule: str | None) -> Subject:
        kernel, name = self._load(row, schedule), checking.MAIN_OUTPUT[row.kernel][0]
        unwanted = dict.fromkeys(row.unwanted)
        return Subject(row, lambda **arguments: kernel(**arguments, **unwanted)[name])

    def _arguments(self, row: Row, contiguous: str | None = None) -> problems.Arguments:
        made = row.arguments(self.device)
        return with_sequences_contiguous(row.kernel, made, contiguous) if contiguous else made

    def _measure(
        self, row: Row, subject: Subject, arguments: problems.Arguments, contiguous: str | None
    ) -> Result:
        inputs = checking.cut_inputs(row, arguments)
        results = subject(arguments)
        error = checking.error(row, inputs, results, subject.seed)
        del results
        bound = reference.bound(row.kernel, arguments, gradient=row.backward)
        result: Result = {"error": error, "bound": bound, "right": error <= bound}
        if self.device == "cuda":
            if row.backward:
                result["peak_mb"] = timing.peak_mb(lambda: subject(arguments))
            size = sum(each.untyped_storage().nbytes() for each in _tensors(arguments).values())
            others = range(1, math.ceil(timing.ROTATED_BYTES / size))
            sets = [arguments, *(self._arguments(row, contiguous) for _ in others)]
            result["us"] = timing.device_us(subject, sets)
        return result
