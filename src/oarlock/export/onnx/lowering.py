"""Turns a graph into one of ONNX nodes, with all that depends on constants alone computed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from oarlock.export.onnx.descent import called, lower
from oarlock.export.emitting import WRITTEN
from oarlock.export.onnx.complex_parts import without_complex
from oarlock.export.onnx.extents import Extents
from oarlock.export.onnx.fusing import fused
from oarlock.export.onnx.nodes import (
    EXTENT,
    RULES,
    Known,
    LackingDtypeError,
    LackingError,
    emit,
    known,
    refusal,
    target,
)
from oarlock.export.onnx.recurrent_layers import with_recurrent_layers
from oarlock.export.onnx.regions import DEFINING, NESTING, closed, defined
from oarlock.export.paddle_rules import WIDER
from oarlock.graph import OPS, Array, Composite, Dim, Graph, Node, TensorType, Value, build, sizes, types_of
from oarlock.graph.dtypes import int64
from oarlock.ops.control import assumed
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import to, where
from oarlock.ops.indexing import CheckFailedError
from oarlock.ops.movement import expand, filled
from oarlock.ops.quantization import dequantize
from oarlock.passes.simplify import simplify

# Runs a graph on arrays.
Compute = Callable[[Graph, list[Array]], Sequence[Array]]

# How many elements a constant may have if it is larger than what it was made of, or made of one number.
_MOST_GROWN, _MOST_FILLED = 1 << 18, 1 << 10


def _is_static(type: TensorType) -> bool:
    return type.__class__ is TensorType and not any(isinstance(size, Dim) for size in type.shape)


def _is_worth_folding(node: Node, operands: list[Any]) -> bool:
    if node.regions or node.has_effect or not node.outputs or node.op.name not in OPS:
        return False
    if node.op is dequantize:  # weights stay in int8
        return False
    if not all(x is None or isinstance(x, Known) for x in operands):
        return False
    if node.op is constant:
        return not isinstance(node.attrs["value"], Dim)
    if not all(_is_static(x.type) for x in node.outputs):
        return False
    given = sum(x.type.size for x in operands if x)
    most = _MOST_FILLED if node.op is expand and given == 1 else max(given, _MOST_GROWN)
    return all(x.type.size <= most for x in node.outputs)


def _widened(node: Node, operands: list[Any]) -> list[Value] | None:
    """The same call in a dtype that has kernels."""
    first = int(node.op is where)
    narrow = operands[first].dtype if operands else None
    if narrow not in WIDER or WIDER[narrow] not in (*node.op.dtypes, *[WIDER[narrow]] * first):
        return None
    wide = [to(x, WIDER[narrow]) if x and x.dtype is narrow else x for x in operands[first:]]
    results = node.op.results(*operands[:first], *wide, **node.attrs)
    return [to(result, wanted.dtype) for result, wanted in zip(results, node.outputs)]


def _listed(found: Any) -> list[Value]:
    return [found] if isinstance(found, Value) else list(found)


class _Lowering:
    """Lowers one graph. Each nested graph gets one of its own."""

    def __init__(self, compute: Compute, extents: Extents, checked: set[Any], call: str = "") -> None:
        self._compute, self._extents, self._checked = compute, extents, checked
        self._call = call  # the name of the operator that the nodes at hand come from

    def lowered(self, graph: Graph) -> Graph:
        whole, _ = closed({"": graph})  # for the passes, which know no values but the graph's own
        graph = replace(with_recurrent_layers(simplify(without_complex(whole[""]))), inputs=graph.inputs)
        self._extents.notice(graph.inputs)
        self._given = {value for node in graph.nodes for value in node.outputs}
        self._unused = self._given - graph.used()
        return fused(lower(graph, self._replacement))

    def _replacement(self, node: Node, operands: list[Any]) -> list[Value]:
        if node.op is EXTENT:
            vector = self._extents.vector(node.attrs["size"])
            self._extents.found.setdefault(node.attrs["size"], node.outputs[0])
            return [vector]
        if node.op is NESTING:
            return self._nested(node, operands)
        if node.op is DEFINING:
            self._extents.notice(operands)
            return []
        if self._given.issuperset(node.outputs):
            self._call = node.op.name
            self._extents.notice(x for x in operands if x and x.type.__class__ is TensorType)
        if node.op is assumed:
            if (excess := node.attrs["assumption"].excess) in self._checked:
                return operands
            self._checked.add(excess)
        if _is_worth_folding(node, operands):
            with contextlib.suppress(CheckFailedError):  # it may lie in a branch that is never taken
                return self._folded(node, operands)
        if node.op is constant and node.attrs["dtype"] is int64:
            size = node.attrs["value"]
            scalar = emit("Squeeze", node.outputs[0].type, EXTENT(size=size, _types=(_ONE,)), axes=(0,))
            target().sizes[scalar] = size
            return [scalar]
        types = [x.type for x in node.outputs]
        if types and not node.regions and all(_is_empty(x) for x in types) and node.op not in _MAKERS:
            return [filled(0, x.dtype, x.shape) for x in types]
        with sizes.in_rule() as assumptions:
            results = self._by_rule(node, operands)
        # The operator's own rules will never see the sizes, so the model checks what they assumed.
        for assumption in dict.fromkeys(assumptions):
            results[:1] = [assumed(x, assumption=assumption) for x in results[:1]]
        return results

    def _folded(self, node: Node, operands: list[Any]) -> list[Value]:
        graph = build(lambda *xs: node.op.results(*xs, **node.attrs), types_of(operands))
        results = [known(x) for x in self._compute(graph, [x.array for x in operands if x])]
        for result in results:
            result.name = result.name or next((x.name for x in operands if x and x.name), None)
        return list(results)

    def _by_rule(self, node: Node, operands: list[Any]) -> list[Value]:
        op, types, found = node.op, [x.type for x in node.outputs], None
        for rule in RULES.get(op, ()):
            try:
                found = rule(types[0] if types else None, *operands, **node.attrs)
            except LackingDtypeError:
                found = _widened(node, operands)
            except LackingError:
                continue
            if found is not None:
                break
        results = [] if found is None else _listed(found)
        rest = node.outputs[len(results) :]
        if found is not None and self._unused.issuperset(rest):
            return results + [Value(x.type) for x in rest]
        if isinstance(op, Composite):
            return results + _listed(op.body(*operands, **node.attrs))[len(results) :]
        return defined(refusal(self._call, operands, types))

    def _nested(self, node: Node, operands: list[Any]) -> list[Value]:
        own, outer = operands[: node.attrs["_count"]], operands[node.attrs["_count"] :]

        def lowered(graph: Graph) -> Graph:
            types = types_of(graph.inputs[: len(graph.inputs) - len(outer)])
            opened = build(lambda *xs: called(graph, [*xs, *outer]), types)
            return _Lowering(self._compute, self._extents.copy(), set(self._checked)).lowered(opened)

        graphs, used = closed({name: lowered(x) for name, x in node.attrs.items() if isinstance(x, Graph)})
        return WRITTEN.results(*own, *used, **node.attrs | graphs)


_ONE = TensorType(int64, (1,))
_MAKERS = (expand, assumed)


def _is_empty(type: TensorType) -> bool:
    return type.__class__ is TensorType and sizes.surely_equal(type.size, 0)


def lowered(graph: Graph, compute: Compute) -> Graph:
    """Its nodes may use `Known` values, which are no inputs."""
    return _Lowering(compute, Extents(), set()).lowered(graph)
