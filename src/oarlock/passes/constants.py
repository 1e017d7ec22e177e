"""For a device without float64, sets apart such work that depends on no input, like that of `linspace`."""

from __future__ import annotations

from oarlock.graph import Graph, Value, prune
from oarlock.graph.dtypes import float64


def split_float64_constants(graph: Graph) -> tuple[Graph, Graph]:
    """A graph of no inputs that gives what such work comes to, and the rest, which takes those last."""
    fixed: set[Value] = set()
    narrowed: list[Value] = []
    others = []
    for node in graph.nodes:
        if fixed.issuperset(node.operands) and not (node.has_effect or node.regions):
            fixed.update(node.outputs)
            if any(x.dtype is float64 for x in node.operands) and all(
                y.dtype is not float64 for y in node.outputs
            ):
                narrowed += node.outputs
                continue
        others.append(node)
    if not narrowed:
        return Graph([], [], []), graph
    pure = [node for node in graph.nodes if node.outputs and fixed.issuperset(node.outputs)]
    return prune(Graph([], pure, narrowed)), prune(Graph([*graph.inputs, *narrowed], others, graph.outputs))
