"""One typed function for each scan and Mamba kernel. docs/kernels.md has the mathematics."""

import math
from typing import Any

from torch import Tensor

from ._kernel import load
from ._operators import run
from ._shortcut import Buffers, Shortcut

# They are parsed now, since torch.compile cannot trace the parser. Nothing is compiled yet.
_LINEAR_SCAN = load("linear_scan")._program
_SELECTIVE_STATES = load("selective_states")._program
_SELECTIVE_SCAN = load("selective_scan")._program
_SELECTIVE_SCAN_PACKED = load("selective_scan_packed")._program
_STATE_UPDATE = load("state_update")._program
_CHUNK_DECAY = load("chunk_decay")._program
_MIMO_FORWARD = load("mimo_forward")._program
_SSD = load("ssd")._program
_MAMBA3 = load("mamba3")._program
_MAMBA3_STEP = load("mamba3_step")._program


def linear_scan(
    a: Tensor,
    x: Tensor,
    h0: Tensor | None = None,
    *,
    reverse: bool = False,
    schedule: str | None = None,
) -> Tensor:
    """h[t] = a[t] * h[t - 1] + x[t], for a, x [b, t, c] and h0 [b, c]. Returns h [b, t, c]."""
    return run(_LINEAR_SCAN, dict(a=a, x=x, h0=h0, reverse=reverse), schedule)["h"]


def selective_states(
    u: Tensor, dt: Tensor, A: Tensor, B: Tensor, *, schedule: str | None = None
) -> Tensor:
    """Every state of a selective scan.

    Takes u, dt [b, t, c], A [c, n] and B [b, t, n]. Returns h [b, t, c, n].
    """
    return run(_SELECTIVE_STATES, dict(u=u, dt=dt, A=A, B=B), schedule)["h"]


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
    schedule: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Mamba-1's scan; with `reverse`, from each sequence's last step to its first.

    Takes u, dt, z [b, t, c], A [c, n], B, C [b, t, g, n], D, dt_bias [c], h0 [seq, c, n],
    cu_seqlens [seq + 1] and resets [b, t]. Returns y [b, t, c] and h_last [seq, c, n]. Without
    cu_seqlens, each row is a sequence.
    """
    values: dict[str, Any] = dict(u=u, dt=dt, A=A, B=B, C=C, D=D, z=z, dt_bias=dt_bias, h0=h0)
    values["dt_softplus"] = dt_softplus
    results = run_selective_scan(values, cu_seqlens, resets, reverse, schedule)
    return results["y"], results["h_last"]


def run_selective_scan(
    values: dict[str, Any],
    cu_seqlens: Tensor | None,
    resets: Tensor | None,
    reverse: bool = False,
    schedule: str | None = None,
) -> dict[str, Tensor]:
    if cu_seqlens is None and resets is None and reverse is False:
        return run(_SELECTIVE_SCAN, values, schedule)
    values = {**values, "cu_seqlens": cu_seqlens, "resets": resets, "reverse": reverse}
    return run(_SELECTIVE_SCAN_PACKED, values, schedule)


def name_state_update(
    buffers: Buffers, dt_softplus: bool, pad_slot: int, write_state: bool
) -> dict[str, Any]:
    names = "state x dt A B C D z dt_bias slots cache cache_slots parents y"
    values = {k: v for k, v in zip(names.split(), buffers, strict=True) if v is not None}
    return {**values, "dt_softplus": dt_softplus, "pad_slot": pad_slot, "write_state": write_state}


_UPDATE = Shortcut(_STATE_UPDATE, name_state_update)


def state_update(
    state: Tensor,
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
    *,
    slots: Tensor | None = None,
    cache: Tensor | None = None,
    cache_slots: Tensor | None = None,
    parents: Tensor | None = None,
    dt_softplus: bool = False,
    pad_slot: int = -1,
    write_state: bool = True,
    out: Tensor | None = None,
    schedule: str | None = None,
) -> Tensor:
    """Decodes a few tokens a row, and updates `state` and `cache` in place.

    Takes state [slot, h, p, n], x, dt, z [b, t, h, p], A [h, p, n], B, C [b, t, g, n],
    D, dt_bias [h, p], slots, cache_slots [b], cache [cache_slot, steps, h, p, n] and
    parents [b, t]. Returns y [b, t, h, p], in `out` if that is given.
    """
    buffers = state, x, dt, A, B, C, D, z, dt_bias, slots, cache, cache_slots, parents, out
    return _UPDATE.run(buffers, schedule, dt_softplus, pad_slot, write_state)["y"]


def chunk_decay(
    adt: Tensor, chunk: int = 16, *, schedule: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Sums of the log decay adt [b, h, t] within chunks.

    Returns cs, cs_rev [b, h, t] and segsum [b, h, chunks, chunk, chunk].
    """
    results = run(_CHUNK_DECAY, dict(adt=adt, chunk=chunk), schedule)
    return results["cs"], results["cs_rev"], results["segsum"]


