"""Each kernel as a step-by-step float64 recurrence, which shares nothing with the compiler.

The functions take float64 tensors on any device, and autograd gives their gradients.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, silu

import layer_reference
import matrix_reference
import problems
import user_reference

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
    resets: Tensor | None = None,
    dt_softplus: bool = False,
    reverse: bool = False,
) -> Outputs:
    step = _step_size(dt, dt_bias, dt_softplus)
    B, C = _ungroup(B, 2, len(A)), _ungroup(C, 2, len(A))
    h = u.new_zeros(u.shape[0], *A.shape) if h0 is None else h0
    keeps = u.new_ones(u.shape[:2]) if resets is None else resets == 0
    order = -1 if reverse else 1
    steps = (each.unbind(1)[::order] for each in (u, step, B, C, keeps[..., None, None]))
    readouts = []
    for u_t, step_t, B_t, C_t, kept in zip(*steps, strict=True):
        h = kept * torch.exp(step_t[..., None] * A) * h + (step_t * u_t)[..., None] * B_t
        readouts.append((h * C_t).sum(-1))
    y = _along_time(readouts[::order], h.sum(-1))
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


def ssd(
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    h0: Tensor | None = None,
    resets: Tensor | None = None,
    dt_softplus: bool = False,
    dt_min: float = -math.inf,
    dt_max: float = math.inf,
) -> Outputs:
    b, _, h, p = x.shape
    step = _step_size(dt, dt_bias, dt_softplus).clamp(dt_min, dt_max)
    decay = torch.exp(step * A)
    decay = decay if resets is None else decay * (resets == 0)[..., None]
    S = x.new_zeros(b, h, p, B.shape[3]) if h0 is None else h0
    steps = decay, step[..., None] * x, _ungroup(B, 2, h), _ungroup(C, 2, h)
    readouts = []
    for decay_t, dose_t, B_t, C_t in zip(*(each.unbind(1) for each in steps), strict=True):
        S = decay_t[..., None, None] * S + dose_t[..., None] * B_t[:, :, None]
        readouts.append((S @ C_t[..., None]).squeeze(3))
    y = _along_time(readouts, x.new_zeros(b, h, p))
    y = y if D is None else y + D * x
    return {"y": y if z is None else y * silu(z), "h_last": S}


def _rotate(vectors: Tensor, angles: Tensor, adjacent_pairs: bool) -> Tensor:
    half = vectors.shape[-1] // 2
    angles = pad(angles, (0, half - angles.shape[-1]))
    cos, sin = angles.cos(), angles.sin()
    if adjacent_pairs:
        even, odd = vectors[..., ::2], vectors[..., 1::2]
        return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2)
    low, high = vectors[..., :half], vectors[..., half:]
    return torch.cat([low * cos - high * sin, low * sin + high * cos], -1)


def _trapezoid(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_bias: Tensor,
    k_bias: Tensor,
    angles: Tensor,
    adt: Tensor,
    dt: Tensor,
    trap: Tensor,
    mimo_v: Tensor | None = None,
    mimo_o: Tensor | None = None,
    z: Tensor | None = None,
    mimo_z: Tensor | None = None,
    D: Tensor | None = None,
    norm_weight: Tensor | None = None,
    h0: Tensor | None = None,
    k0: Tensor | None = None,
    v0: Tensor | None = None,
    adjacent_pairs: bool = False,
    rms_norm: bool = False,
    norm_eps: float = 1e-5,
) -> Outputs:
    """Mamba-3, given the angle at each step."""
    b, t, h, p = v.shape
    _, r, n = q_bias.shape
    mimo_v = v.new_ones(h, r, p) if mimo_v is None else mimo_v
    k0 = v.new_zeros(b, r, h, n) if k0 is None else k0
    v0 = v.new_zeros(b, h, p) if v0 is None else v0
    # These three are [b, t, h, r, n or p].
    Q = _rotate(_ungroup(q, 3, h).transpose(2, 3) + q_bias, angles[:, :, :, None], adjacent_pairs)
    K = _rotate(_ungroup(k, 3, h).transpose(2, 3) + k_bias, angles[:, :, :, None], adjacent_pairs)
    W = v[:, :, :, None] * mimo_v
    scalars = (each.mT[..., None, None] for each in (adt.exp(), trap.sigmoid(), dt))

    S = v.new_zeros(b, h, p, n) if h0 is None else h0
    previous = (v0[:, :, None] * mimo_v).mT @ k0.transpose(1, 2)
    readouts = []
    steps = zip(*(each.unbind(1) for each in (Q, K, W, *scalars)), strict=True)
    for Q_t, K_t, W_t, decay, mix, step in steps:
        current = W_t.mT @ K_t
        S = decay * (S + (1 - mix) * step * previous) + mix * step * current
        previous = current
        readouts.append(Q_t @ S.mT)

    out = _along_time(readouts, v.new_zeros(b, h, r, p))
    if D is not None:
        out = out + D[:, None, None] * W
    if rms_norm:
        out = out / (out.square().mean(-1, keepdim=True) + norm_eps).sqrt()
        out = out if norm_weight is None else out * norm_weight[:, None]
    if z is not None:
        out = out * silu(z[:, :, :, None] * (1 if mimo_z is None else mimo_z))
    main = {"y_ranks": out.transpose(2, 3)} if mimo_o is None else {"y": (out * mimo_o).sum(3)}
    k_last, v_last = (K[:, -1].transpose(1, 2), v[:, -1]) if t else (k0, v0)
    return {**main, "h_last": S, "k_last": k_last, "v_last": v_last}


def mimo_forward(**arguments: Any) -> Outputs:
    outputs = _trapezoid(**arguments)
    del outputs["v_last"]
    return outputs | {"h_last": outputs["h_last"].mT}


def mamba3(angles: Tensor, dt: Tensor, angle0: Tensor | None = None, **rest: Any) -> Outputs:
    turns = math.pi * angles.tanh() * dt.mT[..., None]
    start = 0 if angle0 is None else angle0[:, None]
    main, *states = _trapezoid(angles=start + turns.cumsum(1), dt=dt, **rest).items()
    last = (start + turns.sum(1, keepdim=True)).squeeze(1) % math.tau
    return dict([main, ("angle_last", last), *states])


def mamba3_step(slots: Tensor | None = None, pad_slot: int = -1, **arguments: Any) -> Outputs:
    """Returns the four pools as they are after the call, beside the output."""
    stems = {"angle_state": "angle", "state": "h", "k_state": "k", "v_state": "v"}
    pools = {name: arguments.pop(name).clone() for name in stems}
    places = torch.arange(len(arguments["v"])) if slots is None else slots.long()
    live = (places >= 0) & (places < len(pools["state"]))
    live = live if slots is None else live & (places != pad_slot)
    for name, tensor in arguments.items():
        if "t" in (names := problems.axes("mamba3", name)):
            arguments[name] = tensor[live].unsqueeze(names.index("t"))
    before = {f"{stem}0": pools[name][places[live]] for name, stem in stems.items()}
    outputs = mamba3(**arguments, **before)
    for name, stem in stems.items():
        pools[name][places[live]] = outputs.pop(f"{stem}_last")
    ((name, rows),) = outputs.items()
    y = rows.new_zeros(len(live), *rows.shape[2:])
    y[live] = rows[:, 0]
    return {name: y, **pools}


def complex_recurrence(a_re: Tensor, a_im: Tensor, x_re: Tensor, x_im: Tensor) -> Outputs:
    h = linear_scan(torch.complex(a_re, a_im), torch.complex(x_re, x_im))["h"]
    return {"h_re": h.real, "h_im": h.imag}


def gated_rnn(x: Tensor, forget: Tensor, gate: Tensor, h0: Tensor | None = None) -> Outputs:
    h = linear_scan(forget.sigmoid(), (1 - forget.sigmoid()) * x, h0)["h"]
    return {"y": h * silu(gate), "h_last": h[:, -1]}


def retention(
    q: Tensor, k: Tensor, v: Tensor, log_gamma: Tensor, h0: Tensor | None = None
) -> Outputs:
    return ssd(v, v.new_ones(v.shape[:3]), log_gamma, k, q / math.sqrt(q.shape[3]), h0=h0)


KERNELS: dict[str, Callable[..., Outputs]] = {
    "linear_scan": linear_scan,
    "selective_states": selective_states,
    "selective_scan": selective_scan,
    "selective_scan_packed": selective_scan,
    "causal_conv": layer_reference.causal_conv,
    "gated_norm": layer_reference.gated_norm,
    "mamba2_core": layer_reference.mamba2_core,
    "state_update": state_update,
    "chunk_decay": chunk_decay,
    "mimo_forward": mimo_forward,
    "ssd": ssd,
    "mamba3": mamba3,
    "mamba3_step": mamba3_step,
    "complex_recurrence": complex_recurrence,
    "gated_rnn": gated_rnn,
    "retention": retention,
    **matrix_reference.KERNELS,
    **user_reference.KERNELS,
}


def _one_by_one(kernel: str, arguments: problems.Arguments, cu_seqlens: Tensor) -> Outputs:
    """A packed batch, from a call for each of its sequences."""
    length = next(arguments[name] for name in "vxu" if name in arguments).shape[1]
    bounds = cu_seqlens.tolist()
    calls = [
        KERNELS[kernel](**problems.part(kernel, arguments, t=slice(*ends), Q=slice(i, i + 1)))
        for i, ends in enumerate(itertools.pairwise(bounds))
    ]
    outputs = {}
    for name in calls[0]:
        parts = [call[name] for call in calls]
        if name.endswith("_last"):
            outputs[name] = torch.cat(parts)
        else:
            margins = (bounds[0], length - bounds[-1])
            outputs[name] = pad(torch.cat(parts, 1).movedim(1, -1), margins).movedim(-1, 1)
    return outputs


def _is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def forward(kernel: str, arguments: Mapping[str, Any]) -> Outputs:
    """The right outputs for arguments of any float type."""
    widened = {name: each.double() if _is_float(each) else each for name, each in arguments.items()}
    if "cu_seqlens" in widened:
        return _one_by_one(kernel, widened, widened.pop("cu_seqlens"))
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


def unwrapped(name: str, actual: Tensor, expected: Tensor) -> Tensor:
    """`expected`; an angle is moved by a turn if it and `actual` lie either side of zero."""
    if name not in ("angle_last", "angle_state"):
        return expected
    at_the_seam = torch.minimum(expected, math.tau - expected) < 1e-2
    return expected + at_the_seam * math.tau * ((actual - expected) / math.tau).round()


def bound(kernel: str, arguments: Mapping[str, Any], *, gradient: bool = False) -> float:
    """The largest error allowed, which the narrowest float buffer sets."""
    bounds = {torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1e-2}
    limit = max(bounds[each.dtype] for each in arguments.values() if _is_float(each))
    # f32 GEMMs may use tf32.
    if kernel in ("mimo_forward", "ssd", "mamba3", "retention", *problems.MATRIX_STATES):
        limit = max(limit, 2e-3)
    return 2 * limit if gradient else limit
