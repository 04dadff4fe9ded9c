"""Random arguments for each kernel, in the ranges that trained models have."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

Arguments = dict[str, Any]

# Each kernel's float inputs and their axes. A "?" marks an optional one.
INPUTS = {
    "linear_scan": {"a": "btc", "x": "btc", "h0?": "bc"},
    "selective_states": {"u": "btc", "dt": "btc", "A": "cn", "B": "btn"},
    "selective_scan": {
        **{"u": "btc", "dt": "btc", "A": "cn", "B": "btgn", "C": "btgn"},
        **{"D?": "c", "z?": "btc", "dt_bias?": "c", "h0?": "bcn"},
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
}
_ACTIVATIONS = {"a", "x", "u", "dt", "B", "C", "z", "q", "k", "v", "trap"}


def axes(kernel: str, name: str) -> str:
    return INPUTS[kernel].get(name) or INPUTS[kernel].get(f"{name}?", "")


def optionals(kernel: str) -> list[str]:
    return [name[:-1] for name in INPUTS[kernel] if name.endswith("?")]


def _draw(name: str, shape: list[int], device: str, softplus: bool) -> Tensor:
    if device == "meta":
        return torch.empty(shape, device=device)

    def uniform(low: float, high: float) -> Tensor:
        return torch.empty(shape, device=device).uniform_(low, high)

    def step() -> Tensor:
        return uniform(math.log(1e-3), math.log(0.1)).exp_()

    match name:
        case "a":
            return step().neg_().exp_()
        case "dt":
            return step().expm1_().log_() if softplus else step()
        case "dt_bias":
            return uniform(-0.5, 0.5) if softplus else uniform(0, 0.01)
        case "A":
            return uniform(-16, -1)
        case "adt":
            return step() * uniform(-16, -1)
        case "angles":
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
    """Dense arguments. Activations have `dtype`; weights, states and decays are f32.

    Beside the kernel's own axes, `sizes` may hold S (slots), K (cache slots) and T (steps).
    """
    sizes = {"g": 1, "m": sizes.get("n", 0) // 4, "S": sizes["b"], "T": sizes["t"], **sizes}
    sizes.setdefault("K", sizes["S"])
    arguments: Arguments = {}
    for marked, names in INPUTS[kernel].items():
        name = marked.rstrip("?")
        if name == marked or name in present:
            shape = [sizes[axis] for axis in names]
            tensor = _draw(name, shape, device, options.get("dt_softplus", False))
            narrow = name in _ACTIVATIONS and (kernel, name) != ("mimo_forward", "dt")
            arguments[name] = tensor.to(dtype) if narrow else tensor
    return {**arguments, **options}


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
