"""Finds the calls that can fail while they run, and keeps them in a graph though their results are unused."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import replace

from oarlock.graph import Composite, Graph, Node, Value, prune, types_of
from oarlock.ops.autodiff import Gradient
from oarlock.ops.indexing import check
from oarlock.ops.scanning import iteration_of, scan


def can_fail(node: Node) -> bool:
    """Whether the node is a `check` or needs other ranks, or has such a one inside."""
    if node.op is scan:
        return _has_check(iteration_of(types_of(node.inputs), **node.attrs).graph)
    if isinstance(node.op, Composite):
        return _has_check(node.op.decomposition(types_of(node.inputs), node.attrs))
    return node.op is check or node.op.communicates or any(map(_has_check, node.regions))


@functools.lru_cache(maxsize=4096)
def _has_check(graph: Graph) -> bool:
    return any(map(can_fail, graph.nodes))


def checked_results(nodes: Iterable[Node]) -> list[Value]:
    """A result of each node that can fail. A gradient only repeats the checks of its operator."""
    own = (node for node in nodes if not isinstance(node.op, Gradient))
    return [value for node in own if can_fail(node) for value in node.outputs[:1]]


def prune_but_checks(graph: Graph) -> Graph:
    """Like `prune`, but the nodes that can fail stay too."""
    pruned = prune(graph)
    kept = set(pruned.nodes)
    unused = checked_results(node for node in graph.nodes if node not in kept)
    if not unused:
        return pruned
    return replace(graph, nodes=prune(replace(graph, outputs=[*graph.outputs, *unused])).nodes)
