"""Decomposes composites until a device claims every node."""

from __future__ import annotations

from collections.abc import Callable

from oarlock.graph import Composite, Graph, Node, Value, types_of
from oarlock.ops.scanning import Iteration, iteration_of
from oarlock.passes.checks import prune_but_checks
from oarlock.passes.simplify import simplify

Claims = Callable[[Node], bool]


def body_of(node: Node) -> Graph | None:
    if not isinstance(node.op, Composite):
        return None
    return node.op.decomposition(types_of(node.inputs), node.attrs)


def can_run(node: Node, claims: Claims) -> bool:
    """Whether the node is claimed whole, or decomposes into parts that all are."""
    waiting = [node]
    while waiting:
        part = waiting.pop()
        if not claims(part):
            body = body_of(part)
            if body is None:
                return False
            waiting += body.nodes
    return True


def decompose(graph: Graph, claims: Claims) -> Graph:
    nodes: list[Node] = []
    renamed: dict[Value, Value] = {value: value for value in graph.inputs}
    # For each graph being copied: its remaining nodes, its values' copies, and the call that it replaces.
    stack: list[tuple[list[Node], dict[Value, Value], Graph, Node | None]] = [
        (graph.nodes[::-1], renamed, graph, None)
    ]
    origin = -1
    while stack:
        waiting, copies, source, call = stack[-1]
        if not waiting:
            stack.pop()
            if call is not None:
                stack[-1][1].update(zip(call.outputs, (copies[value] for value in source.outputs)))
            continue
        node = waiting.pop()
        origin = node.origin if call is None else origin
        body = None if claims(node) else body_of(node)
        if body is None:
            inputs = tuple(value and copies[value] for value in node.inputs)
            nodes.append(
                Node(node.op, inputs, node.attrs, tuple(Value(v.type) for v in node.outputs), origin)
            )
            copies.update(zip(node.outputs, nodes[-1].outputs))
        else:
            arguments = dict(zip(body.inputs, (copies[value] for value in node.operands)))
            stack.append((body.nodes[::-1], arguments, body, node))
    return prune_but_checks(Graph(graph.inputs, nodes, [renamed[value] for value in graph.outputs]))


def decomposed_iteration(node: Node, claims: Claims) -> Iteration:
    """One iteration of a `scan`, ready for a device that runs the loop itself."""
    iteration = iteration_of(types_of(node.inputs), **node.attrs)
    return iteration._replace(graph=simplify(decompose(iteration.graph, claims)))


def can_loop(node: Node, claims: Claims) -> bool:
    """Whether each part of a `scan`'s iteration can run."""
    return all(
        can_run(part, claims) for part in iteration_of(types_of(node.inputs), **node.attrs).graph.nodes
    )