def mimo_forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_bias: Tensor,
    k_bias: Tensor,
    mimo_v: Tensor,
    angles: Tensor,
    adt: Tensor,
    dt: Tensor,
    trap: Tensor,
    mimo_o: Tensor | None = None,
    z: Tensor | None = None,
    mimo_z: Tensor | None = None,
    D: Tensor | None = None,
    *,
    schedule: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Mamba-3's rank-r recurrence.

    Takes q, k [b, t, r, g, n], v, z [b, t, h, p], q_bias, k_bias [h, r, n], mimo_v, mimo_o,
    mimo_z [h, r, p], angles [b, t, h, m], adt, dt, trap [b, h, t] and D [h]. Returns
    y [b, t, h, p] (without mimo_o, [b, t, r, h, p]), h_last [b, h, n, p] and k_last [b, r, h, n].
    """
    values: dict[str, Any] = dict(q=q, k=k, v=v, q_bias=q_bias, k_bias=k_bias, mimo_v=mimo_v)
    values.update(angles=angles, adt=adt, dt=dt, trap=trap, mimo_o=mimo_o, z=z, mimo_z=mimo_z, D=D)
    results = run(_MIMO_FORWARD, values, schedule)
    return results["y_ranks" if mimo_o is None else "y"], results["h_last"], results["k_last"]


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
    schedule: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Mamba-2's scan.

    Takes x, z [b, t, h, p], dt [b, t, h], A, dt_bias [h], B, C [b, t, g, n], D [h, p],
    h0 [seq, h, p, n], cu_seqlens [seq + 1] and resets [b, t]. Returns y [b, t, h, p] and
    h_last [seq, h, p, n]. Without cu_seqlens, each row is a sequence.
    """
    values: dict[str, Any] = dict(x=x, dt=dt, A=A, B=B, C=C, D=D, z=z, dt_bias=dt_bias, h0=h0)
    values.update(cu_seqlens=cu_seqlens, resets=resets)
    values.update(dt_softplus=dt_softplus, dt_min=dt_min, dt_max=dt_max)
    results = run(_SSD, values, schedule)
    return results["y"], results["h_last"]


def mamba3(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_bias: Tensor,
    k_bias: Tensor,
    angles: Tensor,
    adt: Tensor,
    dt: Tensor,
    trap: Tensor,
    *,
    mimo_v: Tensor | None = None,
    mimo_o: Tensor | None = None,
    z: Tensor | None = None,
    mimo_z: Tensor | None = None,
    D: Tensor | None = None,
    norm_weight: Tensor | None = None,
    angle0: Tensor | None = None,
    h0: Tensor | None = None,
    k0: Tensor | None = None,
    v0: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    adjacent_pairs: bool = False,
    rms_norm: bool = False,
    norm_eps: float = 1e-5,
    schedule: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """A Mamba-3 layer core: `mimo_forward` on raw angles, with states that continue a call.

    Beside that function's tensors it takes norm_weight [h, p], cu_seqlens [seq + 1] and the
    states angle0 [seq, h, m], h0 [seq, h, p, n], k0 [seq, r, h, n] and v0 [seq, h, p]. Returns
    y [b, t, h, p] (without mimo_o, [b, t, r, h, p]) and the last four states, in that order.
    """
    values: dict[str, Any] = dict(q=q, k=k, v=v, q_bias=q_bias, k_bias=k_bias, angles=angles)
    values.update(adt=adt, dt=dt, trap=trap, mimo_v=mimo_v, mimo_o=mimo_o, z=z, mimo_z=mimo_z, D=D)
    values.update(angle0=angle0, h0=h0, k0=k0, v0=v0, cu_seqlens=cu_seqlens)
    values.update(adjacent_pairs=adjacent_pairs, rms_norm=rms_norm)
    values.update(norm_weight=norm_weight, norm_eps=norm_eps)
    results = run(_MAMBA3, values, schedule)
    y = results["y_ranks" if mimo_o is None else "y"]
    return y, results["angle_last"], results["h_last"], results["k_last"], results["v_last"]


def _name_mamba3_step(
    buffers: Buffers, adjacent_pairs: bool, rms_norm: bool, norm_eps: float, pad_slot: int
) -> dict[str, Any]:
    names = "angle_state state k_state v_state q k v q_bias k_bias angles adt dt trap"
    names += " mimo_v mimo_o z mimo_z D norm_weight slots"
    values: dict[str, Any] = dict(zip(names.split(), buffers, strict=True))
    values.update(adjacent_pairs=adjacent_pairs, rms_norm=rms_norm)
    return {**values, "norm_eps": norm_eps, "pad_slot": pad_slot}


_STEP = Shortcut(_MAMBA3_STEP, _name_mamba3_step)


def mamba3_step(
    angle_state: Tensor,
    state: Tensor,
    k_state: Tensor,
    v_state: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_bias: Tensor,
    k_bias: Tensor,
    angles: Tensor,
    adt: Tensor,
    dt: Tensor,
    trap: Tensor,
    *,
    mimo_v: Tensor | None = None,
    mimo_o: Tensor | None = None,
    z: Tensor | None = None,
    mimo_z: Tensor | None = None,
    D: Tensor | None = None,
    norm_weight: Tensor | None = None,
    slots: Tensor | None = None,
    adjacent_pairs: bool = False,
    rms_norm: bool = False,
    norm_eps: float = 1e-5,
    pad_slot: int = -1,
    schedule: str | None = None,
) -> Tensor:
    """Decodes one token a row, and updates the pools of `mamba3`'s four states in place.

    It takes slots [b], and `mamba3`'s tensors and result without their axis t.
    """
    inputs = angle_state, state, k_state, v_state, q, k, v, q_bias, k_bias, angles, adt, dt, trap
    buffers = *inputs, mimo_v, mimo_o, z, mimo_z, D, norm_weight, slots
    results = _STEP.run(buffers, schedule, adjacent_pairs, rms_norm, norm_eps, pad_slot)
    return results["y_ranks" if mimo_o is None else "y"]
