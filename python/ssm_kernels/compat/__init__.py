"""Drop-ins with the parameter names, order, defaults and results of other packages' functions.

docs/python.md says which package each follows, and how it differs.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, rms_norm, silu

from .. import _functions
from .._dispatch import refuse_tangents
from .._operators import run
from .._shortcut import Buffers, Shortcut
from .._transpose import rows_contiguous
from . import fla

__all__ = [
    "compute_dacs_segsum_triton",
    "fla",
    "fused_ssm_scan",
    "mamba3_mimo",
    "mamba3_siso_combined",
    "mamba_chunk_scan_combined",
    "mamba_mimo_forward",
    "pscan",
    "selective_scan_fn",
    "selective_state_update",
    "triton_ssm_scan",
]

_HEAD_WIDTHS = (64, 32, 16, 8, 4, 2, 1)
# For each tensor of `state_update`: its rank, where missing axes go, and its axis of heads.
_UPDATE_AXES: dict[str, tuple[int, int, int | None]] = {
    **dict.fromkeys(["x", "dt", "z", "y"], (4, 1, 2)),
    **dict.fromkeys(["B", "C"], (4, 1, None)),
    **dict.fromkeys(["D", "dt_bias"], (2, 0, 0)),
    **{"state": (4, 1, 1), "A": (3, 0, 0), "cache": (5, 2, 2)},
}


def _check_ranks(forms: str, **tensors: object) -> None:
    """Names a wrong rank in the caller's terms, before any view is taken of the tensor."""
    ranks = [form.count(",") + 1 for form in forms.split("]")[:-1]]
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"'{name}' must be a tensor, not {type(tensor).__name__}")
        if tensor.dim() not in ranks:
            raise ValueError(f"'{name}' has rank {tensor.dim()}; expected {forms}")


def _by_group(projection: Tensor, u: Tensor) -> Tensor:
    """[b, t, g, n], from any form that selective_scan_fn takes B or C in."""
    if projection.dim() == 2:
        return projection.expand(u.shape[0], u.shape[2], -1, -1)
    return (projection if projection.dim() == 4 else projection[:, None]).movedim(3, 1)


def _regroup(projection: Tensor, groups: int) -> Tensor:
    repeats = groups // projection.shape[2]
    return projection[:, :, :, None].expand(-1, -1, -1, repeats, -1).flatten(2, 3)


