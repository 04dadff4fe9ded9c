"""Drop-ins for `fla.ops` of flash-linear-attention 0.6. docs/python.md says how they differ."""

import warnings
from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch.nn.functional import softplus

from .._matrix_states import DELTA_RULE, LINEAR_ATTENTION, RWKV7
from ._fla_calls import Call, Result, WithStates

__all__ = [
    "chunk_delta_rule",
    "chunk_gated_delta_rule",
    "chunk_gla",
    "chunk_kda",
    "chunk_rwkv7",
    "chunk_simple_gla",
    "fused_recurrent_delta_rule",
    "fused_recurrent_gated_delta_rule",
    "fused_recurrent_gla",
    "fused_recurrent_kda",
    "fused_recurrent_rwkv7",
    "fused_recurrent_simple_gla",
]


def _refuse(**unsupported: object) -> None:
    for name, value in unsupported.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"'{name}' is not supported")


def _take_extras(extras: Mapping[str, Any], state_v_first: bool, *known: str) -> bool:
    """Refuses unknown keywords, and returns whether a state's values come first."""
    for name in extras:
        if name not in (*known, "transpose_state_layout"):
            raise TypeError(f"'{name}' is not supported")
    if state_v_first and "transpose_state_layout" in extras:
        raise ValueError("give either 'state_v_first' or 'transpose_state_layout'")
    if "transpose_state_layout" in extras:
        warnings.warn("'transpose_state_layout' is now 'state_v_first'", DeprecationWarning, 3)
    return bool(extras.get("transpose_state_layout", state_v_first))


def _delta_values(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor | None,
    l2_norm: bool,
    beta_sigmoid: bool = False,
    allow_neg_eigval: bool = False,
) -> dict[str, Any]:
    if allow_neg_eigval and not beta_sigmoid:
        raise ValueError("'allow_neg_eigval' needs 'use_beta_sigmoid_in_kernel'")
    if beta is None:
        beta = v.new_ones(v.shape[:3])
    if beta.dim() == 4:
        raise NotImplementedError("a 'beta' for each value is not supported")
    if allow_neg_eigval:
        beta, beta_sigmoid = 2 * beta.float().sigmoid(), False
    return dict(q=q, k=k, v=v, beta=beta, l2_norm=l2_norm, beta_sigmoid=beta_sigmoid)


def _head_gates(
    g: Tensor | None, is_raw: bool, A_log: Tensor | None, dt_bias: Tensor | None
) -> dict[str, Any]:
    if not is_raw:
        return {"log_decay": g}
    if A_log is None or g is None:
        raise ValueError("'use_gate_in_kernel' needs 'g' and 'A_log'")
    return {"log_decay": g, "A_log": A_log, "dt_bias": dt_bias}


def _key_gates(
    g: Tensor, is_raw: bool, A_log: Tensor | None, dt_bias: Tensor | None, lower_bound: float | None
) -> dict[str, Any]:
    if not is_raw:
        return {"key_log_decay": g}
    bias = None if dt_bias is None else dt_bias.reshape(g.shape[2:])
    if lower_bound is not None:
        gate = g.float() if bias is None else g.float() + bias
        gate = gate if A_log is None else gate * A_log.float().exp().reshape(-1, 1)
        return {"key_log_decay": lower_bound * gate.sigmoid()}
    if A_log is None:
        raise ValueError("'use_gate_in_kernel' needs 'A_log' or 'lower_bound'")
    return {"key_log_decay": g, "A_log": A_log.reshape(-1), "key_dt_bias": bias}


