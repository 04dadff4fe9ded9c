"""Drop-ins for the Mamba and Gated DeltaNet functions of vLLM 0.36. See docs/serving.md."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import _functions, _serving
from .._operators import run
from . import _engines
from ._checks import check_ranks

__all__ = [
    "causal_conv1d_fn",
    "causal_conv1d_update",
    "chunk_gated_delta_rule",
    "fused_recurrent_gated_delta_rule",
    "fused_recurrent_gated_delta_rule_packed_decode",
    "fused_sigmoid_gating_delta_rule_update",
    "mamba_chunk_scan_combined_varlen",
    "selective_state_update",
]

NULL_BLOCK_ID = 0


def selective_state_update(
    state: Tensor,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None,
    dt_bias: Tensor | None,
    z: Tensor | None = None,
    dt_softplus: bool = False,
    state_batch_indices: Tensor | None = None,
    dst_state_batch_indices: Tensor | None = None,
    null_block_id: int = NULL_BLOCK_ID,
    out: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    is_blackwell: bool = False,
    enable_stochastic_rounding: bool = False,
    cache_philox_rounds: int = 0,
) -> Tensor:
    """Takes x as [tokens, c] or [tokens, h, p]. It rounds at random on any GPU, without Philox."""
    tensors = state, x, dt, A, B, C, D, z, dt_bias
    rows = state_batch_indices, cu_seqlens, num_accepted_tokens, dst_state_batch_indices
    return _engines.update_states(
        tensors, rows, out, dt_softplus, null_block_id, enable_stochastic_rounding
    )


def _states_after_chunks(values: dict[str, Any], bounds: Tensor, owners: Tensor) -> Tensor:
    """Each chunk's own state, as if it were a sequence, and then a scan over the chunks."""
    own = run(_functions._SSD, {**values, "h0": None, "cu_seqlens": bounds, "y": None}, None)[
        "h_last"
    ]
    steps = values["dt"][0].float()
    if values["dt_bias"] is not None:
        steps = steps + values["dt_bias"]
    if values["dt_softplus"]:
        steps = functional.softplus(steps)
    steps = steps.clamp(values["dt_min"], values["dt_max"])
    elapsed = functional.pad(steps.double().cumsum(0), (0, 0, 1, 0))[bounds].diff(dim=0)
    decay = (elapsed * values["A"]).exp().float()[..., None, None]
    is_first = (owners.diff(prepend=owners[:1] - 1) != 0)[:, None, None, None]
    if values["h0"] is not None:
        own += torch.where(is_first, decay * values["h0"][owners], 0)
    kept = torch.where(is_first, 0, decay).expand_as(own)
    return _functions.linear_scan(kept.flatten(1)[None], own.flatten(1)[None]).view_as(own)


@torch.no_grad()
def mamba_chunk_scan_combined_varlen(
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    chunk_size: int,
    cu_seqlens: Tensor,
    cu_chunk_seqlens: Tensor,
    last_chunk_indices: Tensor,
    seq_idx: Tensor,
    out: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    initial_states: Tensor | None = None,
    dt_softplus: bool = False,
    dt_limit: tuple[float, float] = (0.0, math.inf),
    return_intermediate_states: bool = False,
    state_dtype: torch.dtype | None = None,
    final_states_out: Tensor | None = None,
    final_state_indices: Tensor | None = None,
) -> Tensor | None:
    """Takes x as [tokens, h, p]. The chunks matter only for `return_intermediate_states`."""
    check_ranks("[tokens, h, p]", x=x, out=out)
    if final_states_out is not None and (return_intermediate_states or final_state_indices is None):
        raise ValueError(
            "'final_states_out' needs 'final_state_indices', and no intermediate states"
        )
    values: dict[str, Any] = dict(x=x[None], dt=dt[None], A=A, B=B[None], C=C[None])
    values.update(D=_engines.per_channel(D, x), z=None if z is None else z[None], dt_bias=dt_bias)
    values.update(h0=initial_states, cu_seqlens=cu_seqlens, dt_softplus=dt_softplus)
    values.update(dt_min=dt_limit[0], dt_max=dt_limit[1])
    states = run(_functions._SSD, {**values, "y": out[None]}, None)["h_last"]
    if final_states_out is not None:
        final_states_out[final_state_indices] = states.to(final_states_out.dtype)
        return None
    if return_intermediate_states:
        states = _states_after_chunks(values, cu_chunk_seqlens, seq_idx)
    return states.to(state_dtype or C.dtype)


