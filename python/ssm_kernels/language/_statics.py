"""Which axes are static: part of the variant, so that one block can hold them whole.

An axis of features that is summed over is, and so is the other axis of a matrix state. Time,
the batch, heads and channels stay free, so that a new size compiles nothing.
"""

from collections.abc import Sequence

from ._axes import Axes
from ._graph import Graph, Node, cone, dependents


def _crossed(nodes: Sequence[Node]) -> set[str]:
    axes = {axis for node in nodes if node.op == "reduce" for axis in node.detail[1]}
    for node in nodes:
        if node.op == "take" and node.operands[0].op != "load":
            axes.add(node.detail)
            axes.update(each.detail for each in node.operands[1:2] if each.op == "index")
    return axes


def find_static_axes(
    graph: Graph, roots: Sequence[Node], axes: Axes, time: str | None
) -> tuple[set[str], set[str]]:
    """Those that must be static, and those that are better so unless they are long."""
    loops = graph.loops
    nodes = cone([*roots, *(each for loop in loops for each in (loop.next, loop.init))])
    buffers = [
        [axis for axis in node.detail.free_axes if axis != time]
        for node in nodes
        if node.op == "load" and (time is None or time in node.detail.free_axes)
    ]

    def is_innermost(axis: str) -> bool:
        return all(each[-1] == axis for each in buffers if axis in each)

    declared = {axis for loop in loops for axis in loop.declared}
    steps = cone([loop.next for loop in loops])
    wanted = {axis for axis in _crossed(nodes) if axis in declared or is_innermost(axis)}
    wanted |= _crossed(steps)
    needed = set(graph.twins.values())
    for loop in loops:
        step = cone([loop.next])
        within = dependents(step, [loop.before])
        needed |= _crossed([node for node in step if node in within])
        keys = graph.leaves(wanted) & axes[loop.before]
        if not keys:
            continue
        # A matrix is made of outer products: no input has both of its axes.
        inputs = [axes[node] for node in step if node.op == "load"]
        values = {
            axis
            for axis in axes[loop.before] - keys
            if is_innermost(axis)
            and any(axis in each for each in buffers)
            and not any(axis in each and each & keys for each in inputs)
        }
        needed |= values and values | (wanted & axes[loop.before])
    return needed - {time}, wanted - needed - {time}
