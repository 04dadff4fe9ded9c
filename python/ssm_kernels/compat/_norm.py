"""mamba-ssm's gated norm."""

from torch import Tensor

from .._around import gated_norm


def rmsnorm_fn(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    z: Tensor | None = None,
    eps: float = 1e-6,
    group_size: int | None = None,
    norm_before_gate: bool = True,
) -> Tensor:
    """`gated_norm` along the last axis of `x`, in groups of `group_size` channels."""
    width = x.shape[-1]
    size = width if group_size is None else group_size
    if size <= 0 or width % size != 0:
        raise ValueError(f"'x' has {width} channels, which is not groups of {size}")
    given = {"weight": (weight, x.shape[-1:]), "bias": (bias, x.shape[-1:]), "z": (z, x.shape)}
    for name, (tensor, shape) in given.items():
        if tensor is not None and tensor.shape != shape:
            raise ValueError(f"'{name}' is {list(tensor.shape)}; expected {list(shape)}")
    groups = width // size, size
    y = gated_norm(
        x.reshape(1, -1, *groups),
        weight.view(groups),
        None if z is None else z.reshape(1, -1, *groups),
        None if bias is None else bias.view(groups),
        eps=eps,
        gate_first=not norm_before_gate,
    )
    return y.reshape(x.shape)
