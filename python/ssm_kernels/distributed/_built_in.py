"""The built-in recurrences, each with the cheapest way to its transition M."""

from pathlib import Path

import torch
from torch import Tensor

from .._kernel import load
from ._recurrence import Recurrence, Values

_FOLDER = Path(__file__).parent
_LOG_DECAY = load(_FOLDER / "_log_decay.mlir")
_SHORTEST_SEGMENT = 256
_EMULATED_PROCESSORS = 132


def _summed(steps: Tensor, values: Values, *settings: str, **tensors: Tensor | None) -> Tensor:
    """[seq, h, c] from steps [b, t, h, c]."""
    named = {name: values[name] for name in ("cu_seqlens", *settings) if name in values}
    return _LOG_DECAY(dt=steps, **tensors, **named)["total"]


class _LinearScan(Recurrence):
    def summarize(self, values: Values) -> tuple[Tensor, Tensor]:
        product, last = self.only(values, "product", self.last)
        return product, last


class _SelectiveScan(Recurrence):
    def transition(self, values: Values, like: Tensor) -> Tensor:
        bias = None if values["dt_bias"] is None else values["dt_bias"][None]
        steps = _summed(values["dt"][:, :, None], values, "resets", "dt_softplus", dt_bias=bias).mT
        return torch.exp(steps * values["A"]).masked_fill(steps.isneginf(), 0)


class _Ssd(Recurrence):
    def transition(self, values: Values, like: Tensor) -> Tensor:
        bias = None if values["dt_bias"] is None else values["dt_bias"][:, None]
        settings = "resets", "dt_softplus", "dt_min", "dt_max"
        total = _summed(values["dt"][..., None], values, *settings, dt_bias=bias, rate=values["A"])
        return total.exp()[..., None]


class _LinearAttention(Recurrence):
    def transition(self, values: Values, like: Tensor) -> Tensor:
        total = like.new_zeros(*like.shape[:2], 1)
        if (of_head := values.get("log_decay")) is not None:
            total = total + _summed(of_head[..., None], values)
        if (of_key := values.get("key_log_decay")) is not None:
            total = total + _summed(of_key, values)
        return total.exp()[:, :, None]


class _DeltaRule(Recurrence):
    def summarize(self, values: Values) -> tuple[Tensor, Tensor]:
        """Few heads leave SMs idle, so it sums up a row's segments side by side."""
        v, initial = values["v"], values.get(self.initial)
        segments = _count_segments(v)
        if segments < 2:
            return super().summarize(values)
        steps = v.shape[1]
        marks = torch.arange(segments + 1, device=v.device)
        if (bounds := values.get(self.bounds)) is None:
            bounds = marks * steps // segments
        else:
            begin, end = bounds.clamp(0, steps)
            bounds = begin + marks * (end - begin) // segments
        rows = []
        for row in range(len(v)):
            own = {name: values[name][row : row + 1] for name in self.along_time(values)}
            parts = super().summarize({**values, **own, self.bounds: bounds, self.initial: None})
            rows.append(self.fold(*parts, None))
        transition, offset = (torch.stack(each) for each in zip(*rows, strict=True))
        if initial is None:
            return transition, offset
        return transition, self.advance(initial.float(), transition, offset)

    def transition(self, values: Values, like: Tensor) -> Tensor:
        """What the steps make of the identity when their values are zero."""
        v, (sequences, heads, _, keys) = values["v"], like.shape
        nothing = v.new_zeros(*v.shape[:3], keys)
        identity = torch.eye(keys, device=v.device).repeat(sequences, heads, 1, 1)
        return self.only({**values, "v": nothing, self.initial: identity}, self.last)[0]


def _count_segments(v: Tensor) -> int:
    """Enough for each row of [b, t, h, p] to fill the GPU, if the rows together do not."""
    processors = _EMULATED_PROCESSORS
    if v.is_cuda:
        processors = torch.cuda.get_device_properties(v.device).multi_processor_count
    if v.dim() != 4 or not 0 < 2 * v.shape[0] * v.shape[2] <= processors:
        return 1
    return min(processors // v.shape[2], v.shape[1] // _SHORTEST_SEGMENT)


class _Convolution(Recurrence):
    def transition(self, values: Values, like: Tensor) -> Tensor:
        """Each step moves the last inputs on by one place."""
        steps = values["x"].shape[1]
        if (bounds := values["cu_seqlens"]) is not None:
            steps = bounds.clamp(0, steps).diff()
        places = torch.arange(like.shape[2], device=like.device)
        return torch.eq(places[:, None], places + steps)[None, None]

    def advance(self, state: Tensor, transition: Tensor, offset: Tensor) -> Tensor:
        """A product would keep a NaN for longer than the convolution does."""
        return offset + torch.where(transition != 0, state[..., None], 0).sum(-2)


CAUSAL_CONV = _Convolution(load("causal_conv")._program, "x0", "x_last", keys="past", values="c")
_SCAN = load(_FOLDER / "_linear_scan.mlir")._program
LINEAR_SCAN, REVERSE_SCAN = _LinearScan(_SCAN), _LinearScan(_SCAN, reverse=True)
SELECTIVE_SCAN = _SelectiveScan(load("selective_scan")._program)
_PACKED = load("selective_scan_packed")._program
PACKED_SCAN, REVERSE_PACKED_SCAN = _SelectiveScan(_PACKED), _SelectiveScan(_PACKED, reverse=True)
SSD = _Ssd(load("ssd")._program)
LINEAR_ATTENTION = _LinearAttention(load("linear_attention")._program)
DELTA_RULE = _DeltaRule(load("delta_rule")._program, keys="n", values="p")
RWKV7 = _DeltaRule(load("rwkv7")._program, keys="n", values="p")
