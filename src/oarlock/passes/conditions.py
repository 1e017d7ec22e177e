"""Adds the checks that a card's kernels do not make, and takes out those that the host can make."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from oarlock.graph import Composite, Graph, Node, Value, prune, types_of
from oarlock.ops.autodiff import Gradient
from oarlock.ops.indexing import check
from oarlock.passes.checks import can_fail, prune_but_checks
from oarlock.passes.decomposition import Claims, decompose
from oarlock.passes.simplify import simplify

# For a node: a graph from its operands and then its results to the results of some checks, or None.
Conditions = Callable[[Node], Graph | None]

HOST_ELEMENTS = 1 << 19  # in one value of the work that the host repeats for a check


def _checked(nodes: Collection[Node]) -> list[Value]:
    return [node.outputs[0] for node in nodes if node.op is check]


def inner_checks(node: Node, claims: Claims) -> Graph | None:
    """Those in a composite's body. A gradient only repeats the checks of its operator."""
    if not isinstance(node.op, Composite) or isinstance(node.op, Gradient) or not can_fail(node):
        return None
    whole = node.op.decomposition(types_of(node.inputs), node.attrs)
    body = decompose(whole, lambda part: not can_fail(part) and claims(part))
    results = [Value(y.type) for y in node.outputs]
    return prune(Graph([*body.inputs, *results], body.nodes, _checked(body.nodes)), can_fail)


def with_conditions(graph: Graph, conditions: Conditions) -> Graph:
    """Each node is followed by its conditions."""
    nodes: list[Node] = []
    for node in graph.nodes:
        nodes.append(node)
        if (added := conditions(node)) is not None:
            copies = dict(zip(added.inputs, [*node.operands, *node.outputs], strict=True))
            for part in added.nodes:
                copies |= {y: Value(y.type) for y in part.outputs}
                inputs, outputs = [x and copies[x] for x in part.inputs], [copies[y] for y in part.outputs]
                nodes.append(Node(part.op, (*inputs,), part.attrs, (*outputs,), node.origin))
    return graph if len(nodes) == len(graph.nodes) else simplify(replace(graph, nodes=nodes))


def split_checks(graph: Graph, known: Collection[Value]) -> tuple[Graph | None, Graph]:
    """A graph of the checks that need only the `known` inputs and little work, and the rest without them."""
    if not _checked(graph.nodes):
        return None, graph
    reached, early = set(known), []
    for node in graph.nodes:
        slight = all(int(y.type.size) <= HOST_ELEMENTS for y in node.outputs)
        if reached.issuperset(node.operands) and slight and not (node.has_effect or node.regions):
            reached.update(node.outputs)
            early.append(node)
    if not (judged := set(results := _checked(early))):
        return None, graph
    same: dict[Value, Value] = {}
    nodes = []
    for node in graph.nodes:
        node = replace(node, inputs=tuple(x and same.get(x, x) for x in node.inputs))
        if judged.isdisjoint(node.outputs):
            nodes.append(node)
        else:
            same[node.outputs[0]] = node.operands[0]
    part = prune(Graph([], early, results))
    used = part.used()
    rest = Graph(graph.inputs, nodes, [same.get(y, y) for y in graph.outputs])
    return replace(part, inputs=[x for x in graph.inputs if x in used]), prune_but_checks(rest)
