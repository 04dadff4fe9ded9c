"""Functions of one position, under PyTorch's names."""

import builtins
import math
import operator
from collections.abc import Callable

import torch

from ._graph import FLAG, FLOAT, INTEGER, current, here
from ._value import (
    Operand,
    Value,
    arithmetic,
    as_value,
    join,
    method,
    parts_like,
    real,
    unary,
    where,
)

# Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
_ERF_SCALE = 0.3275911
_ERF_SERIES = 1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592


def _op(name: str, op: str) -> Callable[[Operand], Value]:
    def function(x: Operand) -> Value:
        return unary(op, x)

    function.__name__ = function.__qualname__ = name
    return method(function)


def _operator(name: str, apply: Callable[[Value, Operand], Value]) -> None:
    def function(x: Operand, other: Operand) -> Value:
        return apply(as_value(x), other)

    function.__name__ = name
    method(function)


_operator("add", operator.add)
_operator("sub", operator.sub)
_operator("mul", operator.mul)
_operator("div", operator.truediv)
exp2 = _op("exp2", "math.exp2")
expm1 = _op("expm1", "math.expm1")
log = _op("log", "math.log")
log2 = _op("log2", "math.log2")
log1p = _op("log1p", "math.log1p")
sin = _op("sin", "math.sin")
cos = _op("cos", "math.cos")
tanh = _op("tanh", "math.tanh")
sqrt = _op("sqrt", "math.sqrt")
rsqrt = _op("rsqrt", "math.rsqrt")
floor = _op("floor", "math.floor")
round = _op("round", "math.roundeven")


def _call(name: str, *operands: Operand) -> Value:
    """A function of the prelude."""
    return Value(current().node("call", FLOAT, [real(each, FLOAT) for each in operands], name))


@method
def exp(x: Operand) -> Value:
    x = as_value(x)
    return polar(exp(x.real), x.imag) if x.is_complex() else unary("math.exp", x)


@method
def abs(x: Operand) -> Value:
    return builtins.abs(as_value(x))


@method
def neg(x: Operand) -> Value:
    return -as_value(x)


@method
def ceil(x: Operand) -> Value:
    return -floor(neg(x))


@method
def sign(x: Operand) -> Value:
    x = as_value(x)
    return where(x > 0, 1.0, where(x < 0, -1.0, 0.0))


@method
def square(x: Operand) -> Value:
    return as_value(x) * x


@method
def reciprocal(x: Operand) -> Value:
    return 1 / as_value(x)


@method
def pow(x: Operand, exponent: Operand) -> Value:
    """`x` must be positive, unless the exponent is a whole Python number."""
    return x**exponent if isinstance(exponent, Value) else as_value(x) ** exponent


@method
def maximum(x: Operand, other: Operand) -> Value:
    return arithmetic("arith.maximumf", "arith.maxsi", x, other)


@method
def minimum(x: Operand, other: Operand) -> Value:
    return arithmetic("arith.minimumf", "arith.minsi", x, other)


@method
def clamp(x: Operand, min: "Operand | None" = None, max: "Operand | None" = None) -> Value:
    x = as_value(x) if min is None else maximum(x, min)
    return x.clone() if max is None else minimum(x, max)


@method
def clamp_min(x: Operand, min: Operand) -> Value:
    return maximum(x, min)


@method
def clamp_max(x: Operand, max: Operand) -> Value:
    return minimum(x, max)


@method
def lerp(x: Operand, end: Operand, weight: Operand) -> Value:
    return x + weight * (as_value(end) - x)


@method
def logaddexp(x: Operand, other: Operand) -> Value:
    return _call("logaddexp", x, other)


@method
def sigmoid(x: Operand) -> Value:
    return _call("sigmoid", x)


@method
def silu(x: Operand) -> Value:
    return _call("silu", x)


@method
def softplus(x: Operand) -> Value:
    return _call("softplus", x)


@method
def logsigmoid(x: Operand) -> Value:
    return -softplus(neg(x))


@method
def relu(x: Operand) -> Value:
    return where(as_value(x) <= 0, 0, x)


@method
def leaky_relu(x: Operand, negative_slope: Operand = 0.01) -> Value:
    return where(as_value(x) > 0, x, as_value(x) * negative_slope)


@method
def elu(x: Operand, alpha: Operand = 1.0) -> Value:
    return where(as_value(x) > 0, x, alpha * expm1(minimum(x, 0)))


@method
def erf(x: Operand) -> Value:
    x = as_value(x)
    side = where(x < 0, -1.0, 1.0)
    t = 1 / (1 + _ERF_SCALE * side * x)
    series = as_value(0.0)
    for coefficient in _ERF_SERIES:
        series = (series + coefficient) * t
    return side * (1 - series * exp(-x * x))


@method
def gelu(x: Operand, approximate: str = "none") -> Value:
    x = as_value(x)
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    if approximate != "none":
        raise here().error(f'approximate must be "none" or "tanh", not {approximate!r}')
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


@method
def complex(real: Operand, imag: Operand) -> Value:
    return join(real, imag)


@method
def polar(abs: Operand, angle: Operand) -> Value:
    return join(abs * cos(angle), abs * sin(angle))


@method
def conj(x: Operand) -> Value:
    x = as_value(x)
    return join(x.real, -x.imag) if x.is_complex() else x.clone()


@method
def detach(x: Operand) -> Value:
    """The same value, through which no gradient passes."""
    parts = as_value(x)._read()
    return Value(*(real(_call("detach", Value(p))) if p.kind == FLOAT else p for p in parts))


def kind_of(dtype: torch.dtype) -> tuple[str, int]:
    """The kind of node that holds a number of that type, and how many do."""
    if not isinstance(dtype, torch.dtype):
        raise here().error(f"expected a torch.dtype, not {dtype!r}")
    if dtype.is_floating_point or dtype.is_complex:
        return FLOAT, 1 + dtype.is_complex
    return FLAG if dtype is torch.bool else INTEGER, 1


@method
def to(x: Operand, dtype: torch.dtype) -> Value:
    """As a float, an integer, a bool or a complex. Nothing is rounded to fewer than 32 bits."""
    return Value(*parts_like(x, *kind_of(dtype)))


@method
def float(x: Operand) -> Value:
    return to(x, torch.float32)