def _selective_scan(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    delta_bias: Tensor | None = None,
    delta_softplus: bool = False,
    return_last_state: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`selective_scan_fn`, with a result that is laid out like `u`."""
    if A.is_complex():
        raise NotImplementedError("a complex 'A' is not supported")
    _check_ranks("[b, c, t]", u=u, delta=delta, z=u if z is None else z)
    _check_ranks("[c, n] or [b, n, t] or [b, g, n, t]", B=B, C=C)
    B, C = _by_group(B, u), _by_group(C, u)
    if B.shape[2] != C.shape[2]:
        groups = B.shape[2]
        while groups % C.shape[2] != 0:  # math.lcm takes no symbols.
            groups = groups + B.shape[2]
        B, C = _regroup(B, groups), _regroup(C, groups)
    z = None if z is None else z.mT
    y, last = _functions.selective_scan(
        u.mT, delta.mT, A, B, C, D, z, delta_bias, dt_softplus=delta_softplus
    )
    return (y.mT, last) if return_last_state else y.mT


def selective_scan_fn(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    delta_bias: Tensor | None = None,
    delta_softplus: bool = False,
    return_last_state: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Takes u, delta and z as [b, c, t], and B and C as [c, n], [b, n, t] or [b, g, n, t].

    As upstream, the result is dense with t innermost. It is contiguous unless `z`, or without
    that `delta`, is a view of [c, b, t]; then it is one too.
    """
    y, last = _selective_scan(u, delta, A, B, C, D, z, delta_bias, delta_softplus, True)
    batch, channel, step = (delta if z is None else z).stride()
    if step == 1 and batch != 0 and batch <= channel:
        y = y.transpose(0, 1).contiguous().transpose(0, 1)
    elif y.stride(2) != 1:
        y = rows_contiguous(y.unsqueeze(2)).squeeze(2)
    else:
        y = y.contiguous()
    return (y, last) if return_last_state else y


def _with_rank(tensor: Tensor, rank: int, dim: int) -> Tensor:
    for _ in range(rank - tensor.dim()):
        tensor = tensor.unsqueeze(dim)
    return tensor


def _by_request(cache: Tensor, state: Tensor, steps: int, tokens: int) -> Tensor:
    """The buffer of intermediate states, as [requests, steps, *state.shape[1:]].

    If it has a row for each request, it keeps them, however few of their steps are in use.
    """
    if steps < max(tokens, 1):
        raise ValueError(f"'cache_steps' is {steps}, but a call of {tokens} tokens needs more")
    size, row = math.prod(state.shape[1:]), math.prod(cache.shape[1:])
    has_rows = cache.dim() > state.dim() or row > size
    held, rest = (row // size, row % size) if has_rows else (steps, cache.numel() % (steps * size))
    other_states = cache.dim() > state.dim() and math.prod(cache.shape[2:]) != size
    if held < steps or rest != 0 or other_states or cache.dim() > 5:
        raise ValueError(
            f"'intermediate_states_buffer' is {list(cache.shape)}, which is not rows of"
            f" 'cache_steps' = {steps} or more states of {list(state.shape[1:])}"
        )
    return cache.view(cache.shape[0] if has_rows else -1, held, *state.shape[1:])


def _name_update(buffers: Buffers, cache_steps: int | None, *options: Any) -> dict[str, Any]:
    """Gives each tensor the axes of `state_update`."""
    values = _functions.name_state_update(buffers, *options)
    refuse_tangents("selective_state_update", values)
    values = {k: v.detach() if isinstance(v, Tensor) else v for k, v in values.items()}
    state = _with_rank(values["state"], 4, 1)
    heads, width = state.shape[1], state.shape[2]
    if "cache" in values and cache_steps is not None:
        tokens = _with_rank(values["x"], 4, 1).shape[1]
        values["cache"] = _by_request(values["cache"], values["state"], cache_steps, tokens)
    # Mamba-1 has one head of every channel, which is past the limit on p.
    parts = 1
    if heads == 1 and width > _HEAD_WIDTHS[0]:
        for divisor in _HEAD_WIDTHS:  # math.gcd takes no symbols.
            if width % divisor == 0:
                parts = width // divisor
                break
    for name, (rank, new_dim, head_dim) in _UPDATE_AXES.items():
        if name in values:
            tensor = _with_rank(values[name], rank, new_dim)
            if parts > 1 and head_dim is not None:
                if tensor.shape[head_dim : head_dim + 2] != (1, width):
                    shape = list(values[name].shape)
                    raise ValueError(f"'{name}' is {shape}, but 'state' has {width} channels")
                tensor = torch.unflatten(tensor, head_dim + 1, (parts, -1)).squeeze(head_dim)
            values[name] = tensor
    return values


_UPDATE = Shortcut(_functions._STATE_UPDATE, _name_update)


def selective_state_update(
    state: Tensor,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    dt_softplus: bool = False,
    state_batch_indices: Tensor | None = None,
    pad_slot_id: int = -1,
    out: Tensor | None = None,
    disable_state_update: bool = False,
    intermediate_states_buffer: Tensor | None = None,
    cache_steps: int | None = None,
    retrieve_parent_token: Tensor | None = None,
    intermediate_state_indices: Tensor | None = None,
) -> Tensor:
    """Takes x as [b, c], [b, h, p] or [b, t, h, p]. As upstream, it is not differentiable.

    The parameters from `pad_slot_id` on are those of the speculative-decoding form.
    """
    if out is None:
        # Callers take views of the result, so it must be contiguous whatever x is.
        out = torch.empty_like(x, memory_format=torch.contiguous_format)
    cache = intermediate_states_buffer, intermediate_state_indices, retrieve_parent_token
    buffers = state, x, dt, A, B, C, D, z, dt_bias, state_batch_indices, *cache, out
    _UPDATE.run(buffers, None, cache_steps, dt_softplus, pad_slot_id, not disable_state_update)
    return out


def mamba_chunk_scan_combined(
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    chunk_size: int,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    initial_states: Tensor | None = None,
    seq_idx: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    dt_softplus: bool = False,
    dt_limit: tuple[float, float] = (0.0, float("inf")),
    return_final_states: bool = False,
    return_varlen_states: bool = False,
    state_dtype: torch.dtype | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """`ssd`. `chunk_size` tuned the original's schedule and does not change the result.

    The state is forgotten wherever `seq_idx` changes; `initial_states` belongs to index 0.
    `cu_seqlens` only says which states `return_varlen_states` gives, and `state_dtype` only
    their type: between chunks the state is always float32.
    """
    if return_varlen_states and cu_seqlens is None:
        raise ValueError("'return_varlen_states' needs 'cu_seqlens'")
    # Tensor cores want this of their operands. Models hand over convolutions' transposes.
    x, B, C = rows_contiguous(x), rows_contiguous(B), rows_contiguous(C)
    values: dict[str, Any] = dict(x=x, dt=dt, A=A, B=B, C=C, z=z, dt_bias=dt_bias)
    values.update(dt_softplus=dt_softplus, dt_min=dt_limit[0], dt_max=dt_limit[1])
    values["D"] = D[:, None].expand(-1, x.shape[-1]) if D is not None and D.dim() == 1 else D
    if seq_idx is not None:
        _check_ranks("[b, t]", seq_idx=seq_idx)
        values["resets"] = seq_idx.diff(prepend=seq_idx.new_zeros(seq_idx.shape[0], 1))
    unwanted = {} if return_final_states else {"h_last": None}
    results = run(_functions._SSD, {**values, "h0": initial_states, **unwanted}, None)
    found = [results["y"].contiguous()]
    if return_final_states:
        found.append(results["h_last"].contiguous())
    if return_varlen_states and cu_seqlens is not None:
        if initial_states is not None:
            values["h0"] = pad(initial_states, (0, 0) * 3 + (0, cu_seqlens.shape[0] - 2))
        states = run(_functions._SSD, {**values, "cu_seqlens": cu_seqlens, "y": None}, None)
        found.append(states["h_last"].to(state_dtype or C.dtype).contiguous())
    return tuple(found) if len(found) > 1 else found[0]


def _run_mamba3(values: dict[str, Any], return_states: bool) -> list[Tensor]:
    """The output, then the four states if they are wanted."""
    states = [] if return_states else ["angle_last", "h_last", "k_last", "v_last"]
    results = run(_functions._MAMBA3, {**values, **dict.fromkeys(states)}, None)
    return [each.contiguous() for each in results.values()]


def mamba3_siso_combined(
    Q: Tensor,
    K: Tensor,
    V: Tensor,
    ADT: Tensor,
    DT: Tensor,
    Trap: Tensor,
    Q_bias: Tensor,
    K_bias: Tensor,
    Angles: Tensor,
    D: Tensor | None = None,
    Z: Tensor | None = None,
    Input_States: tuple[Tensor, Tensor, Tensor, Tensor] | None = None,
    chunk_size: int = 64,
    return_final_states: bool = False,
    cu_seqlens: Tensor | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """`mamba3` at rank 1, with adjacent pairs. As upstream, it rounds activations to bf16.

    `chunk_size` tuned the original's schedule and does not change the result.
    """
    narrow = dict(q=Q[:, :, None], k=K[:, :, None], v=V, trap=Trap, angles=Angles, z=Z)
    values: dict[str, Any] = {
        name: each.bfloat16() for name, each in narrow.items() if each is not None
    }
    values.update(adt=ADT, dt=DT, q_bias=Q_bias[:, None], k_bias=K_bias[:, None], D=D)
    values.update(cu_seqlens=cu_seqlens, adjacent_pairs=True)
    if Input_States is not None:
        angle0, h0, k0, v0 = Input_States
        values.update(angle0=angle0, h0=h0, k0=None if k0 is None else k0[:, None], v0=v0)
    y, *states = _run_mamba3(values, return_final_states)
    if not return_final_states:
        return y.squeeze(2)
    return y.squeeze(2), states[0], states[1], states[2].squeeze(1).float(), states[3]


def _norm_weight(weight: Tensor | None, v: Tensor) -> Tensor | None:
    """[h, p], from that or from [h * p]."""
    if weight is None:
        return None
    h, p = v.shape[-2:]
    if weight.shape != ((h * p,) if weight.dim() == 1 else (h, p)):
        shape = list(weight.shape)
        raise ValueError(f"'outproj_norm_weight' is {shape}; expected [{h}, {p}] or [{h * p}]")
    return weight.reshape(h, p)


def mamba3_mimo(
    Q: Tensor,
    K: Tensor,
    V: Tensor,
    ADT: Tensor,
    DT: Tensor,
    Trap: Tensor,
    Q_bias: Tensor,
    K_bias: Tensor,
    MIMO_V: Tensor,
    MIMO_Z: Tensor | None,
    MIMO_Out: Tensor | None,
    Angles: Tensor,
    D: Tensor | None,
    Z: Tensor | None,
    chunk_size: int,
    rotary_dim_divisor: int,
    dtype: torch.dtype,
    return_state: bool = False,
    cu_seqlens: Tensor | None = None,
    fuse_pregate_headwise_rms_norm: bool = False,
    outproj_norm_weight: Tensor | None = None,
    outproj_norm_eps: float = 1e-5,
) -> Tensor | tuple[Tensor, ...]:
    """`mamba3`. `chunk_size` tuned the original's schedule and does not change the result."""
    _check_mimo_settings(Q, V, Angles, rotary_dim_divisor, dtype)
    values: dict[str, Any] = dict(q=Q, k=K, v=V, adt=ADT, dt=DT, trap=Trap, angles=Angles, D=D)
    values.update(q_bias=Q_bias, k_bias=K_bias, mimo_v=MIMO_V, mimo_o=MIMO_Out)
    values.update(z=Z, mimo_z=None if Z is None else MIMO_Z, cu_seqlens=cu_seqlens)
    if fuse_pregate_headwise_rms_norm:
        weight = _norm_weight(outproj_norm_weight, V)
        values.update(rms_norm=True, norm_weight=weight, norm_eps=outproj_norm_eps)
    results = _run_mamba3(values, return_state)
    return tuple(results) if return_state else results[0]


def _check_length(T_s: int, sequence: Tensor) -> None:
    if T_s != sequence.shape[1]:
        raise ValueError(f"'T_s' is {T_s}, but the sequences have {sequence.shape[1]} steps")


def pscan(A_in: Tensor, X_in: Tensor) -> Tensor:
    """`linear_scan` on [b, t, h, n]."""
    if A_in.shape != X_in.shape:
        raise ValueError(f"the gates are {list(A_in.shape)}, but the inputs {list(X_in.shape)}")
    return _functions.linear_scan(A_in.flatten(2), X_in.flatten(2)).view(X_in.shape)


def triton_ssm_scan(a_vec: Tensor, b_vec: Tensor, T_s: int, use_triton: bool = True) -> Tensor:
    """As `pscan`. `use_triton` chose between two ways to get the same result."""
    _check_length(T_s, a_vec)
    return pscan(a_vec, b_vec)


def fused_ssm_scan(u: Tensor, dt: Tensor, A: Tensor, B: Tensor, T_s: int) -> Tensor:
    """`selective_states`."""
    _check_length(T_s, u)
    return _functions.selective_states(u, dt, A, B)


def compute_dacs_segsum_triton(da: Tensor, chunk_size: int) -> tuple[Tensor, Tensor, Tensor]:
    """`chunk_decay`, with results in the type of `da`."""
    cs, cs_rev, segsum = _functions.chunk_decay(da, chunk_size)
    return cs.to(da.dtype), cs_rev.to(da.dtype), segsum.to(da.dtype)


def _check_mimo_settings(
    q: Tensor, v: Tensor, angles: Tensor, rotary_dim_divisor: int, dtype: torch.dtype | str
) -> None:
    if str(dtype).removeprefix("torch.") != str(v.dtype).removeprefix("torch."):
        raise ValueError(f"'dtype' is {dtype}, but the values are {v.dtype}")
    if angles.shape[-1] != q.shape[-1] // rotary_dim_divisor:
        raise ValueError(f"the angles must have n / {rotary_dim_divisor} elements a head")


def mamba_mimo_forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_bias: Tensor,
    k_bias: Tensor,
    mimo_v: Tensor,
    mimo_o: Tensor | None,
    z: Tensor | None,
    D: Tensor | None,
    mimo_z: Tensor | None,
    angles: Tensor,
    dA_cs: Tensor,
    dA_cs_rev: Tensor,
    dt: Tensor,
    trap: Tensor,
    segsum: Tensor,
    chunk_size: int,
    rotary_dim_divisor: int,
    dtype: torch.dtype | str,
    return_state: bool = False,
    fuse_pregate_headwise_rms_norm: bool = False,
    outproj_norm_weight: Tensor | None = None,
    outproj_norm_eps: float = 1e-5,
    threads: int = 128,
    num_stages: int = 0,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """`mimo_forward`, from the results of `compute_dacs_segsum_triton`.

    `threads` and `num_stages` tuned the original's schedule and do not change the result.
    """
    _check_mimo_settings(q, v, angles, rotary_dim_divisor, dtype)
    if segsum.shape[-1] != chunk_size or dA_cs_rev.shape != dA_cs.shape:
        raise ValueError(f"'segsum' and 'dA_cs_rev' must be sums over chunks of {chunk_size}")
    # These sums have one term each, so they give the steps back without cancellation.
    steps = [dA_cs[..., ::chunk_size, None], segsum.diagonal(-1, -2, -1)]
    adt = torch.cat(steps, -1).flatten(2)[..., : dA_cs.shape[-1]]
    inputs = q, k, v, q_bias, k_bias, mimo_v, angles, adt, dt, trap
    # A larger number is `threads`, from a caller that predates the norm's arguments.
    if fuse_pregate_headwise_rms_norm == 1:
        if mimo_o is None or z is None or mimo_z is None:
            raise ValueError("'fuse_pregate_headwise_rms_norm' needs 'mimo_o', 'z' and 'mimo_z'")
        weight = _norm_weight(outproj_norm_weight, v)
        ranks, h_last, k_last = _functions.mimo_forward(*inputs, D=D)
        normed = rms_norm(ranks.float(), [v.shape[-1]], eps=outproj_norm_eps)
        gate = silu(z[:, :, None].float() * mimo_z.transpose(0, 1))
        y = (normed * gate * mimo_o.transpose(0, 1)).sum(2)
        y = (y if weight is None else y * weight).to(v.dtype)
    else:
        mimo_z = None if z is None else mimo_z
        y, h_last, k_last = _functions.mimo_forward(*inputs, mimo_o, z, mimo_z, D)
    return (y, h_last, k_last) if return_state else (y, None, None)
