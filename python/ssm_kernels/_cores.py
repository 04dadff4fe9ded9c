"""All that a Mamba-1, Mamba-2 or Gated DeltaNet layer does between its two projections.

Each kernel reads its slice of a projection in place, and writes its gradient in place too.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from . import _around, _functions, _parts
from ._kernel import load
from ._matrix_states import DELTA_RULE
from ._operators import run
from ._shortcut import Buffers, Shortcut


@dataclass
class Context:
    """How a call's tokens follow from earlier ones. A core leaves what comes next here too."""

    window: Tensor | None = None
    """The convolution's latest inputs [seq, c, w - 1 or more]."""
    state: Tensor | None = None
    decodes: bool = False
    """Each row is one token, and both of the above are updated in place."""
    wants_state: bool = False
    """Otherwise, whether `state` is to be replaced by the last one."""
    cu_seqlens: Tensor | None = None
    seq_idx: Tensor | None = None
    mask: Tensor | None = None
    """Where it is zero, so is the convolution's output."""
    exact: bool = False
    """Whether a scan of f32 must not round its GEMMs' operands to tf32."""
    conv_inputs: Sequence[Tensor] = ()
    """Set by the core: the runs of channels that it convolved, as [b, t, ...]."""

    def resets(self) -> Tensor | None:
        return None if self.seq_idx is None else resets_of(self.seq_idx)

    def schedule_for(self, values: Tensor) -> str | None:
        return "exact" if self.exact and values.dtype == torch.float32 else None

    def scan_values(self) -> dict[str, Tensor | None]:
        return {"h0": self.state} if self.wants_state else {"h0": self.state, "h_last": None}

    def finish(self, results: dict[str, Tensor]) -> Tensor:
        if self.wants_state:
            self.state = results["h_last"]
        return results["y"]


@dataclass
class Conv:
    weight: Tensor
    """[c, w]"""
    bias: Tensor | None = None
    silu: bool = True

    def __call__(self, x: Tensor, context: Context, channels: slice | None = None) -> Tensor:
        """Takes x [b, t, c], which may be only those of the layer's `channels`."""
        weight, bias, window = self.weight, self.bias, context.window
        if context.decodes and window is not None:
            y = _around.causal_conv_step(window, x, weight, bias, silu=self.silu)
            return y if context.mask is None else y * context.mask.unsqueeze(2)
        if channels is not None:
            weight, bias = weight[channels], None if bias is None else bias[channels]
            window = None if window is None else window[:, channels]
        x0 = None if window is None else window[:, :, 1 - weight.shape[1] :]
        buffers = x, weight, bias, x0, context.cu_seqlens, context.seq_idx, context.mask
        return _around.CONVOLVE.run(buffers, None, self.silu, False)["y"]


@dataclass
class Norm:
    weight: Tensor
    """[g, c]"""
    eps: float
    gate_first: bool
    sigmoid_gate: bool = False

    def __call__(self, x: Tensor, z: Tensor | None) -> Tensor:
        options = dict(gate_first=self.gate_first, sigmoid_gate=self.sigmoid_gate)
        return _around.gated_norm(x, self.weight, z, eps=self.eps, **options)  # type: ignore[arg-type]


