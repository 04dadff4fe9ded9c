"""The kernels under benchmarks/kernels in float64, as reference.py has the built-in ones."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad, silu, softplus

Outputs = dict[str, Tensor]


def _walk(step: Callable[..., Tensor], state: Tensor, *inputs: Tensor) -> Tensor:
    """The state after each step of time."""
    states = []
    for now in zip(*(each.unbind(1) for each in inputs), strict=True):
        state = step(state, *now)
        states.append(state)
    return torch.stack(states, 1)


def _recur(decay: Tensor, x: Tensor, h0: Tensor | None = None) -> Tensor:
    start = torch.zeros_like(x[:, 0]) if h0 is None else h0
    return _walk(lambda h, decay_t, x_t: decay_t * h + x_t, start, decay.expand_as(x), x)


def _attend(q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor) -> Tensor:
    """y = q S, where S = exp(log_decay) S + k'v.

    It takes 16 steps at a time, since autograd would keep gigabytes for a state at every step.
    """
    q, k = (each.repeat_interleave(v.shape[2] // each.shape[2], 2) for each in (q, k))
    S = v.new_zeros(len(v), v.shape[2], k.shape[3], v.shape[3])
    inputs = q, k, v, log_decay[..., None]
    blocks = (torch.split(each.transpose(1, 2), 16, 2) for each in inputs)
    readouts = []
    for Q, K, V, logs in zip(*blocks, strict=True):
        total = logs.cumsum(2)
        between = (total - total.mT).tril().exp().tril()
        readouts.append(total.exp() * (Q @ S) + (between * (Q @ K.mT)) @ V)
        S = total[:, :, -1:].exp() * S + K.mT @ (between[:, :, -1:].mT * V)
    return torch.cat(readouts, 2).transpose(1, 2)


def rglru(x: Tensor, r: Tensor, i: Tensor, L: Tensor, h0: Tensor | None = None) -> Outputs:
    a = torch.exp(-8 * softplus(L) * r.sigmoid())
    h = _recur(a, (1 - a * a).sqrt() * i.sigmoid() * x, h0)
    return {"y": h, "h_last": h[:, -1]}


def mingru(x: Tensor, k: Tensor) -> Outputs:
    return {"y": _recur(1 - k.sigmoid(), k.sigmoid() * torch.where(x >= 0, x + 0.5, x.sigmoid()))}


def lse(x: Tensor, a: Tensor) -> Outputs:
    start = torch.full_like(x[:, 0], -1e30)
    return {"y": _walk(lambda h, a_t, x_t: torch.logaddexp(a_t + h, x_t), start, a, x)}


def conv(x: Tensor, w: Tensor, bias: Tensor) -> Outputs:
    windows = pad(x.movedim(1, -1), (3, 0)).movedim(-1, 1).unfold(1, 4, 1)
    return {"y": silu(bias + (windows * w).sum(-1))}


def lru(x: Tensor, nu: Tensor, theta: Tensor) -> Outputs:
    decay = torch.complex(-nu.exp(), theta.exp()).exp()
    h = _recur(decay, (1 - decay.abs().square()).sqrt() * torch.complex(*x.unbind(-1)))
    return {"y": torch.view_as_real(h)}


def bidir(u: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Outputs:
    decay, x = torch.exp(dt[..., None] * A), (dt * u)[..., None] * B[:, :, None]
    h = _recur(decay, x) + _recur(decay.flip(1), x.flip(1)).flip(1)
    return {"y": (h * C[:, :, None]).sum(-1)}


def mlstm(q: Tensor, k: Tensor, v: Tensor, i: Tensor, f: Tensor) -> Outputs:
    """The kernel's running maximum only rescales both sides of the division."""
    weighted = i.exp()[..., None] * pad(v, (0, 1), value=1)
    sums = _attend(q / math.sqrt(q.shape[3]), k, weighted, logsigmoid(f))
    return {"y": sums[..., :-1] / sums[..., -1:].abs().clamp(min=1)}


def mixer(
    z: Tensor, dt: Tensor, A: Tensor, D: Tensor, dt_bias: Tensor, nw: Tensor, **rest: Tensor
) -> Outputs:
    x, B, C = (conv(rest[name], rest[f"w{name}"], rest[f"b{name}"])["y"] for name in "xBC")
    step = softplus(dt + dt_bias)
    gated = (_attend(C, B, step[..., None] * x, step * A) + D[:, None] * x) * silu(z)
    groups = gated.reshape(*B.shape[:3], -1)
    normed = groups / (groups.square().mean(-1, keepdim=True) + 1e-5).sqrt()
    return {"y": normed.view_as(gated) * nw}


def ssd_carry(q: Tensor, k: Tensor, v: Tensor, a: Tensor, w: Tensor) -> Outputs:
    return {"y": _attend(q, k, w[..., None] * v, a)}


def viterbi(e: Tensor, T: Tensor) -> Outputs:
    start = torch.zeros_like(e[:, 0])
    return {"y": _walk(lambda best, e_t: (best[..., None] + T).amax(1) + e_t, start, e)}


def _delta(S: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> Tensor:
    """One step of the gated delta rule, on a state [b, h, p, n]."""
    S = g.exp()[..., None, None] * S
    return S + beta[..., None, None] * (v[..., None] - S @ k[..., None]) * k[..., None, :]


def gdn_decode(
    state: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, slots: Tensor
) -> Outputs:
    """Returns `state` as it is after the call, beside `y`."""
    q, k = (each / (each.square().sum(-1, keepdim=True) + 1e-6).sqrt() for each in (q, k))
    q, k = (each.repeat_interleave(v.shape[1] // each.shape[1], 1) for each in (q, k))
    S = _delta(state[slots], k, v, g, beta)
    return {"y": (S @ q[..., None]).squeeze(-1), "state": state.index_copy(0, slots.long(), S)}


def gdn_step(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> Outputs:
    S = _walk(_delta, v.new_zeros(*v[:, 0].shape, k.shape[3]), k, v, g, beta)
    return {"y": (S @ q[..., None]).squeeze(-1)}


def gla_scan(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Outputs:
    S = _recur(g.exp()[..., None, :], v[..., None] * k[..., None, :])
    return {"y": (S @ q[..., None]).squeeze(-1)}


KERNELS: dict[str, Callable[..., Outputs]] = {
    "rglru": rglru,
    "mingru": mingru,
    "lse": lse,
    "conv": conv,
    "lru": lru,
    "bidir": bidir,
    "mlstm": mlstm,
    "mixer": mixer,
    "ssd_carry": ssd_carry,
    "viterbi": viterbi,
    "gdn_decode": gdn_decode,
    "gla_scan": gla_scan,
    "gdn_step": gdn_step,
}
