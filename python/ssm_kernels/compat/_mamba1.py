"""mamba-ssm's functions for Mamba-1."""

import torch
from torch import Tensor
from torch.nn.functional import linear

from .. import _cores, _functions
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
    if A.is_complex():
        raise NotImplementedError("a complex 'A' is not supported")
    check_ranks("[b, c, t]", u=u, delta=delta, z=u if z is None else z)
    check_ranks("[c, n] or [b, n, t] or [b, g, n, t]", B=B, C=C)
    B, C = _share_groups(_by_group(B, u), _by_group(C, u))
    z = None if z is None else z.mT
    y, last = _functions.selective_scan(
        u.mT, delta.mT, A, B, C, D, z, delta_bias, dt_softplus=delta_softplus
    )
    return (y.mT, last) if return_last_state else y.mT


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
    y, last = _selective_scan(u, delta, A, B, C, D, z, delta_bias, delta_softplus, True)
    batch, channel, step = (delta if z is None else z).stride()
    if step == 1 and batch != 0 and batch <= channel:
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
