"""Other implementations of the same functions, behind our argument names.

A peer is an installed package. An original is a module in the folder given as --originals.
Each is imported only when it runs, so one that is missing costs only its own cell.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

import layer_rows
from row import Row


@dataclass(frozen=True)
class Rival:
    role: str
    """"peer" or "original"."""
    name: str
    function: Callable[..., Any]
    """Returns the kernel's outputs or the first of them, with their axes in our order."""
    contiguous: str | None = None
    """As `Row.contiguous`: the layout that it is written for, and gets whatever ours is."""
    autotuned: str | None = None
    """Its module, if autotuning.py is to prepare its Triton kernels."""


def _as_heads(tensor: Tensor) -> Tensor:
    return torch.unflatten(tensor, 2, (-1, 8 if tensor.shape[2] <= 1024 else 16))


def _triton_scan(a: Tensor, x: Tensor) -> Any:
    scan = import_module("triton_scan").TritonSSMScanFn.apply
    return scan(_as_heads(a), _as_heads(x), x.shape[1]).flatten(2)


def _blelloch_scan(a: Tensor, x: Tensor) -> Any:
    return import_module("blelloch_pscan").pscan(_as_heads(a), _as_heads(x)).flatten(2)


def _accelerated_scan(a: Tensor, x: Tensor) -> Any:
    return import_module("accelerated_scan.scalar").scan(a.mT, x.mT).mT


def _fused_states(u: Tensor, dt: Tensor, A: Tensor, B: Tensor) -> Any:
    return import_module("triton_scan").fused_ssm_scan(u, dt, A, B, u.shape[1])


def _chunked_states(u: Tensor, dt: Tensor, A: Tensor, B: Tensor) -> Any:
    return import_module("triton_scan").chunked_scan_fwd(u, dt, A, B, u.shape[1])[0]


def _wrapped_scan(
    path: str, u: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, dt_softplus: bool
) -> Any:
    scan = getattr(import_module("triton_scan"), f"{path}_triton_wrapped_scan")
    return scan(SimpleNamespace(D=D), u, dt, A, B.squeeze(2), C.squeeze(2))[0]


def _mamba_scan(
    u: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor,
    dt_softplus: bool,
    z: Tensor | None = None,
    dt_bias: Tensor | None = None,
) -> Any:
    scan = import_module("mamba_ssm.ops.selective_scan_interface").selective_scan_fn
    B, C, z = B.movedim(1, -1), C.movedim(1, -1), None if z is None else z.mT
    return scan(u.mT, dt.mT, A, B, C, D, z, dt_bias, dt_softplus).mT


def _mamba_update(**arguments: Any) -> Any:
    update = import_module("mamba_ssm.ops.triton.selective_state_update").selective_state_update
    token = {name: arguments[name][:, 0] for name in arguments.keys() & {"x", "dt", "B", "C", "z"}}
    return update(**arguments | token)[:, None]


_wide_dt: list[Tensor] = []


def _flashinfer_update(x: Tensor, dt: Tensor, B: Tensor, C: Tensor, **rest: Any) -> Any:
    """It wants `dt` in the type of `D`. Timed calls reuse the copy that the checked call made."""
    update = import_module("flashinfer.mamba").selective_state_update
    if not (dt.is_cuda and torch.cuda.is_current_stream_capturing()):
        _wide_dt[:] = [dt[:, 0, :, 0].to(rest["D"].dtype)[..., None].expand_as(x[:, 0])]
    return update(x=x[:, 0], dt=_wide_dt[0], B=B[:, 0], C=C[:, 0], **rest)[:, None]


def _speculative_update(
    slots: Tensor | None = None,
    cache: Tensor | None = None,
    parents: Tensor | None = None,
    write_state: bool = True,
    **arguments: Any,
) -> Any:
    y = torch.empty_like(arguments["x"])
    import_module("speculative_state_update").selective_state_update(
        **arguments,
        out=y,
        state_batch_indices=slots,
        disable_state_update=not write_state,
        intermediate_states_buffer=cache,
        cache_steps=None if cache is None else cache.shape[1],
        retrieve_parent_token=parents,
    )
    return y


def _chunk_decay(adt: Tensor, chunk: int) -> Any:
    return import_module("mamba3_mimo_utils").compute_dacs_segsum_triton(adt, chunk)


