"""Replaces a graph's nodes, step by step, until only the operations of some file format are left."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock.export.emitting import WRITTEN, WRITTEN_EFFECT, Number
from oarlock.graph import Array, Dim, Graph, Node, Value, build, called, evaluation, sizes
from oarlock.ops.creation import constant
from oarlock.passes.resizing import Substitution
from oarlock.passes.simplify import simplify

# From a node and its operands, it builds the node's results with calls that are a step closer to the file's.
Replacement = Callable[[Node, list[Any]], Any]


class Stored(NamedTuple):
    """An input of the graph whose elements go into the parameters' file."""

    array: Array
    name: str | None = None
    trainable: bool = False


def condition_on(loop: Node, state: Sequence[Value]) -> Value:
    """A loop's condition for that state, whose own sizes take the place of the loop's symbols."""
    condition, defined = loop.attrs["condition"], set(loop.defines)
    pairs = (pair for x, y in zip(condition.inputs, state) for pair in zip(x.shape, y.shape))
    own = {sizes.source(symbol): size for symbol, size in pairs if symbol in defined}
    return called(Substitution(lambda size: evaluation.replaced(size, own))(condition), state)[0]


def lower(graph: Graph, replacement: Replacement) -> Graph:
    replaced: dict[Value | None, Any] = {}

    def current(value: Any) -> Any:
        while value in replaced:
            value = replaced[value]
        return value

    nodes, waiting = [], graph.nodes[::-1]
    while waiting:
        node = waiting.pop()
        operands = [current(value) for value in node.inputs]
        if node.op in (WRITTEN, WRITTEN_EFFECT):
            nodes.append(Node(node.op, tuple(operands), node.attrs, node.outputs))
            continue
        body = build(lambda node=node, operands=operands: replacement(node, operands), ())
        if node.op is constant and len(body.nodes) == 1 and not isinstance(node.attrs["value"], Dim):
            body.outputs = [number := Number(node.outputs[0].type)]
            body.nodes[0].outputs, number.number = (number,), node.attrs["value"]
        replaced.update(zip(node.outputs, body.outputs, strict=True))
        waiting += body.nodes[::-1]
    return simplify(Graph(graph.inputs, nodes, [current(value) for value in graph.outputs]))
