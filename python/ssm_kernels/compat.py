"""Drop-ins with the parameter names, order, defaults and results of other packages' functions.

`selective_scan_fn` and `selective_state_update` follow mamba-ssm. The others follow the
stand-alone PyTorch, Triton and TileLang kernels of the same names.
"""

import math

import torch
from torch import Tensor

from . import _functions

__all__ = [
    "compute_dacs_segsum_triton",
    "fused_ssm_scan",
    "mamba_mimo_forward",
    "pscan",
    "selective_scan_fn",
    "selective_state_update",
    "triton_ssm_scan",
]

_WIDEST_HEAD = 64


def _by_group(name: str, projection: Tensor, u: Tensor) -> Tensor:
    """[b, t, g, n], from any form that selective_scan_fn takes B or C in."""
    if projection.dim() == 2:
        return projection.expand(u.shape[0], u.shape[2], -1, -1)
    if projection.dim() not in (3, 4):
        raise ValueError(f"'{name}' must have 2, 3 or 4 dimensions, not {projection.dim()}")
    return (projection if projection.dim() == 4 else projection[:, None]).movedim(3, 1)


def _regroup(projection: Tensor, groups: int) -> Tensor:
    repeats = groups // projection.shape[2]
    return projection[:, :, :, None].expand(-1, -1, -1, repeats, -1).flatten(2, 3)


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
    """Takes u, delta and z as [b, c, t], and B and C as [c, n], [b, n, t] or [b, g, n, t]."""
    if A.is_complex():
        raise NotImplementedError("a complex 'A' is not supported")
    B, C = _by_group("B", B, u), _by_group("C", C, u)
    if B.shape[2] != C.shape[2]:
        groups = math.lcm(B.shape[2], C.shape[2])
        B, C = _regroup(B, groups), _regroup(C, groups)
    z = None if z is None else z.mT
    y, last = _functions.selective_scan(
        u.mT, delta.mT, A, B, C, D, z, delta_bias, dt_softplus=delta_softplus
    )
    return (y.mT, last) if return_last_state else y.mT


def _with_rank(tensor: Tensor, rank: int, dim: int) -> Tensor:
    for _ in range(rank - tensor.dim()):
        tensor = tensor.unsqueeze(dim)
    return tensor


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
    state = _with_rank(state, 4, 1)
    heads, width = state.shape[1], state.shape[2]
    # Mamba-1 has one head of every channel, which is past the limit on p.
    parts = width // math.gcd(width, _WIDEST_HEAD) if heads == 1 and width > _WIDEST_HEAD else 1

    def shaped(tensor: Tensor, rank: int, new_dim: int, head_dim: int) -> Tensor:
        tensor = _with_rank(tensor, rank, new_dim)
        if parts == 1:
            return tensor
        return torch.unflatten(tensor, head_dim + 1, (parts, -1)).squeeze(head_dim)

    cache = intermediate_states_buffer
    if cache is not None and cache_steps is not None and cache.shape[1:-2] != (cache_steps, heads):
        cache = cache.view(-1, cache_steps, *state.shape[1:])
    with torch.no_grad():
        y = _functions.state_update(
            shaped(state, 4, 1, 1),
            shaped(x, 4, 1, 2),
            shaped(dt, 4, 1, 2),
            shaped(A, 3, 0, 0),
            _with_rank(B, 4, 1),
            _with_rank(C, 4, 1),
            None if D is None else shaped(D, 2, 0, 0),
            None if z is None else shaped(z, 4, 1, 2),
            None if dt_bias is None else shaped(dt_bias, 2, 0, 0),
            slots=state_batch_indices,
            cache=None if cache is None else shaped(cache, 5, 2, 2),
            cache_slots=intermediate_state_indices,
            parents=retrieve_parent_token,
            dt_softplus=dt_softplus,
            pad_slot=pad_slot_id,
            write_state=not disable_state_update,
            out=None if out is None else shaped(out, 4, 1, 2),
        )
    # Callers take views of the result, so it must be contiguous whatever x is.
    return y.contiguous().view(x.shape) if out is None else out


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
    threads: int = 128,
    num_stages: int = 0,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """`mimo_forward`, from the results of `compute_dacs_segsum_triton`.

    `threads` and `num_stages` tuned the original's schedule and do not change the result.
    """
    if str(dtype).removeprefix("torch.") != str(v.dtype).removeprefix("torch."):
        raise ValueError(f"'dtype' is {dtype}, but 'v' is {v.dtype}")
    if angles.shape[-1] != q.shape[-1] // rotary_dim_divisor:
        raise ValueError(f"'angles' must have n / {rotary_dim_divisor} elements a head")
    if segsum.shape[-1] != chunk_size or dA_cs_rev.shape != dA_cs.shape:
        raise ValueError(f"'segsum' and 'dA_cs_rev' must be sums over chunks of {chunk_size}")
    # These sums have one term each, so they give the steps back without cancellation.
    steps = [dA_cs[..., ::chunk_size, None], segsum.diagonal(-1, -2, -1)]
    adt = torch.cat(steps, -1).flatten(2)[..., : dA_cs.shape[-1]]
    mimo_z = None if z is None else mimo_z
    y, h_last, k_last = _functions.mimo_forward(
        q, k, v, q_bias, k_bias, mimo_v, angles, adt, dt, trap, mimo_o, z, mimo_z, D
    )
    return (y, h_last, k_last) if return_state else (y, None, None)
