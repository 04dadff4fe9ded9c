"""`Value`, and its operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from numbers import Complex, Integral, Real
from typing import Any, NoReturn, TypeAlias, TypeVar

import torch

from ._graph import FLAG, FLOAT, INTEGER, Node, current, here

Operand: TypeAlias = "Value | complex"
_Function = TypeVar("_Function", bound=Callable[..., Any])
_RANKS = FLAG, INTEGER, FLOAT
_FUNCTIONS: dict[str, Callable[..., Any]] = {}
_MOST_FACTORS = 64


def method(function: _Function) -> _Function:
    """Makes a function a method of `Value` too, and what PyTorch's of that name does to one."""
    _FUNCTIONS[function.__name__] = function
    return function


class Value:
    """A number at each position of some named axes: a float, an integer, a bool or a complex.

    Arithmetic lines its operands up by the names of their axes, so nothing is ever reshaped.
    """

    __array_ufunc__ = None  # NumPy's scalars then leave an operator to this class.

    def __init__(self, *parts: Node) -> None:
        self._graph, self._parts = current(), parts

    def _read(self) -> tuple[Node, ...]:
        """The real part, and any imaginary one."""
        if self._graph is not current():
            raise here().error("this value is left over from another call or another kernel")
        return self._parts

    def __repr__(self) -> str:
        return f"<sl.Value of {'complex' if len(self._parts) > 1 else self._parts[0].kind}>"

    @property
    def real(self) -> Value:
        return Value(self._read()[0])

    @property
    def imag(self) -> Value:
        return Value(self._read()[1]) if self.is_complex() else as_value(0.0)

    def is_complex(self) -> bool:
        return len(self._parts) > 1

    def clone(self) -> Value:
        """The value as it is now, which a later update of a state does not change."""
        return Value(*self._read())

    def __getattr__(self, name: str) -> Any:
        if name in _FUNCTIONS:
            return _FUNCTIONS[name].__get__(self)
        if name in ("shape", "size", "unsqueeze", "squeeze", "view", "reshape", "transpose", "T"):
            raise here().error(
                f"a value has no '{name}': its axes have names, by which operands line up;"
                ' sl.extent("n") gives a size'
            )
        raise AttributeError(f"an sl.Value has no '{name}'; it has {', '.join(sorted(_FUNCTIONS))}")

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = function.__name__.replace("log_sigmoid", "logsigmoid"), dict(kwargs or {})
        for each in (*args, *kwargs.values()):
            if isinstance(each, torch.Tensor):
                as_value(each)  # type: ignore[arg-type]
        if name not in _FUNCTIONS:
            raise here().error(f"PyTorch's '{name}' has no counterpart in ssm_kernels.language")
        if not kwargs.get("inplace"):
            kwargs.pop("inplace", None)
        return _FUNCTIONS[name](*args, **kwargs)

    def __bool__(self) -> NoReturn:
        raise here().error(
            "Python cannot branch on a value that only the GPU knows; use sl.where, sl.maximum,"
            " & or |, or make it a bool parameter"
        )

    def __float__(self) -> NoReturn:
        raise here().error(
            "Python needs a number here, but only the GPU knows this value; use the functions of"
            " ssm_kernels.language, or make it an int parameter"
        )

    __index__ = __float__

    def __getitem__(self, index: object) -> NoReturn:
        raise here().error(
            "a value has no order of axes to index; operands line up by name, and x.take(n=0)"
            " picks a position"
        )

    def __matmul__(self, other: object) -> NoReturn:
        raise here().error('@ does not say which axis it sums over; write (a * b).sum("n")')

    def __neg__(self) -> Value:
        if _kind(self) != FLOAT:
            return 0 - self
        return Value(*(current().node("arith.negf", FLOAT, [each]) for each in self._read()))

    def __pos__(self) -> Value:
        return self.clone()

    def __abs__(self) -> Value:
        if self.is_complex():
            return unary("math.sqrt", self.real * self.real + self.imag * self.imag)
        return unary("math.absf", self) if _kind(self) == FLOAT else where(self < 0, -self, self)

    def __add__(self, other: Operand) -> Value:
        return _add("add", self, as_value(other))

    def __radd__(self, other: Operand) -> Value:
        return as_value(other) + self

    def __sub__(self, other: Operand) -> Value:
        return _add("sub", self, as_value(other))

    def __rsub__(self, other: Operand) -> Value:
        return as_value(other) - self

    def __mul__(self, other: Operand) -> Value:
        a, b = self, as_value(other)
        if a.is_complex() and b.is_complex():
            return join(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)
        if a.is_complex() or b.is_complex():
            a, b = (a, b) if a.is_complex() else (b, a)
            return join(a.real * b, a.imag * b)
        return arithmetic("arith.mulf", "arith.muli", a, b)

    def __rmul__(self, other: Operand) -> Value:
        return as_value(other) * self

    def __truediv__(self, other: Operand) -> Value:
        b = as_value(other)
        if b.is_complex():
            return self * join(b.real, -b.imag) / (b.real * b.real + b.imag * b.imag)
        if self.is_complex():
            return join(self.real / b, self.imag / b)
        return Value(current().node("arith.divf", FLOAT, [real(self, FLOAT), real(b, FLOAT)]))

    def __rtruediv__(self, other: Operand) -> Value:
        return as_value(other) / self

    def __mod__(self, other: Operand) -> Value:
        b = as_value(other)
        if widest([self, b]) == FLOAT:
            return self - self // b * b
        rest = arithmetic("", "arith.remsi", self, b)
        return where((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest)

    def __rmod__(self, other: Operand) -> Value:
        return as_value(other) % self

    def __floordiv__(self, other: Operand) -> Value:
        if widest([self, other]) == FLOAT:
            return unary("math.floor", self / other)
        return arithmetic("", "arith.divsi", self - self % other, other)

    def __rfloordiv__(self, other: Operand) -> Value:
        return as_value(other) // self

    def __pow__(self, power: Operand) -> Value:
        if isinstance(power, (int, float)) and abs(power) == 0.5:
            return unary("math.sqrt" if power > 0 else "math.rsqrt", self)
        if isinstance(power, (int, float)) and abs(power) <= _MOST_FACTORS and power % 1 == 0:
            if power <= 0:
                return 1 / self**-power if power else as_value(1.0)
            half = self ** (power // 2)
            return self.clone() if power == 1 else half * half * self if power % 2 else half * half
        result: Value = (power * unary("math.log", self)).exp()
        return result

    def __rpow__(self, base: Operand) -> Value:
        if isinstance(base, (int, float)) and base > 0:
            result: Value = (self * math.log(base)).exp()
            return result
        return as_value(base) ** self

    def __lt__(self, other: Operand) -> Value:
        return _compare("olt", "slt", self, other)

    def __le__(self, other: Operand) -> Value:
        return _compare("ole", "sle", self, other)

    def __gt__(self, other: Operand) -> Value:
        return _compare("ogt", "sgt", self, other)

    def __ge__(self, other: Operand) -> Value:
        return _compare("oge", "sge", self, other)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return _compare("oeq", "eq", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return _compare("une", "ne", self, other)

    __hash__ = object.__hash__

    def __and__(self, other: Operand) -> Value:
        return _bitwise("arith.andi", self, other)

    def __or__(self, other: Operand) -> Value:
        return _bitwise("arith.ori", self, other)

    def __xor__(self, other: Operand) -> Value:
        return _bitwise("arith.xori", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> Value:
        return self ^ (True if _kind(self) == FLAG else -1)


def as_value(operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    graph = current()
    number: Any = operand
    if isinstance(number, Integral):
        return Value(graph.constant(int(number), FLAG if isinstance(number, bool) else INTEGER))
    if isinstance(number, Real):
        return Value(graph.constant(float(number)))
    if isinstance(number, Complex):
        return Value(graph.constant(float(number.real)), graph.constant(float(number.imag)))
    if isinstance(number, torch.Tensor):
        raise here().error("a tensor must come in as a parameter, so that its axes have names")
    raise here().error(f"expected a value or a number, not {type(operand).__name__}")


def _kind(operand: Operand) -> str:
    return as_value(operand)._parts[0].kind


def widest(operands: Iterable[Operand], least: str = FLAG) -> str:
    return max([least, *map(_kind, operands)], key=_RANKS.index)


def convert(node: Node, kind: str) -> Node:
    graph = current()
    if node.kind == kind:
        return node
    if node.op == "constant" and _RANKS.index(node.kind) < _RANKS.index(kind):
        return graph.constant(node.detail, kind)
    if kind == FLAG:
        return real(Value(node) != 0)
    op = {
        (FLAG, INTEGER): "arith.extui",
        (FLAG, FLOAT): "arith.uitofp",
        (INTEGER, FLOAT): "arith.sitofp",
        (FLOAT, INTEGER): "arith.fptosi",
    }[node.kind, kind]
    return graph.node("cast", kind, [node], op)


def real(operand: Operand, kind: str | None = None) -> Node:
    """The node of a value that must not be complex."""
    node, *imaginary = as_value(operand)._read()
    if imaginary:
        raise here().error("this needs a real value, not a complex one")
    return convert(node, kind or node.kind)


def parts_like(operand: Operand, kind: str, count: int) -> tuple[Node, ...]:
    """The nodes of a value as one of that kind, and as a complex one if `count` is 2."""
    value = as_value(operand)
    return (real(value, kind),) if count == 1 else join(value.real, value.imag)._parts


def join(real_part: Operand, imaginary_part: Operand) -> Value:
    return Value(real(real_part, FLOAT), real(imaginary_part, FLOAT))


def unary(op: str, x: Operand) -> Value:
    return Value(current().node(op, FLOAT, [real(x, FLOAT)]))


def arithmetic(on_floats: str, on_integers: str, a: Operand, b: Operand) -> Value:
    kind = widest([a, b], INTEGER)
    op = on_floats if kind == FLOAT else on_integers
    return Value(current().node(op, kind, [real(a, kind), real(b, kind)]))


def _add(op: str, a: Value, b: Value) -> Value:
    if not (a.is_complex() or b.is_complex()):
        return arithmetic(f"arith.{op}f", f"arith.{op}i", a, b)
    return join(_add(op, a.real, b.real), _add(op, a.imag, b.imag) if b.is_complex() else a.imag)


def _compare(on_floats: str, on_integers: str, a: Operand, b: Operand) -> Value:
    kind = widest([a, b], INTEGER)
    op = f"arith.cmpf {on_floats}," if kind == FLOAT else f"arith.cmpi {on_integers},"
    return Value(current().node("compare", FLAG, [real(a, kind), real(b, kind)], op))


def _bitwise(op: str, a: Operand, b: Operand) -> Value:
    kind = widest([a, b])
    if kind == FLOAT:
        raise here().error("&, |, ^ and ~ need bools or integers; put each comparison in brackets")
    return Value(current().node(op, kind, [real(a, kind), real(b, kind)]))


@method
def where(condition: Operand, x: Operand, other: Operand) -> Value:
    """`x` where the condition holds, and `other` elsewhere."""
    kind, count = widest([x, other]), max(len(as_value(each)._parts) for each in (x, other))
    flag = real(condition, FLAG)
    pairs = zip(parts_like(x, kind, count), parts_like(other, kind, count), strict=True)
    return Value(*(current().node("arith.select", kind, [flag, *pair]) for pair in pairs))
