"""Runs a user's function on symbols, and makes the text of a kernel from what it did."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from ._across import extent, index, take
from ._axes import Axes
from ._graph import FLAG, FLOAT, INTEGER, Graph, Loop, Node, Place, building, cone
from ._parameters import REQUIRED, Layout, Parameter
from ._printing import Access, Printer, fresh_name, literal
from ._statics import find_static_axes
from ._value import Value, convert, parts_like, real, where
from ._variables import call_kernel
from ._walks import Walks

LONGEST_STATIC = 256
_LONGEST_HELD = 65536
_STORAGE = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int32: "i32",
    torch.int64: "i64",
}
REAL, COMPLEX, WHOLE, BOOL = "float", "complex", "integer", "bool"


class Mode(enum.IntEnum):
    CALL = 0
    PREFILL = 1
    """The last states are results too."""
    RESUME = 2
    """And the first are inputs."""
    STEPS = 3
    """The states are in pools."""
    STEP = 4
    """And no tensor has an axis for time."""


@dataclass(frozen=True)
class Definition:
    """A function, and what its annotations and its decorator say."""

    function: Callable[..., Any]
    place: Place
    parameters: Sequence[Parameter]
    results: Sequence[Layout]
    factors: Mapping[str, tuple[str, str]]
    sizes: Mapping[str, int]
    static: tuple[str, ...] | None
    chunked: bool | None


class Request(NamedTuple):
    """All about a call that decides the kernel's text."""

    mode: int
    has_rows: bool
    """Whether the call has `cu_seqlens`, or for decoding `slots`."""
    arguments: tuple[Any, ...]
    """The kind of each tensor or scalar, or None; and the value of any other parameter."""
    long_axes: tuple[str, ...] = ()


@dataclass
class Translation:
    text: str = ""
    places: list[Place] = field(default_factory=list)
    """For each line of the text."""
    names: list[str] = field(default_factory=list)
    """The kernel's name for each parameter."""
    results: list[tuple[str, str] | None] = field(default_factory=list)
    """The name and the kind of each."""
    structure: "type | tuple[str, ...] | None" = None
    """`tuple`, the keys of a dictionary, or None for a single result."""
    states: list[tuple[str, str, str]] = field(default_factory=list)
    """The names of the input and of the output for each, and its kind."""
    rows: str = ""
    pad_slot: str = ""
    sequences: tuple[str, str] = ("", "")
    """In a packed batch, the axes of the sequences and of their bounds."""
    time: str | None = None
    unsure: list[tuple[str, int, int]] = field(default_factory=list)
    """The axes that are declared otherwise if they are long, and where a call shows that."""


def _kind(parts: Sequence[Node]) -> str:
    return COMPLEX if len(parts) > 1 else {FLOAT: REAL, INTEGER: WHOLE, FLAG: BOOL}[parts[0].kind]


