"""mamba-ssm's functions for Mamba-2."""

import torch
from torch import Tensor
from torch.nn.functional import linear, pad, silu

from .. import _cores, _functions
from .._operators import run
from .._transpose import rows_contiguous
from ._checks import check_ranks
from ._convolution import is_silu, is_token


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
    resets = None
    if seq_idx is not None:
        check_ranks("[b, t]", seq_idx=seq_idx)
        resets = _cores.resets_of(seq_idx)
    buffers = x, dt, A, B, C, D, z, dt_bias, initial_states, None, resets
    results = _cores.SSD.run(buffers, None, dt_softplus, *dt_limit, bool(return_final_states))
    found = [results["y"].contiguous()]
    if return_final_states:
        found.append(results["h_last"].contiguous())
    if return_varlen_states and cu_seqlens is not None:
        values = _cores.name_ssd(buffers, dt_softplus, *dt_limit, True)
        if initial_states is not None:
            values["h0"] = pad(initial_states, (0, 0) * 3 + (0, cu_seqlens.shape[0] - 2))
        states = run(_functions._SSD, {**values, "cu_seqlens": cu_seqlens, "y": None}, None)
        found.append(states["h_last"].to(state_dtype or C.dtype).contiguous())
    return tuple(found) if len(found) > 1 else found[0]


def mamba_split_conv1d_scan_combined(
    zxbcdt: Tensor,
    conv1d_weight: Tensor,
    conv1d_bias: Tensor | None,
    dt_bias: Tensor,
    A: Tensor,
    D: Tensor,
    chunk_size: int,
    initial_states: Tensor | None = None,
    seq_idx: Tensor | None = None,
    dt_limit: tuple[float, float] = (0.0, float("inf")),
    return_final_states: bool = False,
    activation: str | None = "silu",
    rmsnorm_weight: Tensor | None = None,
    rmsnorm_eps: float = 1e-6,
    outproj_weight: Tensor | None = None,
    outproj_bias: Tensor | None = None,
    headdim: int | None = None,
    ngroups: int = 1,
    norm_before_gate: bool = True,
    state_dtype: torch.dtype | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """A Mamba-2 layer after its first projection, which is [b, t, 2 m + 2 h p + 2 g n + h].

    The first `2 m` channels, if any, are a gated MLP's. `chunk_size` and `state_dtype` tuned the
    original's schedule and do not change the result.
    """
    check_ranks("[b, t, c]", zxbcdt=zxbcdt)
    p = D.shape[1] if D.dim() == 2 else headdim
    if p is None:
        raise ValueError("a 'D' with one value a head needs 'headdim'")
    h, convolved = A.shape[0], conv1d_weight.shape[0]
    n, mlp = (convolved - h * p) // (2 * ngroups), zxbcdt.shape[2] - h * p - convolved - h
    if n < 0 or h * p + 2 * ngroups * n != convolved or mlp < 0 or mlp % 2 != 0:
        raise ValueError(
            f"'zxbcdt' has {zxbcdt.shape[2]} channels and 'conv1d_weight' {convolved}, which does"
            f" not suit {h} heads of {p} in {ngroups} groups"
        )
    conv, norm = _cores.Conv(conv1d_weight, conv1d_bias, is_silu(activation)), None
    if rmsnorm_weight is not None:
        norm = _cores.Norm(rmsnorm_weight.view(ngroups, -1), rmsnorm_eps, not norm_before_gate)
    context = _cores.Context(state=initial_states, wants_state=return_final_states, seq_idx=seq_idx)
    if seq_idx is not None:
        context.mask = is_token(seq_idx)
    own = zxbcdt[..., mlp:] if mlp else zxbcdt
    y = _cores.mamba2(own, conv, A, D, dt_bias, norm, context, (p, ngroups, n), dt_limit)
    if mlp:
        gate, value = zxbcdt[..., :mlp].chunk(2, 2)
        y = torch.cat([silu(gate) * value, y], 2)
    if outproj_weight is not None:
        y = linear(y, outproj_weight, outproj_bias)
    return (y, context.state) if return_final_states and context.state is not None else y
