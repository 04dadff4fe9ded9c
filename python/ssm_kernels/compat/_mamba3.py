"""mamba-ssm's functions for Mamba-3, and the stand-alone MIMO forward."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm, silu

from .. import _functions
from .._operators import run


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