class Translator:
    def __init__(self, definition: Definition, request: Request) -> None:
        self._definition, self._request, self._mode = definition, request, Mode(request.mode)
        named = [axis for each in definition.parameters for axis in each.axes or ()]
        named += [axis for pair in definition.factors.values() for axis in pair]
        self._graph = Graph(list(dict.fromkeys([*named, *definition.sizes])), definition.factors)
        self._taken = set(self._graph.axes)
        self._parts = fresh_name("part", self._taken)
        self._out = Translation()
        self._tensors: dict[str, tuple[str, ...]] = {}
        """The axes of the tensors that are given, by the kernel's names for them."""
        self._kinds: dict[str, str] = {}
        self._arguments: list[str] = []
        self._stores: list[Node] = []
        self._renamed: dict[str, str] = {}
        self._has_parts = False

    def run(self) -> Translation:
        with building(self._graph):
            returned = self._call()
            self._graph.place = self._definition.place
            results = self._flatten(returned)
            self._out.time = self._find_time()
            self._axes = Axes(self._graph, self._out.time)
            roots = [part for each in results if each for part in each]
            self._check(roots)
            statics = self._choose_statics(roots)
            self._spread = self._find_spread_axes(roots, statics)
            self._declare_inputs()
            self._declare_results(results)
            self._declare_states()
            stores = Walks(self._graph, self._stores, self._out.time).close(
                in_order=self._mode is Mode.STEPS, single_step=self._mode is Mode.STEP
            )
            self._print(stores, statics)
        return self._out

    # --- Tracing ---

    def _load(self, access: Access, kind: str, operands: Sequence[Node] = ()) -> Value:
        graph = self._graph
        if kind != COMPLEX:
            node = graph.node("load", FLOAT if kind == REAL else INTEGER, operands, access)
            return Value(convert(node, FLAG) if kind == BOOL else node)
        access = access._replace(indexed=(self._parts, *access.indexed))
        parts = (graph.constant(part, INTEGER) for part in range(2))
        return Value(*(graph.node("load", FLOAT, [part, *operands], access) for part in parts))

    def _call(self) -> Any:
        definition, graph = self._definition, self._graph
        graph.place = definition.place
        values = []
        for parameter, given in zip(definition.parameters, self._request.arguments, strict=True):
            name = (
                fresh_name(parameter.name, self._taken) if parameter.name not in graph.axes else ""
            )
            name = name or fresh_name(f"{parameter.name}_in", self._taken)
            self._out.names.append(name)
            if given is not None and parameter.axes is not None:
                self._tensors[name], self._kinds[name] = parameter.axes, given
                given = self._load(Access(name, parameter.axes), given)
            elif given is not None and parameter.is_scalar:
                given = Value(graph.node("scalar", FLOAT, (), name))
            values.append(given)
        graph.place = None
        only = definition.function.__code__.co_posonlyargcount
        named = {
            each.name: value for each, value in zip(definition.parameters, values, strict=True)
        }
        returned = call_kernel(
            definition.function, *values[:only], **dict(list(named.items())[only:])
        )
        for state in graph.variables:
            state.finish()
        return returned

    def _flatten(self, returned: Any) -> list[tuple[Node, ...] | None]:
        if isinstance(returned, dict):
            self._out.structure, returned = tuple(returned), list(returned.values())
        elif isinstance(returned, (tuple, list)):
            self._out.structure = tuple
        else:
            returned = [returned]
        if not any(isinstance(each, Value) for each in returned) or not all(
            isinstance(each, Value | None) for each in returned
        ):
            raise self._definition.place.error(
                "a kernel returns a value, or a tuple or a dictionary of values and Nones"
            )
        return [None if each is None else each._read() for each in returned]

    def _find_time(self) -> str | None:
        """The axis that a batch is packed along, and that decoding advances."""
        walked = [loop.axis for loop in self._graph.loops]
        named = [axis for axis in ("t", "time") if axis in (walked or self._graph.axes)]
        return next(iter(named + walked), None)

    def _find_batch(self) -> str:
        time = self._out.time
        others = [a for axes in self._tensors.values() if time in axes for a in axes if a != time]
        if not others:
            raise self._definition.place.error(
                "packed batches and decoding need an input with axes for the batch and for time"
            )
        return next((axis for axis in ("b", "batch") if axis in others), others[0])

    def _check(self, roots: Sequence[Node]) -> None:
        graph, axes, time = self._graph, self._axes, self._out.time
        for loop in graph.loops:
            if loop.axis in axes[loop.init]:
                raise loop.before.place.error(f"the init must not vary over '{loop.axis}'")
            missing = graph.leaves(loop.declared) - axes[loop.next]
            if missing and loop.next.op != "constant":
                raise loop.before.place.error(
                    f"this state's variable ends without its axis '{min(missing)}'; what it holds"
                    " then is the next state, so give other results other names"
                )
        for node in cone([*roots, *(loop.next for loop in graph.loops)]):
            summed = node.detail[1] if node.op == "reduce" else ()
            for axis in summed:
                if not graph.leaves([axis]) & axes[node.operands[0]]:
                    has = " ".join(axes.order(axes[node.operands[0]])) or "none"
                    raise node.place.error(f"this value has no axis '{axis}'; it has {has}")
            named = [node.detail] if node.op in ("index", "extent", "take") else summed
            if self._mode >= Mode.RESUME and time in named:
                raise node.place.error(
                    f"this needs the whole of '{time}', which a call that goes on from states has"
                    " not got; keep what it needs in an sl.state"
                )

    def _choose_statics(self, roots: Sequence[Node]) -> dict[str, int]:
        """The limit of each static axis."""
        definition, graph = self._definition, self._graph
        needed, wanted = find_static_axes(graph, roots, self._axes, self._out.time)
        if definition.static is not None:
            needed, wanted = needed | set(definition.static), set()
        # A factor is static where the axes that size it are.
        for axis, pair in reversed(list(definition.factors.items())):
            for each in (needed, wanted):
                if each.intersection(pair) or axis in each:
                    each.update([axis, *pair])
        limits: dict[str, int] = {}
        for number, parameter in enumerate(definition.parameters):
            for dim, axis in enumerate(self._tensors.get(self._out.names[number], ())):
                if axis in self._request.long_axes:
                    limits |= {axis: _LONGEST_HELD} if axis in needed else {}
                elif axis in needed | wanted and axis not in limits:
                    limits[axis] = LONGEST_STATIC
                    drop = (
                        self._mode is Mode.STEP and self._out.time in (parameter.axes or ())[:dim]
                    )
                    self._out.unsure.append((axis, number, dim - drop))
        return {axis: limit for axis, limit in limits.items() if axis not in definition.sizes}

    def _find_spread_axes(
        self, roots: Sequence[Node], statics: Mapping[str, int]
    ) -> frozenset[str]:
        """The axes that decoding spreads over blocks, and so every pool must have.

        Otherwise one block would update a state that another has yet to read.
        """
        graph, time = self._graph, self._out.time
        held = graph.leaves([*statics, *self._definition.sizes, *graph.twins])
        values = [*roots, *(loop.before for loop in graph.loops if loop.axis == time)]
        return frozenset[str]().union(*(self._axes[each] for each in values)) - held - {time}

    # --- The signature ---

    def _declare(
        self, role: str, name: str, axes: Sequence[str], kind: str, tail: str = ""
    ) -> None:
        time = self._out.time
        if self._mode is Mode.STEP or time not in axes:
            axes = [self._renamed.get(axis, axis) for axis in axes if axis != time]
        self._has_parts |= kind == COMPLEX
        listed = ", ".join([*axes, *[self._parts] * (kind == COMPLEX)])
        tail = tail or ("" if kind in (REAL, COMPLEX) else " : int")
        self._arguments.append(f"{role} %{name}[{listed}]{tail}")

    def _declare_inputs(self) -> None:
        out, is_packed = self._out, self._request.has_rows and self._mode < Mode.STEPS
        if is_packed:
            out.sequences = fresh_name("seq", self._taken), fresh_name("bounds", self._taken)
            self._renamed[self._find_batch()] = out.sequences[0]
        given = zip(self._definition.parameters, self._request.arguments, out.names, strict=True)
        for parameter, kind, name in given:
            if name in self._tensors:
                self._declare("in", name, self._tensors[name], kind)
            elif parameter.is_scalar and kind is not None:
                has_default = parameter.default is not REQUIRED and parameter.default is not None
                default = self._graph.constant(parameter.default if has_default else 0).detail
                value = f" = {literal(default, FLOAT).removesuffix(' : f32')}" * has_default
                self._arguments.append(f"scalar %{name} : f32{value}")
        if is_packed:
            out.rows = fresh_name("cu_seqlens", self._taken)
            self._declare("in", out.rows, out.sequences[1:], WHOLE)
        if self._mode >= Mode.STEPS:
            self._find_slots()

    def _find_slots(self) -> None:
        out, batch = self._out, self._find_batch()
        self._slot = fresh_name("slot", self._taken)
        self._graph.axes.append(self._slot)
        self._own = index(batch)
        self._live = self._own < extent(self._slot)
        if self._request.has_rows:
            out.rows, out.pad_slot = (fresh_name(n, self._taken) for n in ("slots", "pad_slot"))
            self._declare("in", out.rows, [batch], WHOLE)
            self._arguments.append(f"scalar %{out.pad_slot} : i64 = -1")
            self._own = self._load(Access(out.rows, (batch,)), WHOLE)
            padding = Value(self._graph.node("scalar", INTEGER, (), out.pad_slot))
            self._live = (
                (self._own >= 0) & (self._own < extent(self._slot)) & (self._own != padding)
            )

    def _arrange(self, leaves: frozenset[str]) -> tuple[str, ...]:
        """The order of a result's axes. A state follows any parameter that could start it."""
        for each in self._definition.parameters:
            is_state = each.axes is not None and self._out.time not in (None, *each.axes)
            if is_state and self._graph.leaves(each.axes or ()) == leaves:
                return each.axes or ()
        return self._axes.order(leaves)

    def _storage(self, axes: Sequence[str], kind: str, dtype: torch.dtype | None) -> str:
        """A sequence is stored like the input that is most like it; anything else, in f32."""
        if dtype is not None and kind in (REAL, WHOLE):
            if dtype not in _STORAGE or dtype.is_floating_point != (kind == REAL):
                raise self._definition.place.error(f"a {kind} result cannot be stored as {dtype}")
            return f" : {_STORAGE[dtype]}"
        if kind != REAL:
            return {COMPLEX: " : f32", WHOLE: " : i64", BOOL: " : i32"}[kind]
        floats = [name for name in self._tensors if self._kinds[name] == REAL]
        if not floats or self._out.time not in (None, *axes):
            return " : f32"

        def likeness(name: str) -> tuple[bool, bool, int]:
            own = self._tensors[name]
            return self._out.time in own, set(own) == set(axes), len(set(own) & set(axes))

        return f" like %{max(floats, key=likeness)}"

    def _store(self, access: Access, parts: Sequence[Node], operands: Sequence[Node] = ()) -> None:
        graph, value = self._graph, parts[0]
        if len(parts) > 1:
            is_real = Value(graph.node("index", INTEGER, (), self._parts)) == 0
            value = real(where(is_real, Value(parts[0]), Value(parts[1])))
        value = convert(value, INTEGER) if value.kind == FLAG else value
        self._stores.append(graph.node("store", value.kind, [value, *operands], access))

    def _declare_results(self, results: Sequence[tuple[Node, ...] | None]) -> None:
        definition, out, graph = self._definition, self._out, self._graph
        for number, parts in enumerate(results):
            is_last = parts is not None and parts[0].op == "last"
            if parts is None or (is_last and self._mode >= Mode.STEPS):
                out.results.append(None)
                continue
            layout = definition.results[number] if number < len(definition.results) else Layout()
            leaves = frozenset[str]().union(*(self._axes[each] for each in parts))
            axes = self._arrange(leaves) if layout.axes is None else layout.axes
            for axis in axes:
                if axis not in graph.axes:
                    raise definition.place.error(f"no parameter has the result's axis '{axis}'")
            if extra := leaves - graph.leaves(axes):
                raise parts[0].place.error(
                    f"this result varies over '{self._axes.order(extra)[0]}', which its"
                    f' annotation "{" ".join(axes)}" lacks'
                )
            wanted = out.structure[number] if isinstance(out.structure, tuple) else "y"
            name = fresh_name(
                f"y{number}" if number and wanted == "y" else str(wanted), self._taken
            )
            kind = _kind(parts)
            self._declare("out", name, axes, kind, self._storage(axes, kind, layout.dtype))
            out.results.append((name, kind))
            if self._mode >= Mode.STEPS and self._find_batch() in axes:
                zero = Value(graph.constant(0, parts[0].kind))
                value = Value(*parts)
                for axis in sorted(self._spread - graph.leaves(axes)):  # It may have copies there.
                    value = where(index(axis) == 0, value, zero).sum(axis)
                parts = parts_like(where(self._live, value, zero), parts[0].kind, len(parts))
            self._store(Access(name, axes), parts)

    def _declare_states(self) -> None:
        if self._mode is Mode.CALL:
            return
        states = [each for each in self._graph.states if each[0].axis == self._out.time]
        if not states:
            raise self._definition.place.error("this kernel has no state to go on from")
        for number, loops in enumerate(states):
            if loops[0].reverse:
                raise loops[0].before.place.error(
                    "this depends on later steps, so no call can go on where another ended"
                )
            self._declare_state(f"state{number}", loops)

    def _declare_state(self, stem: str, loops: Sequence[Loop]) -> None:
        graph, batch, kind = self._graph, self._find_batch(), _kind([e.before for e in loops])
        if kind == BOOL and self._mode >= Mode.STEPS:
            raise loops[0].before.place.error("a pool cannot hold bools; use integers")
        leaves = frozenset[str]().union(*(self._axes[loop.before] for loop in loops))
        every = leaves - {self._out.time} | self._spread | {batch}
        own = [axis for axis in self._arrange(every) if axis != batch]
        first, last = (fresh_name(stem + each, self._taken) for each in ("", "_last"))
        self._out.states.append((first, last, kind))
        finals = [graph.node("final", loop.before.kind, [loop.before]) for loop in loops]
        operands: list[Node] = []
        if self._mode >= Mode.STEPS:
            access = Access(first, tuple(own), (self._slot,))
            operands = [real(self._own), real(self._live)]
            self._declare("inout", first, [self._slot, *own], kind)
            self._store(access, finals, operands)
        else:
            access = Access(first, (batch, *own))
            if self._mode is Mode.RESUME:
                # An absent input loads as zero.
                is_zero = all(each.init.op == "constant" and not each.init.detail for each in loops)
                self._declare("in optional" if is_zero else "in", first, access.free_axes, kind)
            self._declare("out", last, access.free_axes, kind, self._storage(own, kind, None))
            self._store(access._replace(buffer=last), finals)
        if self._mode >= Mode.RESUME:
            start = self._load(access, kind, operands)
            if self._mode is Mode.RESUME:  # Any one of the copies will do.
                start = take(start, **dict.fromkeys(sorted(every - leaves - {batch}), 0))
            for loop, part in zip(loops, start._read(), strict=True):
                loop.init = part

    # --- The text ---

    def _print(self, stores: Sequence[Node], statics: Mapping[str, int]) -> None:
        definition, out, graph = self._definition, self._out, self._graph
        place, printer = definition.place, Printer(self._taken, definition.chunked)
        sizes = {**definition.sizes, **({self._parts: 2} if self._has_parts else {})}
        for number, (axis, size) in enumerate(sizes.items()):
            printer.write(f"%size.{number} = arith.constant {size} : i64", place)
            printer.write(f"ssm.axis {axis} = %size.{number}", place)
        for axis, limit in statics.items():
            printer.write(f"ssm.axis {axis} max {limit}", place)
        known = {axis for axes in self._tensors.values() for axis in axes} | set(sizes)
        for axis, (outer, inner) in definition.factors.items():
            if axis in known and known & {outer, inner}:
                printer.write(f"ssm.factor {axis} = {outer} x {inner}", place)
                known |= {outer, inner}
        stored = {axis for store in stores for axis in store.detail.free_axes}
        for twin, model in graph.twins.items():
            if twin in stored:  # The backward pass has it in an input, which a twin cannot be.
                printer.write(f"%size.{twin} = ssm.extent {model}", place)
            how = f"= %size.{twin}" if twin in stored else f"like {model}"
            printer.write(f"ssm.axis {twin} {how}", place)
        if out.sequences[0]:
            axes = f"[{self._find_batch()}, {out.time}]"
            printer.write(f"ssm.sequences {out.sequences[0]} in {axes} at %{out.rows}", place)
        for store in stores:
            printer.print([store])

        suffix = {Mode.CALL: "", Mode.STEPS: "_step", Mode.STEP: "_step"}.get(
            self._mode, "_prefill"
        )
        head = [
            *sorted(printer.declarations),
            *[""] * bool(printer.declarations),
            f"ssm.kernel @{fresh_name(definition.function.__name__ + suffix, set())}(",
            *(f"    {each}," for each in self._arguments[:-1]),
            f"    {self._arguments[-1]}) {{",
        ]
        lines = [*((each, place) for each in head), *printer.lines, ("}", place)]
        out.text = "".join(f"{text}\n" for text, _ in lines)
        out.places = [each for _, each in lines]
