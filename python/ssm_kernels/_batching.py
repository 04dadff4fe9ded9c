"""`vmap`, as a call for each index. Any axis of a kernel may couple its elements, so none can
take in the mapped one."""

from collections.abc import Sequence

import torch
from torch import Tensor


def rows(size: int, tensors: Sequence[Tensor], dims: Sequence[int | None]) -> list[list[Tensor]]:
    """The tensors of each call."""
    if size == 0:
        raise ValueError("vmap cannot map a kernel over an empty axis")
    # The derivative of `unbind` is one copy, where that of each `select` would be one.
    columns = [
        [tensor] * size if dim is None else tensor.unbind(dim)
        for tensor, dim in zip(tensors, dims, strict=True)
    ]
    return [[column[index] for column in columns] for index in range(size)]


def stack(calls: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """Each result of the calls, with the mapped axis first."""
    return [torch.stack(results) for results in zip(*calls, strict=True)]