def _check_width(function: str, weight: Tensor) -> None:
    if not 2 <= weight.shape[-1] <= 7:
        raise ValueError(f"'weight' has width {weight.shape[-1]}; {function} takes widths 2 to 7")


def causal_conv1d_fn(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    conv_states: Tensor,
    query_start_loc: Tensor,
    cache_indices: Tensor | None = None,
    has_initial_state: Tensor | None = None,
    activation: str | bool | None = "silu",
    pad_slot_id: int = -1,
    null_block_id: int = NULL_BLOCK_ID,
    metadata: object = None,
    validate_data: bool = False,
) -> Tensor:
    """Takes and returns [c, tokens]."""
    _check_width("causal_conv1d_fn", weight)
    rows = query_start_loc, cache_indices, has_initial_state
    return _engines.convolve_prefill(x, weight, bias, conv_states, *rows, activation, null_block_id)


def causal_conv1d_update(
    x: Tensor,
    conv_state: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: str | bool | None = None,
    conv_state_indices: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    query_start_loc: Tensor | None = None,
    max_query_len: int = -1,
    null_block_id: int = NULL_BLOCK_ID,
    validate_data: bool = False,
    out: Tensor | None = None,
    enable_pdl: bool = False,
) -> Tensor:
    """Takes x as [tokens, c] or [b, c, t]. Without `out` the result is new, and x is kept."""
    _check_width("causal_conv1d_update", weight)
    rows = conv_state_indices, query_start_loc, num_accepted_tokens, None, None, None, None
    if out is not None and out.data_ptr() == x.data_ptr():
        x = x.clone()
    return _engines.convolve_step(x, conv_state, weight, bias, activation, rows, null_block_id, out)


@torch.no_grad()
def chunk_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    cu_seqlens: Tensor | None = None,
    chunk_indices: Tensor | None = None,
    chunk_offsets: Tensor | None = None,
    use_qk_l2norm_in_kernel: bool = False,
    core_attn_out: Tensor | None = None,
    checkpoint_state: Tensor | None = None,
    checkpoint_offsets: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """States are [seq, h, p, n]. As in vLLM, a checkpoint is a multiple of 64 before the end."""
    check_ranks("[b, t, heads, width]", q=q, k=k, v=v)
    if (checkpoint_state is None) != (checkpoint_offsets is None):
        raise ValueError("'checkpoint_state' and 'checkpoint_offsets' come together")
    if checkpoint_state is not None and not checkpoint_state.is_contiguous():
        raise ValueError("'checkpoint_state' must be contiguous")
    count = len(v) if cu_seqlens is None else len(cu_seqlens) - 1
    if initial_state is None:
        state = v.new_zeros(count, *v.shape[2:], k.shape[-1], dtype=torch.float32)
    elif len(initial_state) != count:
        raise ValueError(f"'initial_state' has {len(initial_state)} states for {count} sequences")
    else:
        state = initial_state.to(torch.float32, copy=True)
    places = None
    if checkpoint_offsets is not None:
        lengths = v.shape[1] if cu_seqlens is None else cu_seqlens.diff()
        is_kept = checkpoint_offsets < lengths
        places = torch.where(is_kept, torch.arange(count, device=v.device), -1)
    y = _serving.delta_rule_prefill(
        *(state, q, k, v, beta, g),
        cu_seqlens=cu_seqlens,
        snapshot_slots=places,
        snapshot_offsets=checkpoint_offsets,
        snapshot_aligned=True,
        snapshots=checkpoint_state,
        scale=k.shape[-1] ** -0.5 if scale is None else scale,
        l2_norm=use_qk_l2norm_in_kernel,
        out=None if core_attn_out is None else core_attn_out.view(-1)[: v.numel()].view(v.shape),
    )
    return y, state if output_final_state else None


