"""State-space-model kernels for PyTorch, compiled from the ssm dialect."""

from . import compat, distributed, language
from ._around import causal_conv, causal_conv_prefill, causal_conv_step, gated_norm
from ._functions import (
    chunk_decay,
    linear_scan,
    mamba3,
    mamba3_step,
    mimo_forward,
    selective_scan,
    selective_states,
    ssd,
    state_update,
)
from ._invariance import is_batch_invariant, set_batch_invariant
from ._kernel import Kernel, Plan, load
from ._library import CompileError
from ._matrix_states import (
    delta_rule,
    delta_rule_step,
    linear_attention,
    linear_attention_step,
    rwkv7,
    rwkv7_step,
)
from ._serving import delta_rule_decode, delta_rule_prefill, ssd_decode, ssd_prefill
from ._transformers import patch_transformers

__all__ = [
    "CompileError",
    "Kernel",
    "Plan",
    "causal_conv",
    "causal_conv_prefill",
    "causal_conv_step",
    "chunk_decay",
    "compat",
    "delta_rule",
    "delta_rule_decode",
    "delta_rule_prefill",
    "delta_rule_step",
    "distributed",
    "gated_norm",
    "is_batch_invariant",
    "language",
    "linear_attention",
    "linear_attention_step",
    "linear_scan",
    "load",
    "mamba3",
    "mamba3_step",
    "mimo_forward",
    "patch_transformers",
    "rwkv7",
    "rwkv7_step",
    "selective_scan",
    "selective_states",
    "set_batch_invariant",
    "ssd",
    "ssd_decode",
    "ssd_prefill",
    "state_update",
]
