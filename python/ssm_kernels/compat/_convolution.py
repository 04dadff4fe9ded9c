"""The functions of causal-conv1d."""

from typing import Any

import torch
from torch import Tensor

from .._around import CONV_STEP, CONVOLVE, name_conv_step
from .._dispatch import refuse_tangents
from .._shortcut import Buffers, Shortcut
from ._checks import check_ranks


def is_silu(activation: str | None) -> bool:
    if activation not in (None, "silu", "swish"):
        raise NotImplementedError(f"'activation' is {activation!r}; expected None, silu or swish")
    return activation is not None


def is_token(seq_idx: Tensor) -> Tensor:
    """Zero where the number is negative, which marks padding."""
    return (seq_idx + 1).clamp_(min=0)


def causal_conv1d_fn(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    seq_idx: Tensor | None = None,
    initial_states: Tensor | None = None,
    return_final_states: bool = False,
    final_states_out: Tensor | None = None,
    activation: str | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """`causal_conv` on x [b, c, t]. The result has the contiguous axis of `x`.

    A step whose `seq_idx` is negative is padding, and gives zero.
    """
    check_ranks("[b, c, t]", x=x)
    mask = None if seq_idx is None else is_token(seq_idx)
    buffers = x.mT, weight, bias, initial_states, None, seq_idx, mask
    results = CONVOLVE.run(buffers, None, is_silu(activation), bool(return_final_states))
    if not return_final_states:
        return results["y"].mT
    last = results["x_last"]
    return results["y"].mT, last if final_states_out is None else final_states_out.copy_(last)


def _name_update(buffers: Buffers, activation: str | None) -> dict[str, Any]:
    values = name_conv_step(buffers, is_silu(activation), -1)
    check_ranks("[b, c] or [b, c, t]", x=values["x"])
    refuse_tangents("causal_conv1d_update", values)
    values = {k: v.detach() if isinstance(v, Tensor) else v for k, v in values.items()}
    for name in ("x", "y"):
        values[name] = values[name].mT if values[name].dim() == 3 else values[name].unsqueeze(1)
    return values


_UPDATE = Shortcut(CONV_STEP, _name_update)


def causal_conv1d_update(
    x: Tensor,
    conv_state: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: str | None = None,
    cache_seqlens: Tensor | None = None,
    conv_state_indices: Tensor | None = None,
) -> Tensor:
    """`causal_conv_step` on x [b, c] or [b, c, t]. As upstream, it is not differentiable."""
    out = torch.empty_like(x)
    rows = conv_state_indices, None, None, cache_seqlens
    _UPDATE.run((conv_state, x, weight, bias, *rows, None, None, None, out), None, activation)
    return out
