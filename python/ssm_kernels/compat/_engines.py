"""What the drop-ins for vLLM and SGLang share."""

from typing import Any

import torch
from torch import Tensor

from .. import _around, _matrix_states, _serving
from .._serving import Values
from .._shortcut import Buffers, Shortcut
from ._checks import check_ranks
from ._update import add_update_axes


def refuse(function: str, **options: object) -> None:
    """Names the first of these options that a call uses."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{function} does not support '{name}'")


def is_silu(activation: str | bool | None) -> bool:
    if activation not in (None, False, True, "silu", "swish"):
        raise ValueError(f"'activation' is {activation!r}; expected None, 'silu' or 'swish'")
    return bool(activation)


def draw_seed(state: Tensor) -> Tensor:
    """From PyTorch's generator, so each replay of a CUDA graph gets a new one."""
    return torch.randint(2**62, (1,), device=state.device)


def per_channel(D: Tensor | None, x: Tensor) -> Tensor | None:
    """D as [h, p]."""
    return D[:, None].expand(-1, x.shape[-1]) if D is not None and D.dim() == 1 else D


def detached(values: Values) -> Values:
    """Engines pass parameters, and their kernels ignore autograd."""
    return {
        name: each.detach() if isinstance(each, Tensor) else each for name, each in values.items()
    }


def _trim_rows(values: Values, rows: int) -> Values:
    """An engine's lists may be longer than its batch."""
    listed = {"slots", "dst_slots", "accepted", "cache_slots"}
    return {name: each[:rows] if name in listed else each for name, each in values.items()}


def _count_rows(values: Values, tokens: str) -> int:
    return len(values["cu_seqlens"]) - 1 if "cu_seqlens" in values else len(values[tokens])


def _shape_update(values: Values) -> Values:
    values = add_update_axes(detached(values))
    if "cu_seqlens" in values:
        for name in "x", "dt", "B", "C", "z", "y":
            if name in values:
                values[name] = values[name].transpose(0, 1)
    return _trim_rows(values, _count_rows(values, "x"))


_UPDATE = _serving.SSD_DECODE.reshaping(_shape_update)


def update_states(
    tensors: Buffers,
    rows: Buffers,
    out: Tensor | None,
    dt_softplus: bool,
    pad_slot: int,
    at_random: bool,
) -> Tensor:
    """`ssd_decode` on its first nine tensors, which may lack axes, and its next four."""
    state, x = tensors[:2]
    check_ranks("[slot, c, n] or [slot, h, p, n]", state=state)
    check_ranks("[tokens, c] or [tokens, h, p] or [b, t, h, p]", x=x)
    assert state is not None
    assert x is not None
    if out is None:
        out = torch.empty_like(x, memory_format=torch.contiguous_format)
    seed = draw_seed(state) if at_random else None
    _UPDATE.run((*tensors, *rows, None, seed, out), None, dt_softplus, pad_slot)
    return out


def _shape_delta(values: Values) -> Values:
    """Engines pass the gates with or without an axis for the batch."""
    values = detached(values)
    tokens, keys = values["v"].shape[:3], values["k"].shape[-1]
    shapes = dict(beta=tokens, log_decay=tokens, key_log_decay=(*tokens, keys))
    shapes.update(A_log=tokens[2:], key_dt_bias=(tokens[2], keys))
    for name, shape in shapes.items():
        if name in values:
            values[name] = values[name].view(shape)
    rows = _count_rows(values, "v")
    if "parents" in values:
        values["parents"] = values["parents"].view(tokens[:2])
    return _trim_rows(values, rows)


_DELTA = _serving.DELTA_DECODE.reshaping(_shape_delta)


def update_delta(
    state: Tensor,
    qkv: tuple[Tensor, Tensor, Tensor],
    beta: Tensor,
    gate: Tensor,
    *,
    rows: Buffers,
    scale: float | None,
    l2_norm: bool,
    pad_slot: int,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    per_key: bool = False,
    beta_scale: float = 1.0,
    tree: Buffers = (None, None, None),
    write_state: bool = True,
) -> Tensor:
    """`delta_rule_decode`, with raw gates if there is an `A_log`.

    `rows` are its slots, cu_seqlens, accepted and dst_slots, and `tree` its cache, cache_slots
    and parents.
    """
    check_ranks("[b, t, heads, width]", **dict(zip("qkv", qkv, strict=True)))
    gates = (None, gate, A_log, None, dt_bias) if per_key else (gate, None, A_log, dt_bias, None)
    buffers = state, *qkv, beta, *gates, *rows, None, None, *tree, None
    scale = qkv[1].shape[-1] ** -0.5 if scale is None else scale
    settings = scale, l2_norm, A_log is not None, beta_scale, pad_slot, write_state
    return _DELTA.run(buffers, None, *settings)["y"]


