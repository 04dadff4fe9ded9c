"""Faults in a drop-in's arguments, named in the caller's terms."""

from torch import Tensor


def check_ranks(forms: str, **tensors: object) -> None:
    """Names a wrong rank in the caller's terms, before any view is taken of the tensor."""
    ranks = [form.count(",") + 1 for form in forms.split("]")[:-1]]
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"'{name}' must be a tensor, not {type(tensor).__name__}")
        if tensor.dim() not in ranks:
            raise ValueError(f"'{name}' has rank {tensor.dim()}; expected {forms}")
