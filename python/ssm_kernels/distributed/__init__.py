"""Context parallelism: one sequence across the ranks of a group. See docs/distributed.md.

Each function is that of `ssm_kernels`, on this rank's consecutive slice of time. `cu_seqlens`
counts from the start of the whole row. `start` is this slice's position there; without it, a packed
call first gathers the slices' lengths. A last state is zero on all ranks but the one where it ends.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._kernel import Kernel
from . import _built_in
from ._checking import CheckedRecurrence
from ._exchange import across_ranks
from ._recurrence import Recurrence, Values
from ._slices import Group

__all__ = [
    "causal_conv",
    "delta_rule",
    "distribute",
    "linear_attention",
    "linear_scan",
    "rwkv7",
    "selective_scan",
    "ssd",
]


def _is_sharded(values: Values) -> bool:
    """Importing DTensor takes a second, and without that there is none."""
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and any(isinstance(x, module.DTensor) for x in values.values())


def _run(recurrence: Recurrence, arguments: Values) -> dict[str, Tensor]:
    if torch.compiler.is_compiling():
        disable: Callable[..., Callable[..., dict[str, Tensor]]] = torch.compiler.disable
        return disable(_run)(recurrence, arguments)
    values = dict(arguments)
    group, start, schedule = (values.pop(name, None) for name in ("group", "start", "schedule"))
    if not _is_sharded(values):
        return across_ranks(recurrence, values, group, start, schedule)
    if group is not None or start is not None:
        raise ValueError("DTensors have their own mesh, so give neither 'group' nor 'start'")
    from ._sharded import on_mesh

    return on_mesh(recurrence, values, schedule)


def _with_state(recurrence: Recurrence, arguments: Values) -> tuple[Tensor, Tensor]:
    results = _run(recurrence, arguments)
    return results["y"], results[recurrence.last]


def distribute(
    kernel: Kernel,
    *,
    state: tuple[str, str] = ("h0", "h_last"),
    keys: str | None = None,
    values: str | None = None,
    time: str = "t",
    bounds: str = "cu_seqlens",
    reverse: bool = False,
) -> Callable[..., dict[str, Tensor]]:
    """`kernel` as a function that also takes `group` and `start`.

    `state` names its first and its last state, in which its steps must be affine. `keys` is the
    axis of the state that they mix, if any, and `values` one along which they all mix it alike.
    """
    recurrence = CheckedRecurrence(kernel._program, *state, keys, values, time, bounds, reverse)

    def call(*, group: Group = None, start: int | None = None, **named: Any) -> dict[str, Tensor]:
        return _run(recurrence, dict(named, group=group, start=start, schedule=kernel._schedule))

    return call


def linear_scan(
    a: Tensor,
    x: Tensor,
    h0: Tensor | None = None,
    *,
    reverse: bool = False,
    group: Group = None,
    schedule: str | None = None,
) -> Tensor:
    """`ssm_kernels.linear_scan` across ranks."""
    arguments = dict(locals(), h_last=None, product=None)
    return _run(_built_in.REVERSE_SCAN if reverse else _built_in.LINEAR_SCAN, arguments)["h"]


def selective_scan(
    u: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    h0: Tensor | None = None,
    *,
    cu_seqlens: Tensor | None = None,
    resets: Tensor | None = None,
    dt_softplus: bool = False,
    reverse: bool = False,
    group: Group = None,
    start: int | None = None,
    schedule: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`ssm_kernels.selective_scan` across ranks."""
    arguments = dict(locals())
    if cu_seqlens is None and resets is None and reverse is False:
        del arguments["cu_seqlens"], arguments["resets"], arguments["reverse"]
        return _with_state(_built_in.SELECTIVE_SCAN, arguments)
    recurrence = _built_in.REVERSE_PACKED_SCAN if reverse else _built_in.PACKED_SCAN
    return _with_state(recurrence, arguments)


def ssd(
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    h0: Tensor | None = None,
    *,
    cu_seqlens: Tensor | None = None,
    resets: Tensor | None = None,
    dt_softplus: bool = False,
    dt_min: float = -math.inf,
    dt_max: float = math.inf,
    group: Group = None,
    start: int | None = None,
    schedule: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`ssm_kernels.ssd` across ranks."""
    return _with_state(_built_in.SSD, locals())


def linear_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    log_decay: Tensor | None = None,
    key_log_decay: Tensor | None = None,
    h0: Tensor | None = None,
    *,
    cu_seqlens: Tensor | None = None,
    scale: float = 1.0,
    group: Group = None,
    start: int | None = None,
    schedule: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`ssm_kernels.linear_attention` across ranks."""
    return _with_state(_built_in.LINEAR_ATTENTION, locals())


def delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    log_decay: Tensor | None = None,
    key_log_decay: Tensor | None = None,
    h0: Tensor | None = None,
    *,
    cu_seqlens: Tensor | None = None,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    key_dt_bias: Tensor | None = None,
    scale: float = 1.0,
    l2_norm: bool = False,
    beta_sigmoid: bool = False,
    group: Group = None,
    start: int | None = None,
    schedule: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`ssm_kernels.delta_rule` across ranks."""
    return _with_state(_built_in.DELTA_RULE, locals())


def rwkv7(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    key_log_decay: Tensor,
    read: Tensor,
    write: Tensor,
    h0: Tensor | None = None,
    *,
    cu_seqlens: Tensor | None = None,
    scale: float = 1.0,
    group: Group = None,
    start: int | None = None,
    schedule: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`ssm_kernels.rwkv7` across ranks."""
    return _with_state(_built_in.RWKV7, locals())


def causal_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    x0: Tensor | None = None,
    *,
    cu_seqlens: Tensor | None = None,
    mask: Tensor | None = None,
    silu: bool = False,
    group: Group = None,
    start: int | None = None,
    schedule: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`ssm_kernels.causal_conv` across ranks. A slice may be shorter than the window."""
    return _with_state(_built_in.CAUSAL_CONV, locals())
