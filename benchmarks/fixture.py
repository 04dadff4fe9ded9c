"""A row's inputs on the device, which serve any number of measurements."""

import math
import pickle
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import checking
import problems
import reference
import timing
from row import Row
from workers import Result

Forward = Callable[..., Any]
"""An implementation. It returns the row's outputs in order, or only the first."""


def leaves_of(row: Row, arguments: problems.Arguments) -> dict[str, Tensor]:
    """The inputs whose gradients the row asks for."""
    return {
        name: each.detach().requires_grad_()
        for name, each in arguments.items()
        if row.backward and problems.axes(row.kernel, name)
    }


class Fixture:
    def __init__(self, row: Row, sample: bytes, device: str) -> None:
        self.row = row
        self._sample: checking.Sample = pickle.loads(sample)
        self.arguments = row.arrange(checking.plant(row.draw(device), self._sample.inputs))
        self.bound = reference.bound(row.kernel, self.arguments, gradient=row.backward)
        self.default_results: dict[str, Tensor] = {}
        self._seeds: dict[tuple[object, ...], list[Tensor]] = {}
        self._sets: list[problems.Arguments] = []

    def _seeds_for(self, outputs: dict[str, Tensor]) -> list[Tensor]:
        """Laid out like those outputs, so that nobody pays for another's layout."""
        layout = tuple(each.stride() for each in outputs.values())
        if layout not in self._seeds:
            seeds = {f"d_{name}": self.row.seed(each) for name, each in outputs.items()}
            checking.plant(seeds, {} if self.row.summed else self._sample.seeds)
            self._seeds[layout] = list(seeds.values())
        return self._seeds[layout]

    def call(self, forward: Forward, arguments: problems.Arguments) -> dict[str, Tensor]:
        leaves = leaves_of(self.row, arguments)
        found = forward(**arguments | leaves)
        found = [found] if isinstance(found, Tensor) else list(found)
        results = dict(zip(self._sample.outputs, found, strict=False))
        if self.row.backward:
            gradients = torch.autograd.grad(found, [*leaves.values()], self._seeds_for(results))
            results |= zip((f"d_{name}" for name in leaves), gradients, strict=True)
        return {name: each.detach() for name, each in results.items()}

    def results(self, forward: Forward) -> dict[str, Tensor]:
        """What one call gives and writes. The inputs stay as they are."""
        written = {k: v.clone() for k, v in self.arguments.items() if k in problems.IN_PLACE}
        return self.call(forward, self.arguments | written) | written

    def check(self, results: dict[str, Tensor]) -> Result:
        error, worst = checking.error(self._sample, results)
        return {"error": error, "worst": worst, "bound": self.bound, "right": error <= self.bound}

    def peak_mb(self, forward: Forward) -> float:
        return timing.peak_mb(lambda: self.call(forward, self.arguments))

    def time(self, forward: Forward, timer: timing.Timer, most_sets: int | None) -> float:
        tensors = [each for each in self.arguments.values() if isinstance(each, Tensor)]
        size = sum(each.untyped_storage().nbytes() for each in tensors)
        enough = math.ceil(timing.ROTATED_BYTES / size)
        while len(self._sets) < min(enough, most_sets or enough):
            self._sets.append(self.row.arrange(self.row.draw("cuda")))
        too_few = len(self._sets) < enough
        return timer.device_us(lambda each: self.call(forward, each), self._sets, too_few)
