"""Typed functions for the convolution before a scan and the norm after it. See docs/kernels.md."""

from typing import Any

from torch import Tensor

from ._kernel import load
from ._operators import run
from ._shortcut import Buffers, Shortcut

# They are parsed now, since torch.compile cannot trace the parser.
CONV = load("causal_conv")._program
CONV_PREFILL = load("causal_conv_prefill")._program
CONV_STEP = load("causal_conv_step")._program
NORM = load("gated_norm")._program


def _name_conv(buffers: Buffers, silu: bool, wants_last: bool) -> dict[str, Any]:
    names = "x weight bias x0 cu_seqlens seq_idx mask"
    values: dict[str, Any] = dict(zip(names.split(), buffers, strict=True), silu=silu)
    return values if wants_last else {**values, "x_last": None}


CONVOLVE = Shortcut(CONV, _name_conv, trains=True)


def causal_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    x0: Tensor | None = None,
    *,
    cu_seqlens: Tensor | None = None,
    seq_idx: Tensor | None = None,
    mask: Tensor | None = None,
    silu: bool = False,
    schedule: str | None = None,
) -> tuple[Tensor, Tensor]:
    """A convolution along time, with its own weights for each channel.

    Takes x [b, t, c], weight [c, w], bias [c], x0 [seq, c, w - 1], cu_seqlens [seq + 1] and
    seq_idx, mask [b, t]. Returns y [b, t, c] and x_last [seq, c, w - 1].
    """
    results = CONVOLVE.run((x, weight, bias, x0, cu_seqlens, seq_idx, mask), schedule, silu, True)
    return results["y"], results["x_last"]


def causal_conv_prefill(
    state: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    slots: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    has_initial: Tensor | None = None,
    snapshot_slots: Tensor | None = None,
    snapshot_offsets: Tensor | None = None,
    silu: bool = False,
    pad_slot: int = -1,
    out: Tensor | None = None,
    schedule: str | None = None,
) -> Tensor:
    """`causal_conv` from and into the pool `state` [slot, c, w - 1].

    The four other new tensors are [seq]. Returns y, in `out` if that is given.
    """
    values: dict[str, Any] = dict(state=state, x=x, weight=weight, bias=bias, slots=slots)
    values.update(cu_seqlens=cu_seqlens, has_initial=has_initial, silu=silu, pad_slot=pad_slot)
    values.update(snapshot_slots=snapshot_slots, snapshot_offsets=snapshot_offsets)
    return run(CONV_PREFILL, values if out is None else {**values, "y": out}, schedule)["y"]


def name_conv_step(buffers: Buffers, silu: bool, pad_slot: int) -> dict[str, Any]:
    names = "state x weight bias slots cu_seqlens accepted positions cache cache_slots parents y"
    values = {k: v for k, v in zip(names.split(), buffers, strict=True) if v is not None}
    return {**values, "silu": silu, "pad_slot": pad_slot}


_STEP = Shortcut(CONV_STEP, name_conv_step)


def causal_conv_step(
    state: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    slots: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    accepted: Tensor | None = None,
    positions: Tensor | None = None,
    cache: Tensor | None = None,
    cache_slots: Tensor | None = None,
    parents: Tensor | None = None,
    silu: bool = False,
    pad_slot: int = -1,
    out: Tensor | None = None,
    schedule: str | None = None,
) -> Tensor:
    """Decodes a few tokens a sequence, and updates `state` and `cache` in place.

    Takes state [slot, c, held], x [b, t, c], weight [c, w], bias [c], cu_seqlens [seq + 1],
    slots, accepted, positions, cache_slots [seq], cache [cache_slot, steps, c, w - 1] and
    parents [b, t]. Returns y [b, t, c], in `out` if that is given.
    """
    rows = slots, cu_seqlens, accepted, positions
    buffers = state, x, weight, bias, *rows, cache, cache_slots, parents, out
    return _STEP.run(buffers, schedule, silu, pad_slot)["y"]


def name_norm(buffers: Buffers, eps: float, gate_first: bool, sigmoid_gate: bool) -> dict[str, Any]:
    values: dict[str, Any] = dict(zip(["x", "weight", "z", "bias"], buffers, strict=True))
    return {**values, "eps": eps, "gate_first": gate_first, "sigmoid_gate": sigmoid_gate}


_NORM = Shortcut(NORM, name_norm, trains=True)


def gated_norm(
    x: Tensor,
    weight: Tensor,
    z: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    eps: float = 1e-5,
    gate_first: bool = True,
    sigmoid_gate: bool = False,
    schedule: str | None = None,
) -> Tensor:
    """The RMS norm over c of x * silu(z); without `gate_first`, that of x, times silu(z).

    Takes x, z [b, t, g, c] and weight, bias [g, c]. Returns y [b, t, g, c].
    """
    return _NORM.run((x, weight, z, bias), schedule, eps, gate_first, sigmoid_gate)["y"]