def _step_delta(
    state: Tensor | None,
    qkv: tuple[Tensor, Tensor, Tensor],
    beta: Tensor,
    gate: Tensor,
    in_place: bool,
    bounds: Tensor | None,
    slots: Tensor | None,
    accepted: Tensor | None,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    """Every token's state is kept: in its own slot, or else in a new tensor [tokens, h, p, n]."""
    if state is None or (in_place and slots is None):
        raise ValueError("expected 'initial_state', and 'ssm_state_indices' to update it in place")
    if in_place and slots is not None and slots.dim() == 2 and accepted is None:
        accepted = torch.ones_like(slots[:, 0])
    states = state
    if not in_place:
        _engines.refuse("this drop-in", **{"cu_seqlens without inplace_final_state": bounds})
        cache = state.new_empty(*qkv[2].shape[:2], *state.shape[1:])
        options.update(tree=(cache, torch.arange(len(cache), device=cache.device), None))
        states = cache.flatten(0, 1)
    rows = slots, bounds, accepted, None
    y = _engines.update_delta(
        state, qkv, beta, gate, rows=rows, pad_slot=NULL_BLOCK_ID, write_state=in_place, **options
    )
    return y, states


def fused_recurrent_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    inplace_final_state: bool = True,
    cu_seqlens: Tensor | None = None,
    ssm_state_indices: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    use_qk_l2norm_in_kernel: bool = False,
) -> tuple[Tensor, Tensor]:
    """Decode on the pool `initial_state` [slot, h, p, n]."""
    return _step_delta(
        *(initial_state, (q, k, v), torch.ones_like(g) if beta is None else beta, g),
        *(inplace_final_state, cu_seqlens, ssm_state_indices, num_accepted_tokens),
        scale=scale,
        l2_norm=use_qk_l2norm_in_kernel,
    )


def fused_sigmoid_gating_delta_rule_update(
    A_log: Tensor,
    a: Tensor,
    b: Tensor,
    dt_bias: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: float = 1.0,
    threshold: float = 20.0,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    inplace_final_state: bool = True,
    cu_seqlens: Tensor | None = None,
    ssm_state_indices: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    use_qk_l2norm_in_kernel: bool = False,
    is_kda: bool = False,
    beta_scale: float = 1.0,
) -> tuple[Tensor, Tensor]:
    """The same from the raw gates a and b. `beta` is softplus's, which needs no `threshold`."""
    _engines.refuse("fused_sigmoid_gating_delta_rule_update", beta=beta != 1)
    return _step_delta(
        *(initial_state, (q, k, v), b, a),
        *(inplace_final_state, cu_seqlens, ssm_state_indices, num_accepted_tokens),
        scale=scale,
        l2_norm=use_qk_l2norm_in_kernel,
        A_log=A_log,
        dt_bias=dt_bias,
        per_key=is_kda,
        beta_scale=beta_scale,
    )


def fused_recurrent_gated_delta_rule_packed_decode(
    mixed_qkv: Tensor,
    a: Tensor,
    b: Tensor,
    A_log: Tensor,
    dt_bias: Tensor,
    scale: float,
    initial_state: Tensor,
    out: Tensor,
    ssm_state_indices: Tensor,
    use_qk_l2norm_in_kernel: bool = False,
) -> tuple[Tensor, Tensor]:
    """The same for one token a row, with q, k and v side by side in `mixed_qkv`."""
    tensors = mixed_qkv, a, b, A_log, dt_bias
    return _engines.decode_packed(
        *tensors,
        scale,
        initial_state,
        out,
        ssm_state_indices,
        use_qk_l2norm_in_kernel,
        NULL_BLOCK_ID,
    )
