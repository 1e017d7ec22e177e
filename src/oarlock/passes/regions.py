"""Takes work out of branches and loops: what nothing needs, and what every iteration would repeat."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from oarlock.graph import Attrs, Graph, Node, Sizing, Value, prune, sizes
from oarlock.ops.control import if_, moving_state, while_
from oarlock.ops.convolution import conv2d
from oarlock.ops.linear import linear, matmul
from oarlock.passes.checks import prune_but_checks

# Slighter work costs less fused into the loop than its result would cost in memory.
_WORTH_HOISTING = (matmul, linear, conv2d)


def _giving(graph: Graph, places: Sequence[int]) -> Graph:
    return prune_but_checks(replace(graph, outputs=[graph.outputs[n] for n in places]))


def without_unused_results(graph: Graph) -> Graph:
    """A branch loses them. In a loop, such state stays as it began, unless the rest depends on it."""
    used, nodes = graph.used(), []
    for node in graph.nodes:
        if node.op in (if_, while_):
            defined = set(node.defines)
            kept = [n for n, y in enumerate(node.outputs) if y in used or not defined.isdisjoint(y.shape)]
            node = _narrower_branch(node, kept) if node.op is if_ else _narrower_loop(node, {*kept})
        nodes.append(node)
    return replace(graph, nodes=nodes)


def _narrower_branch(node: Node, kept: Sequence[int]) -> Node:
    attrs: Attrs = node.attrs | {name: _giving(node.attrs[name], kept) for name in ("then", "otherwise")}
    if "shapes" in attrs:
        attrs["shapes"] = tuple(attrs["shapes"][n] for n in kept)
    return replace(node, attrs=attrs, outputs=tuple(node.outputs[n] for n in kept))


def _narrower_loop(node: Node, live: set[int]) -> Node:
    def read_by(graph: Graph) -> set[int]:
        used = graph.used()
        return {n for n, x in enumerate(graph.inputs) if x in used}

    body = node.attrs["body"]
    live |= read_by(node.attrs["condition"])
    while not (found := read_by(step := _giving(body, sorted(live)))) <= live:
        live |= found
    outputs = [y if n in live else x for n, (x, y) in enumerate(zip(body.inputs, body.outputs))]
    return replace(node, attrs=node.attrs | {"body": replace(step, outputs=outputs)})


def hoisted(body: Graph, changing: Collection[str]) -> tuple[Graph, Graph]:
    """The products that are the same in every iteration, and the rest, which takes their results last.

    `changing` names the symbols that the loop defines.
    """
    moving = {body.inputs[n] for n in moving_state(body)}
    steady, symbols, fixed = set[Value](body.inputs) - moving, {*changing}, []
    for node in body.nodes:
        symbols |= sizes.data_symbols(node.defines)
        plain = not (node.regions or node.has_effect or isinstance(node.op, Sizing))
        if (
            plain
            and steady.issuperset(node.operands)
            and symbols.isdisjoint(sizes.data_symbols(node.symbolic_sizes()))
        ):
            steady.update(node.outputs)
            fixed.append(node)
    products = [node for node in fixed if node.op in _WORTH_HOISTING]
    results = [y for node in products for y in node.outputs]
    rest = Graph(
        [*body.inputs, *results], [node for node in body.nodes if node not in products], body.outputs
    )
    used = (rest := prune_but_checks(rest)).used()
    results = [y for y in results if y in used]
    return prune(Graph(body.inputs, fixed, results)), replace(rest, inputs=[*body.inputs, *results])
