"""Each kernel as a step-by-step float64 recurrence, which shares nothing with the compiler.

The functions take float64 tensors on any device, and autograd gives their gradients.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, silu

Outputs = dict[str, Tensor]


def _along_time(steps: list[Tensor], like: Tensor) -> Tensor:
    """Stacks steps that are shaped as `like`, of which there may be none."""
    return torch.stack(steps, 1) if steps else like.unsqueeze(1)[:, :0]


def _step_size(dt: Tensor, bias: Tensor | None, softplus: bool) -> Tensor:
    dt = dt if bias is None else dt + bias
    return torch.logaddexp(dt, torch.zeros_like(dt)) if softplus else dt


def _ungroup(grouped: Tensor, dim: int, members: int) -> Tensor:
    """Gives each head or channel the value of its group."""
    run = max(members // max(grouped.shape[dim], 1), 1)
    return grouped.index_select(dim, torch.arange(members, device=grouped.device) // run)


def linear_scan(a: Tensor, x: Tensor, h0: Tensor | None = None, reverse: bool = False) -> Outputs:
    h = x.new_zeros(x.shape[0], x.shape[2]) if h0 is None else h0
    order = -1 if reverse else 1
    states = []
    for a_t, x_t in zip(a.unbind(1)[::order], x.unbind(1)[::order], strict=True):
        h = a_t * h + x_t
        states.append(h)
    return {"h": _along_time(states[::order], h)}


def selective_states(u: Tensor, dt: Tensor, A: Tensor, B: Tensor) -> Outputs:
    h = u.new_zeros(u.shape[0], *A.shape)
    states = []
    for u_t, dt_t, B_t in zip(u.unbind(1), dt.unbind(1), B.unbind(1), strict=True):
        h = torch.exp(dt_t[..., None] * A) * h + (dt_t * u_t)[..., None] * B_t[:, None]
        states.append(h)
    return {"h": _along_time(states, h)}


def selective_scan(
    u: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    h0: Tensor | None = None,
    dt_softplus: bool = False,
) -> Outputs:
    step = _step_size(dt, dt_bias, dt_softplus)
    B, C = _ungroup(B, 2, len(A)), _ungroup(C, 2, len(A))
    h = u.new_zeros(u.shape[0], *A.shape) if h0 is None else h0
    readouts = []
    for u_t, step_t, B_t, C_t in zip(*(each.unbind(1) for each in (u, step, B, C)), strict=True):
        h = torch.exp(step_t[..., None] * A) * h + (step_t * u_t)[..., None] * B_t
        readouts.append((h * C_t).sum(-1))
    y = _along_time(readouts, h.sum(-1))
    y = y if D is None else y + D * u
    return {"y": y if z is None else y * silu(z), "h_last": h}


def state_update(
    state: Tensor,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    slots: Tensor | None = None,
    cache: Tensor | None = None,
    cache_slots: Tensor | None = None,
    parents: Tensor | None = None,
    dt_softplus: bool = False,
    pad_slot: int = -1,
    write_state: bool = True,
) -> Outputs:
    """Returns `state` and `cache` as they are after the call, beside `y`."""
    step = _step_size(dt, dt_bias, dt_softplus)
    B, C = _ungroup(B, 2, len(A)), _ungroup(C, 2, len(A))
    after = {"y": torch.zeros_like(x), "state": state.clone()}
    if cache is not None:
        after["cache"] = cache.clone()
    for row in range(len(x)):
        slot = row if slots is None else int(slots[row])
        cache_slot = slot if cache_slots is None else int(cache_slots[row])
        if (slots is not None and slot == pad_slot) or not 0 <= slot < len(state):
            continue
        if cache is not None and not 0 <= cache_slot < len(cache):
            continue
        h = state[slot]
        history: list[Tensor] = []
        for t in range(x.shape[1]):
            if parents is not None and 0 <= parents[row, t] < t:
                h = history[int(parents[row, t])]
            step_t, x_t = step[row, t, ..., None], x[row, t, ..., None]
            h = torch.exp(step_t * A) * h + step_t * x_t * B[row, t, :, None]
            history.append(h)
            y = (h * C[row, t, :, None]).sum(-1)
            y = y if D is None else y + D * x[row, t]
            after["y"][row, t] = y if z is None else y * silu(z[row, t])
            if cache is not None:
                after["cache"][cache_slot, t] = h
        if write_state:
            after["state"][slot] = h
    return after


def chunk_decay(adt: Tensor, chunk: int) -> Outputs:
    b, h, t = adt.shape
    chunks = -(-t // chunk)
    steps = pad(adt, (0, chunks * chunk - t)).view(b, h, chunks, chunk)
    index = torch.arange(chunk, device=adt.device)
    i, j, k = index[:, None, None], index[:, None], index
    cs = torch.where(k <= j, steps[..., None, :], 0).sum(-1)
    cs_rev = torch.where(k > j, steps[..., None, :], 0).sum(-1)
    segsum = torch.where((j < k) & (k <= i), steps[..., None, None, :], 0).sum(-1)
    return {
        "cs": cs.flatten(2)[..., :t].clamp(max=0),
        "cs_rev": cs_rev.flatten(2)[..., :t].clamp(max=0),
        "segsum": segsum.clamp(max=0),
    }


def _rotate(vectors: Tensor, angles: Tensor) -> Tensor:
    half = vectors.shape[-1] // 2
    angles = pad(angles, (0, half - angles.shape[-1]))
    cos, sin = angles.cos(), angles.sin()
    low, high = vectors[..., :half], vectors[..., half:]
    return torch.cat([low * cos - high * sin, low * sin + high * cos], -1)


def mimo_forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_bias: Tensor,
    k_bias: Tensor,
    mimo_v: Tensor,
    angles: Tensor,
    adt: Tensor,
    dt: Tensor,
    trap: Tensor,
    mimo_o: Tensor | None = None,
    z: Tensor | None = None,
    mimo_z: Tensor | None = None,
    D: Tensor | None = None,
) -> Outputs:
    b, t, h, p = v.shape
    _, r, n = q_bias.shape
    # These three are [b, t, h, r, n or p].
    Q = _rotate(_ungroup(q, 3, h).transpose(2, 3) + q_bias, angles[:, :, :, None])
    K = _rotate(_ungroup(k, 3, h).transpose(2, 3) + k_bias, angles[:, :, :, None])
    W = v[:, :, :, None] * mimo_v
    decay, mix, dt = (each[..., None, None] for each in (adt.exp(), trap.sigmoid(), dt))

    S = previous = v.new_zeros(b, h, n, p)
    readouts = []
    for s in range(t):
        current = K[:, s].mT @ W[:, s]
        S = decay[:, :, s] * (S + (1 - mix[:, :, s]) * dt[:, :, s] * previous)
        S = S + mix[:, :, s] * dt[:, :, s] * current
        previous = current
        readouts.append(Q[:, s] @ S)

    out = _along_time(readouts, v.new_zeros(b, h, r, p))
    if D is not None:
        out = out + D[:, None, None] * W
    if z is not None and mimo_z is not None:
        out = out * silu(z[:, :, :, None] * mimo_z)
    main = {"y_ranks": out.transpose(2, 3)} if mimo_o is None else {"y": (out * mimo_o).sum(3)}
    k_last = K[:, -1] if t else v.new_zeros(b, h, r, n)
    return {**main, "h_last": S, "k_last": k_last.transpose(1, 2)}


KERNELS: dict[str, Callable[..., Outputs]] = {
    "linear_scan": linear_scan,
    "selective_states": selective_states,
    "selective_scan": selective_scan,
    "state_update": state_update,
    "chunk_decay": chunk_decay,
    "mimo_forward": mimo_forward,
}


def _is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def forward(kernel: str, arguments: Mapping[str, Any]) -> Outputs:
    """The right outputs for arguments of any float type."""
    widened = {name: each.double() if _is_float(each) else each for name, each in arguments.items()}
    return KERNELS[kernel](**widened)


def backward(kernel: str, arguments: Mapping[str, Any], seeds: Mapping[str, Tensor]) -> Outputs:
    """`d_<input>` for each float input, given `d_<output>` for some outputs."""
    leaves = {
        name: each.detach().double().requires_grad_()
        for name, each in arguments.items()
        if _is_float(each)
    }
    outputs = forward(kernel, {**arguments, **leaves})
    terms = [(outputs[name.removeprefix("d_")] * seed).sum() for name, seed in seeds.items()]
    terms += [0 * leaf.sum() for leaf in leaves.values()]
    gradients = torch.autograd.grad(torch.stack(terms).sum(), list(leaves.values()))
    return {f"d_{name}": gradient for name, gradient in zip(leaves, gradients, strict=True)}


def error(actual: Tensor, expected: Tensor) -> float:
    """‖actual - expected‖ / ‖expected‖. It is not finite if `actual` is not."""
    difference = torch.linalg.vector_norm(actual.double() - expected.double())
    return float(difference / torch.linalg.vector_norm(expected.double())) if difference else 0.0


def bound(kernel: str, arguments: Mapping[str, Any], *, gradient: bool = False) -> float:
    """The largest error allowed, which the narrowest float buffer sets."""
    bounds = {torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1e-2}
    limit = max(bounds[each.dtype] for each in arguments.values() if _is_float(each))
    if kernel == "mimo_forward":  # Its f32 GEMMs may use tf32.
        limit = max(limit, 2e-3)
    return 2 * limit if gradient else limit
