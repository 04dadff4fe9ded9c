"""`Tensor.contiguous`, with a tiled kernel for the transposes that PyTorch is slow at."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ._dispatch import in_forward_mode, is_plain
from ._kernel import load

_TRANSPOSE = load(Path(__file__).with_suffix(".mlir"))._program
_FLOATS = (torch.float32, torch.float16, torch.bfloat16)


class _Transpose(torch.autograd.Function):
    """The kernel's own derivative would keep `x` alive, and transpose the gradient back."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = x.new_empty(x.shape)
        _TRANSPOSE.launcher.run({"x": x.flatten(2), "y": y.flatten(2)}, None)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient


def rows_contiguous(x: Tensor) -> Tensor:
    """`x` [b, t, h, p], or a contiguous copy if its last axis has a stride other than 1."""
    # If t is innermost, the last stride is its length, which a tracer may not be able to compare.
    if not (x.dim() == 4 and x.stride(1) == 1) and x.stride(-1) == 1:
        return x
    # torch.compile gets the plain copy, which it can fuse with whatever makes x.
    if not is_plain({"x": x}) or in_forward_mode():
        return x.contiguous()
    if x.dim() != 4 or x.dtype not in _FLOATS or not _is_transposed(x):
        return x.contiguous()
    copy: Tensor = _Transpose.apply(x)
    return copy


def _is_transposed(x: Tensor) -> bool:
    """Whether x is a view of [b, h * p, t] with a contiguous last axis."""
    (_, t, h, p), (_, step, head, element) = x.shape, x.stride()
    return t > 1 and element != 1 and step == 1 and (h == 1 or head == p * element)