def chunk_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    chunk_indices: Tensor | None = None,
    cp_context: object = None,
    return_intermediate_states: bool = False,
    disable_recompute: bool = False,
    use_graph: bool = False,
    max_num_seqs: int | None = None,
    **kwargs: Any,
) -> Result | WithStates:
    """Gated DeltaNet. Takes q, k [b, t, g, n], v [b, t, h, p] and g, beta [b, t, h].

    A state is [seq, h, n, p], or [seq, h, p, n] with `state_v_first`.
    """
    v_first = _take_extras(
        kwargs, state_v_first, "chunk_size", "use_gate_in_kernel", "A_log", "dt_bias"
    )
    values = _delta_values(
        q, k, v, beta, use_qk_l2norm_in_kernel, use_beta_sigmoid_in_kernel, allow_neg_eigval
    )
    is_raw = kwargs.get("use_gate_in_kernel", False)
    values.update(_head_gates(g, is_raw, kwargs.get("A_log"), kwargs.get("dt_bias")))
    call = Call(DELTA_RULE, scale, initial_state, output_final_state, cu_seqlens, v_first)
    chunk = kwargs.get("chunk_size", 64) if return_intermediate_states else None
    return call.chunked(values, cp_context, chunk)


def fused_recurrent_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None = None,
    gk: Tensor | None = None,
    gv: Tensor | None = None,
    beta: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_gate_in_kernel: bool = False,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    **kwargs: Any,
) -> Result:
    """As `chunk_gated_delta_rule`. gk [b, t, h, n] is a log decay for each key."""
    _refuse(gv=gv)
    v_first = _take_extras(kwargs, state_v_first)
    values = _delta_values(
        q, k, v, beta, use_qk_l2norm_in_kernel, use_beta_sigmoid_in_kernel, allow_neg_eigval
    )
    gates = _head_gates(g, use_gate_in_kernel, A_log, dt_bias)
    if use_gate_in_kernel and gk is not None:  # The kernel would activate both.
        raw = gates["log_decay"].float() + (0 if dt_bias is None else dt_bias)
        gates = {"log_decay": -gates["A_log"].float().exp() * softplus(raw)}
    values.update(gates, key_log_decay=gk)
    call = Call(DELTA_RULE, scale, initial_state, output_final_state, cu_seqlens, v_first)
    return call.run(values)


def chunk_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    **kwargs: Any,
) -> Result:
    """DeltaNet: `chunk_gated_delta_rule` without a decay."""
    v_first = _take_extras(kwargs, False, "chunk_size")
    values = _delta_values(q, k, v, beta, use_qk_l2norm_in_kernel)
    call = Call(DELTA_RULE, scale, initial_state, output_final_state, cu_seqlens, v_first)
    return call.run(values)


def fused_recurrent_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    cu_seqlens: Tensor | None = None,
) -> Result:
    """As `chunk_delta_rule`."""
    values = _delta_values(q, k, v, beta, use_qk_l2norm_in_kernel)
    call = Call(DELTA_RULE, scale, initial_state, output_final_state, cu_seqlens)
    return call.run(values)


def chunk_kda(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_gate_in_kernel: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    safe_gate: bool = False,
    lower_bound: float | None = None,
    disable_recompute: bool = False,
    return_intermediate_states: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    cp_context: object = None,
    use_graph: bool = False,
    max_num_seqs: int | None = None,
    **kwargs: Any,
) -> Result | WithStates:
    """Kimi's delta attention: `chunk_gated_delta_rule` with g [b, t, h, n]."""
    v_first = _take_extras(kwargs, state_v_first, "chunk_size", "A_log", "dt_bias")
    if (chunk := kwargs.get("chunk_size", 64)) not in (32, 64):
        raise ValueError(f"`chunk_size` must be either 32 or 64, not {chunk}")
    values = _delta_values(
        q, k, v, beta, use_qk_l2norm_in_kernel, use_beta_sigmoid_in_kernel, allow_neg_eigval
    )
    A_log, dt_bias = kwargs.get("A_log"), kwargs.get("dt_bias")
    values.update(_key_gates(g, use_gate_in_kernel, A_log, dt_bias, lower_bound))
    call = Call(DELTA_RULE, scale, initial_state, output_final_state, cu_seqlens, v_first)
    return call.chunked(values, cp_context, chunk if return_intermediate_states else None)