def _mimo(threads: int, adt: Tensor, **arguments: Tensor) -> Any:
    _, _, r, _, n = arguments["q"].shape
    chunk = 64 // r
    cs, cs_rev, segsum = import_module("mamba3_mimo_utils").compute_dacs_segsum_triton(adt, chunk)
    return import_module("mamba3_mimo_fwd").mamba_mimo_forward(
        **arguments,
        dA_cs=cs,
        dA_cs_rev=cs_rev,
        segsum=segsum,
        chunk_size=chunk,
        rotary_dim_divisor=n // arguments["angles"].shape[-1],
        dtype=arguments["v"].dtype,
        threads=threads,
    )[0]


class _MambaMimo(torch.autograd.Function):
    """mamba-ssm's `mamba3_mimo` without its sums of angles, which is `mimo_forward`."""

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Any:
        q, k, v, adt, dt, trap, q_bias, k_bias, mimo_v, mimo_z, mimo_o, angles, D, z = inputs
        peer = import_module("mamba_ssm.ops.tilelang.mamba3.mamba3_mimo")
        ctx.save_for_backward(*inputs)
        ctx.settings = 64 // q.shape[2], q.shape[4] // angles.shape[3], v.dtype
        cs, cs_rev, segsum = peer.compute_dacs_segsum_triton(adt, ctx.settings[0])
        weights = q_bias, k_bias, mimo_v, mimo_o, z, D, mimo_z
        steps = angles, cs, cs_rev, dt, trap, segsum
        return peer.mamba_mimo_forward(q, k, v, *weights, *steps, *ctx.settings)[0]

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor) -> Any:
        inputs = ctx.saved_tensors
        q, k, v, adt, dt, trap, q_bias, k_bias, mimo_v, mimo_z, mimo_o, angles, D, z = inputs
        peer = import_module("mamba_ssm.ops.tilelang.mamba3.mamba3_mimo")
        cs, cs_rev, segsum = peer.compute_dacs_segsum_triton(adt, ctx.settings[0])
        weights = q_bias, k_bias, mimo_v, mimo_o, z, mimo_z
        steps = angles, cs, cs_rev, dt, trap, D, segsum
        return peer.mamba_mimo_bwd_combined(*seeds, q, k, v, *weights, *steps, *ctx.settings)


def _mamba_mimo(**arguments: Tensor) -> Any:
    order = "q k v adt dt trap q_bias k_bias mimo_v mimo_z mimo_o angles D z"
    return _MambaMimo.apply(*map(arguments.get, order.split()))


class _OneAHead(torch.autograd.Function):
    """`D[:, 0]`, without the launches of its derivative, which a rival's caller would not have."""

    @staticmethod
    def forward(ctx: Any, D: Tensor) -> Any:
        ctx.shape = D.shape
        return D[:, 0]

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor) -> Any:
        return seeds[0][:, None].expand(ctx.shape)


_MAMBA_SSD = "mamba_ssm.ops.triton.ssd_combined"


def _mamba_ssd(D: Tensor, **arguments: Any) -> Any:
    scan = import_module(_MAMBA_SSD).mamba_chunk_scan_combined
    return scan(**arguments, chunk_size=256, D=_OneAHead.apply(D))


def _causal_conv1d(x: Tensor, weight: Tensor, bias: Tensor, silu: bool) -> Any:
    convolve = import_module("causal_conv1d").causal_conv1d_fn
    return convolve(x.mT, weight, bias, activation="silu" if silu else None).mT


def _mamba_norm(x: Tensor, weight: Tensor, z: Tensor) -> Any:
    norm, size = import_module(_MAMBA_SSD).rmsnorm_fn, x.shape[3]
    return norm(x.flatten(2), weight.flatten(), None, z.flatten(2), 1e-5, size, False).view_as(x)


def _mamba_core(**arguments: Tensor) -> Any:
    core = import_module(_MAMBA_SSD).mamba_split_conv1d_scan_combined
    return layer_rows.run_mamba2_core(core, **arguments)


_MAMBA_SISO = "mamba_ssm.ops.triton.mamba3.mamba3_siso_combined"


def _mamba_siso(q: Tensor, k: Tensor, q_bias: Tensor, k_bias: Tensor, **rest: Any) -> Any:
    siso = import_module(_MAMBA_SISO).mamba3_siso_combined
    steps = [rest[name] for name in ("v", "adt", "dt", "trap")]
    biases = q_bias.squeeze(1), k_bias.squeeze(1)
    y = siso(q.squeeze(2), k.squeeze(2), *steps, *biases, rest["angles"], rest["D"], rest["z"])
    return y.unsqueeze(2)


