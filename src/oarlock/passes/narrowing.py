"""Keeps int64 in 32 bits, for a card that has no more. A result that does not fit fails a check."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from oarlock.graph import DType, Graph, Node, TensorType, Value, build, types_of
from oarlock.graph.dtypes import float32, int32, int64
from oarlock.ops.elementwise import abs_, equal, to, widened
from oarlock.ops.indexing import check

LIMIT = 2**31

# No element of their results is beyond 32 bits, if none of their operands' is. Sizes are judged apart.
_EXACT = frozenset(
    """argmax argmin argsort argtopk bitwise_and bitwise_not bitwise_or bitwise_right_shift bitwise_xor
    cast check concat constant detach expand flip gather iota max maximum min minimum nonzero one_hot put_rows
    remainder reshape set_value sign strided_slice take_along_axis take_rows transpose where windows
    all_gather all_to_all broadcast recv""".split()  # noqa: SIM905
)
# A result that has wrapped is 2^32 off, which the same operator in float32 shows.
_ESTIMATED = frozenset(("abs", "add", "floor_divide", "multiply", "neg", "subtract", "sum"))
_MOST_TERMS = 1 << 20  # of a sum whose estimate is still close enough


def is_wide(node: Node) -> bool:
    return any(x.dtype is int64 for x in (*node.operands, *node.outputs))


def can_narrow(node: Node) -> bool:
    """Whether 32 bits give its results, or `overflow_checks` can tell that they do not."""
    if all(y.dtype is not int64 for y in node.outputs):
        return True
    if any(int(x.type.size) >= LIMIT for x in (*node.operands, *node.outputs)):
        return False
    if node.op.name == "sum":
        return math.prod(int(node.operands[0].shape[axis]) for axis in node.attrs["axis"]) <= _MOST_TERMS
    fits = all(-LIMIT <= node.attrs.get(name, 0) < LIMIT for name in ("value", "fill"))
    return fits and not node.attrs.get("accumulate") and node.op.name in _EXACT | _ESTIMATED


def overflow_checks(node: Node, error: type) -> Graph | None:
    """The node's conditions. They mean the same before the graph is narrowed and after."""
    from_float = node.op.name == "cast" and node.operands[0].dtype.differentiable
    if not (from_float or node.op.name in _ESTIMATED) or node.outputs[0].dtype is not int64:
        return None

    def conditions(*values: Value) -> Value:
        *operands, short = *values[:-1], to(values[-1], int32)
        if from_float:
            x = to(operands[0], float32) if operands[0].dtype.kind == "complex" else widened(operands[0])
            valid = ((x >= -LIMIT) & (x < LIMIT)) | ~equal(x, x)
        else:
            floats = [to(x, float32) for x in operands]
            valid = ~(abs_(node.op(*floats, **node.attrs) - to(short, float32)) > LIMIT / 2)
            if node.op.name == "sum":  # greater terms, if they cancel, could spoil the estimate
                valid = valid & (node.op(abs_(floats[0]), **node.attrs) < 4.0 * LIMIT)
            if node.op.name == "floor_divide":  # a zero has a check of its own
                valid = valid | equal(floats[1], 0)
        problem = "{operator}: the device keeps integers in 32 bits, and a result does not fit"
        return check(short, valid, 0, error=error, problem=problem)

    return build(conditions, types_of([*node.operands, *node.outputs]))


def _narrow(attr: Any) -> Any:
    if type(attr) is tuple:
        return tuple(map(_narrow, attr))
    return int32 if isinstance(attr, DType) and attr is int64 else attr


def narrowed(graph: Graph) -> Graph:
    """With int32 wherever it had int64."""
    values = [*graph.inputs, *(y for node in graph.nodes for y in node.outputs)]
    copies = {x: Value(TensorType(int32, x.shape)) if x.dtype is int64 else x for x in values}
    nodes = [
        replace(
            node,
            inputs=tuple(x and copies[x] for x in node.inputs),
            attrs={name: _narrow(attr) for name, attr in node.attrs.items()},
            outputs=tuple(copies[y] for y in node.outputs),
        )
        for node in graph.nodes
    ]
    return Graph([copies[x] for x in graph.inputs], nodes, [copies[y] for y in graph.outputs])
