"""Cuts a graph at the nodes that the runtime drives, in as few places as their order allows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from oarlock.graph import Graph, Node, Value, sizes
from oarlock.ops.creation import constant
from oarlock.ops.movement import expand


class _Products:
    """The values and symbols that some nodes make."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._made: set[object] = set()

    def add(self, node: Node) -> None:
        self.nodes.append(node)
        self._made.update(node.outputs, sizes.data_symbols(node.defines), ["effect"] * node.has_effect)

    def precede(self, needs: Collection[object]) -> bool:
        return not self._made.isdisjoint(needs)


def staged(
    graph: Graph, numbers: Collection[Value], is_driven: Callable[[Node], bool]
) -> tuple[list[Graph | Node], list[Value]]:
    """The driven nodes, with a graph for each stretch of work between them; and the outputs.

    Each stretch has its own copy of its constants, and takes the `numbers` among its inputs last.
    """
    constants = {node.outputs[0]: node for node in graph.nodes if node.op is constant}
    nodes, outputs = _with_tensors(graph, {*numbers, *constants}, is_driven)
    order: list[list[Node] | Node] = []
    work, waiting = _Products(), _Products()  # the driven nodes that wait come after that work
    for node in nodes:
        own = [node, *(constants[x] for x in node.operands if x in constants)]
        symbols = sizes.data_symbols(size for part in own for size in part.symbolic_sizes())
        needs = [*node.operands, *symbols, *["effect"] * node.has_effect]
        if not is_driven(node):
            if waiting.precede(needs):
                order += [work.nodes, *waiting.nodes]
                work, waiting = _Products(), _Products()
            work.add(node)
        elif node.regions or work.precede(needs) or waiting.precede(needs):
            waiting.add(node)
        else:
            order.append(node)
    order += [work.nodes, *waiting.nodes]

    needed = set(outputs)
    parts: list[Graph | Node] = []
    for part in reversed(order):
        if isinstance(part, Node):
            parts.append(part)
            needed.update(part.operands)
        elif part:
            made = dict.fromkeys(y for node in part for y in node.outputs)
            taken = dict.fromkeys(x for node in part for x in node.operands if x not in made)
            inputs = sorted([x for x in taken if x not in constants], key=lambda x: x in numbers)
            own = [constants[x] for x in taken if x in constants]
            parts.append(Graph(inputs, [*own, *part], [y for y in made if y in needed]))
            needed.update(inputs)
    return parts[::-1], outputs


def _with_tensors(
    graph: Graph, numbers: Collection[Value], is_driven: Callable[[Node], bool]
) -> tuple[list[Node], list[Value]]:
    """The nodes other than constants, where outputs and driven nodes get tensors in the place of numbers."""
    nodes: list[Node] = []

    def tensors(values: Sequence[Value | None], origin: int) -> list[Value]:
        found = [Value(x.type) if x and x in numbers else x for x in values]
        nodes.extend(
            Node(expand, (x,), {"shape": ()}, (y,), origin) for x, y in zip(values, found) if y and x is not y
        )
        return found  # type: ignore[return-value]

    for node in graph.nodes:
        if is_driven(node):
            node = replace(node, inputs=tuple(tensors(node.inputs, node.origin)))
        if node.op is not constant:
            nodes.append(node)
    return nodes, tensors(graph.outputs, -1)
