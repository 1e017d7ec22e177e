"""Removes steps that do nothing, and computes equal nodes once."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from oarlock.graph import Graph, Node, Value, dtypes
from oarlock.ops import elementwise, movement
from oarlock.passes.checks import prune_but_checks

_IDLE_WHEN_TYPE_IS_KEPT = (movement.reshape, movement.expand, elementwise.cast, elementwise.detach)
_MERGING = (movement.reshape, movement.transpose, elementwise.cast)


def _shortened(node: Node, makers: dict[Value, Node]) -> Node:
    """Merges a reshape, a transpose or a cast with the one before it."""
    before = makers.get(node.operands[0]) if node.op in _MERGING else None
    if before is None or before.op is not node.op:
        return node
    if node.op is elementwise.cast:
        exact = before.operands[0].dtype in dtypes.HALVES and node.operands[0].dtype is dtypes.float32
        return replace(node, inputs=before.inputs) if exact else node
    if node.op is movement.reshape:
        return replace(node, inputs=before.inputs)
    perm = tuple(before.attrs["perm"][axis] for axis in node.attrs["perm"])
    return replace(node, inputs=before.inputs, attrs={"perm": perm})


def _is_idle(node: Node) -> bool:
    if node.op is movement.transpose:
        return list(node.attrs["perm"]) == sorted(node.attrs["perm"])
    return node.op in _IDLE_WHEN_TYPE_IS_KEPT and node.operands[0].type is node.outputs[0].type


def _identity(node: Node) -> Hashable:
    """Floats go by their text, since 0.0 equals -0.0."""
    attrs = ((name, repr(attr) if isinstance(attr, float) else attr) for name, attr in node.attrs.items())
    return (node.op, node.inputs, *attrs)


def simplify(graph: Graph) -> Graph:
    same: dict[Value, Value] = {}
    makers: dict[Value, Node] = {}
    seen: dict[Hashable, Node] = {}
    nodes = []
    for original in graph.nodes:
        node = replace(original, inputs=tuple(value and same.get(value, value) for value in original.inputs))
        node = _shortened(node, makers)
        if _is_idle(node):
            same[node.outputs[0]] = node.operands[0]
            continue
        first = node if node.has_effect else seen.setdefault(_identity(node), node)
        if first is node:
            nodes.append(node)
            makers.update(dict.fromkeys(node.outputs, node))
        else:
            same.update(zip(node.outputs, first.outputs))
    return prune_but_checks(Graph(graph.inputs, nodes, [same.get(value, value) for value in graph.outputs]))
