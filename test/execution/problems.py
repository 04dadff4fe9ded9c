"""Random arguments for each kernel, in the ranges that trained models have."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

import user_problems

Arguments = dict[str, Any]

_MAMBA3_WEIGHTS = {"mimo_v?": "hrp", "mimo_o?": "hrp", "mimo_z?": "hrp", "D?": "h"}
_ATTENTION = {"q": "btgn", "k": "btgn", "v": "bthp", "log_decay?": "bth", "key_log_decay?": "bthn"}
_RAW_GATES = {"A_log?": "h", "dt_bias?": "h", "key_dt_bias?": "hn"}
MATRIX_STATES = {
    "linear_attention": _ATTENTION,
    "delta_rule": {**_ATTENTION, "beta": "bth", **_RAW_GATES},
    "rwkv7": {"v": "bthp", **dict.fromkeys(["q", "k", "key_log_decay", "read", "write"], "bthn")},
}

# Each kernel's float inputs and their axes. A "?" marks an optional one. The capitals are
# Q (sequences), S (slots), K (cache slots), T (the cache's steps) and P (past inputs).
INPUTS = {
    "linear_scan": {"a": "btc", "x": "btc", "h0?": "bc"},
    "selective_states": {"u": "btc", "dt": "btc", "A": "cn", "B": "btn"},
    "selective_scan": {
        **{"u": "btc", "dt": "btc", "A": "cn", "B": "btgn", "C": "btgn"},
        **{"D?": "c", "z?": "btc", "dt_bias?": "c", "h0?": "bcn"},
    },
    "selective_scan_packed": {
        **{"u": "btc", "dt": "btc", "A": "cn", "B": "btgn", "C": "btgn"},
        **{"D?": "c", "z?": "btc", "dt_bias?": "c", "h0?": "Qcn"},
    },
    "causal_conv": {"x": "btc", "weight": "cw", "bias?": "c", "x0?": "QcP"},
    "gated_norm": {"x": "btgc", "weight": "gc", "z?": "btgc", "bias?": "gc"},
    "mamba2_core": {
        **{"zxbcdt": "btZ", "conv1d_weight": "Xw", "conv1d_bias": "X", "rmsnorm_weight": "Y"},
        **{"dt_bias": "h", "A": "h", "D": "h"},
    },
    "state_update": {
        **{"state": "Shpn", "x": "bthp", "dt": "bthp", "A": "hpn", "B": "btgn", "C": "btgn"},
        **{"D?": "hp", "z?": "bthp", "dt_bias?": "hp", "cache?": "KThpn"},
    },
    "chunk_decay": {"adt": "bht"},
    "mimo_forward": {
        **{"q": "btrgn", "k": "btrgn", "v": "bthp", "q_bias": "hrn", "k_bias": "hrn"},
        **{"mimo_v": "hrp", "angles": "bthm", "adt": "bht", "dt": "bht", "trap": "bht"},
        **{"mimo_o?": "hrp", "z?": "bthp", "mimo_z?": "hrp", "D?": "h"},
    },
    "ssd": {
        **{"x": "bthp", "dt": "bth", "A": "h", "B": "btgn", "C": "btgn"},
        **{"D?": "hp", "z?": "bthp", "dt_bias?": "h", "h0?": "Qhpn"},
    },
    "mamba3": {
        **{"q": "btrgn", "k": "btrgn", "v": "bthp", "q_bias": "hrn", "k_bias": "hrn"},
        **{"angles": "bthm", "adt": "bht", "dt": "bht", "trap": "bht", "z?": "bthp"},
        **{"angle0?": "Qhm", "h0?": "Qhpn", "k0?": "Qrhn", "v0?": "Qhp", "norm_weight?": "hp"},
        **_MAMBA3_WEIGHTS,
    },
    "mamba3_step": {
        **{"angle_state": "Shm", "state": "Shpn", "k_state": "Srhn", "v_state": "Shp"},
        **{"q": "brgn", "k": "brgn", "v": "bhp", "q_bias": "hrn", "k_bias": "hrn", "z?": "bhp"},
        **{"angles": "bhm", "adt": "bh", "dt": "bh", "trap": "bh", "norm_weight?": "hp"},
        **_MAMBA3_WEIGHTS,
    },
    **{name: {**own, "h0?": "Qhpn"} for name, own in MATRIX_STATES.items()},
    **{f"{name}_step": {"state": "Shpn", **own} for name, own in MATRIX_STATES.items()},
    "complex_recurrence": dict.fromkeys(["a_re", "a_im", "x_re", "x_im"], "btc"),
    "gated_rnn": {"x": "btc", "forget": "btc", "gate": "btc", "h0?": "bc"},
    "retention": {"q": "bthn", "k": "bthn", "v": "bthp", "log_gamma": "h", "h0?": "Qhpn"},
    **user_problems.INPUTS,
}
IN_PLACE = {"state", "cache", "angle_state", "k_state", "v_state", "state_scale", "snapshots"}
_EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
_ACTIVATIONS = {"a", "x", "u", "dt", "B", "C", "z", "q", "k", "v", "trap", "forget", "gate"}
_ACTIVATIONS |= {"zxbcdt", "x0", "k0", "v0", "k_state", "v_state", "read", "write"}


def source(kernel: str) -> str | Path:
    """What `ssm_kernels.load` takes for a built-in kernel, an example or a user's."""
    folder = user_problems.FOLDER if kernel in user_problems.INPUTS else _EXAMPLES
    file = folder / f"{kernel}.mlir"
    return file if file.exists() else kernel


