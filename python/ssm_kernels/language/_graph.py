"""What a traced function leaves: a graph of scalar ops, and the states that close its loops."""

import contextlib
import linecache
import math
import os
import struct
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

import torch

from .. import _library
from .._library import CompileError

FLOAT, INTEGER, FLAG = "f32", "i64", "i1"
_LIBRARIES = tuple(os.path.dirname(each) + os.sep for each in (_library.__file__, torch.__file__))


class Place(NamedTuple):
    """A line of the user's Python."""

    file: str
    line: int

    def describe(self, message: str) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f"{self.file}:{self.line}: {message}" + (f"\n    {text}" if text else "")

    def error(self, message: str) -> CompileError:
        return CompileError(self.describe(f"error: {message}"))


def is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_LIBRARIES)


def user_frame() -> FrameType:
    """The innermost frame outside this package and PyTorch."""
    frame = sys._getframe()
    while frame.f_back and not is_users(frame):
        frame = frame.f_back
    return frame


def here() -> Place:
    """The user's line that is running, or that the graph is working on."""
    graph = _CURRENT.get()
    if graph and graph.place:
        return graph.place
    frame = user_frame()
    return Place(frame.f_code.co_filename, frame.f_lineno)


@dataclass(frozen=True, eq=False)
class Node:
    """A value of the dialect. Equal nodes of one graph are one object."""

    number: int
    """Larger than those of its operands."""
    op: str
    kind: str
    operands: tuple["Node", ...]
    detail: Any
    """Whatever else the op needs, such as a constant's value or a sum's axes."""
    place: Place


class Region(NamedTuple):
    """A function of its parameters, which refers to no other value but constants."""

    parameters: tuple[Node, ...]
    results: tuple[Node, ...]


class Walk(NamedTuple):
    """The detail of a `recurrence`, a `scan` or a `carry`, whose results are `result` nodes."""

    axis: str
    reverse: bool
    states: int
    """The last operands are this many first states."""
    region: Region | None = None
    identity: tuple[Node, ...] = ()
    exclusive: bool = False
    captured: int = 0
    """The first operands of a carry are this many values that no step changes."""


@dataclass(eq=False)
class Loop:
    """One real number of state, and what a step makes of it."""

    before: Node
    """Stands for the state before each step."""
    next: Node
    init: Node
    axis: str
    reverse: bool
    declared: tuple[str, ...] = ()
    scan: "Scan | None" = None


@dataclass(eq=False)
class Scan:
    """The loops of a scan, whose combiner the user says is associative."""

    loops: list[Loop]
    inputs: list[Node]
    identity: tuple[Node, ...]
    combiner: Region


@dataclass
class Graph:
    axes: list[str]
    """The axes that have an extent, in the order in which the signature names them."""
    factors: Mapping[str, tuple[str, str]]
    twins: dict[str, str] = field(default_factory=dict)
    states: list[tuple[Loop, ...]] = field(default_factory=list)
    """As the user sees them: a complex state is two loops."""
    variables: list[Any] = field(default_factory=list)
    """Each `State`. Their loops are closed once the function has returned."""
    delays: dict[object, Any] = field(default_factory=dict)
    place: Place | None = None
    """That of new nodes, once the user's function is no longer running."""
    _nodes: dict[object, Node] = field(default_factory=dict)

    @property
    def loops(self) -> list[Loop]:
        return [loop for state in self.states for loop in state]

    def node(self, op: str, kind: str, operands: Iterable[Node] = (), detail: Any = None) -> Node:
        operands = tuple(operands)
        # The text tells 0.0 from -0.0.
        key = op, kind, operands, repr(detail) if op == "constant" else detail
        if key not in self._nodes:
            self._nodes[key] = Node(len(self._nodes), op, kind, operands, detail, here())
        return self._nodes[key]

    def fresh(self, op: str, kind: str) -> Node:
        return self.node(op, kind, (), len(self._nodes))

    def constant(self, value: float, kind: str = FLOAT) -> Node:
        if kind != FLOAT:
            if not -(2**63) <= value < 2**63:
                raise here().error(f"{value} does not fit in 64 bits")
            return self.node("constant", kind, (), int(value))
        try:
            (value,) = struct.unpack("f", struct.pack("f", value))
        except OverflowError:
            value = math.inf if value > 0 else -math.inf
        return self.node("constant", kind, (), value)

    def leaves(self, axes: Iterable[str]) -> frozenset[str]:
        """The axes, with each factored one replaced by its factors."""
        return frozenset(
            leaf
            for axis in axes
            for leaf in (self.leaves(self.factors[axis]) if axis in self.factors else [axis])
        )

    def name_axes(self, names: str) -> tuple[str, ...]:
        """Checks a list of axes that the user gives."""
        known = " ".join(self.axes)
        if not isinstance(names, str):
            raise here().error(f"axes go by name, not as {names!r}; this kernel has {known}")
        axes = tuple(names.replace(",", " ").split())
        for axis in axes:
            if axis not in self.axes:
                raise here().error(f"there is no axis '{axis}'; this kernel has {known}")
            if axes.count(axis) > 1:
                raise here().error(f"axis '{axis}' is named twice")
        return axes

    def name_axis(self, name: str) -> str:
        axes = self.name_axes(name)
        if len(axes) != 1:
            raise here().error(f"expected one axis, not '{name}'")
        if axes[0] in self.factors:
            parts = " or ".join(self.factors[axes[0]])
            raise here().error(f"axis '{axes[0]}' is factored; name {parts}")
        return axes[0]

    def rewrite(self, roots: Iterable[Node], replacements: Mapping[Node, Node]) -> dict[Node, Node]:
        """What each node under `roots` becomes. The replacements stay as they are."""
        done, outer = dict(replacements), self.place
        for node in cone(roots, stop=replacements.__contains__):
            self.place = node.place
            operands = [done[each] for each in node.operands]
            done[node] = self.node(node.op, node.kind, operands, node.detail)
        self.place = outer
        return done


def cone(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda _: False) -> list[Node]:
    """The roots and all that they use, short of where it is to stop, with operands first."""
    found: set[Node] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in found and not stop(node):
            found.add(node)
            pending += node.operands
    return sorted(found, key=lambda node: node.number)


def dependents(nodes: Iterable[Node], seeds: Iterable[Node]) -> set[Node]:
    """The seeds, and those of the ordered `nodes` that use one."""
    found = set(seeds)
    for node in nodes:
        if not found.isdisjoint(node.operands):
            found.add(node)
    return found


_CURRENT: ContextVar[Graph | None] = ContextVar("graph", default=None)


def current() -> Graph:
    graph = _CURRENT.get()
    if graph is None:
        raise here().error("this works only inside a function that is marked @sl.kernel")
    return graph


@contextlib.contextmanager
def building(graph: Graph) -> Iterator[Graph]:
    token = _CURRENT.set(graph)
    try:
        yield graph
    finally:
        _CURRENT.reset(token)
