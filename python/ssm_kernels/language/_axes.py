"""The axes that each node varies over."""

from collections.abc import Iterable

from ._graph import Graph, Node, cone


class Axes:
    """Holds for the nodes of a graph whose loops are all closed. It names no factored axis."""

    def __init__(self, graph: Graph, time: str | None) -> None:
        self._graph, self._time = graph, time
        self._loops = {loop.before: loop for loop in graph.loops}
        self._states = {
            loop.before: graph.leaves([*loop.declared, loop.axis]) for loop in graph.loops
        }
        self._known: dict[Node, frozenset[str]] = {}
        while True:
            grown = {
                state: axes | self[self._loops[state].next] | self[self._loops[state].init]
                for state, axes in self._states.items()
            }
            if grown == self._states:
                break
            self._states, self._known = grown, {}

    def __getitem__(self, node: Node) -> frozenset[str]:
        for each in cone([node], stop=self._known.__contains__):
            self._known[each] = self._infer(each)
        return self._known[node]

    def last_axis(self, node: Node) -> str | None:
        """The axis at whose end a `last` node is."""
        walked = [loop.axis for loop in self._loops.values() if loop.next is node.operands[0]]
        axis: str | None = node.detail or (walked[0] if walked else self._time)
        return axis

    def _infer(self, node: Node) -> frozenset[str]:
        leaves = self._graph.leaves
        used = [self._known[each] for each in node.operands]
        every = frozenset[str]().union(*used)
        match node.op:
            case "state":
                return self._states[node]
            case "index":
                return leaves([node.detail])
            case "load":
                return leaves(node.detail.free_axes) | every
            case "reduce":
                return every - leaves(node.detail[1])
            case "take":
                return (used[0] - {node.detail}) | used[1] | used[2]
            case "last":
                return every - {self.last_axis(node)}
            case "result" if node.detail.is_last:
                return every - {node.operands[0].detail.axis}
            case "result":
                return every | {node.operands[0].detail.axis}
        return every

    def order(self, leaves: Iterable[str]) -> tuple[str, ...]:
        """As the signature first names them, and with a factored axis in place of its factors."""
        graph, rest, found = self._graph, set(leaves), []
        for axis in sorted(graph.axes, key=lambda axis: -len(graph.leaves([axis]))):
            if graph.leaves([axis]) <= rest:
                rest -= graph.leaves([axis])
                found.append(axis)

        def position(axis: str) -> int:
            own = graph.leaves([axis])
            return min(i for i, each in enumerate(graph.axes) if own & graph.leaves([each]))

        return tuple(sorted(found, key=lambda axis: (position(axis), graph.axes.index(axis))))
