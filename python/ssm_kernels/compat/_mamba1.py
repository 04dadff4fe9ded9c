"""mamba-ssm's functions for Mamba-1."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from .. import _cores, _functions
from .._dispatch import PLAIN, in_forward_mode, is_watched
from .._operators import run
from .._shortcut import Buffers, Shortcut
from .._transpose import rows_contiguous
from ._checks import check_ranks
from ._norm import rmsnorm_fn


def _by_group(projection: Tensor, u: Tensor) -> Tensor:
    """[b, t, g, n], from any form that selective_scan_fn takes B or C in."""
    if projection.dim() == 2:
        return projection.expand(u.shape[0], u.shape[2], -1, -1)
    return (projection if projection.dim() == 4 else projection[:, None]).movedim(3, 1)


def _regroup(projection: Tensor, groups: int) -> Tensor:
    repeats = groups // projection.shape[2]
    return projection[:, :, :, None].expand(-1, -1, -1, repeats, -1).flatten(2, 3)


def _share_groups(B: Tensor, C: Tensor) -> tuple[Tensor, Tensor]:
    groups = B.shape[2]
    if groups == C.shape[2]:
        return B, C
    while groups % C.shape[2] != 0:  # math.lcm takes no symbols.
        groups = groups + B.shape[2]
    return _regroup(B, groups), _regroup(C, groups)


def _name_scan(buffers: Buffers, dt_softplus: bool, wants_state: bool) -> dict[str, Any]:
    """Gives each tensor the axes of `selective_scan`."""
    names = "u dt A B C D z dt_bias y"
    values: dict[str, Any] = {
        k: v for k, v in zip(names.split(), buffers, strict=True) if v is not None
    }
    u = values["u"]
    if values["A"].is_complex():
        raise NotImplementedError("a complex 'A' is not supported")
    check_ranks("[b, c, t]", u=u, delta=values.get("dt"), z=values.get("z", u))
    check_ranks("[c, n] or [b, n, t] or [b, g, n, t]", B=values.get("B"), C=values.get("C"))
    values["B"], values["C"] = _share_groups(_by_group(values["B"], u), _by_group(values["C"], u))
    values.update({name: values[name].mT for name in ("u", "dt", "z", "y") if name in values})
    values["dt_softplus"] = dt_softplus
    return values if wants_state else {**values, "h_last": None}


_SCAN = Shortcut(_functions._SELECTIVE_SCAN, _name_scan)


def _can_write_result(buffers: Buffers) -> bool:
    """Whether the kernel can write upstream's layout itself, from views of the arguments."""
    if torch.compiler.is_compiling() or is_watched() or in_forward_mode():
        return False
    records = torch.is_grad_enabled()
    for each in buffers:
        if each is not None and (type(each) not in PLAIN or (records and each.requires_grad)):
            return False
    u, delta, _, B, C = buffers[:5]
    if u is None or delta is None or B is None or C is None:
        return False
    return u.dim() == 3 and u.stride(2) == 1 and B.shape == C.shape


