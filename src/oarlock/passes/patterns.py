"""Finds the body of a device's own operator among a graph's nodes, and puts the operator in its place."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from oarlock.graph import AttrItems, Composite, DType, Graph, Node, Op, TensorType, Value, dtypes, types_of
from oarlock.ops import elementwise
from oarlock.ops.custom import CustomOperator, Example
from oarlock.passes.checks import can_fail, prune_but_checks
from oarlock.passes.decomposition import Claims, decompose
from oarlock.passes.simplify import simplify

Binding = dict[Value, Value]  # from the pattern's values to the graph's
Makers = dict[Value, Node]
Body = tuple[Graph, Makers]

_COMMUTATIVE = (elementwise.add, elementwise.multiply)


def _makers(graph: Graph) -> Makers:
    return {y: node for node in graph.nodes for y in node.outputs}


@functools.lru_cache(maxsize=1024)
def _body(op: Op, types: tuple[TensorType | None, ...], attrs: AttrItems, claims: Claims) -> Body | None:
    """As it would reach the device."""
    if not isinstance(op, Composite):
        raise TypeError(f"{op.name} has no body, so it cannot be among a device's fused_operators")
    try:
        op.infer(types, dict(attrs))
    except (TypeError, ValueError):
        return None
    body = simplify(decompose(op.decomposition(types, dict(attrs)), claims))
    whole = not any(can_fail(node) or node.has_effect for node in body.nodes)
    return (body, _makers(body)) if whole and body.nodes else None


def _bindings(
    pairs: list[tuple[Value | None, Value | None]], bound: Binding, pattern: Makers, makers: Makers,
    alike: Callable[[Node, Node], bool],
) -> Iterator[Binding]:  # fmt: skip
    """Each way in which the pattern's values are made as those beside them are."""
    if not pairs:
        yield bound
        return
    (wanted, found), *rest = pairs
    if wanted is None or found is None or wanted in bound:
        if (wanted and bound.get(wanted, wanted)) is found:
            yield from _bindings(rest, bound, pattern, makers, alike)
    elif (step := pattern.get(wanted)) is None:
        yield from _bindings(rest, bound | {wanted: found}, pattern, makers, alike)
    elif (node := makers.get(found)) and node.op is step.op and len(node.inputs) == len(step.inputs):
        results = dict(zip(step.outputs, node.outputs))
        if results.get(wanted) is found and alike(step, node):
            for inputs in (node.inputs, node.inputs[::-1])[: 1 + (node.op in _COMMUTATIVE)]:
                yield from _bindings(
                    [*zip(step.inputs, inputs), *rest], bound | results, pattern, makers, alike
                )


def _equal(step: Node, node: Node) -> bool:
    """Attributes go by their text too, since 0.0 equals -0.0."""
    texts = [{name: repr(attr) for name, attr in x.attrs.items()} for x in (step, node)]
    same_types = types_of(step.outputs) == types_of(node.outputs)
    return same_types and step.attrs == node.attrs and texts[0] == texts[1]


@functools.lru_cache(maxsize=1024)
def _sketches(custom: CustomOperator, dtype: DType, claims: Claims) -> list[tuple[Example, Body]]:
    """The body of each example. They are tried in float32 where the result is a flag or a position."""
    kinds = [dtype] if dtype.differentiable else [dtype, dtypes.float32]
    calls = [(x, (*x.types(kind),), (*x.attrs.items(),)) for x in custom.examples for kind in kinds]
    return [(x, body) for x, types, attrs in calls if (body := _body(custom.op, types, attrs, claims))]


@functools.lru_cache(maxsize=1024)
def _last_operators(custom: CustomOperator, dtype: DType, claims: Claims) -> set[Op]:
    return {body.nodes[-1].op for _, (body, _) in _sketches(custom, dtype, claims)}


def _calls(
    custom: CustomOperator, last: Node, makers: Makers, claims: Claims
) -> Iterator[tuple[Node, set[Node]]]:
    """Calls that compute the same as some nodes that end in `last`, each with those nodes.

    An example's body shows which values might be the operands. The body for their own types then decides.
    """
    for example, sketch in _sketches(custom, last.outputs[0].dtype, claims):
        attrs = (*example.attrs.items(),)
        ends: list[tuple[Value | None, Value | None]] = [(sketch[0].nodes[-1].outputs[0], last.outputs[0])]
        for guess in _bindings(ends, {}, sketch[1], makers, lambda step, node: True):
            if not all(x in guess for x in sketch[0].inputs):
                continue
            present = iter([guess[x] for x in sketch[0].inputs])
            operands = tuple(None if x is None else next(present) for x in example.operands)
            if (exact := _body(custom.op, types_of(operands), attrs, claims)) is None:
                continue
            (body, steps), ends = exact, [(exact[0].nodes[-1].outputs[0], last.outputs[0])]
            given = dict(zip(body.inputs, filter(None, operands)))
            bound = next(_bindings(ends, given, steps, makers, _equal), {})
            if all(y in bound and y in steps for y in body.outputs):
                call = Node(
                    custom.op, operands, example.attrs, (*(bound[y] for y in body.outputs),), last.origin
                )
                yield call, {makers[found] for y, found in bound.items() if y in steps}


def fuse(graph: Graph, operators: Sequence[CustomOperator], claims: Claims) -> Graph:
    """Earlier operators go first. Nodes stay apart if a value between them is needed elsewhere."""
    for custom in operators:
        if not (
            ends := [
                node
                for node in graph.nodes
                if node.outputs and node.op in _last_operators(custom, node.outputs[0].dtype, claims)
            ]
        ):
            continue
        makers, outputs = _makers(graph), set(graph.outputs)
        places = {node: n for n, node in enumerate(graph.nodes)}
        users: dict[Value, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for x in node.operands:
                users[x].append(node)
        replaced: dict[Node, Node | None] = {}
        for last in reversed(ends):
            for call, parts in _calls(custom, last, makers, claims):
                parts = {part for part in parts if part.operands}  # constants serve others too
                made = {y for part in parts for y in part.outputs}
                outside = [(y, user) for y in made for user in users[y] if user not in parts]
                fits = (
                    len(made.intersection(call.outputs)) == len(call.outputs)
                    and made.isdisjoint(call.operands)
                    and outputs & made <= set(call.outputs)
                    and all(y in call.outputs and places[user] > places[last] for y, user in outside)
                )
                if fits and replaced.keys().isdisjoint(parts) and claims(call):
                    replaced |= dict.fromkeys(parts) | {last: call}
                    break
        if replaced:
            nodes = [kept for node in graph.nodes if (kept := replaced.get(node, node))]
            graph = prune_but_checks(replace(graph, nodes=nodes))
    return graph
