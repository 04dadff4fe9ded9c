"""Functions that combine or pick the positions of an axis, with no state."""

from ._graph import FLOAT, INTEGER, current, here
from ._math import detach, exp, log, maximum, rsqrt
from ._value import Operand, Value, as_value, convert, method, parts_like, real, widest


def index(axis: str) -> Value:
    """The position along an axis, as an integer. Each packed sequence starts at 0."""
    graph = current()
    return Value(graph.node("index", INTEGER, (), _one_axis(axis)))


def extent(axis: str) -> Value:
    """The size of an axis, as an integer."""
    return Value(current().node("extent", INTEGER, (), _one_axis(axis)))


def _one_axis(name: str) -> str:
    graph = current()
    return name if isinstance(name, str) and name in graph.factors else graph.name_axis(name)


def _reduce(kind: str, x: Operand, dim: str) -> Value:
    graph = current()
    axes = graph.name_axes(dim)
    if not axes:
        raise here().error('name the axes to reduce over, as in x.sum("n")')
    parts = as_value(x)._read() if kind == "add" else [real(x)]
    return Value(*(graph.node("reduce", FLOAT, [convert(p, FLOAT)], (kind, axes)) for p in parts))


@method
def sum(x: Operand, dim: str = "") -> Value:
    """The sum over one axis or several, as in `x.sum("n p")`."""
    return _reduce("add", x, dim)


@method
def amax(x: Operand, dim: str = "") -> Value:
    return _reduce("max", x, dim)


@method
def amin(x: Operand, dim: str = "") -> Value:
    return _reduce("min", x, dim)


@method
def mean(x: Operand, dim: str = "") -> Value:
    total = sum(x, dim)
    for axis in current().name_axes(dim):
        total = total / extent(axis)
    return total


@method
def logsumexp(x: Operand, dim: str) -> Value:
    # A finite shift keeps a row of minus infinities from giving NaN.
    top = maximum(amax(detach(x), dim), -3e38)
    return top + log(sum(exp(x - top), dim))


@method
def softmax(x: Operand, dim: str) -> Value:
    weights = exp(x - amax(detach(x), dim))
    return weights / sum(weights, dim)


@method
def normalize(x: Operand, dim: str, eps: Operand = 1e-12) -> Value:
    """`x` over its length along `dim`, or over `eps` if that is larger."""
    return x * rsqrt(maximum(sum(as_value(x) * x, dim), eps * eps))


@method
def rms_norm(x: Operand, dim: str, eps: Operand = 1e-6) -> Value:
    return x * rsqrt(mean(as_value(x) * x, dim) + eps)


@method
def take(x: Operand, /, fill: Operand = 0, **positions: Operand) -> Value:
    """`x` at other positions, as in `x.take(n=0)`; `fill` where one is out of bounds."""
    graph = current()
    kind, count = widest([x, fill]), max(len(as_value(each)._parts) for each in (x, fill))
    parts, fills = parts_like(x, kind, count), parts_like(fill, kind, count)
    for name, position in positions.items():
        if widest([position]) == FLOAT:
            raise here().error(f"the position along '{name}' must be an integer")
        axis, at = graph.name_axis(name), real(position, INTEGER)
        if at.op == "constant" and at.detail < 0:
            at = real(extent(axis) + position)
        parts = tuple(
            graph.node("take", kind, [part, at, other], axis)
            for part, other in zip(parts, fills, strict=True)
        )
    return Value(*parts)


@method
def rename(x: Operand, /, **names: str) -> Value:
    """`x` with its axes under other names, as `h.rename(n="m")` is for a product with a matrix."""
    graph = current()
    if not names.keys().isdisjoint(names.values()):
        raise here().error("a new name cannot be an old one too; rename one axis at a time")
    for old, new in names.items():
        old = graph.name_axis(old)
        if new not in graph.axes and new.isidentifier():
            graph.axes.append(new)
            graph.twins[new] = graph.twins.get(old, old)
        x = take(x, **{old: index(new)})
    return as_value(x)
