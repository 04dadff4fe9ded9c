"""The linear recurrent unit, whose input and state are complex."""

from typing import Annotated

from ssm_kernels import language as sl

Channels = Annotated[sl.Value, "c"]


@sl.kernel
def lru(x: Annotated[sl.Value, "b t c"], nu: Channels, theta: Channels):
    modulus = sl.exp(-sl.exp(nu))
    eigenvalue = sl.polar(modulus, sl.exp(theta))
    return sl.recurrence(eigenvalue, sl.sqrt(1 - modulus**2) * x, along="t")
