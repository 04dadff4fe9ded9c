"""Drop-ins for the Mamba and Gated DeltaNet functions of SGLang 1.0. See docs/serving.md."""

import math
from typing import Any

import torch
from torch import Tensor

from .. import _functions, _serving
from .._operators import run
from . import _engines, _update
from ._checks import check_ranks

__all__ = [
    "causal_conv1d_fn",
    "causal_conv1d_update",
    "chunk_gated_delta_rule",
    "fused_recurrent_gated_delta_rule_packed_decode",
    "fused_sigmoid_gating_delta_rule_update",
    "mamba_chunk_scan_combined",
    "selective_state_update",
]

PAD_SLOT_ID = -1
_DELTA_CHUNK = 64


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
    pad_slot_id: int = PAD_SLOT_ID,
    out: Tensor | None = None,
    disable_state_update: bool = False,
    intermediate_states_buffer: Tensor | None = None,
    cache_steps: int | None = None,
    retrieve_parent_token: Tensor | None = None,
    intermediate_state_indices: Tensor | None = None,
    enable_stochastic_rounding: bool = False,
    cache_philox_rounds: int = 0,
) -> Tensor:
    """Takes x as [b, c], [b, h, p] or [b, t, h, p]. It rounds at random on any GPU."""
    tensors = state, x, dt, A, B, C, D, z, dt_bias
    if intermediate_states_buffer is None and not disable_state_update:
        rows = state_batch_indices, None, None, None
        return _engines.update_states(
            tensors, rows, out, dt_softplus, pad_slot_id, enable_stochastic_rounding
        )
    if not disable_state_update:
        _engines.refuse(
            "a call with intermediate states", enable_stochastic_rounding=enable_stochastic_rounding
        )
    lines = intermediate_state_indices
    drafts = (
        intermediate_states_buffer,
        cache_steps,
        retrieve_parent_token,
        None if lines is None else lines[: len(x)],
    )
    return _update.selective_state_update(
        *tensors, dt_softplus, state_batch_indices, pad_slot_id, out, disable_state_update, *drafts
    )


