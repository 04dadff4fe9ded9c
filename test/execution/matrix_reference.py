"""Linear attention, the delta rule and RWKV-7, one step at a time in float64."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Outputs = dict[str, Tensor]
Step = Callable[[Tensor, int], Tensor]
"""From the state [b, h, p, n] before a step to the one after it."""


def _by_head(grouped: Tensor, v: Tensor) -> Tensor:
    run = max(v.shape[2] // max(grouped.shape[2], 1), 1)
    return grouped.index_select(2, torch.arange(v.shape[2], device=v.device) // run)


def _outer(values: Tensor, keys: Tensor) -> Tensor:
    return values[..., None] * keys[..., None, :]


def _read(state: Tensor, keys: Tensor) -> Tensor:
    return (state * keys[..., None, :]).sum(-1)


def _decays(k: Tensor, log_decay: Tensor | None, key_log_decay: Tensor | None) -> Tensor:
    """[b, t, h, 1, n]"""
    total = torch.zeros_like(k) if key_log_decay is None else key_log_decay
    return (total if log_decay is None else total + log_decay[..., None]).exp()[..., None, :]


def _walk(step: Step, q: Tensor, v: Tensor, h0: Tensor | None, scale: float) -> Outputs:
    b, t, h, p = v.shape
    state = v.new_zeros(b, h, p, q.shape[3]) if h0 is None else h0
    readouts = []
    for now in range(t):
        state = step(state, now)
        readouts.append(scale * _read(state, q[:, now]))
    return {"y": torch.stack(readouts, 1) if readouts else torch.zeros_like(v), "h_last": state}


def linear_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    log_decay: Tensor | None = None,
    key_log_decay: Tensor | None = None,
    h0: Tensor | None = None,
    scale: float = 1,
) -> Outputs:
    q, k = _by_head(q, v), _by_head(k, v)
    a = _decays(k, log_decay, key_log_decay)
    return _walk(lambda S, t: a[:, t] * S + _outer(v[:, t], k[:, t]), q, v, h0, scale)


def _gate(raw: Tensor | None, bias: Tensor | None, log_rate: Tensor) -> Tensor | None:
    if raw is None:
        return None
    biased = raw if bias is None else raw + bias
    return -log_rate.exp() * torch.logaddexp(biased, torch.zeros_like(biased))


def delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    log_decay: Tensor | None = None,
    key_log_decay: Tensor | None = None,
    h0: Tensor | None = None,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    key_dt_bias: Tensor | None = None,
    scale: float = 1,
    l2_norm: bool = False,
    beta_sigmoid: bool = False,
) -> Outputs:
    if l2_norm:
        q, k = (each / (each.square().sum(-1, keepdim=True) + 1e-6).sqrt() for each in (q, k))
    if A_log is not None:
        log_decay = _gate(log_decay, dt_bias, A_log)
        key_log_decay = _gate(key_log_decay, key_dt_bias, A_log[:, None])
    q, k = _by_head(q, v), _by_head(k, v)
    a, gain = _decays(k, log_decay, key_log_decay), beta.sigmoid() if beta_sigmoid else beta

    def step(state: Tensor, t: int) -> Tensor:
        kept = a[:, t] * state
        return kept + _outer(gain[:, t, :, None] * (v[:, t] - _read(kept, k[:, t])), k[:, t])

    return _walk(step, q, v, h0, scale)


def rwkv7(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key_log_decay: Tensor,
    read: Tensor,
    write: Tensor,
    h0: Tensor | None = None,
    scale: float = 1,
) -> Outputs:
    a = _decays(k, None, key_log_decay)

    def step(state: Tensor, t: int) -> Tensor:
        recalled = _outer(_read(state, read[:, t]), write[:, t])
        return a[:, t] * state + recalled + _outer(v[:, t], k[:, t])

    return _walk(step, q, v, h0, scale)


def _on_pool(kernel: Callable[..., Outputs]) -> Callable[..., Outputs]:
    def decode(
        state: Tensor | None = None, slots: Tensor | None = None, pad_slot: int = -1, **rest: Any
    ) -> Outputs:
        if state is None:
            return kernel(**rest)
        rows = torch.arange(len(rest["v"]), device=state.device)
        own = rows if slots is None else slots.long()
        live = (own >= 0) & (own < len(state)) & ((own != pad_slot) | (slots is None))
        start = state.new_zeros(len(rows), *state.shape[1:])
        start[live] = state[own[live]]
        results = kernel(**rest, h0=start)
        pool = state.index_copy(0, own[live], results["h_last"][live])
        return {"y": results["y"].where(live[:, None, None, None], 0), "state": pool}

    return decode


KERNELS: dict[str, Callable[..., Outputs]] = {
    "linear_attention": linear_attention,
    "delta_rule": delta_rule,
    "rwkv7": rwkv7,
}
KERNELS |= {f"{name}_step": _on_pool(kernel) for name, kernel in KERNELS.items()}
