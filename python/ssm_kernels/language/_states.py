"""What passes from one step to the next. All of it is recorded as the graph's loops."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from ._graph import FLOAT, INTEGER, Loop, Node, Region, Scan, cone, current, here
from ._math import kind_of, logaddexp
from ._value import Operand, Value, as_value, method, parts_like, widest
from ._variables import Variable

_NAMES = {"f32": "floats", "i64": "integers", "i1": "bools"}


def _form(operands: Sequence[Operand], least: str = FLOAT) -> tuple[str, int]:
    """The kind and the number of the nodes that can hold any of these."""
    return widest(operands, least), max(len(as_value(each)._parts) for each in operands)


def _open(init: Operand, form: tuple[str, int], along: str, reverse: bool) -> tuple[Loop, ...]:
    """A new state, which no step changes yet."""
    graph = current()
    axis = graph.name_axis(along)
    loops = []
    for part in parts_like(init, *form):
        before = graph.fresh("state", part.kind)
        loops.append(Loop(before, before, part, axis, bool(reverse)))
    graph.states.append(tuple(loops))
    return graph.states[-1]


def _before(loops: Iterable[Loop]) -> Value:
    return Value(*(loop.before for loop in loops))


def _fit(loops: Sequence[Loop], value: Operand) -> tuple[Node, ...]:
    kind = loops[0].before.kind
    if as_value(value).is_complex() and len(loops) == 1:
        raise here().error("this state is real; give it dtype=torch.complex64")
    if widest([value], kind) != kind:
        raise here().error(f"this state holds {_NAMES[kind]}, not {_NAMES[widest([value])]}")
    return parts_like(value, kind, len(loops))


def _close(loops: Sequence[Loop], value: Operand) -> Value:
    for loop, part in zip(loops, _fit(loops, value), strict=True):
        loop.next = part
    return Value(*(loop.next for loop in loops))


class State(Value):
    """A variable that keeps its value from one step to the next."""

    def __init__(self, loops: tuple[Loop, ...]) -> None:
        super().__init__(*(loop.before for loop in loops))
        self._loops, self._place = loops, here()
        self._was_read = False
        self._variable: Variable | None = None
        self._final: Operand = self
        # This state may be about to take another's variable, as in a loop over layers.
        self._earlier = [(each, each._held()) for each in current().variables]
        current().variables.append(self)

    def _held(self) -> Any:
        return self._variable.read(self) if self._variable else self._final

    def _read(self) -> tuple[Node, ...]:
        # `S = a * S` reads the state while the variable still holds it.
        if not self._was_read:
            self._was_read, self._variable = True, Variable.find(self)
            for other, held in self._earlier:
                if self._variable and other._variable and self._variable.is_same(other._variable):
                    other._variable, other._final = None, held
        return super()._read()

    def finish(self) -> None:
        """The next state is what its variable holds when the function returns."""
        if not self._was_read:
            current().states.remove(self._loops)
            return
        current().place = self._place
        _close(self._loops, self._held())
        if all(loop.next is loop.before for loop in self._loops):
            raise self._place.error(
                "no step changes this state; update it with +=, *= or [...] =, or assign to"
                " its variable"
            )

    def copy_(self, value: Operand) -> "State":
        """Replaces the state's value."""
        self._read()
        names = self._variable.list_names(self) if self._variable else []
        if len(names) > 1:
            raise here().error(
                f"this would change both '{names[0]}' and '{names[1]}', which are one state; to"
                " keep the old value, copy it with .clone()"
            )
        self._parts = _fit(self._loops, value)
        return self

    def __setitem__(self, index: object, value: Operand) -> None:
        if index is not ...:
            raise here().error("a state is replaced whole; to keep a part, use sl.where")
        self.copy_(value)

    def add_(self, other: Operand) -> "State":
        return self.copy_(self + other)

    def sub_(self, other: Operand) -> "State":
        return self.copy_(self - other)

    def mul_(self, other: Operand) -> "State":
        return self.copy_(self * other)

    def div_(self, other: Operand) -> "State":
        return self.copy_(self / other)

    __iadd__, __isub__, __imul__, __itruediv__ = add_, sub_, mul_, div_


def state(
    axes: str = "",
    *,
    along: str,
    init: "Operand | None" = None,
    reverse: bool = False,
    dtype: torch.dtype | None = None,
) -> Any:
    """A state with these axes of its own, as the step before left it: at first `init`, or zero.

    The function is the body of a loop along `along`. What the state's variable holds at its end
    is what the next step gets. The state also has any other axes that its updates have.
    """
    init = 0 if init is None else init
    form = _form([init]) if dtype is None else kind_of(dtype)
    declared = current().name_axes(axes)
    loops = _open(init, form, along, reverse)
    if loops[0].axis in declared:
        raise here().error(f"a state runs along '{loops[0].axis}', so that is not one of its axes")
    for loop in loops:
        loop.declared = declared
    return State(loops)


