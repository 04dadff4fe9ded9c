"""A graph without loops as the text of an `ssm.kernel`."""

import math
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ._graph import FLAG, FLOAT, Node, Place, Region, Walk, cone


class Access(NamedTuple):
    """The detail of a load or a store. Its operands are the indices, then any condition."""

    buffer: str
    free_axes: tuple[str, ...]
    indexed: tuple[str, ...] = ()


def literal(value: float, kind: str) -> str:
    if kind == FLAG:
        return "true" if value else "false"
    if kind != FLOAT:
        return f"{value} : {kind}"
    if not math.isfinite(value):
        return f"0x{struct.pack('>f', value).hex().upper()} : f32"
    texts = (f"{value:.{digits}g}" for digits in range(6, 10))
    text = next(each for each in texts if struct.pack("f", float(each)) == struct.pack("f", value))
    digits, mark, exponent = text.partition("e")
    return f"{digits}{'' if '.' in digits else '.0'}{mark}{exponent} : f32"


class Printer:
    """Collects the lines of a kernel's body, each with the Python line that it comes from."""

    def __init__(self, taken: Iterable[str], chunked: bool | None) -> None:
        self.lines: list[tuple[str, Place]] = []
        self.declarations: set[str] = set()
        self._taken, self._depth, self._count = set(taken), 1, 0
        self._names: dict[Node, str] = {}
        self._choice = "" if chunked is None else f" {{ssm.raise = {str(chunked).lower()}}}"

    def write(self, text: str, place: Place) -> None:
        self.lines.append(("  " * self._depth + text, place))

    def print(self, roots: Sequence[Node]) -> None:
        for node in cone(roots, stop=self._names.__contains__):
            self._print(node)

    def _name(self, node: Node) -> str:
        self._count += 1
        self._names[node] = f"%{self._count}"
        return self._names[node]

    def _list(self, nodes: Iterable[Node]) -> str:
        return ", ".join(self._names[each] for each in nodes)

    def _print(self, node: Node) -> None:
        if node.op == "scalar":
            self._names[node] = f"%{node.detail}"
        elif node.op == "result":
            self._names[node] = f"{self._names[node.operands[0]]}#{node.detail.number}"
        elif node.op == "store":
            value, *operands = node.operands
            access = self._access(node.detail, operands)
            self.write(f"ssm.store {self._names[value]}, {access}", node.place)
        elif isinstance(node.detail, Walk):
            self._walk(node, node.detail)
        else:
            text = self._expression(node)
            self.write(f"{self._name(node)} = {text}", node.place)

    def _access(self, access: Access, operands: Sequence[Node]) -> str:
        pairs = zip(access.indexed, operands, strict=False)
        indices = ", ".join(f"{axis} = {self._names[each]}" for axis, each in pairs)
        text = f"%{access.buffer}[{indices}]" if indices else f"%{access.buffer}"
        has_condition = len(operands) > len(access.indexed)
        return f"{text} if {self._names[operands[-1]]}" if has_condition else text

    def _expression(self, node: Node) -> str:
        operands, detail, kind = node.operands, node.detail, node.kind
        listed = self._list(operands)
        match node.op:
            case "constant":
                return f"arith.constant {literal(detail, kind)}"
            case "index" | "extent":
                return f"ssm.{node.op} {detail}"
            case "load":
                return f"ssm.load {self._access(detail, operands)}"
            case "reduce":
                return f"ssm.reduce {detail[0]} {listed} over [{', '.join(detail[1])}]"
            case "take":
                value, index, fill = (self._names[each] for each in operands)
                is_zero = operands[2].op == "constant" and operands[2].detail == 0
                fallback = "" if is_zero else f" else {fill}"
                return f"ssm.take {value}[{detail} = {index}]{fallback} : {kind}"
            case "cast":
                return f"{detail} {listed} : {operands[0].kind} to {kind}"
            case "compare":
                return f"{detail} {listed} : {operands[0].kind}"
            case "call":
                types = f"({', '.join([FLOAT] * len(operands))}) -> {FLOAT}"
                if detail == "detach":
                    return f"ssm.call @detach[]({listed}) : {types}"
                self.declarations.add(f"func.func private @{detail}{types}")
                return f"func.call @{detail}({listed}) : {types}"
        return f"{node.op} {listed} : {kind}"

    def _walk(self, node: Node, walk: Walk) -> None:
        inputs, inits = node.operands[: -walk.states], node.operands[-walk.states :]
        head = f"ssm.{node.op} along {walk.axis}{' reverse' * walk.reverse}"
        operands = f"({self._list(inputs)}) init({self._list(inits)})"
        if walk.region is None:
            self.write(f"{self._name(node)}:2 = {head} {operands}{self._choice}", node.place)
            return
        name, outer, parameters = self._name(node), self._names, walk.region.parameters
        if node.op == "scan":
            identity = ", ".join(literal(each.detail, each.kind) for each in walk.identity)
            head += f"{' exclusive' * walk.exclusive} {operands} identity({identity})"
            self.write(f"{name}:{2 * walk.states} = {head} {{", node.place)
            self._names = {}  # A combiner sees nothing outside it.
            arguments = ", ".join(f"{self._name(each)}: {each.kind}" for each in parameters)
            self.write(f"^bb0({arguments}):", node.place)
        else:
            self._names = dict(outer)
            pairs = list(zip(parameters, node.operands, strict=True))
            self._names.update({own: outer[given] for own, given in pairs[: walk.captured]})
            bound = [
                f"{self._name(own)} = {outer[given]} : {own.kind}"
                for own, given in pairs[walk.captured :]
            ]
            given, states = ", ".join(bound[: -walk.states]), ", ".join(bound[-walk.states :])
            inner = fresh_name("step", self._taken)
            head += f" chunk 1 as {inner} at %{self._next_number()}"
            self.write(f"{name}:{len(walk.region.results)} = {head}", node.place)
            self.write(f"    {f'inputs({given}) ' * bool(given)}states({states}) {{", node.place)
        self._region(walk.region, node.place)
        self._names = outer

    def _next_number(self) -> int:
        self._count += 1
        return self._count

    def _region(self, region: Region, place: Place) -> None:
        self._depth += 1
        self.print(region.results)
        kinds = ", ".join(each.kind for each in region.results)
        self.write(f"ssm.yield {self._list(region.results)} : {kinds}", place)
        self._depth -= 1
        self.write("}" + self._choice, place)


def fresh_name(wanted: str, taken: set[str]) -> str:
    """A name that the dialect allows, as near to `wanted` as can be. It is added to `taken`."""
    name = "".join(each if each.isascii() and each.isalnum() else "_" for each in wanted)
    if not name[:1].isalpha() or name.startswith("d_"):  # Gradients have that prefix.
        name = "x" + name
    while name in taken:
        name += "_"
    taken.add(name)
    return name
