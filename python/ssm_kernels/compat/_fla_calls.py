"""What the drop-ins for flash-linear-attention share: its states, scale and ways to run."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .. import distributed
from .._matrix_states import LINEAR_ATTENTION, RWKV7, Family
from .._operators import run

Values = dict[str, Any]
Result = tuple[Tensor, Tensor | None]
WithStates = tuple[Tensor, Tensor | None, Tensor]
_MOST_KEYS, _MOST_VALUES = 256, 1024
"""The kernels' limits. RWKV-7 has no more values than keys."""
_MOST_STEPS = 8
"""Up to here, steps on a state in registers are faster than one chunk."""


def _has_time(value: object) -> bool:
    """The others are weights, of rank 1 or 2."""
    return isinstance(value, Tensor) and value.dim() > 2


def _steps(values: Values, steps: slice | Tensor) -> Values:
    return {name: each[:, steps] if _has_time(each) else each for name, each in values.items()}


@dataclass
class Call:
    family: Family
    scale: float | None
    initial_state: Tensor | None
    output_final_state: bool
    cu_seqlens: Tensor | None
    state_v_first: bool = False

    def _scaled(self, values: Values) -> Values:
        q = values["q"]
        if q.dim() != 4:
            raise ValueError(f"the queries have rank {q.dim()}; expected [b, t, h, n]")
        return {**values, "scale": q.shape[3] ** -0.5 if self.scale is None else self.scale}

    def run(self, values: Values) -> Result:
        values, first = self._scaled(values), self.initial_state
        most_values = _MOST_KEYS if self.family is RWKV7 else _MOST_VALUES
        if values["v"].dim() == 4 and values["v"].shape[3] > most_values:
            return self._in_halves(values, ("v",))
        if self.family is LINEAR_ATTENTION and values["q"].shape[3] > _MOST_KEYS:
            return self._in_halves(values, ("q", "k", "key_log_decay"))
        if first is not None:
            values["h0"] = first if self.state_v_first else first.mT
        if not self.output_final_state:
            values["h_last"] = None
        is_decode = (
            not torch.compiler.is_compiling()
            and first is not None
            and first.dtype == torch.float32
            and self.cu_seqlens is None
            and values["q"].shape[1] <= _MOST_STEPS
            and not (
                torch.is_grad_enabled()
                and any(isinstance(each, Tensor) and each.requires_grad for each in values.values())
            )
        )
        if is_decode:
            results = run(self.family.step, values, None)
        else:
            results = run(self.family.chunked, {**values, "cu_seqlens": self.cu_seqlens}, None)
        if not self.output_final_state:
            return results["y"], None
        last = results["h_last"]
        return results["y"], (last if self.state_v_first else last.mT).contiguous()

    def _in_halves(self, values: Values, names: tuple[str, ...]) -> Result:
        """A state's values never mix, and in linear attention nor do its keys."""
        cuts_values = "v" in names
        axis = -1 if cuts_values != self.state_v_first else -2
        middle = -(values[names[0]].shape[3] // -32) * 16
        results = []
        for half in (slice(middle), slice(middle, None)):
            cut = {name: values[name][..., half] for name in names if values.get(name) is not None}
            first = self.initial_state
            if first is not None:
                first = first[..., half] if axis == -1 else first[..., half, :]
            call = replace(self, scale=values["scale"], initial_state=first)
            results.append(call.run(values | cut))
        (y, last), (other_y, other_last) = results
        y = torch.cat([y, other_y], -1) if cuts_values else y + other_y
        if last is None or other_last is None:
            return y, None
        return y, torch.cat([last, other_last], axis)

    def chunked(self, values: Values, context: Any, chunk: int | None) -> Result | WithStates:
        """With `chunk`, it also gives the state before each chunk of that length."""
        if chunk is None:
            return self.run(values) if context is None else self.across_ranks(values, context)
        if context is not None:
            raise NotImplementedError("'return_intermediate_states' cannot go with 'cp_context'")
        return *self.run(values), self._states(values, chunk)

    def reversed(self, values: Values) -> Result:
        """Each sequence from its last step to its first."""
        order = steps = torch.arange(values["q"].shape[1], device=values["q"].device)
        if (bounds := self.cu_seqlens) is None:
            order = steps.flip(0)
        elif len(bounds) > 1:
            after = torch.searchsorted(bounds, steps, right=True).clamp(1, len(bounds) - 1)
            begin, end = bounds[after - 1], bounds[after].clamp(max=len(steps))
            order = torch.where((begin <= steps) & (steps < end), begin + end - 1 - steps, steps)
        y, last = self.run(_steps(values, order))
        return y[:, order], last

    def across_ranks(self, values: Values, context: Any) -> Result:
        """`context` has this rank's own bounds, and says whether its outer sequences go on."""
        if self.initial_state is not None or self.output_final_state:
            raise ValueError("'cp_context' goes with no 'initial_state' or 'output_final_state'")
        if (layout := getattr(context, "layout", "contiguous")) != "contiguous":
            raise NotImplementedError(f"a 'cp_context' with the layout '{layout}' is not supported")
        bounds = context.cu_seqlens.clone()
        bounds[0] -= int(not context.is_first_rank)
        bounds[-1] += int(not context.is_last_rank)
        function = getattr(distributed, self.family.chunked.signature.name)
        y, _ = function(**self._scaled(values), cu_seqlens=bounds, group=context.group, start=0)
        return y, None

    @torch.no_grad()
    def _states(self, values: Values, chunk: int) -> Tensor:
        """One call for each chunk."""
        k, v = values["k"], values["v"]
        shape = (v.shape[3], k.shape[3]) if self.state_v_first else (k.shape[3], v.shape[3])
        zero = k.new_zeros(len(k), v.shape[2], *shape, dtype=torch.float32)
        bounds = [0, k.shape[1]] if self.cu_seqlens is None else self.cu_seqlens.tolist()
        states = [zero[:, None][:, :0].to(k.dtype)]
        for index, (begin, end) in enumerate(itertools.pairwise(bounds)):
            state = zero if self.initial_state is None else self.initial_state
            if self.cu_seqlens is not None and self.initial_state is not None:
                state = state[index : index + 1]
            for first in range(begin, end, chunk):
                states.append(state[:, None].to(k.dtype))
                call = replace(self, initial_state=state, output_final_state=True, cu_seqlens=None)
                _, last = call.run(_steps(values, slice(first, min(first + chunk, end))))
                assert last is not None
                state = last
        return torch.cat(states, 1)