# Promises about the log decays, which the rows keep, and which give FLA its fastest kernels.
_FLA_HINTS: dict[str, dict[str, Any]] = {
    "kda": dict(safe_gate=True),
    "rwkv7": dict(safe_gate=True, lower_bound=-2.0, chunk_size=64),
}


def _fla(family: str, order: str, **arguments: Tensor) -> Any:
    """`order` has its leading arguments, by our names."""
    chunk = getattr(import_module(f"fla.ops.{family}"), f"chunk_{family}")
    hints = _FLA_HINTS.get(family, {})
    return chunk(*(arguments[name] for name in order.split()), scale=1.0, **hints)[0]


def _fla_step(state: Tensor, log_decay: Tensor, **arguments: Tensor) -> Any:
    """It writes the new state elsewhere, which moves as many bytes."""
    step = import_module("fla.ops.gated_delta_rule").fused_recurrent_gated_delta_rule
    states = dict(initial_state=state, output_final_state=True, state_v_first=True)
    y, last = step(**arguments, g=log_decay, scale=1.0, **states)
    if not (state.is_cuda and torch.cuda.is_current_stream_capturing()):
        state.copy_(last)  # For the check; timed calls are captured.
    return y


def _fla_rival(row: Row) -> Rival:
    family, order = {
        ("delta_rule", "log_decay"): ("gated_delta_rule", "q k v log_decay beta"),
        ("delta_rule", "key_log_decay"): ("kda", "q k v key_log_decay beta"),
        ("linear_attention", "log_decay"): ("simple_gla", "q k v log_decay"),
        ("linear_attention", "key_log_decay"): ("gla", "q k v key_log_decay"),
        ("rwkv7", ""): ("rwkv7", "q key_log_decay k v read write"),
    }[row.kernel, " ".join(row.present)]
    return Rival("peer", "fla", functools.partial(_fla, family, order), autotuned="fla.ops")


def rivals(row: Row) -> list[Rival]:
    """Those that compute this row's function."""
    peer, original = functools.partial(Rival, "peer"), functools.partial(Rival, "original")
    match row.kernel:
        case _ if row.lengths or not row.has_rivals:
            return []
        case "linear_scan" if row.contiguous == "t":
            return [peer("accelerated-scan", _accelerated_scan, "t")]
        case "linear_scan":
            return [original("triton", _triton_scan), original("blelloch", _blelloch_scan)]
        case "selective_states":
            return [original("fused", _fused_states), original("chunked", _chunked_states)]
        case "selective_scan":
            paths = [] if "z" in row.present or row.contiguous else ["fused", "chunked"]
            wrapped = [original(path, functools.partial(_wrapped_scan, path)) for path in paths]
            return [peer("mamba-ssm", _mamba_scan, "t"), *wrapped]
        case "state_update":
            one_token = [peer("mamba-ssm", _mamba_update)] if row.sizes["t"] == 1 else []
            # FlashInfer wants one decay a head, and does not compile for other widths.
            if one_token and row.tied and row.sizes["p"] % 64 == 0:
                one_token.append(peer("flashinfer", _flashinfer_update))
            return [*one_token, original("speculative", _speculative_update)]
        case "linear_attention" | "delta_rule" | "rwkv7":
            return [_fla_rival(row)]
        case "delta_rule_step":
            return [peer("fla", _fla_step)]
        case "chunk_decay":
            return [original("triton", _chunk_decay)]
        case "ssd":
            return [peer("mamba-ssm", _mamba_ssd, autotuned=_MAMBA_SSD)]
        case "causal_conv":
            return [peer("causal-conv1d", _causal_conv1d)]
        case "gated_norm":
            return [peer("mamba-ssm", _mamba_norm)]
        case "mamba2_core":
            return [peer("mamba-ssm", _mamba_core, autotuned=_MAMBA_SSD)]
        case "mamba3" if row.sizes["r"] == 1:
            # Its backward insists on tensors that are on a GPU, so it cannot be prepared.
            return [peer("mamba-ssm", _mamba_siso, autotuned=None if row.backward else _MAMBA_SISO)]
        case "mimo_forward" if row.backward:
            return [peer("mamba-ssm", _mamba_mimo)]
        case "mimo_forward":
            return [original(f"tilelang-{n}", functools.partial(_mimo, n)) for n in (128, 256)]
    return []
