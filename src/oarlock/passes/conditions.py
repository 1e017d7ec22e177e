"""Adds the checks that a card's kernels do not make, and takes out those that the host can make."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from oarlock.graph import Composite, Graph, Node, Value, prune, types_of
from oarlock.graph.dtypes import INTEGERS
from oarlock.ops.autodiff import Gradient
from oarlock.ops.indexing import check
from oarlock.passes.checks import can_fail, prune_but_checks
from oarlock.passes.decomposition import Claims, decompose
from oarlock.passes.simplify import simplify

# For a node: a graph from its operands and then its results to the results of some checks, or None.
Conditions = Callable[[Node], Graph | None]

HOST_ELEMENTS = 1 << 19  # in one value of the work that the host repeats for a check
_FEW = 1 << 12  # the same, where a check may never come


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


def _reached(graph: Graph, known: Collection[Value], allows: Callable[[Value], bool]) -> list[Node]:
    reached, nodes = set(known), []
    for node in graph.nodes:
        plain = reached.issuperset(node.operands) and not (node.has_effect or node.regions)
        if plain and all(map(allows, node.outputs)):
            reached.update(node.outputs)
            nodes.append(node)
    return nodes


def _part(graph: Graph, nodes: list[Node], outputs: list[Value]) -> Graph:
    used = (part := prune(Graph([], nodes, outputs))).used()
    return replace(part, inputs=[x for x in graph.inputs if x in used])


def split_checks(graph: Graph, known: Collection[Value]) -> tuple[Graph | None, Graph]:
    """A graph of the checks that need only the `known` inputs and little work, and the rest without them."""
    if not _checked(graph.nodes):
        return None, graph
    early = _reached(graph, known, lambda y: int(y.type.size) <= HOST_ELEMENTS)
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
    rest = Graph(graph.inputs, nodes, [same.get(y, y) for y in graph.outputs])
    return _part(graph, early, results), prune_but_checks(rest)


def known_integers(graph: Graph, known: Collection[Value]) -> Graph | None:
    """A graph of the small integer outputs that follow exactly from the `known` inputs."""
    if not (wanted := [y for y in dict.fromkeys(graph.outputs) if y.dtype in INTEGERS]):
        return None
    exact = [x for x in known if not x.dtype.differentiable]
    nodes = _reached(graph, exact, lambda y: int(y.type.size) <= _FEW and not y.dtype.differentiable)
    made = {y for node in nodes for y in node.outputs}
    return _part(graph, nodes, results) if (results := [y for y in wanted if y in made]) else None
