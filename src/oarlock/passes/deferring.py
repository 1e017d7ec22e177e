"""Takes the checks out of a graph, for a compiler whose code cannot stop halfway."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Mapping
from typing import Any

from oarlock.graph import Graph, Node, Value, repeat, rewrite
from oarlock.ops.elementwise import where
from oarlock.ops.indexing import check
from oarlock.ops.reduction import min_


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


def defer_checks(graph: Graph, reused: Mapping[Value, Value]) -> tuple[Graph, list[Node]]:
    """The checks, and the graph with the three operands of each as further outputs.

    If one fails, each output that `reused` maps an input to holds that input's elements, so they survive.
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
        if flags and reused:
            passed, former = functools.reduce(operator.and_, flags), {new: old for old, new in reused.items()}
            outputs = [
                where(passed, y, former[x]) if x in former else y for x, y in zip(graph.outputs, outputs)
            ]
        return outputs + flagged

    return rewrite(graph, unchecked, guarded) if checks else graph, checks
