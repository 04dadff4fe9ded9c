"""Drop-ins with the parameter names, order, defaults and results of other packages' functions.

docs/python.md says which package each follows, and how it differs.
"""

from . import fla, sglang, vllm
from ._convolution import causal_conv1d_fn, causal_conv1d_update
from ._mamba1 import mamba_inner_fn, selective_scan_fn
from ._mamba2 import mamba_chunk_scan_combined, mamba_split_conv1d_scan_combined
from ._mamba3 import (
    compute_dacs_segsum_triton,
    mamba3_mimo,
    mamba3_siso_combined,
    mamba_mimo_forward,
)
from ._norm import rmsnorm_fn
from ._scans import fused_ssm_scan, pscan, triton_ssm_scan
from ._update import selective_state_update

__all__ = [
    "causal_conv1d_fn",
    "causal_conv1d_update",
    "compute_dacs_segsum_triton",
    "fla",
    "fused_ssm_scan",
    "mamba3_mimo",
    "mamba3_siso_combined",
    "mamba_chunk_scan_combined",
    "mamba_inner_fn",
    "mamba_mimo_forward",
    "mamba_split_conv1d_scan_combined",
    "pscan",
    "rmsnorm_fn",
    "selective_scan_fn",
    "selective_state_update",
    "sglang",
    "triton_ssm_scan",
    "vllm",
]