def _scan_with_chunks(
    values: dict[str, Any], chunk: int, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The state before each chunk of a row, and each sequence's last."""
    x, h0, bounds = values["x"], values["h0"], values["cu_seqlens"]
    shape, count = (
        (*x.shape[2:], values["B"].shape[-1]),
        len(x) if bounds is None else len(bounds) - 1,
    )
    last = (
        x.new_zeros(count, *shape, dtype=torch.float32)
        if h0 is None
        else h0.to(torch.float32, copy=True)
    )
    # A spare chunk takes the state at the end of a row.
    chunks = -(-x.shape[1] // chunk)
    states = x.new_zeros(len(x), chunks + 1, *shape, dtype=dtype)
    states[:, 0] = last[: len(x)]
    starts = (
        torch.arange(count, device=x.device) * (chunks + 1) * chunk
        if bounds is None
        else bounds[:-1]
    )
    given = {name: each for name, each in values.items() if name not in ("h0", "resets", "y")}
    _serving.ssd_prefill(
        last,
        **given,
        snapshot_slots=starts // chunk + 1,
        snapshot_offsets=chunk - starts % chunk,
        snapshot_interval=chunk,
        snapshots=states.flatten(0, 1),
        out=values["y"],
    )
    return states[:, :chunks], last


def _states_at(values: dict[str, Any], sequences: Tensor, ends: Tensor) -> Tensor:
    """Those sequences' states at those tokens. The gaps between count as sequences too."""
    starts, h0 = values["cu_seqlens"][sequences], values["h0"]
    bounds = torch.stack([starts, ends.to(starts)], 1).flatten()
    if h0 is not None:
        h0 = h0[sequences].repeat_interleave(2, 0)[:-1]
    changes = dict(cu_seqlens=bounds, h0=h0, y=None)
    return run(_functions._SSD, {**values, **changes}, None)["h_last"][None, ::2]


@torch.no_grad()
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
    chunk_indices: Tensor | None = None,
    chunk_offsets: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    dt_softplus: bool = False,
    dt_limit: tuple[float, float] = (0.0, math.inf),
    out: Tensor | None = None,
    return_final_states: bool = False,
    return_varlen_states: bool = False,
    return_intermediate_states: bool = False,
    state_dtype: torch.dtype | None = None,
    return_track_states: bool = False,
    track_seq_idx: Tensor | None = None,
    track_end_locs: Tensor | None = None,
) -> Any:
    """Writes y to `out`, and returns the states that are asked for. Initial states are [seq]."""
    check_ranks("[b, t, h, p]", x=x, out=out)
    if (return_varlen_states or return_track_states) and cu_seqlens is None:
        raise ValueError("the states of sequences need 'cu_seqlens'")
    values: dict[str, Any] = dict(x=x, dt=dt, A=A, B=B, C=C, D=_engines.per_channel(D, x), z=z)
    values.update(dt_bias=dt_bias, h0=initial_states, cu_seqlens=cu_seqlens, y=out)
    values.update(dt_softplus=dt_softplus, dt_min=dt_limit[0], dt_max=dt_limit[1])
    if cu_seqlens is None and seq_idx is not None:
        values["resets"] = seq_idx.diff(prepend=seq_idx[:, :1])

    dtype, results = state_dtype or C.dtype, list[Tensor | None]()
    if return_intermediate_states or return_track_states:
        lacking = {
            "seq_idx without cu_seqlens": "resets" in values,
            "chunk_size below 64": chunk_size < 64,
        }
        _engines.refuse("a call for intermediate states", **lacking)
        states, last = _scan_with_chunks(values, chunk_size, dtype)
        results.append(states)
    else:
        last = run(_functions._SSD, values, None)["h_last"]
    if return_track_states:
        tracked = None
        if track_seq_idx is not None and track_end_locs is not None and len(track_end_locs):
            tracked = _states_at(values, track_seq_idx, track_end_locs).to(dtype)
        return results[0], last.to(dtype), tracked
    if return_final_states:
        results.append(last[-len(x) :])
    if return_varlen_states:
        results.append(last.to(dtype))
    return results[0] if len(results) == 1 else tuple(results) or None


def causal_conv1d_fn(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    conv_states: Tensor,
    query_start_loc: Tensor,
    seq_lens_cpu: object = None,
    cache_indices: Tensor | None = None,
    has_initial_state: Tensor | None = None,
    activation: str | bool | None = "silu",
    pad_slot_id: int = PAD_SLOT_ID,
    validate_data: bool = False,
    block_table: object = None,
    output_split_size: int = 0,
    **kwargs: object,
) -> Tensor:
    """Takes and returns [c, tokens]."""
    _engines.refuse("causal_conv1d_fn", output_split_size=output_split_size != 0, **kwargs)
    if conv_states is None:
        raise NotImplementedError("causal_conv1d_fn needs 'conv_states'")
    rows = query_start_loc, cache_indices, has_initial_state
    return _engines.convolve_prefill(x, weight, bias, conv_states, *rows, activation, pad_slot_id)


def causal_conv1d_update(
    x: Tensor,
    conv_state: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: str | bool | None = None,
    cache_seqlens: Tensor | None = None,
    conv_state_indices: Tensor | None = None,
    num_accept_tokens: Tensor | None = None,
    intermediate_conv_window: Tensor | None = None,
    intermediate_state_indices: Tensor | None = None,
    retrieve_next_token: Tensor | None = None,
    retrieve_next_sibling: Tensor | None = None,
    retrieve_parent_token: Tensor | None = None,
    pad_slot_id: int = PAD_SLOT_ID,
    metadata: object = None,
    validate_data: bool = False,
) -> Tensor:
    """Takes x as [b, c] or [b, c, t]."""
    windows = intermediate_conv_window
    # SGLang can lay each token's window over its neighbours', and kernels write no such view.
    overlap = (
        windows is not None and windows.dim() == 4 and windows.stride(1) in windows.stride()[2:]
    )
    lacking = {"retrieve_next_token": retrieve_next_token, "windows that overlap": overlap}
    _engines.refuse("causal_conv1d_update", **lacking)
    cache = windows, intermediate_state_indices, None
    rows = conv_state_indices, None, num_accept_tokens, cache_seqlens, *cache
    return _engines.convolve_step(x, conv_state, weight, bias, activation, rows, pad_slot_id)


@torch.no_grad()
def chunk_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    initial_state_indices: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    head_first: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    inplace_update: bool = True,
    chunk_indices: Tensor | None = None,
    chunk_offsets: Tensor | None = None,
    out: Tensor | None = None,
    output_indices: Tensor | None = None,
    track_state: Tensor | None = None,
    track_chunk_idx: Tensor | None = None,
) -> tuple[Tensor, None, Tensor]:
    """Prefill on the pool `initial_state`. The last result has the state before each chunk of 64.

    In a packed batch spare rows follow those, since counting them would wait for the GPU.
    """
    _engines.refuse(
        "chunk_gated_delta_rule", head_first=head_first, out=out, output_indices=output_indices
    )
    check_ranks("[b, t, heads, width]", q=q, k=k, v=v)
    if initial_state is None or initial_state_indices is None:
        raise NotImplementedError("chunk_gated_delta_rule needs 'initial_state' and its indices")
    slots, (batch, length) = initial_state_indices, v.shape[:2]
    first = torch.where((slots >= 0)[:, None, None, None], initial_state[slots], 0)
    lengths = torch.full_like(slots, length) if cu_seqlens is None else cu_seqlens.diff()
    counts = (lengths + _DELTA_CHUNK - 1) // _DELTA_CHUNK
    rows = counts.cumsum(0) - counts if chunk_offsets is None else chunk_offsets[: len(slots)]
    total = batch * -(-length // _DELTA_CHUNK) + (0 if cu_seqlens is None else len(slots))
    dtype = k.dtype if track_state is None else track_state.dtype
    states = k.new_empty(total + 1, *first.shape[1:], dtype=dtype)
    y = _serving.delta_rule_prefill(
        *(initial_state if inplace_update else first.clone(), q, k, v, beta, g),
        slots=slots if inplace_update else None,
        cu_seqlens=cu_seqlens,
        snapshot_slots=rows + 1,
        snapshot_offsets=torch.full_like(slots, _DELTA_CHUNK),
        snapshot_interval=_DELTA_CHUNK,
        snapshot_aligned=True,
        snapshots=states,
        scale=k.shape[-1] ** -0.5 if scale is None else scale,
        l2_norm=use_qk_l2norm_in_kernel,
    )
    # Last, since a sequence that ends with a chunk leaves a state in the next one's first row.
    states[torch.where(counts > 0, rows, total)] = first.to(dtype)
    if track_state is not None and track_chunk_idx is not None:
        is_tracked = (track_chunk_idx >= 0) & (track_chunk_idx < counts)
        tracked = states[torch.where(is_tracked, rows + track_chunk_idx, total)]
        track_state.copy_(torch.where(is_tracked[:, None, None, None], tracked, track_state))
    return y, None, torch.unflatten(states[:total], 0, (batch, -1)).to(k.dtype)


def fused_sigmoid_gating_delta_rule_update(
    A_log: Tensor,
    a: Tensor,
    dt_bias: Tensor,
    softplus_beta: float,
    softplus_threshold: float,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    b: Tensor,
    initial_state_source: Tensor,
    initial_state_indices: Tensor,
    scale: float | None = None,
    use_qk_l2norm_in_kernel: bool = False,
    cu_seqlens: Tensor | None = None,
    is_kda: bool = False,
    lower_bound: float | None = None,
    disable_state_update: bool = False,
    intermediate_states_buffer: Tensor | None = None,
    intermediate_state_indices: Tensor | None = None,
    cache_steps: int | None = None,
    retrieve_parent_token: Tensor | None = None,
    cache_ring: bool = False,
    replayssm_rawv: Tensor | None = None,
    replayssm_rawk: Tensor | None = None,
    replayssm_g: Tensor | None = None,
    replayssm_beta: Tensor | None = None,
    ring_indices: Tensor | None = None,
    match_cutedsl_decode: bool = False,
    round_beta_to_input_dtype: bool = False,
    u_states_buffer: Tensor | None = None,
    k_states_buffer: Tensor | None = None,
    g_states_buffer: Tensor | None = None,
) -> Tensor:
    """Decode, or the check of a draft tree, from the raw gates a and b."""
    parents = retrieve_parent_token
    lacking: dict[str, object] = dict(
        softplus_beta=softplus_beta != 1, lower_bound=lower_bound, cache_ring=cache_ring
    )
    lacking.update(match_cutedsl_decode=match_cutedsl_decode, u_states_buffer=u_states_buffer)
    lacking.update(round_beta_to_input_dtype=round_beta_to_input_dtype)
    lacking["a tree with another number of tokens"] = (
        parents is not None and parents.numel() != math.prod(v.shape[:2])
    )
    lacking["initial_state_source=None"] = initial_state_source is None
    _engines.refuse("fused_sigmoid_gating_delta_rule_update", **lacking)
    return _engines.update_delta(
        *(initial_state_source, (q, k, v), b, a),
        rows=(initial_state_indices, cu_seqlens, None, None),
        scale=scale,
        l2_norm=use_qk_l2norm_in_kernel,
        pad_slot=PAD_SLOT_ID,
        A_log=A_log,
        dt_bias=dt_bias,
        per_key=is_kda,
        tree=(
            intermediate_states_buffer,
            intermediate_state_indices,
            None if parents is None else parents.contiguous(),
        ),
        write_state=not disable_state_update,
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
    """Decode of one token a row, with q, k and v side by side in `mixed_qkv`."""
    tensors = mixed_qkv, a, b, A_log, dt_bias
    return _engines.decode_packed(
        *tensors, scale, initial_state, out, ssm_state_indices, use_qk_l2norm_in_kernel, PAD_SLOT_ID
    )
