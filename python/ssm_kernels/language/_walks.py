"""Closes the graph's loops with the dialect's walks, choosing the most parallel that fits.

| A group of states whose steps depend on each other | Becomes |
| does not depend on itself                          | a take at the step before |
| is linear, over (+, *), (max, +) or the like       | a recurrence or a scan |
| came from `scan`                                   | that scan |
| anything else                                      | a carry of single steps |
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ._across import extent, index, take
from ._axes import Axes
from ._graph import FLOAT, Graph, Loop, Node, Region, Scan, Walk, cone, dependents
from ._math import logaddexp, maximum, minimum
from ._value import Value, as_value, join, real, where

_Binary = Callable[[Value, Value], Value]
# For each state its coefficient, and under None what is added. An absent one is zero.
_Linear = dict[Node | None, Value]


class Result(NamedTuple):
    """The detail of a `result` node."""

    number: int
    is_last: bool


@dataclass(frozen=True)
class _Semiring:
    plus: _Binary
    times: _Binary
    zero: float
    one: float
    plus_op: str
    times_op: str
    over_op: str
    over: _Binary


_REALS = _Semiring(
    operator.add, operator.mul, 0.0, 1.0, "arith.addf", "arith.mulf", "arith.divf", operator.truediv
)
_SEMIRINGS = (
    _REALS,
    *(
        _Semiring(plus, operator.add, zero, 0.0, op, "arith.addf", "arith.subf", operator.sub)
        for plus, zero, op in [
            (maximum, -math.inf, "arith.maximumf"),
            (minimum, math.inf, "arith.minimumf"),
            (logaddexp, -math.inf, "logaddexp"),
        ]
    ),
)


def _linearize(body: Sequence[Node], ring: _Semiring) -> dict[Node, _Linear] | None:
    """Each node that depends on the states as a linear function of them, if all are."""
    forms: dict[Node, _Linear] = {}
    one = as_value(ring.one)

    def form(node: Node) -> _Linear:
        is_zero = node.op == "constant" and node.detail == ring.zero
        return forms.get(node) or ({} if is_zero else {None: Value(node)})

    def add(first: _Linear, second: _Linear) -> _Linear:
        shared = {key: ring.plus(first[key], second[key]) for key in first if key in second}
        return {**first, **second, **shared}

    def negate(terms: _Linear) -> _Linear:
        return {key: -each for key, each in terms.items()}

    for node in body:
        op, operands = node.detail if node.op == "call" else node.op, node.operands
        fixed = [each for each in operands if each not in forms]
        if op == "state":
            forms[node] = {node: one}
        elif op == ring.plus_op:
            forms[node] = add(*map(form, operands))
        elif op == ring.times_op and fixed:
            factor, terms = Value(fixed[0]), forms[operands[operands[0] is fixed[0]]]
            forms[node] = {
                key: factor if each is one else ring.times(each, factor)
                for key, each in terms.items()
            }
        elif op == ring.over_op and operands[1] in fixed:
            divisor = Value(operands[1])
            forms[node] = {key: ring.over(each, divisor) for key, each in form(operands[0]).items()}
        elif op == "arith.select" and operands[0] in fixed:
            flag, first, second = Value(operands[0]), form(operands[1]), form(operands[2])
            forms[node] = {
                key: where(flag, first.get(key, ring.zero), second.get(key, ring.zero))
                for key in {**first, **second}
            }
        elif op == "arith.subf" and ring is _REALS:
            forms[node] = add(form(operands[0]), negate(form(operands[1])))
        elif op == "arith.negf" and ring is _REALS:
            forms[node] = negate(form(operands[0]))
        else:
            return None
    return forms


class Walks:
    """Rewrites `roots` so that they refer to no state."""

    def __init__(self, graph: Graph, roots: Sequence[Node], time: str | None) -> None:
        self._graph, self._time = graph, time
        self.roots, self._open = list(roots), graph.loops
        self._delays: dict[Node, tuple[Node, int]] = {}

    def close(self, *, in_order: bool = False, single_step: bool = False) -> list[Node]:
        """With `in_order`, time is one carry. With `single_step`, there is no axis for it."""
        while self._open:
            # Time comes last, so that a step may hold a scan along another axis.
            first = min(self._open, key=lambda loop: loop.axis == self._time)
            self._graph.place = first.before.place
            if first.axis == self._time and (in_order or single_step):
                loops = list(self._open)
                (self._skip if single_step else self._carry)(loops)
            else:
                self._close_group(self._find_group(first))
        for node in cone(self.roots):
            if node.op == "last":
                self._take_last(node, single_step)
                return self.close(single_step=single_step)
        return self.roots

    def _uses(self, loop: Loop) -> list[Loop]:
        used = set(cone([loop.next]))
        return [each for each in self._open if each.axis == loop.axis and each.before in used]

    def _reach(self, loop: Loop) -> set[Loop]:
        found: set[Loop] = set()
        pending = self._uses(loop)
        while pending:
            if (each := pending.pop()) not in found:
                found.add(each)
                pending += self._uses(each)
        return found

    def _find_group(self, loop: Loop) -> list[Loop]:
        """The loops that cannot be walked without `loop`, nor it without them."""
        seeds = loop.scan.loops if loop.scan else [loop]
        seeds = [each for each in seeds if each in self._open]
        reached = set[Loop]().union(*map(self._reach, seeds))
        return [
            each
            for each in self._open
            if each in seeds or (each in reached and not self._reach(each).isdisjoint(seeds))
        ]

    def _all_roots(self, but: Sequence[Loop] = ()) -> list[Node]:
        roots = list(self.roots)
        for loop in self._open:
            if loop not in but:
                roots += [loop.next, loop.init, *(loop.scan.inputs if loop.scan else [])]
        return roots

    def _substitute(self, replacements: Mapping[Node, Node]) -> None:
        done = self._graph.rewrite(self._all_roots(), replacements)
        self.roots = [done[each] for each in self.roots]
        for loop in self._open:
            loop.next, loop.init = done[loop.next], done[loop.init]
        for scan in {loop.scan for loop in self._open if loop.scan}:
            scan.inputs = [done[each] for each in scan.inputs]

    def _finish(
        self, loops: Sequence[Loop], values: Mapping[Node, Node], lasts: Sequence[Node]
    ) -> None:
        finals = {loop.next: last for loop, last in zip(loops, lasts, strict=True)}
        ends = {
            node: finals[node.operands[0]]
            for node in cone(self._all_roots())
            if node.op == "last"
            and node.operands[0] in finals
            and node.detail in (None, loops[0].axis)
        }
        for loop, last in zip(loops, lasts, strict=True):
            ends[self._graph.node("final", last.kind, [loop.before])] = last
        self._open = [loop for loop in self._open if loop not in loops]
        self._substitute({**values, **ends})

    def _body(self, loops: Sequence[Loop]) -> list[Node]:
        """What a step computes from the states on its way to the next ones."""
        states = [loop.before for loop in loops]
        nodes = cone([*states, *(loop.next for loop in loops)])
        inside = dependents(nodes, states)
        # A walk along another axis keeps all of its results with it.
        results = [
            n for n in cone(self._all_roots()) if n.op == "result" and n.operands[0] in inside
        ]
        return sorted(inside.union(results), key=lambda node: node.number)

    def _used_outside(self, loops: Sequence[Loop], body: Sequence[Node]) -> list[Node]:
        inside, nexts = set(body), [loop.next for loop in loops]
        roots = self._all_roots(but=loops)
        used = set(roots)
        for node in cone(roots, stop=inside.__contains__):
            is_last = node.op == "last" and node.detail in (None, loops[0].axis)
            if node.op != "final" and not (is_last and node.operands[0] in nexts):
                used.update(node.operands)
        return [node for node in body if node in used]

    def _close_group(self, loops: list[Loop]) -> None:
        first, body = loops[0], self._body(loops)
        self._check(loops, body)
        scan = first.scan
        if scan and scan.loops == loops:
            if dependents(cone(scan.inputs), body).isdisjoint(scan.inputs):
                return self._scan(loops, body, scan, [loop.init for loop in loops])
        elif len(loops) == 1 and first.next not in body:
            return self._delay(first)
        elif len(loops) <= 2 and all(loop.next in body for loop in loops):
            for ring in _SEMIRINGS if len(loops) == 1 else [_REALS]:
                if first.before.kind == FLOAT and (forms := _linearize(body, ring)):
                    return self._linear(loops, body, ring, [forms[each.next] for each in loops])
        return self._carry(loops)

    def _check(self, loops: Sequence[Loop], body: Sequence[Node]) -> None:
        first, states = loops[0], [loop.before for loop in loops]
        for loop in loops:
            if loop.reverse != first.reverse:
                raise loop.before.place.error(
                    "states that depend on each other must run in the same direction"
                )
            if not set(cone([loop.init])).isdisjoint(states):
                raise loop.before.place.error("the init depends on the state itself")
        for node in body:
            crossed = node.detail[1] if node.op == "reduce" else [node.detail] * (node.op == "take")
            if node.op == "last" or first.axis in crossed:
                raise node.place.error(
                    f"a step cannot depend on its own state at other positions of '{first.axis}';"
                    " sl.shift gives earlier ones"
                )

    def _results(
        self, op: str, operands: Sequence[Node], walk: Walk, kinds: Sequence[str]
    ) -> tuple[list[Node], list[Node]]:
        """A walk's results at each step, of these kinds, and its last states."""
        node = self._graph.node(op, FLOAT, operands, walk)
        every = [*kinds, *(each.kind for each in operands[-walk.states :])]
        results = [
            self._graph.node("result", kind, [node], Result(number, number >= len(kinds)))
            for number, kind in enumerate(every)
        ]
        return results[: len(kinds)], results[len(kinds) :]

    def _skip(self, loops: Sequence[Loop]) -> None:
        starts = {loop.before: loop.init for loop in loops}
        done = self._graph.rewrite([loop.next for loop in loops], starts)
        self._finish(loops, starts, [done[loop.next] for loop in loops])

    def _delay(self, loop: Loop) -> None:
        now, fill = index(loop.axis), Value(loop.init)
        source, steps = loop.next, -1 if loop.reverse else 1
        # Several delays in a row are one take, which the compiler makes a window of.
        if source in self._delays and loop.init.op == "constant":
            inner, more = self._delays[source]
            if (source.detail, source.operands[2]) == (loop.axis, loop.init) and more * steps > 0:
                source, steps = inner, steps + more
        before = real(take(Value(source), fill, **{loop.axis: now - steps}))
        self._delays[before] = source, steps
        end = as_value(0) if loop.reverse else extent(loop.axis) - 1
        last = real(take(Value(loop.next), fill, **{loop.axis: end}))
        self._finish([loop], {loop.before: before}, [last])

    def _scan(self, loops: list[Loop], body: list[Node], scan: Scan, inits: list[Node]) -> None:
        """The loops' states are the last of the scan's tuple."""
        nexts, count = [loop.next for loop in loops], len(loops)
        exclusive = not set(self._used_outside(loops, body)) <= set(nexts)
        first = loops[0]
        walk = Walk(first.axis, first.reverse, len(inits), scan.combiner, scan.identity, exclusive)
        kinds = [each.kind for each in inits]
        prefixes, lasts = self._results("scan", [*scan.inputs, *inits], walk, kinds)
        replaced = [loop.before for loop in loops] if exclusive else nexts
        self._finish(loops, dict(zip(replaced, prefixes[-count:], strict=True)), lasts[-count:])

    def _linear(
        self, loops: list[Loop], body: list[Node], ring: _Semiring, forms: list[_Linear]
    ) -> None:
        first, size = loops[0], len(loops)
        matrix = [real(each.get(loop.before, ring.zero)) for each in forms for loop in loops]
        offsets = [real(each.get(None, ring.zero)) for each in forms]
        if size == 1 and ring is _REALS and set(self._used_outside(loops, body)) <= {first.next}:
            operands, walk = [*matrix, *offsets, first.init], Walk(first.axis, first.reverse, 1)
            states, lasts = self._results("recurrence", operands, walk, [FLOAT])
            return self._finish(loops, {first.next: states[0]}, lasts)

        def compose(earlier: list[Value], later: list[Value]) -> list[Value]:
            """The map that does one and then the other: its matrix by rows, then its offsets."""
            if size == 1:
                return [
                    ring.times(later[0], earlier[0]),
                    ring.plus(ring.times(later[0], earlier[1]), later[1]),
                ]
            if len(matrix) == 2:
                a = join(*later[:2])
                both = a * join(*earlier[:2]), a * join(*earlier[2:]) + join(*later[2:])
                return [part for each in both for part in (each.real, each.imag)]
            rows = later[0:2], later[2:4]
            return [
                *(x * earlier[j] + y * earlier[2 + j] for x, y in rows for j in range(2)),
                *(x * earlier[4] + y * earlier[5] + later[4 + j] for j, (x, y) in enumerate(rows)),
            ]

        unit = [ring.one] if size == 1 else [1.0, 0.0, 0.0, 1.0]
        if size == 2 and matrix[0] is matrix[3] and matrix[1] is real(-Value(matrix[2])):
            matrix, unit = [matrix[0], matrix[2]], [1.0, 0.0]  # A complex number.
        identity = tuple(map(real, [*unit, *[ring.zero] * size]))
        earlier, later = (
            [Value(self._graph.fresh("parameter", FLOAT)) for _ in identity] for _ in range(2)
        )
        combiner = Region(
            tuple(map(real, earlier + later)), tuple(map(real, compose(earlier, later)))
        )
        inits = [*identity[:-size], *(loop.init for loop in loops)]
        return self._scan(loops, body, Scan(loops, matrix + offsets, identity, combiner), inits)

    def _carry(self, loops: Sequence[Loop]) -> None:
        graph, first, body = self._graph, loops[0], self._body(loops)
        self._check(loops, body)
        outputs, axes = self._used_outside(loops, body), Axes(graph, self._time)
        used = {each for node in body for each in node.operands} | {loop.next for loop in loops}
        outer = [
            node
            for node in sorted(used - set(body), key=lambda node: node.number)
            if node.op != "constant"
        ]
        captured = [node for node in outer if first.axis not in axes[node]]
        inputs = [*captured, *(node for node in outer if node not in captured)]
        given = [*inputs, *(loop.before for loop in loops)]
        parameters = tuple(graph.fresh("parameter", node.kind) for node in given)
        yielded = [*outputs, *(loop.next for loop in loops)]
        done = graph.rewrite(yielded, dict(zip(given, parameters, strict=True)))
        region = Region(parameters, tuple(done[each] for each in yielded))
        walk = Walk(first.axis, first.reverse, len(loops), region, captured=len(captured))
        operands = [*inputs, *(loop.init for loop in loops)]
        results, lasts = self._results("carry", operands, walk, [each.kind for each in outputs])
        self._finish(loops, dict(zip(outputs, results, strict=True)), lasts)

    def _take_last(self, node: Node, single_step: bool) -> None:
        axis, value = node.detail or self._time, node.operands[0]
        if axis is None:
            raise node.place.error('name the axis, as in sl.last(x, along="t")')
        self._graph.place = node.place
        if not (single_step and axis == self._time):
            value = real(take(Value(value), **{axis: extent(axis) - 1}))
        self._substitute({node: value})
