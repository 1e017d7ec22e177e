"""Replaces a graph's calls, step by step, until only the operations of a file are left."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.export.emitting import WRITTEN, WRITTEN_EFFECT
from oarlock.export.lowering import Stored, _called
from oarlock.graph import Graph, Node, Value, build
from oarlock.passes.simplify import simplify


__all__ = ["Stored", "called", "lower"]

called = _called


def lower(graph: Graph, replacement: Callable[[Node, list[Any]], Any]) -> Graph:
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
        replaced.update(zip(node.outputs, body.outputs, strict=True))
        waiting += body.nodes[::-1]
    return simplify(Graph(graph.inputs, nodes, [current(value) for value in graph.outputs]))
