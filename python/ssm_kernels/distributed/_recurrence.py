"""A kernel that is affine in its state, and its summary of some steps: S -> S M + N."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._operators import run
from .._program import Program
from ._slices import choose

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Recurrence:
    """`summarize` suits any such kernel. A subclass may know a cheaper way to M."""

    program: Program
    initial: str = "h0"
    last: str = "h_last"
    keys: str | None = None
    """The state's axis that a step mixes. Without one, M is a factor for each element."""
    values: str | None = None
    """With `keys`, an axis of the state that M does not vary over."""
    time: str = "t"
    bounds: str = "cu_seqlens"
    reverse: bool = False

    def axes(self, name: str) -> tuple[str, ...]:
        parameter = self.program.signature.parameters.get(name)
        return parameter.axes if parameter else ()

    def along_time(self, values: Values) -> dict[str, int]:
        """The tensors that have the time axis, and its place in each."""
        timed = (name for name in values if self.time in self.axes(name))
        return {k: self.axes(k).index(self.time) for k in timed if isinstance(values[k], Tensor)}

    def check(self, values: Values) -> None:
        """Raises if a summary would be wrong. That of a built-in kernel is not."""

    def only(self, values: Values, *outputs: str) -> list[Tensor]:
        """Runs the kernel for these outputs. The compiler removes the work for the others."""
        others = (name for name in self.program.signature.outputs if name not in outputs)
        inputs = {name: each for name, each in values.items() if name not in outputs}
        results = run(self.program, inputs | dict.fromkeys(others), None)
        return [results[name] for name in outputs]

    def initial_gradient(self, values: Values, seeds: Mapping[str, Tensor]) -> Tensor:
        """The gradient of the first state alone, from those of some outputs."""
        derivative, wanted = self.program.derivative, f"d_{self.initial}"
        given = {name: each for name, each in values.items() if each is not None}
        given |= {name: None for name in derivative.signature.outputs if name != wanted}
        given |= {f"d_{name}": each for name, each in seeds.items()}
        return run(derivative, given, None)[wanted]

    def summarize(self, values: Values) -> tuple[Tensor, Tensor]:
        """M, and the last state. That is N if the first state is zero."""
        (last,) = self.only(values, self.last)
        return self.transition(values, last), last

    def transition(self, values: Values, like: Tensor) -> Tensor:
        """M, as the derivative of the last state with respect to the first."""
        values = {**values, self.initial: torch.zeros_like(like, dtype=torch.float32)}
        seed = torch.ones_like(values[self.initial])
        if self.keys is None:
            return self.initial_gradient(values, {self.last: seed})
        rows = self._as_matrices(seed)
        count, keys = rows.shape[-2:]
        columns = []
        for first in range(0, keys, count):
            rows.zero_().diagonal(first, -2, -1).fill_(1)
            columns.append(self._as_matrices(self.initial_gradient(values, {self.last: seed})))
        return torch.cat(columns, -2)[..., :keys, :].mT

    def advance(self, state: Tensor, transition: Tensor, offset: Tensor) -> Tensor:
        """S M + N, in f32."""
        if self.keys is None:
            return torch.addcmul(offset, state, transition)
        result = offset.clone()
        with torch.autocast(state.device.type, enabled=False):
            self._as_matrices(result).add_(self._as_matrices(state) @ transition)
        return result

    def fold(
        self, transitions: Tensor, offsets: Tensor, passes: Tensor | None, descending: bool = False
    ) -> tuple[Tensor, Tensor]:
        """M and N of the summaries along the first axis, one after another.

        Where `passes` is false a summary ignores its first state, and then only N is of use. A zero
        for its M would let a NaN into the next sequence.
        """

        def join(earlier: slice, later: slice) -> tuple[Tensor, Tensor]:
            first, second, own = transitions[earlier], transitions[later], offsets[later]
            offset = self.advance(offsets[earlier], second, own)
            if passes is not None:
                offset = choose(passes[later], offset, own)
            with torch.autocast(own.device.type, enabled=False):
                return first * second if self.keys is None else first @ second, offset

        # In pairs, so that 64 ranks take six steps.
        while (count := len(offsets)) > 1:
            even, odd = slice(0, count - 1, 2), slice(1, count, 2)
            transition, offset = join(odd, even) if descending else join(even, odd)
            joined = None if passes is None else passes[even] & passes[odd]
            if count % 2:
                transition = torch.cat([transition, transitions[-1:]])
                offset = torch.cat([offset, offsets[-1:]])
                if passes is not None and joined is not None:
                    joined = torch.cat([joined, passes[-1:]])
            transitions, offsets, passes = transition, offset, joined
        return transitions[0], offsets[0]

    def transposed(self, transition: Tensor) -> Tensor:
        """What takes the gradient of the last state to that of the first."""
        return transition if self.keys is None else transition.mT

    def _as_matrices(self, state: Tensor) -> Tensor:
        """A view that ends in the values and the keys."""
        axes = self.axes(self.last)
        keys = axes.index(self.keys) - len(axes)
        if self.values is None:
            return state.movedim(keys, -1).unsqueeze(-2)
        return state.movedim((axes.index(self.values) - len(axes), keys), (-2, -1))
