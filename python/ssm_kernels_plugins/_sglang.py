"""Hooks that send SGLang's calls to the drop-ins. What those lack stays with SGLang's kernels."""

import functools
from collections.abc import Callable
from typing import Any

from sglang.srt.plugins.hook_registry import HookRegistry, HookType
from torch import Tensor

import ssm_kernels
from ssm_kernels.compat import sglang as drop_ins

_MAMBA, _ATTENTION = "sglang.kernels.ops.mamba", "sglang.kernels.ops.attention"
_LAYERS = "sglang.srt.layers.attention"


def _scan(*arguments: Any, **keywords: Any) -> Any:
    """The layer always asks for the state at each chunk, but reads it only if it tracks any."""
    if not keywords.get("return_track_states") or keywords.get("track_seq_idx") is not None:
        return drop_ins.mamba_chunk_scan_combined(*arguments, **keywords)
    keywords["return_track_states"] = False
    return None, drop_ins.mamba_chunk_scan_combined(*arguments, **keywords), None


def _extend(
    kernel: Any, q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, **keywords: Any
) -> tuple[Tensor, None, None]:
    """The same saving for Gated DeltaNet."""
    is_plain = keywords.get("inplace_update", True) and keywords.get("out") is None
    if keywords.get("needs_track_state", True) or not is_plain:
        raise NotImplementedError("chunk_gated_delta_rule takes this call")
    y = ssm_kernels.delta_rule_prefill(
        *(keywords["ssm_states"], q, k, v, beta, g),
        slots=keywords["cache_indices"],
        cu_seqlens=keywords["query_start_loc"],
        scale=k.shape[-1] ** -0.5,
        l2_norm=keywords.get("use_qk_l2norm_in_kernel", True),
    )
    return y, None, None


_HOOKS: dict[str, Callable[..., Any]] = {
    f"{_MAMBA}.triton_ops.ssd_combined.mamba_chunk_scan_combined": _scan,
    f"{_MAMBA}.triton_ops.mamba_ssm.selective_state_update": drop_ins.selective_state_update,
    f"{_MAMBA}.causal_conv1d_triton.causal_conv1d_fn": drop_ins.causal_conv1d_fn,
    f"{_MAMBA}.causal_conv1d_triton.causal_conv1d_update": drop_ins.causal_conv1d_update,
    f"{_ATTENTION}.fla.chunk.chunk_gated_delta_rule": drop_ins.chunk_gated_delta_rule,
    f"{_ATTENTION}.fla.fused_recurrent.fused_recurrent_gated_delta_rule_packed_decode": (
        drop_ins.fused_recurrent_gated_delta_rule_packed_decode
    ),
    f"{_ATTENTION}.linear.fused_sigmoid_gating_recurrent.fused_sigmoid_gating_delta_rule_update": (
        drop_ins.fused_sigmoid_gating_delta_rule_update
    ),
    f"{_LAYERS}.linear.kernels.gdn_triton.TritonGDNKernel.extend": _extend,
}


def _prefer(
    ours: Callable[..., Any], theirs: Callable[..., Any], /, *arguments: Any, **keywords: Any
) -> Any:
    """A drop-in refuses an option before it has launched anything."""
    try:
        return ours(*arguments, **keywords)
    except NotImplementedError:
        return theirs(*arguments, **keywords)


def register() -> None:
    for target, ours in _HOOKS.items():
        HookRegistry.register(target, functools.partial(_prefer, ours), HookType.AROUND)
