"""The inputs of the kernels under benchmarks/kernels, which are written as a new user would."""

import math
from pathlib import Path

import torch
from torch import Tensor

FOLDER = Path(__file__).resolve().parents[2] / "benchmarks" / "kernels"

_ATTENTION = {"q": "bthn", "k": "bthn", "v": "bthp"}
# As in problems.INPUTS.
INPUTS = {
    "rglru": {"x": "btc", "r": "btc", "i": "btc", "L": "c", "h0?": "bc"},
    "mingru": {"x": "btc", "k": "btc"},
    "lse": {"x": "btc", "a": "btc"},
    "conv": {"x": "btc", "w": "ck", "bias": "c"},
    "lru": {"x": "btcz", "nu": "c", "theta": "c"},
    "bidir": {"u": "btc", "dt": "btc", "A": "cn", "B": "btn", "C": "btn"},
    "mlstm": {**_ATTENTION, "i": "bth", "f": "bth"},
    "mixer": {
        **{"x": "bthp", "z": "bthp", "B": "btgn", "C": "btgn", "dt": "bth"},
        **{"wx": "hpk", "bx": "hp", "wB": "gnk", "bB": "gn", "wC": "gnk", "bC": "gn"},
        **{"A": "h", "D": "h", "dt_bias": "h", "nw": "hp"},
    },
    "ssd_carry": {"q": "btgn", "k": "btgn", "v": "bthp", "a": "bth", "w": "bth"},
    "viterbi": {"e": "btj", "T": "ij"},
    "gdn_decode": {"state": "Shpn", "q": "bgn", "k": "bgn", "v": "bhp", "g": "bh", "beta": "bh"},
    "gla_scan": {**_ATTENTION, "g": "bthn"},
    "gdn_step": {**_ATTENTION, "g": "bth", "beta": "bth"},
}


def is_activation(kernel: str, name: str) -> bool:
    """Weights, states and gates with one value a head are not. Mamba-2's `dt` is."""
    axes = INPUTS[kernel].get(name, "")
    return axes.startswith("b") and (not axes.endswith("h") or name == "dt")


def draw(kernel: str, name: str, shape: list[int], device: str) -> Tensor:
    def uniform(low: float, high: float) -> Tensor:
        return torch.empty(shape, device=device).uniform_(low, high)

    def step() -> Tensor:
        return uniform(math.log(1e-3), math.log(0.1)).exp_()

    match kernel, name:
        case "rglru", "L":  # With its gate open, the decay is from 0.9 to 0.999.
            return uniform(0.9, 0.999).log_().div_(-8).expm1_().log_()
        case "lru", "nu":
            return uniform(0.9, 0.999).log_().neg_().log_()
        case "lru", "theta":
            return uniform(0.01, math.pi / 10).log_()
        case "lse", "a":
            return step().neg_()
        case ("bidir", "dt") | ("ssd_carry", "w"):
            return step()
        case "mixer", "dt":
            return step().expm1_().log_()
        case "mlstm", "i":
            # Few divisors are then near their lower limit, where the gradient jumps and any
            # rounding picks a side.
            return torch.randn(shape, device=device) - 4
        case "mlstm", "f":
            return uniform(3, 6)
        case "gdn_step", "k":  # Longer keys would make the state diverge.
            return torch.nn.functional.normalize(torch.randn(shape, device=device), dim=-1)
        case ("ssd_carry", "a") | (_, "g"):
            return step() * uniform(-16, -1)
        case _, "A":
            return uniform(-16, -1)
        case _, "beta":
            return uniform(0, 1)
        case _, "w" | "wx" | "wB" | "wC" | "bias" | "bx" | "bB" | "bC" | "dt_bias":
            return uniform(-0.5, 0.5)
        case _:
            return torch.randn(shape, device=device)