def fused_recurrent_kda(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_gate_in_kernel: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    lower_bound: float | None = None,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    **kwargs: Any,
) -> Result:
    """As `chunk_kda`."""
    v_first = _take_extras(kwargs, state_v_first)
    values = _delta_values(
        q, k, v, beta, use_qk_l2norm_in_kernel, use_beta_sigmoid_in_kernel, allow_neg_eigval
    )
    values.update(_key_gates(g, use_gate_in_kernel, A_log, dt_bias, lower_bound))
    call = Call(DELTA_RULE, scale, initial_state, output_final_state, cu_seqlens, v_first)
    return call.run(values)


def _into(out: Tensor | None, result: Result) -> Result:
    return result if out is None else (out.copy_(result[0]), result[1])


def chunk_gla(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    return_intermediate_states: bool = False,
) -> Result | WithStates:
    """Gated linear attention. Takes q, k, g [b, t, h, n] and v [b, t, h, p]."""
    call = Call(
        LINEAR_ATTENTION, scale, initial_state, output_final_state, cu_seqlens, state_v_first
    )
    # FLA shortens its chunk only where the row is shorter, which leaves the same states.
    chunk = 64 if return_intermediate_states else None
    return call.chunked(dict(q=q, k=k, v=v, key_log_decay=g), None, chunk)


def fused_recurrent_gla(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gk: Tensor | None = None,
    gv: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    reverse: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    out: Tensor | None = None,
    **kwargs: Any,
) -> Result:
    """As `chunk_gla`."""
    _refuse(gv=gv)
    v_first, values = _take_extras(kwargs, state_v_first), dict(q=q, k=k, v=v, key_log_decay=gk)
    call = Call(LINEAR_ATTENTION, scale, initial_state, output_final_state, cu_seqlens, v_first)
    return _into(out, call.reversed(values) if reverse else call.run(values))


def _simple_values(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor | None, g_gamma: Tensor | None
) -> dict[str, Any]:
    if g_gamma is not None:
        g = g_gamma.expand(v.shape[:3]) if g is None else g + g_gamma
    return dict(q=q, k=k, v=v, log_decay=g)


def chunk_simple_gla(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None = None,
    g_gamma: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    **kwargs: Any,
) -> Result:
    """Linear attention with a log decay for each head: g [b, t, h], or g_gamma [h]."""
    v_first = _take_extras(kwargs, state_v_first, "chunk_size")
    values = _simple_values(q, k, v, g, g_gamma)
    call = Call(LINEAR_ATTENTION, scale, initial_state, output_final_state, cu_seqlens, v_first)
    return call.run(values)


def fused_recurrent_simple_gla(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None = None,
    g_gamma: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    reverse: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    out: Tensor | None = None,
    **kwargs: Any,
) -> Result:
    """As `chunk_simple_gla`."""
    v_first, values = _take_extras(kwargs, state_v_first), _simple_values(q, k, v, g, g_gamma)
    call = Call(LINEAR_ATTENTION, scale, initial_state, output_final_state, cu_seqlens, v_first)
    return _into(out, call.reversed(values) if reverse else call.run(values))


def chunk_rwkv7(
    r: Tensor,
    w: Tensor,
    k: Tensor,
    v: Tensor,
    a: Tensor,
    b: Tensor,
    scale: float | None = 1.0,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    safe_gate: bool = False,
    chunk_size: int | None = None,
    disable_recompute: bool = False,
    cp_context: object = None,
    lower_bound: float | None = None,
) -> Result:
    """RWKV-7. Takes r, k, a, b and the log decay w [b, t, h, n], and v [b, t, h, p]."""
    values = dict(q=r, k=k, v=v, key_log_decay=w, read=a, write=b)
    call = Call(RWKV7, scale, initial_state, output_final_state, cu_seqlens)
    return call.run(values) if cp_context is None else call.across_ranks(values, cp_context)


def fused_recurrent_rwkv7(
    r: Tensor,
    w: Tensor,
    k: Tensor,
    v: Tensor,
    a: Tensor,
    b: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = True,
    cu_seqlens: Tensor | None = None,
) -> Result:
    """As `chunk_rwkv7`, with other defaults."""
    values = dict(q=r, k=k, v=v, key_log_decay=w, read=a, write=b)
    call = Call(RWKV7, scale, initial_state, output_final_state, cu_seqlens)
    return call.run(values)
