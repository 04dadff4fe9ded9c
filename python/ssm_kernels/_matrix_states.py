"""Typed functions for linear attention, the delta rule and RWKV-7. See docs/kernels.md."""

from typing import Any

from torch import Tensor

from ._kernel import load
from ._operators import run
from ._shortcut import Buffers, Shortcut


class Family:
    """A recurrence's two kernels. They are parsed now, since torch.compile cannot trace that."""

    def __init__(self, name: str, buffers: str, settings: str = "") -> None:
        """`decode` takes a pool, slots, q, k, v, `buffers` and y, and then its settings."""
        self.chunked, self.step = load(name)._program, load(f"{name}_step")._program
        self.decode = Shortcut(self.step, self._name_values)
        self._buffers = ["state", "slots", "q", "k", "v", *buffers.split(), "y"]
        self._settings = ["scale", "pad_slot", *settings.split()]

    def _name_values(self, buffers: Buffers, *settings: object) -> dict[str, Any]:
        given = zip(self._buffers, buffers, strict=True)
        values: dict[str, Any] = {name: each for name, each in given if each is not None}
        return {**values, **dict(zip(self._settings, settings, strict=True))}


LINEAR_ATTENTION = Family("linear_attention", "log_decay key_log_decay")
DELTA_RULE = Family(
    "delta_rule", "beta log_decay key_log_decay A_log dt_bias key_dt_bias", "l2_norm beta_sigmoid"
)
RWKV7 = Family("rwkv7", "key_log_decay read write")


def linear_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    log_decay: Tensor | None = None,
    key_log_decay: Tensor | None = None,
    h0: Tensor | None = None,
    *,
    cu_seqlens: Tensor | None = None,
    scale: float = 1.0,
    schedule: str | None = None,
) -> tuple[Tensor, Tensor]:
    """GLA, RetNet and their kin: S = decay * S + outer(v, k), and y = scale * S q.

    Takes q, k [b, t, g, n], v [b, t, h, p], log_decay [b, t, h], key_log_decay [b, t, h, n],
    h0 [seq, h, p, n] and cu_seqlens [seq + 1]. Returns y [b, t, h, p] and h_last [seq, h, p, n].
    """
    values: dict[str, Any] = dict(q=q, k=k, v=v, log_decay=log_decay, key_log_decay=key_log_decay)
    values.update(h0=h0, cu_seqlens=cu_seqlens, scale=scale)
    results = run(LINEAR_ATTENTION.chunked, values, schedule)
    return results["y"], results["h_last"]


def delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    log_decay: Tensor | None = None,
    key_log_decay: Tensor | None = None,
    h0: Tensor | None = None,
    *,
    cu_seqlens: Tensor | None = None,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    key_dt_bias: Tensor | None = None,
    scale: float = 1.0,
    l2_norm: bool = False,
    beta_sigmoid: bool = False,
    schedule: str | None = None,
) -> tuple[Tensor, Tensor]:
    """DeltaNet, Gated DeltaNet and KDA: S = decay * S, then S += outer(beta * (v - S k), k).

    Beside `linear_attention`'s tensors it takes beta [b, t, h]. With A_log [h] the decays are
    raw gates, whose biases are dt_bias [h] and key_dt_bias [h, n].
    """
    values: dict[str, Any] = dict(q=q, k=k, v=v, beta=beta, log_decay=log_decay)
    values.update(key_log_decay=key_log_decay, h0=h0, cu_seqlens=cu_seqlens)
    values.update(A_log=A_log, dt_bias=dt_bias, key_dt_bias=key_dt_bias)
    values.update(scale=scale, l2_norm=l2_norm, beta_sigmoid=beta_sigmoid)
    results = run(DELTA_RULE.chunked, values, schedule)
    return results["y"], results["h_last"]


def rwkv7(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key_log_decay: Tensor,
    read: Tensor,
    write: Tensor,
    h0: Tensor | None = None,
    *,
    cu_seqlens: Tensor | None = None,
    scale: float = 1.0,
    schedule: str | None = None,
) -> tuple[Tensor, Tensor]:
    """RWKV-7: S = decay * S + outer(S read, write) + outer(v, k), and y = scale * S q.

    Takes q, k, key_log_decay, read, write [b, t, h, n], v [b, t, h, p], h0 [seq, h, p, n] and
    cu_seqlens [seq + 1]. Returns y [b, t, h, p] and h_last [seq, h, p, n].
    """
    values: dict[str, Any] = dict(q=q, k=k, v=v, key_log_decay=key_log_decay, read=read)
    values.update(write=write, h0=h0, cu_seqlens=cu_seqlens, scale=scale)
    results = run(RWKV7.chunked, values, schedule)
    return results["y"], results["h_last"]


def linear_attention_step(
    state: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    log_decay: Tensor | None = None,
    key_log_decay: Tensor | None = None,
    *,
    slots: Tensor | None = None,
    scale: float = 1.0,
    pad_slot: int = -1,
    out: Tensor | None = None,
    schedule: str | None = None,
) -> Tensor:
    """Decodes a few tokens a row, and updates the pool `state` [slot, h, p, n] in place.

    It takes slots [b] and `linear_attention`'s tensors. Returns y, in `out` if that is given.
    """
    buffers = state, slots, q, k, v, log_decay, key_log_decay, out
    return LINEAR_ATTENTION.decode.run(buffers, schedule, scale, pad_slot)["y"]


def delta_rule_step(
    state: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    log_decay: Tensor | None = None,
    key_log_decay: Tensor | None = None,
    *,
    slots: Tensor | None = None,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    key_dt_bias: Tensor | None = None,
    scale: float = 1.0,
    l2_norm: bool = False,
    beta_sigmoid: bool = False,
    pad_slot: int = -1,
    out: Tensor | None = None,
    schedule: str | None = None,
) -> Tensor:
    """As `linear_attention_step`, with `delta_rule`'s tensors."""
    gates = beta, log_decay, key_log_decay, A_log, dt_bias, key_dt_bias
    buffers = state, slots, q, k, v, *gates, out
    return DELTA_RULE.decode.run(buffers, schedule, scale, pad_slot, l2_norm, beta_sigmoid)["y"]


def rwkv7_step(
    state: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key_log_decay: Tensor,
    read: Tensor,
    write: Tensor,
    *,
    slots: Tensor | None = None,
    scale: float = 1.0,
    pad_slot: int = -1,
    out: Tensor | None = None,
    schedule: str | None = None,
) -> Tensor:
    """As `linear_attention_step`, with `rwkv7`'s tensors."""
    buffers = state, slots, q, k, v, key_log_decay, read, write, out
    return RWKV7.decode.run(buffers, schedule, scale, pad_slot)["y"]
