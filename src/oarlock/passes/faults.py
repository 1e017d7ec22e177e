"""Adds checks for overflow, division by zero and invalid operations."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from oarlock.graph import Graph, Node, Value, repeat, rewrite
from oarlock.graph.dtypes import int32
from oarlock.ops.elementwise import abs_, equal, maximum, to
from oarlock.ops.indexing import check
from oarlock.ops.reduction import max_


def _has_floats(value: Value) -> bool:
    return value.dtype.kind == "float" and value.type.size != 0


def with_fault_checks(graph: Graph) -> Graph:
    """An operator is at fault if it gives an infinity or a NaN that no operand had.

    Each check is a further output, which keeps it in the graph.
    """
    checks: list[Value] = []

    @functools.cache
    def gravity(x: Value) -> Value:
        """0 if all is finite, 2 if there is a NaN, and otherwise 1."""
        each = to(~(abs_(x) < math.inf), int32) + to(~equal(x, x), int32)
        return max_(each, axis=tuple(range(x.ndim)), keepdim=False)

    def watched(node: Node, operands: Sequence[Value | None]) -> list[Value]:
        results = repeat(node, operands)
        taken, given = ([gravity(x) for x in side if x and _has_floats(x)] for side in (operands, results))
        if taken and given:
            before, after = (functools.reduce(maximum, side) for side in (taken, given))
            problem = f"{node.op.name} gave an infinity or a NaN, and floating-point checks are on"
            checks.append(check(after, after <= before, 0, error=FloatingPointError, problem=problem))
        return results

    return rewrite(graph, watched, lambda outputs: outputs + checks)