def _selective_scan(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    delta_bias: Tensor | None = None,
    delta_softplus: bool = False,
    return_last_state: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`selective_scan_fn`, with a result that is laid out like `u`."""
    buffers = u, delta, A, B, C, D, z, delta_bias, None
    values = _name_scan(buffers, delta_softplus, return_last_state)
    results = run(_functions._SELECTIVE_SCAN, values, None)
    return (results["y"].mT, results["h_last"]) if return_last_state else results["y"].mT


def _has_channels_outermost(tensor: Tensor) -> bool:
    if tensor.dim() != 3:
        return False
    batch, channel, step = tensor.stride()
    return step == 1 and batch != 0 and batch <= channel


def selective_scan_fn(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    delta_bias: Tensor | None = None,
    delta_softplus: bool = False,
    return_last_state: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Takes u, delta and z as [b, c, t], and B and C as [c, n], [b, n, t] or [b, g, n, t].

    As upstream, the result is dense with t innermost. It is contiguous unless `z`, or without
    that `delta`, is a view of [c, b, t]; then it is one too.
    """
    buffers = u, delta, A, B, C, D, z, delta_bias
    if _can_write_result(buffers):
        b, c, t = u.shape
        is_turned = _has_channels_outermost(delta if z is None else z)
        y = u.new_empty_strided((b, c, t), (t, b * t, 1) if is_turned else (c * t, t, 1))
        results = _SCAN.run((*buffers, y), None, delta_softplus, bool(return_last_state))
        return (y, results["h_last"]) if return_last_state else y
    y, last = _selective_scan(*buffers, delta_softplus, True)
    if _has_channels_outermost(delta if z is None else z):
        y = y.transpose(0, 1).contiguous().transpose(0, 1)
    elif y.stride(2) != 1:
        y = rows_contiguous(y.unsqueeze(2)).squeeze(2)
    else:
        y = y.contiguous()
    return (y, last) if return_last_state else y


def _project(x: Tensor, weight: Tensor) -> Tensor:
    """A linear layer that keeps time as the contiguous axis if it is, and so copies nothing."""
    if x.stride(2) == 1:
        return linear(x, weight)
    return torch.bmm(weight.expand(x.shape[0], -1, -1), x.mT).mT


def mamba_inner_fn(
    xz: Tensor,
    conv1d_weight: Tensor,
    conv1d_bias: Tensor | None,
    x_proj_weight: Tensor,
    delta_proj_weight: Tensor,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    A: Tensor,
    B: Tensor | None = None,
    C: Tensor | None = None,
    D: Tensor | None = None,
    delta_bias: Tensor | None = None,
    B_proj_bias: Tensor | None = None,
    C_proj_bias: Tensor | None = None,
    delta_softplus: bool = True,
    checkpoint_lvl: int = 1,
    b_rms_weight: Tensor | None = None,
    c_rms_weight: Tensor | None = None,
    dt_rms_weight: Tensor | None = None,
    b_c_dt_rms_eps: float = 1e-6,
) -> Tensor:
    """A Mamba-1 layer after its first projection. Takes xz [b, 2 c, t], and returns [b, t, d].

    `checkpoint_lvl` chose what the original recomputes, and does not change the result.
    """
    if A.is_complex():
        raise NotImplementedError("a complex 'A' is not supported")
    check_ranks("[b, 2 c, t]", xz=xz)
    check_ranks("[c, 1, w]", conv1d_weight=conv1d_weight)
    if xz.shape[1] != 2 * A.shape[0]:
        raise ValueError(f"'xz' has {xz.shape[1]} channels, but 'A' needs 2 * {A.shape[0]}")
    rank, n = delta_proj_weight.shape[1], A.shape[1]

    def normed(x: Tensor, weight: Tensor | None) -> Tensor:
        return x if weight is None else rmsnorm_fn(x, weight, None, eps=b_c_dt_rms_eps)

    def select(u: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        low, pair = _project(u, x_proj_weight), []
        for given, start, bias, weight in [
            (B, rank, B_proj_bias, b_rms_weight),
            (C, low.shape[2] - n, C_proj_bias, c_rms_weight),
        ]:
            if given is None:
                own = low[:, :, None, start : start + n]
                pair.append(normed(own if bias is None else own + bias.to(own.dtype), weight))
            else:
                pair.append(normed(_by_group(given, u.mT), weight))
        dt = _project(low[..., :rank], delta_proj_weight)
        return normed(dt, dt_rms_weight), *_share_groups(*pair)

    conv = _cores.Conv(conv1d_weight.squeeze(1), conv1d_bias)
    y = _cores.mamba1(xz.mT, conv, select, A, D, delta_bias, _cores.Context(), delta_softplus)
    if y.stride(2) == 1:
        result = linear(y, out_proj_weight)
    else:
        result = torch.bmm(y, out_proj_weight.T.expand(y.shape[0], -1, -1))
    return result if out_proj_bias is None else result + out_proj_bias.to(result.dtype)
