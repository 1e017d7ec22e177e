"""Takes constants out of a graph."""

from __future__ import annotations

from oarlock.graph import Dim, Graph, Value, prune
from oarlock.graph.dtypes import float64
from oarlock.ops.creation import constant


def lift_constants(graph: Graph) -> tuple[Graph, list[complex]]:
    """The graph with further inputs in place of its `constant` nodes, and the numbers for those."""
    outputs = set(graph.outputs)
    lifted = {
        x.outputs[0]: x.attrs["value"]
        for x in graph.nodes
        if x.op is constant and x.outputs[0] not in outputs and not isinstance(x.attrs["value"], Dim)
    }
    nodes = [node for node in graph.nodes if lifted.keys().isdisjoint(node.outputs)]
    return Graph([*graph.inputs, *lifted], nodes, graph.outputs), list(lifted.values())


def split_float64_constants(graph: Graph) -> tuple[Graph, Graph]:
    """For a device without float64: a graph that does such work where it depends on no input, as that of
    `linspace` does, and the rest, which takes its results last.
    """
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
