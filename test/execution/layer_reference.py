"""The convolution and the norm in float64, as reference.py has the scans."""

import torch
from torch import Tensor
from torch.nn import functional

import user_reference

Outputs = dict[str, Tensor]


def causal_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    x0: Tensor | None = None,
    seq_idx: Tensor | None = None,
    mask: Tensor | None = None,
    silu: bool = False,
) -> Outputs:
    (b, t, c), past = x.shape, weight.shape[1] - 1
    inputs = torch.cat([x.new_zeros(b, past, c) if x0 is None else x0.mT, x], 1)
    own = x.new_zeros(b, t) if seq_idx is None else seq_idx
    owners = functional.pad(own, (past, 0))
    y = torch.zeros_like(x) + (0 if bias is None else bias)
    for i in range(past + 1):
        y = y + weight[:, i] * inputs[:, i : i + t] * (owners[:, i : i + t] == own)[..., None]
    y = functional.silu(y) if silu else y
    return {"y": y if mask is None else y * (mask != 0)[..., None], "x_last": inputs[:, t:].mT}


def gated_norm(
    x: Tensor,
    weight: Tensor,
    z: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    gate_first: bool = True,
    sigmoid_gate: bool = False,
) -> Outputs:
    gate = 1 if z is None else z.sigmoid() if sigmoid_gate else functional.silu(z)
    u = x * gate if gate_first else x
    y = u * (u.square().mean(-1, keepdim=True) + eps).rsqrt() * weight
    y = y if bias is None else y + bias
    return {"y": y if gate_first else y * gate}


def mamba2_core(
    zxbcdt: Tensor,
    conv1d_weight: Tensor,
    conv1d_bias: Tensor,
    rmsnorm_weight: Tensor,
    **of_heads: Tensor,
) -> Outputs:
    """With one group."""
    h, width = len(of_heads["A"]), len(rmsnorm_weight)
    n = (len(conv1d_bias) - width) // 2
    z, x, B, C, dt = torch.split(zxbcdt, [width, width, n, n, h], 2)
    named = {"dt": dt, "z": torch.unflatten(z, 2, (h, -1)), "nw": rmsnorm_weight.view(h, -1)}
    weights, biases = (torch.split(each, [width, n, n]) for each in (conv1d_weight, conv1d_bias))
    for name, each, weight, bias in zip("xBC", (x, B, C), weights, biases, strict=True):
        shape = (h if name == "x" else 1, -1)
        named[name] = torch.unflatten(each, 2, shape)
        named[f"w{name}"], named[f"b{name}"] = torch.unflatten(weight, 0, shape), bias.view(shape)
    return {"y": user_reference.mixer(**named, **of_heads)["y"].flatten(2)}
