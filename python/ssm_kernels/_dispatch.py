"""Whether a call may go around PyTorch's dispatcher, which is slow.

It lists what is harmless, so a tracer or a kind of tensor that is unknown here gets the operator.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    DispatchKey,
    DispatchKeySet,
    _dispatch_keys,
    _dispatch_tls_local_include_set,
    _is_torch_function_mode_enabled,
)
from torch.autograd import forward_ad
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext


def _all_but(names: str) -> int:
    bits = 0
    for name in names.split():
        bits |= DispatchKeySet(getattr(DispatchKey, name)).raw_repr()
    return ~bits


_WATCHERS = _all_but("BackendSelect ADInplaceOrView")
_SPECIAL = _all_but("CPU CUDA AutogradCPU AutogradCUDA AutocastCPU AutocastCUDA ADInplaceOrView")
PLAIN = (Tensor, torch.nn.Parameter)


def is_watched() -> bool:
    """Whether a tracer, a mode or a transform is active on this thread."""
    if _dispatch_tls_local_include_set().raw_repr() & _WATCHERS:
        return True
    # `torch.set_default_device` is a mode too, but it only concerns factories.
    return _is_torch_function_mode_enabled() and any(
        type(mode) is not DeviceContext
        for mode in _get_current_function_mode_stack()  # type: ignore[no-untyped-call]
    )


def is_plain(values: Mapping[Any, object], *, refuse_gradients: bool = False) -> bool:
    """Whether nothing watches the call, and each tensor is just what its memory holds."""
    if torch.compiler.is_compiling() or is_watched():
        return False
    for value in values.values():
        if (
            value is not None
            and isinstance(value, Tensor)
            and (
                type(value) not in PLAIN
                or (refuse_gradients and value.requires_grad)
                or _dispatch_keys(value).raw_repr() & _SPECIAL
            )
        ):
            return False
    return True


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def can_launch(values: Mapping[str, object]) -> bool:
    """Whether the call is plain, and autograd has nothing to record in either mode."""
    return is_plain(values, refuse_gradients=torch.is_grad_enabled()) and not in_forward_mode()


def is_transformed() -> bool:
    """Whether `torch.func` is at work in eager mode, with transforms that a Function can serve."""
    if torch.compiler.is_compiling() or not torch._C._are_functorch_transforms_active():
        return False
    kinds = [each.key() for each in torch._C._functorch.get_interpreter_stack()]
    return torch._C._functorch.TransformType.Functionalize not in kinds


def refuse_tangents(kernel: str, values: Mapping[str, object]) -> None:
    """A launch would drop them silently."""
    if not in_forward_mode():
        return
    for name, value in values.items():
        if not isinstance(value, Tensor):
            continue
        if torch._C._functorch.is_batchedtensor(value):  # It hides whether it has one.
            raise NotImplementedError(f"{kernel} has no forward-mode derivative")
        if torch._unpack_dual(value, forward_ad._current_level).tangent is not None:
            raise NotImplementedError(
                f"'{name}' has a tangent, but {kernel} has no forward-mode derivative"
            )
