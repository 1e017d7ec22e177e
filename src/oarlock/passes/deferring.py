"""Takes the checks out of a graph, for a compiler whose code cannot stop halfway."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from oarlock.graph import Graph, Node, Value, prune, repeat, rewrite
from oarlock.graph.dtypes import bool_
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import where
from oarlock.ops.indexing import check
from oarlock.ops.reduction import min_

_LEAST_REST = 64  # nodes; fewer are done before a second launch is paid for


def aliased_outputs(graph: Graph, donated: Collection[Value]) -> dict[Value, Value]:
    """For donated inputs, the output that takes their memory: the first to be made after their last use."""
    last_use = {value: number for number, node in enumerate(graph.nodes) for value in node.operands}
    given = set(graph.outputs)
    waiting: dict[Any, list[Value]] = {}
    found = {}
    for number, node in enumerate(graph.nodes):
        for value in dict.fromkeys(node.operands):
            if value in donated and value not in given and last_use[value] == number:
                waiting.setdefault(value.type, []).append(value)
        for value in node.outputs:
            if value in given and waiting.get(value.type):
                found[waiting[value.type].pop()] = value
    return {value: found[value] for value in graph.inputs if value in found}


def defer_checks(
    graph: Graph, reused: Mapping[Value, Value], verdict: bool = False
) -> tuple[Graph, list[Node]]:
    """The checks, and the graph with the three operands of each as further outputs.

    If one fails, each output that `reused` maps an input to holds that input's elements, so they survive.
    With `verdict`, the last output says whether all have passed.
    """
    checks = [node for node in graph.nodes if node.op is check]
    flagged: list[Value] = []

    def unchecked(node: Node, operands: list[Value]) -> list[Value]:
        if node.op is not check:
            return repeat(node, operands)
        flagged.extend(operands)
        return operands[:1]

    def guarded(outputs: list[Value]) -> list[Value]:
        flags = [min_(x, axis=tuple(range(x.ndim)), keepdim=False) for x in flagged[1::3] if x.type.size]
        passed = functools.reduce(operator.and_, flags) if flags else constant(value=True, dtype=bool_)
        former = {new: old for old, new in reused.items() if flags}
        outputs = [where(passed, y, former[x]) if x in former else y for x, y in zip(graph.outputs, outputs)]
        return outputs + flagged + [passed] * verdict

    return rewrite(graph, unchecked, guarded) if checks else graph, checks


def early_verdict(graph: Graph) -> Graph | None:
    """The part that gives the last output, if that needs only integers, and the rest is real work."""
    part = prune(replace(graph, outputs=graph.outputs[-1:]), lambda node: False)
    used = part.used()
    costly = any(x.dtype.differentiable for x in used) or any(node.has_effect for node in part.nodes)
    if costly or len(graph.nodes) - len(part.nodes) < _LEAST_REST:
        return None
    return replace(part, inputs=[x for x in graph.inputs if x in used])
