"""Computes both sides of a slight branch and chooses between their results, so that no plan is cut there."""

from __future__ import annotations

from dataclasses import replace

from oarlock.graph import Graph, ListType, Node, Value, build, called, types_of
from oarlock.graph.dtypes import ALL
from oarlock.ops import elementwise, movement
from oarlock.ops.control import if_
from oarlock.ops.creation import constant
from oarlock.passes.decomposition import can_run

_MOST_ELEMENTS = 256  # of any value; computing more in vain would cost about as much as the cut
_HARMLESS = {*elementwise.ELEMENTWISE, constant, movement.expand, movement.reshape, elementwise.detach}


def _is_small(value: Value) -> bool:
    known = not isinstance(value.type, ListType) and all(isinstance(size, int) for size in value.shape)
    return known and value.dtype in ALL and value.type.size <= _MOST_ELEMENTS


def _is_slight(node: Node) -> bool:
    if node.op is not if_ or node.defines:
        return False
    inner = [part for branch in node.regions for part in branch.nodes]
    values = [*node.operands, *node.outputs, *(y for part in inner for y in part.outputs)]
    return (
        all(map(_is_small, values))
        and all(types_of(branch.inputs) == types_of(node.inputs[1:]) for branch in node.regions)
        and all(types_of(branch.outputs) == types_of(node.outputs) for branch in node.regions)
        and all(can_run(part, lambda x: x.op in _HARMLESS) for part in inner)
    )


def _choice(node: Node) -> list[Node]:
    def choose(flag: Value, *operands: Value) -> list[Value]:
        flag = movement.reshape(flag, shape=())
        sides = zip(called(node.attrs["then"], operands), called(node.attrs["otherwise"], operands))
        return [elementwise.where(flag, then, otherwise) for then, otherwise in sides]

    graph = build(choose, types_of(node.inputs))
    outer = dict(zip([*graph.inputs, *graph.outputs], [*node.operands, *node.outputs]))
    return [
        replace(
            part,
            inputs=tuple([x and outer.get(x, x) for x in part.inputs]),
            outputs=tuple([outer.get(y, y) for y in part.outputs]),
            origin=node.origin,
        )
        for part in graph.nodes
    ]


def speculate(graph: Graph) -> Graph:
    """Only for work that cannot fail and has no effect."""
    nodes = [part for node in graph.nodes for part in (_choice(node) if _is_slight(node) else [node])]
    return replace(graph, nodes=nodes)
