"""mamba-ssm's functions for Mamba-1."""

from torch import Tensor

from .. import _functions
from .._transpose import rows_contiguous
from ._checks import check_ranks


def _by_group(projection: Tensor, u: Tensor) -> Tensor:
    """[b, t, g, n], from any form that selective_scan_fn takes B or C in."""
    if projection.dim() == 2:
        return projection.expand(u.shape[0], u.shape[2], -1, -1)
    return (projection if projection.dim() == 4 else projection[:, None]).movedim(3, 1)


def _regroup(projection: Tensor, groups: int) -> Tensor:
    repeats = groups // projection.shape[2]
    return projection[:, :, :, None].expand(-1, -1, -1, repeats, -1).flatten(2, 3)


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
    B, C = _by_group(B, u), _by_group(C, u)
    if B.shape[2] != C.shape[2]:
        groups = B.shape[2]
        while groups % C.shape[2] != 0:  # math.lcm takes no symbols.
            groups = groups + B.shape[2]
        B, C = _regroup(B, groups), _regroup(C, groups)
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