def _trains(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(each.requires_grad for each in tensors)


def resets_of(seq_idx: Tensor) -> Tensor:
    """Not zero where a row's number changes. What comes before the row has number 0."""
    return seq_idx.diff(prepend=seq_idx.new_zeros(seq_idx.shape[0], 1))


def split_channels(tensor: Tensor, *shapes: Sequence[int]) -> Sequence[Tensor]:
    """Cuts the last axis into consecutive runs, and gives each of them a shape."""
    widths = [math.prod(shape) for shape in shapes]

    def cut(whole: Tensor) -> list[Tensor]:
        runs = zip(whole.split_with_sizes(widths, -1), shapes, strict=True)
        return [run if len(shape) == 1 else torch.unflatten(run, -1, shape) for run, shape in runs]

    return _parts.split(tensor, cut)


# --- Mamba-1 ---


def _name_mamba1_step(buffers: Buffers, dt_softplus: bool) -> dict[str, Any]:
    """Cuts the channels into heads, since one head of them all is past the limit on p."""
    values = _functions.name_state_update((*buffers, *[None] * 5), dt_softplus, -1, True)
    channels = values["A"].shape[0]
    width = next(each for each in (64, 32, 16, 8, 4, 2, 1) if channels % each == 0)
    for name, dim in dict(state=1, x=2, dt=2, z=2, A=0, D=0, dt_bias=0).items():
        if name in values:
            values[name] = torch.unflatten(values[name], dim, (-1, width))
    return values


_MAMBA1_STEP = Shortcut(_functions._STATE_UPDATE, _name_mamba1_step)


def mamba1(
    xz: Tensor,
    conv: Conv,
    select: Callable[[Tensor], tuple[Tensor, Tensor, Tensor]],
    A: Tensor,
    D: Tensor | None,
    dt_bias: Tensor | None,
    context: Context,
    dt_softplus: bool = True,
) -> Tensor:
    """Takes xz [b, t, 2 c]. `select` projects the convolution's output to dt, B and C."""
    x, z = split_channels(xz, A.shape[:1], A.shape[:1])
    context.conv_inputs = [x]
    u = conv(x, context)
    dt, B, C = select(u)
    if context.decodes:
        buffers = context.state, u, dt, A, B, C, D, z, dt_bias
        return _MAMBA1_STEP.run(buffers, None, dt_softplus)["y"].flatten(2)
    values: dict[str, Any] = dict(u=u, dt=dt, A=A, B=B, C=C, D=D, z=z, dt_bias=dt_bias)
    values.update(context.scan_values(), dt_softplus=dt_softplus)
    return context.finish(
        _functions.run_selective_scan(values, context.cu_seqlens, context.resets())
    )


# --- Mamba-2 ---


def name_ssd(
    buffers: Buffers, dt_softplus: bool, dt_min: float, dt_max: float, wants_state: bool
) -> dict[str, Any]:
    """D may have one value a head."""
    names = "x dt A B C D z dt_bias h0 cu_seqlens resets"
    values: dict[str, Any] = dict(zip(names.split(), buffers, strict=True))
    if values["D"] is not None and values["D"].dim() == 1:
        values["D"] = values["D"][:, None].expand(-1, values["x"].shape[-1])
    values.update(dt_softplus=dt_softplus, dt_min=dt_min, dt_max=dt_max)
    return values if wants_state else {**values, "h_last": None}


SSD = Shortcut(_functions._SSD, name_ssd, trains=True)


def _name_mamba2_step(buffers: Buffers) -> dict[str, Any]:
    """Gives what is one value a head to each element of its state."""
    values = _functions.name_state_update((*buffers, *[None] * 5), True, -1, True)
    _, h, p, n = values["state"].shape
    values["dt"] = values["dt"].unsqueeze(3).expand(-1, -1, h, p)
    values["A"] = values["A"][:, None, None].expand(h, p, n)
    return values | {name: values[name].view(h, -1).expand(h, p) for name in ("D", "dt_bias")}


_MAMBA2_STEP = Shortcut(_functions._STATE_UPDATE, _name_mamba2_step)


def mamba2(
    zxbcdt: Tensor,
    conv: Conv,
    A: Tensor,
    D: Tensor,
    dt_bias: Tensor,
    norm: Norm | None,
    context: Context,
    sizes: tuple[int, int, int],
    dt_limit: Sequence[float],
) -> Tensor:
    """Takes [b, t, 2 h p + 2 g n + h], and `sizes` p, g and n. D is [h] or [h, p]."""
    (p, g, n), h = sizes, A.shape[0]
    # The scan has memory traffic to spare, so it takes the gate off the norm. Its derivative
    # would have to compute the output again, though.
    scan_gates = norm is None or (norm.gate_first and not _trains(zxbcdt, conv.weight))
    gate_shape = (h, p) if norm is None or scan_gates else norm.weight.shape
    z, xBC, dt = split_channels(zxbcdt, gate_shape, [h * p + 2 * g * n], [h])
    context.conv_inputs = [xBC]
    x, B, C = split_channels(conv(xBC, context), (h, p), (g, n), (g, n))
    gate = z if scan_gates else None
    if context.decodes:
        y = _MAMBA2_STEP.run((context.state, x, dt, A, B, C, D, gate, dt_bias), None)["y"]
    else:
        packing = context.cu_seqlens, context.resets()
        buffers = x, dt, A, B, C, D, gate, dt_bias, context.state, *packing
        schedule = context.schedule_for(x)
        y = context.finish(SSD.run(buffers, schedule, True, *dt_limit, context.wants_state))
    if norm is not None:
        y = norm(y.reshape(*y.shape[:2], *norm.weight.shape), None if scan_gates else z)
    return y.flatten(2)


# --- Gated DeltaNet and KDA ---


def _name_grouped(buffers: Buffers, l2_norm: bool) -> dict[str, Any]:
    return dict(zip(["x", "weight", "cu_seqlens"], buffers, strict=True), l2_norm=l2_norm)


_GROUPED_CONV = load(Path(__file__).with_name("_grouped_conv.mlir"))._program
_GROUPED = Shortcut(_GROUPED_CONV, _name_grouped, trains=True)


def _convolve_runs(
    runs: Sequence[Tensor], conv: Conv, context: Context, n: int
) -> tuple[Sequence[Tensor], bool]:
    """Takes q, k and v, each [b, t, c], or [b, t, g, c] with gaps between its groups.

    Also returns whether the queries and keys have been given the length 1.
    """
    widths = [math.prod(each.shape[2:]) for each in runs]
    if context.decodes:  # One token a row is less work to join than to launch for.
        joined = torch.cat([each.flatten(2) for each in runs], 2)
        return conv(joined, context).split_with_sizes(widths, 2), False
    is_bare = conv.silu and conv.bias is None and context.window is None and context.seq_idx is None
    # The convolution has time to spare, and the scan has none. Its derivative would repeat each
    # length for every tap, though.
    normalizes = is_bare and not _trains(*runs, conv.weight)
    results, start = [], 0
    for x, width, has_length in zip(runs, widths, (normalizes, normalizes, False), strict=True):
        channels, start = slice(start, start + width), start + width
        if has_length and x.dim() == 3:
            x = torch.unflatten(x, 2, (width // n, n))
        if is_bare and x.dim() == 4:
            weight = torch.unflatten(conv.weight[channels], 0, x.shape[2:])
            results.append(_GROUPED.run((x, weight, context.cu_seqlens), None, has_length)["y"])
        else:
            results.append(conv(x.flatten(2), context, channels))
    return results, normalizes


def delta_net(
    qkv: Sequence[Tensor],
    z: Tensor,
    gates: dict[str, Any],
    conv: Conv,
    norm: Norm,
    context: Context,
    n: int,
) -> Tensor:
    """`gates` are `delta_rule`'s beta and decays, and z is its output's gate in any shape that
    the norm takes."""
    context.conv_inputs = qkv
    (b, t), p = qkv[0].shape[:2], norm.weight.shape[1]
    runs, is_normalized = _convolve_runs(qkv, conv, context, n)
    q, k, v = (
        each.view(b, t, math.prod(each.shape[2:]) // size, size)
        for each, size in zip(runs, (n, n, p), strict=True)
    )
    if context.decodes:
        names = "beta log_decay key_log_decay A_log dt_bias key_dt_bias"
        buffers = context.state, None, q, k, v, *map(gates.get, names.split()), None
        y = DELTA_RULE.decode.run(buffers, None, n**-0.5, -1, True, gates["beta_sigmoid"])["y"]
    else:
        values = dict(q=q, k=k, v=v, scale=n**-0.5, l2_norm=not is_normalized, **gates)
        values.update(context.scan_values(), cu_seqlens=context.cu_seqlens)
        y = context.finish(run(DELTA_RULE.chunked, values, context.schedule_for(v)))
    return norm(y.view(z.shape), z).view(b, t, v.shape[2] * p)