def decode_packed(
    mixed_qkv: Tensor,
    a: Tensor,
    b: Tensor,
    A_log: Tensor,
    dt_bias: Tensor,
    scale: float,
    state: Tensor,
    out: Tensor,
    slots: Tensor,
    l2_norm: bool,
    pad_slot: int,
) -> tuple[Tensor, Tensor]:
    """One token a row, whose q, k and v lie side by side. A padding row's output is zero."""
    check_ranks("[b, q + k + v]", mixed_qkv=mixed_qkv)
    check_ranks("[slot, h, p, n]", initial_state=state)
    _, heads, width, keys = state.shape
    groups, rest = divmod(mixed_qkv.shape[1] - heads * width, 2 * keys)
    if groups < 1 or rest:
        raise ValueError(
            f"'mixed_qkv' has {mixed_qkv.shape[1]} columns, which are not the q, k and v of"
            f" states of {[heads, width, keys]}"
        )
    q, k, v = torch.split(mixed_qkv[:, None], [groups * keys, groups * keys, heads * width], -1)
    q, k, v = (
        torch.unflatten(q, -1, (groups, keys)),
        torch.unflatten(k, -1, (groups, keys)),
        torch.unflatten(v, -1, (heads, width)),
    )
    buffers = state, slots, q, k, v, b[:, None], a[:, None], None, A_log, dt_bias, None, out
    with torch.no_grad():
        _matrix_states.DELTA_RULE.decode.run(buffers, None, scale, pad_slot, l2_norm, True)
    return out, state


def convolve_prefill(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    pool: Tensor,
    bounds: Tensor,
    slots: Tensor | None,
    has_initial: Tensor | None,
    activation: str | bool | None,
    pad_slot: int,
) -> Tensor:
    """Takes and returns [c, tokens]. The window is the first w - 1 columns of a slot."""
    check_ranks("[c, tokens]", x=x)
    check_ranks("[c, w]", weight=weight)
    check_ranks("[slot, c, held]", conv_states=pool)
    if has_initial is None:
        has_initial = torch.zeros_like(bounds[1:], dtype=torch.bool)
    count = len(bounds) - 1
    with torch.no_grad():
        y = _around.causal_conv_prefill(
            *(pool[..., : weight.shape[1] - 1], x.mT[None], weight, bias),
            slots=None if slots is None else slots[:count],
            cu_seqlens=bounds,
            has_initial=has_initial[:count],
            silu=is_silu(activation),
            pad_slot=pad_slot,
        )
    return y[0].mT


def _name_conv_step(buffers: Buffers, silu: bool, pad_slot: int) -> dict[str, Any]:
    values = detached(_around.name_conv_step(buffers, silu, pad_slot))
    axis = 0 if "cu_seqlens" in values else 1
    for name in "x", "y":
        each = values[name]
        values[name] = each.mT if each.dim() == 3 else each.unsqueeze(axis)
    if "accepted" not in values and "positions" not in values:
        values["state"] = values["state"][..., : values["weight"].shape[1] - 1]
    if "slots" in values and values["slots"].dim() == 2:
        values["slots"] = values["slots"][:, 0]
    return _trim_rows(values, _count_rows(values, "x"))


_CONV_STEP = Shortcut(_around.CONV_STEP, _name_conv_step)


def convolve_step(
    x: Tensor,
    pool: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    activation: str | bool | None,
    rows: Buffers,
    pad_slot: int,
    out: Tensor | None = None,
) -> Tensor:
    """`rows` are `causal_conv_step`'s tensors from slots to parents."""
    check_ranks("[tokens, c] or [b, c, t]", x=x)
    check_ranks("[c, w]", weight=weight)
    check_ranks("[slot, c, held]", conv_state=pool)
    if out is None:
        out = torch.empty_like(x)
    _CONV_STEP.run((pool, x, weight, bias, *rows, out), None, is_silu(activation), pad_slot)
    return out
