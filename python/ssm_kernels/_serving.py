"""Typed functions for the forms that serving engines call. See docs/serving.md."""

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor

from ._kernel import load
from ._shortcut import Buffers, Shortcut

Values = dict[str, Any]


class Form:
    """A kernel that is called with a tuple of buffers and then its settings, in these orders."""

    def __init__(self, kernel: str, buffers: str, settings: str) -> None:
        self.program = load(kernel)._program
        self._buffers, self._settings = buffers.split(), settings.split()
        self.run = self.reshaping(lambda values: values).run

    def reshaping(self, reshape: Callable[[Values], Values]) -> Shortcut:
        """The same call, on tensors that `reshape` first gives the kernel's axes."""
        return Shortcut(self.program, lambda *arguments: reshape(self._name(*arguments)))

    def _name(self, buffers: Buffers, *settings: object) -> Values:
        given = zip(self._buffers, buffers, strict=True)
        values: Values = {name: each for name, each in given if each is not None}
        # One slot for each sequence needs no axis of drafts.
        for name in "slots", "dst_slots":
            listed = values.get(name)
            if "dst_slots" in self._buffers and isinstance(listed, Tensor) and listed.dim() == 1:
                values[name] = listed[:, None]
        return {**values, **dict(zip(self._settings, settings, strict=True))}


_MAMBA = "state x dt A B C D z dt_bias"
_DELTA = "state q k v beta log_decay key_log_decay A_log dt_bias key_dt_bias"
_DELTA_SETTINGS = "scale l2_norm beta_sigmoid beta_scale pad_slot"
_SNAPSHOTS = "snapshot_interval snapshot_aligned"
_DECODE = "slots cu_seqlens accepted dst_slots state_scale seed"
_PREFILL = "slots cu_seqlens has_initial snapshot_slots snapshot_offsets snapshots state_scale seed"

SSD_DECODE = Form("ssd_decode", f"{_MAMBA} {_DECODE} y", "dt_softplus pad_slot")
SSD_PREFILL = Form(
    "ssd_prefill", f"{_MAMBA} {_PREFILL} y", f"dt_softplus dt_min dt_max pad_slot {_SNAPSHOTS}"
)
DELTA_DECODE = Form(
    "delta_rule_decode",
    f"{_DELTA} {_DECODE} cache cache_slots parents y",
    f"{_DELTA_SETTINGS} write_state",
)
DELTA_PREFILL = Form(
    "delta_rule_prefill", f"{_DELTA} {_PREFILL} y", f"{_DELTA_SETTINGS} {_SNAPSHOTS}"
)


def ssd_decode(
    state: Tensor,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    *,
    slots: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    accepted: Tensor | None = None,
    dst_slots: Tensor | None = None,
    state_scale: Tensor | None = None,
    seed: Tensor | None = None,
    dt_softplus: bool = False,
    pad_slot: int = -1,
    out: Tensor | None = None,
    schedule: str | None = None,
) -> Tensor:
    """`state_update` with packed tokens, speculation and narrow states.

    Beside its tensors it takes slots, dst_slots [seq] or [seq, drafts], cu_seqlens [seq + 1],
    accepted [seq], state_scale [slot, h, p] and seed [1]. Returns y, in `out` if that is given.
    """
    rows = slots, cu_seqlens, accepted, dst_slots, state_scale, seed
    buffers = state, x, dt, A, B, C, D, z, dt_bias, *rows, out
    return SSD_DECODE.run(buffers, schedule, dt_softplus, pad_slot)["y"]


def ssd_prefill(
    state: Tensor,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    *,
    slots: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    has_initial: Tensor | None = None,
    snapshot_slots: Tensor | None = None,
    snapshot_offsets: Tensor | None = None,
    snapshot_interval: int = 0,
    snapshot_aligned: bool = False,
    snapshots: Tensor | None = None,
    state_scale: Tensor | None = None,
    seed: Tensor | None = None,
    dt_softplus: bool = False,
    dt_min: float = -math.inf,
    dt_max: float = math.inf,
    pad_slot: int = -1,
    out: Tensor | None = None,
    schedule: str | None = None,
) -> Tensor:
    """`ssd` from and into the pool `state` [slot, h, p, n], with snapshots on the way.

    Beside its tensors it takes slots, has_initial, snapshot_slots, snapshot_offsets [seq],
    snapshots [snapshot, h, p, n], state_scale [slot, h, p] and seed [1]. Returns y, in `out` if
    that is given.
    """
    rows = slots, cu_seqlens, has_initial, snapshot_slots, snapshot_offsets
    buffers = state, x, dt, A, B, C, D, z, dt_bias, *rows, snapshots, state_scale, seed, out
    settings = dt_softplus, dt_min, dt_max, pad_slot, snapshot_interval, snapshot_aligned
    return SSD_PREFILL.run(buffers, schedule, *settings)["y"]


def delta_rule_decode(
    state: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    log_decay: Tensor | None = None,
    key_log_decay: Tensor | None = None,
    *,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    key_dt_bias: Tensor | None = None,
    slots: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    accepted: Tensor | None = None,
    dst_slots: Tensor | None = None,
    state_scale: Tensor | None = None,
    seed: Tensor | None = None,
    cache: Tensor | None = None,
    cache_slots: Tensor | None = None,
    parents: Tensor | None = None,
    scale: float = 1.0,
    l2_norm: bool = False,
    beta_sigmoid: bool = False,
    beta_scale: float = 1.0,
    pad_slot: int = -1,
    write_state: bool = True,
    out: Tensor | None = None,
    schedule: str | None = None,
) -> Tensor:
    """`delta_rule_step` with the pool of `ssd_decode` and the draft tree of `state_update`."""
    gates = beta, log_decay, key_log_decay, A_log, dt_bias, key_dt_bias
    rows = slots, cu_seqlens, accepted, dst_slots, state_scale, seed
    buffers = state, q, k, v, *gates, *rows, cache, cache_slots, parents, out
    settings = scale, l2_norm, beta_sigmoid, beta_scale, pad_slot, write_state
    return DELTA_DECODE.run(buffers, schedule, *settings)["y"]


def delta_rule_prefill(
    state: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    log_decay: Tensor | None = None,
    key_log_decay: Tensor | None = None,
    *,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    key_dt_bias: Tensor | None = None,
    slots: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    has_initial: Tensor | None = None,
    snapshot_slots: Tensor | None = None,
    snapshot_offsets: Tensor | None = None,
    snapshot_interval: int = 0,
    snapshot_aligned: bool = False,
    snapshots: Tensor | None = None,
    state_scale: Tensor | None = None,
    seed: Tensor | None = None,
    scale: float = 1.0,
    l2_norm: bool = False,
    beta_sigmoid: bool = False,
    beta_scale: float = 1.0,
    pad_slot: int = -1,
    out: Tensor | None = None,
    schedule: str | None = None,
) -> Tensor:
    """`delta_rule` with the pool and the snapshots of `ssd_prefill`."""
    gates = beta, log_decay, key_log_decay, A_log, dt_bias, key_dt_bias
    rows = slots, cu_seqlens, has_initial, snapshot_slots, snapshot_offsets
    buffers = state, q, k, v, *gates, *rows, snapshots, state_scale, seed, out
    settings = scale, l2_norm, beta_sigmoid, beta_scale, pad_slot
    return DELTA_PREFILL.run(buffers, schedule, *settings, snapshot_interval, snapshot_aligned)["y"]
