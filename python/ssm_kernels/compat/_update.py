"""mamba-ssm's decode step, for Mamba-1 and Mamba-2."""

import math
from typing import Any

import torch
from torch import Tensor

from .. import _functions
from .._dispatch import refuse_tangents
from .._shortcut import Buffers, Shortcut

_HEAD_WIDTHS = (64, 32, 16, 8, 4, 2, 1)
# For each tensor of `state_update`: its rank, where missing axes go, and its axis of heads.
_UPDATE_AXES: dict[str, tuple[int, int, int | None]] = {
    **dict.fromkeys(["x", "dt", "z", "y"], (4, 1, 2)),
    **dict.fromkeys(["B", "C"], (4, 1, None)),
    **dict.fromkeys(["D", "dt_bias"], (2, 0, 0)),
    **{"state": (4, 1, 1), "A": (3, 0, 0), "cache": (5, 2, 2)},
}


def _with_rank(tensor: Tensor, rank: int, dim: int) -> Tensor:
    for _ in range(rank - tensor.dim()):
        tensor = tensor.unsqueeze(dim)
    return tensor


def _by_request(cache: Tensor, state: Tensor, steps: int, tokens: int) -> Tensor:
    """The buffer of intermediate states, as [requests, steps, *state.shape[1:]].

    If it has a row for each request, it keeps them, however few of their steps are in use.
    """
    if steps < max(tokens, 1):
        raise ValueError(f"'cache_steps' is {steps}, but a call of {tokens} tokens needs more")
    size, row = math.prod(state.shape[1:]), math.prod(cache.shape[1:])
    has_rows = cache.dim() > state.dim() or row > size
    held, rest = (row // size, row % size) if has_rows else (steps, cache.numel() % (steps * size))
    other_states = cache.dim() > state.dim() and math.prod(cache.shape[2:]) != size
    if held < steps or rest != 0 or other_states or cache.dim() > 5:
        raise ValueError(
            f"'intermediate_states_buffer' is {list(cache.shape)}, which is not rows of"
            f" 'cache_steps' = {steps} or more states of {list(state.shape[1:])}"
        )
    return cache.view(cache.shape[0] if has_rows else -1, held, *state.shape[1:])


def add_update_axes(values: dict[str, Any]) -> dict[str, Any]:
    """Gives each tensor the axes of `state_update`."""
    state = _with_rank(values["state"], 4, 1)
    heads, width = state.shape[1], state.shape[2]
    # Mamba-1 has one head of every channel, which is past the limit on p.
    parts = 1
    if heads == 1 and width > _HEAD_WIDTHS[0]:
        for divisor in _HEAD_WIDTHS:  # math.gcd takes no symbols.
            if width % divisor == 0:
                parts = width // divisor
                break
    for name, (rank, new_dim, head_dim) in _UPDATE_AXES.items():
        if name in values:
            tensor = _with_rank(values[name], rank, new_dim)
            if parts > 1 and head_dim is not None:
                if tensor.shape[head_dim : head_dim + 2] != (1, width):
                    shape = list(values[name].shape)
                    raise ValueError(f"'{name}' is {shape}, but 'state' has {width} channels")
                tensor = torch.unflatten(tensor, head_dim + 1, (parts, -1)).squeeze(head_dim)
            values[name] = tensor
    return values


def _name_update(buffers: Buffers, cache_steps: int | None, *options: Any) -> dict[str, Any]:
    values = _functions.name_state_update(buffers, *options)
    refuse_tangents("selective_state_update", values)
    values = {k: v.detach() if isinstance(v, Tensor) else v for k, v in values.items()}
    if "cache" in values and cache_steps is not None:
        tokens = _with_rank(values["x"], 4, 1).shape[1]
        values["cache"] = _by_request(values["cache"], values["state"], cache_steps, tokens)
    return add_update_axes(values)


_UPDATE = Shortcut(_functions._STATE_UPDATE, _name_update)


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
    pad_slot_id: int = -1,
    out: Tensor | None = None,
    disable_state_update: bool = False,
    intermediate_states_buffer: Tensor | None = None,
    cache_steps: int | None = None,
    retrieve_parent_token: Tensor | None = None,
    intermediate_state_indices: Tensor | None = None,
) -> Tensor:
    """Takes x as [b, c], [b, h, p] or [b, t, h, p]. As upstream, it is not differentiable.

    The parameters from `pad_slot_id` on are those of the speculative-decoding form.
    """
    if out is None:
        # Callers take views of the result, so it must be contiguous whatever x is.
        out = torch.empty_like(x, memory_format=torch.contiguous_format)
    cache = intermediate_states_buffer, intermediate_state_indices, retrieve_parent_token
    buffers = state, x, dt, A, B, C, D, z, dt_bias, state_batch_indices, *cache, out
    _UPDATE.run(buffers, None, cache_steps, dt_softplus, pad_slot_id, not disable_state_update)
    return out
