"""mamba-ssm's functions for Mamba-2."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import _functions
from .._operators import run
from .._transpose import rows_contiguous
from ._checks import check_ranks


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
        check_ranks("[b, t]", seq_idx=seq_idx)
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