def axes(kernel: str, name: str) -> str:
    return INPUTS[kernel].get(name) or INPUTS[kernel].get(f"{name}?", "")


def optionals(kernel: str) -> list[str]:
    """Those that need no option, and change the meaning of no other argument."""
    others = _RAW_GATES if "A_log?" in INPUTS[kernel] else ["norm_weight?"]
    return [name[:-1] for name in INPUTS[kernel] if name.endswith("?") and name not in others]


def _is_activation(kernel: str, name: str) -> bool:
    if kernel in user_problems.INPUTS:
        return user_problems.is_activation(kernel, name)
    if name == "dt" and "adt" in INPUTS[kernel]:
        return False
    return name in _ACTIVATIONS or (name == "angles" and kernel != "mimo_forward")


def _draw(kernel: str, name: str, shape: list[int], device: str, softplus: bool) -> Tensor:
    if device == "meta":
        return torch.empty(shape, device=device)
    if kernel in user_problems.INPUTS:
        return user_problems.draw(kernel, name, shape, device)

    def uniform(low: float, high: float) -> Tensor:
        return torch.empty(shape, device=device).uniform_(low, high)

    def step() -> Tensor:
        return uniform(math.log(1e-3), math.log(0.1)).exp_()

    def unit() -> Tensor:
        return normalize(torch.randn(shape, device=device), dim=-1)

    match name:
        case "k" if kernel.removesuffix("_step") in MATRIX_STATES:
            return unit()
        case "read" | "write":
            return unit() * 0.5
        case "beta":
            return uniform(0, 1)
        case "A_log":
            return uniform(-4, 0)
        case "a":
            return step().neg_().exp_()
        case "dt":
            return step().expm1_().log_() if softplus else step()
        case "dt_bias" if kernel == "mamba2_core":
            return step().expm1_().log_()
        case "conv1d_weight" | "conv1d_bias":
            return uniform(-0.5, 0.5)
        case "dt_bias":
            return uniform(-0.5, 0.5) if softplus else uniform(0, 0.01)
        case "A":
            return uniform(-16, -1)
        case "adt" | "log_decay" | "key_log_decay":
            return step() * uniform(-16, -1)
        case "log_gamma":
            return step().neg_()
        case "a_re" | "a_im":
            return uniform(-0.7, 0.7)
        case "angle0" | "angle_state":
            return uniform(0, 6.28)
        case "angles" if kernel == "mimo_forward":
            return uniform(0, 2 * math.pi)
        case _:
            return torch.randn(shape, device=device)


def make(
    kernel: str,
    sizes: Mapping[str, int],
    dtype: torch.dtype = torch.float32,
    present: Iterable[str] = (),
    device: str = "cpu",
    **options: Any,
) -> Arguments:
    """Dense arguments. Activations have `dtype`; weights, states and decays are f32."""
    rows = dict.fromkeys("SQ", sizes["b"])
    sizes = {"g": 1, "m": sizes.get("n", 0) // 4, "T": sizes.get("t", 1), **rows, **sizes}
    sizes.setdefault("K", sizes["S"])
    sizes.setdefault("P", sizes.get("w", 1) - 1)
    if kernel == "mamba2_core":  # The widths of its output, its convolution and its projection.
        sizes["Y"] = sizes["h"] * sizes["p"]
        sizes["X"] = sizes["Y"] + 2 * sizes["g"] * sizes["n"]
        sizes["Z"] = sizes["Y"] + sizes["X"] + sizes["h"]
    arguments: Arguments = {}
    for marked, names in INPUTS[kernel].items():
        name = marked.rstrip("?")
        if name == marked or name in present:
            shape = [sizes[axis] for axis in names]
            tensor = _draw(kernel, name, shape, device, options.get("dt_softplus", False))
            arguments[name] = tensor.to(dtype) if _is_activation(kernel, name) else tensor
    return {**arguments, **options}


def cu_seqlens(lengths: Sequence[int], device: str = "cpu") -> Tensor:
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device=device)


def part(kernel: str, arguments: Arguments, **ranges: slice | int) -> Arguments:
    """Views of a range of the named axes."""
    return {
        name: each[tuple(ranges.get(axis, slice(None)) for axis in names)]
        if (names := axes(kernel, name))
        else each
        for name, each in arguments.items()
    }


def with_contiguous(kernel: str, arguments: Arguments, axis: str) -> Arguments:
    """The same values, with `axis` as the one of stride 1 wherever it occurs."""
    moved = dict(arguments)
    for name, tensor in arguments.items():
        if (dim := axes(kernel, name).find(axis)) >= 0:
            source = tensor.movedim(dim, -1)
            moved[name] = source.new_empty(source.shape).copy_(source).movedim(-1, dim)
    return moved


def with_broadcast(kernel: str, arguments: Arguments, **tied: str) -> Arguments:
    """Gives stride 0 to the named axes of the named tensors, as in `A="pn"`."""
    expanded = dict(arguments)
    for name, names in tied.items():
        if name in arguments:
            first = tuple(slice(1 if axis in names else None) for axis in axes(kernel, name))
            expanded[name] = arguments[name][first].contiguous().expand_as(arguments[name])
    return expanded


def with_tied_heads(arguments: Arguments) -> Arguments:
    """`state_update` as Mamba-2 calls it: one step size and one decay a head."""
    return with_broadcast("state_update", arguments, dt="p", A="pn", D="p", dt_bias="p")
