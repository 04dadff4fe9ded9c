"""The stand-alone scans."""

from torch import Tensor

from .. import _functions


def _check_length(T_s: int, sequence: Tensor) -> None:
    if T_s != sequence.shape[1]:
        raise ValueError(f"'T_s' is {T_s}, but the sequences have {sequence.shape[1]} steps")


def pscan(A_in: Tensor, X_in: Tensor) -> Tensor:
    """`linear_scan` on [b, t, h, n]."""
    if A_in.shape != X_in.shape:
        raise ValueError(f"the gates are {list(A_in.shape)}, but the inputs {list(X_in.shape)}")
    return _functions.linear_scan(A_in.flatten(2), X_in.flatten(2)).view(X_in.shape)


def triton_ssm_scan(a_vec: Tensor, b_vec: Tensor, T_s: int, use_triton: bool = True) -> Tensor:
    """As `pscan`. `use_triton` chose between two ways to get the same result."""
    _check_length(T_s, a_vec)
    return pscan(a_vec, b_vec)


def fused_ssm_scan(u: Tensor, dt: Tensor, A: Tensor, B: Tensor, T_s: int) -> Tensor:
    """`selective_states`."""
    _check_length(T_s, u)
    return _functions.selective_states(u, dt, A, B)