def recurrence(
    a: Operand, x: Operand, *, along: str, init: "Operand | None" = None, reverse: bool = False
) -> Value:
    """Every state of `h = a * h + x`, from `init` or zero."""
    init = 0 if init is None else init
    loops = _open(init, _form([a, x, init]), along, reverse)
    return _close(loops, a * _before(loops) + x)


def scan(
    combine: Callable[[Any, Any], Any],
    x: Any,
    *,
    along: str,
    identity: Any,
    init: Any = None,
    reverse: bool = False,
) -> Any:
    """Every prefix of `x`, a value or a tuple, under the associative `combine(earlier, later)`.

    `identity` has a number for each element. The scan starts from `init`, or from that.
    """
    graph, is_tuple = current(), isinstance(x, (tuple, list))

    def spread(what: str, given: Any) -> list[Value]:
        if is_tuple and not (isinstance(given, (tuple, list)) and len(given) == len(x)):
            raise here().error(f"{what} must be a tuple of {len(x)}, as the input is")
        return [as_value(each) for each in (given if is_tuple else [given])]

    def apply(earlier: list[Value], later: list[Value]) -> list[Value]:
        pair = (tuple(earlier), tuple(later)) if is_tuple else (earlier[0], later[0])
        return spread("what the combiner returns", combine(*pair))

    inputs, identities = spread("the input", x), spread("the identity", identity)
    inits = identities if init is None else spread("the init", init)
    forms = [_form(each, INTEGER) for each in zip(inputs, identities, inits, strict=True)]

    def flatten(values: Sequence[Value]) -> tuple[Node, ...]:
        return tuple(
            part
            for each, form in zip(values, forms, strict=True)
            for part in parts_like(each, *form)
        )

    earlier, later = (
        [Value(*(graph.fresh("parameter", kind) for _ in range(count))) for kind, count in forms]
        for _ in range(2)
    )
    combiner = Region(flatten(earlier) + flatten(later), flatten(apply(earlier, later)))
    if any(node.op != "constant" for node in flatten(identities)):
        raise here().error("the identity must be made of Python numbers")
    for node in cone(combiner.results):
        is_leaf = not node.operands and node.op != "constant"
        if node.op in ("reduce", "take") or (is_leaf and node not in combiner.parameters):
            raise here().error(
                "a combiner may only do arithmetic on its two arguments; put other values in the"
                " tuple, or use sl.state"
            )

    states = [_open(first, form, along, reverse) for first, form in zip(inits, forms, strict=True)]
    loops = [loop for each in states for loop in each]
    whole = Scan(loops, list(flatten(inputs)), flatten(identities), combiner)
    arguments = [*(loop.before for loop in loops), *whole.inputs]
    step = graph.rewrite(combiner.results, dict(zip(combiner.parameters, arguments, strict=True)))
    for loop, result in zip(loops, combiner.results, strict=True):
        loop.next, loop.scan = step[result], whole
    results = [Value(*(loop.next for loop in each)) for each in states]
    return tuple(results) if is_tuple else results[0]


@method
def cumsum(x: Operand, dim: str, *, reverse: bool = False) -> Value:
    total: Value = scan(lambda a, b: a + b, x, along=dim, identity=0, reverse=reverse)
    return total


@method
def cumprod(x: Operand, dim: str, *, reverse: bool = False) -> Value:
    product: Value = scan(lambda a, b: a * b, x, along=dim, identity=1, reverse=reverse)
    return product


@method
def logcumsumexp(x: Operand, dim: str, *, reverse: bool = False) -> Value:
    total: Value = scan(logaddexp, x, along=dim, identity=-torch.inf, reverse=reverse)
    return total


@method
def shift(x: Operand, steps: int = 1, *, along: str, fill: Operand = 0) -> Value:
    """`x` as it was so many steps ago, or will be if `steps` is negative; past the ends, `fill`."""
    if not isinstance(steps, int):
        raise here().error("the steps must be a Python integer; x.take(t=...) takes any position")
    graph, form = current(), _form([x, fill], widest([x]))
    value, fills = Value(*parts_like(x, *form)), parts_like(fill, *form)
    for _ in range(abs(steps)):
        # The taps of a convolution share their states.
        key = value._parts, fills, along, steps < 0
        if key not in graph.delays:
            graph.delays[key] = _open(fill, form, along, steps < 0)
            _close(graph.delays[key], value)
        value = _before(graph.delays[key])
    return value


@method
def last(x: Operand, along: str | None = None) -> Value:
    """`x` at the final step. For an updated state, that is what the next call would start from."""
    graph = current()
    axis = None if along is None else graph.name_axis(along)
    return Value(*(graph.node("last", part.kind, [part], axis) for part in as_value(x)._read()))
