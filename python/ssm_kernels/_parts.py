"""Views that cut a projection into parts, whose gradients are written side by side.

Autograd would give each part's gradient a tensor of its own, and then join them by a copy. Here
a kernel's derivative asks where its input's gradient belongs, and writes it there.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ._dispatch import in_forward_mode, is_plain

Cut = Callable[[Tensor], Sequence[Tensor]]
"""Gives views of a tensor that hold each of its elements once."""


class _Whole:
    """The gradient of what was cut, in one backward pass."""

    def __init__(self, ctx: Any) -> None:
        self.task = torch._C._current_graph_task_id()
        self.tensor = torch.empty_like(ctx.like, device=ctx.device)
        self.parts: Sequence[Tensor] = ctx.cut(self.tensor)
        self.taken: set[int] = set()


def _whole(ctx: Any) -> _Whole:
    # An earlier pass may have stopped short of this node.
    if ctx.whole is None or ctx.whole.task != torch._C._current_graph_task_id():
        ctx.whole = _Whole(ctx)
    whole: _Whole = ctx.whole
    return whole


class _Split(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, cut: Cut) -> tuple[Tensor, ...]:
        ctx.like, ctx.device = torch.empty_like(tensor, device="meta"), tensor.device
        ctx.cut, ctx.whole = cut, None
        ctx.set_materialize_grads(False)
        return tuple(cut(tensor))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor, None]:
        whole, ctx.whole = _whole(ctx), None
        for index, gradient in enumerate(gradients):
            part = whole.parts[index]
            if gradient is None:
                part.zero_()
            elif gradient.data_ptr() != part.data_ptr() or gradient.stride() != part.stride():
                part.copy_(gradient)
        return whole.tensor, None


def split(tensor: Tensor, cut: Cut) -> Sequence[Tensor]:
    """`cut(tensor)`. To spare the copy, pass each part to a kernel just as it is."""
    needs_gradient = tensor.requires_grad and torch.is_grad_enabled()
    if needs_gradient and is_plain({"tensor": tensor}) and not in_forward_mode():
        parts: Sequence[Tensor] = _Split.apply(tensor, cut)
        return parts
    return cut(tensor)


def places(
    sources: Sequence[tuple[Any, int]], seeds: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """Where to write the gradient of each of these results of autograd nodes, if it has a place.

    Only the first to ask gets it. Autograd adds the gradients of the others.
    """
    found: list[Tensor | None] = [None] * len(sources)
    parts = [i for i, (node, _) in enumerate(sources) if type(node) is _Split._backward_cls]
    if not parts or torch.is_grad_enabled() or not is_plain(dict(enumerate(seeds))):
        return found
    for number in parts:
        node, index = sources[number]
        whole = _whole(node)
        if index not in whole.taken:
            whole.taken.add(index)
            found[number] = whole.parts[index]
    return found
