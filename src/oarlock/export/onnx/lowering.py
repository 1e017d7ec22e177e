"""Turns a graph into one of ONNX nodes, with all that depends on constants alone computed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from oarlock.export.descent import lower
from oarlock.export.emitting import WRITTEN
from oarlock.export.onnx import (  # noqa: F401
    arithmetic_rules,
    control_rules,
    detection_rules,
    layer_rules,
    movement_rules,
    quantization_rules,
)
from oarlock.export.onnx.complex_parts import without_complex
from oarlock.export.onnx.extents import Extents
from oarlock.export.onnx.nodes import (
    EXTENT,
    RULES,
    Known,
    LackingDtypeError,
    LackingError,
    emit,
    known,
    refusal,
)
from oarlock.export.onnx.recurrent_layers import with_recurrent_layers
from oarlock.export.onnx.regions import DEFINING, NESTING, closed, define
from oarlock.export.onnx.tidying import tidied
from oarlock.export.paddle_rules import WIDER
from oarlock.graph import (
    OPS,
    Array,
    Composite,
    Dim,
    Graph,
    Node,
    Sizing,
    TensorType,
    Value,
    build,
    called,
    sizes,
    types_of,
)
from oarlock.ops.control import assumed
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import cast, to, where
from oarlock.ops.indexing import CheckFailedError
from oarlock.ops.movement import expand, filled
from oarlock.ops.quantization import dequantize
from oarlock.passes.regions import without_unused_results
from oarlock.passes.simplify import simplify

# Runs a graph on arrays.
Compute = Callable[[Graph, list[Array]], Sequence[Array]]

# How many elements a constant may have if it is larger than what it was made of, or made of one number.
_MOST_GROWN, _MOST_FILLED = 1 << 18, 1 << 10


def _is_worth_folding(node: Node, operands: list[Any]) -> bool:
    if node.regions or node.has_effect or OPS.get(node.op.name) is not node.op:
        return False
    if node.op is dequantize or not all(x is None or isinstance(x, Known) for x in operands):
        return False  # quantised weights stay in int8
    if node.op is constant:
        return not isinstance(node.attrs["value"], Dim)
    if any(isinstance(size, Dim) for x in node.outputs for size in x.shape) or any(
        True for _ in node.symbolic_sizes()
    ):
        return False
    given = sum(x.type.size for x in operands if x)
    most = _MOST_FILLED if node.op is expand and given == 1 else max(given, _MOST_GROWN)
    return all(x.type.size <= most for x in node.outputs)


def _gives_nothing(node: Node) -> bool:
    """Runtimes are least to be trusted with empty tensors."""
    if node.regions or isinstance(node.op, Sizing) or node.op in (expand, assumed):
        return False
    return bool(node.outputs) and all(sizes.surely_equal(x.type.size, 0) for x in node.outputs)


def _widened(node: Node, operands: list[Any]) -> list[Value] | None:
    """The same call in a dtype that has kernels."""
    first = int(node.op is where)
    if node.regions or node.op is cast or not operands or (narrow := operands[first].dtype) not in WIDER:
        return None
    if WIDER[narrow] not in node.op.dtypes and not first:
        return None
    wide = [to(x, WIDER[narrow]) if x and x.dtype is narrow else x for x in operands[first:]]
    results = node.op.results(*operands[:first], *wide, **node.attrs)
    return [to(result, wanted.dtype) for result, wanted in zip(results, node.outputs)]


def _listed(found: Any) -> list[Value]:
    return [found] if isinstance(found, Value) else list(found)


def _retyped(x: Value, type: TensorType) -> Value:
    """Under the symbols that the rest of the graph has for its sizes."""
    return x if x.type is type or x.type.__class__ is not TensorType else emit("Identity", type, x)


def _prepared(graph: Graph) -> Graph:
    whole = closed({"": graph})[0][""]  # the passes know no values but a graph's own
    whole = simplify(without_unused_results(without_complex(whole)))
    return replace(with_recurrent_layers(whole), inputs=graph.inputs)


class _Lowering:
    """Lowers one graph. Each nested graph gets one of its own."""

    def __init__(self, graph: Graph, compute: Compute, extents: Extents, call: str = "") -> None:
        self._graph = _prepared(graph)
        self._compute, self._extents = compute, extents
        self._call = call  # the name of the operator that the nodes at hand come from
        self._own = {value for node in self._graph.nodes for value in node.outputs}
        self._unused = self._own - self._graph.used()

    def result(self) -> Graph:
        return tidied(lower(self._graph, self._replacement))

    def _replacement(self, node: Node, operands: list[Any]) -> list[Value]:
        if node.op is EXTENT:
            vector = self._extents.vector(node.attrs["size"])
            self._extents.found.setdefault(node.attrs["size"], node.outputs[0])
            return [vector]
        if node.op is NESTING:
            return self._nested(node, operands)
        if node.op is DEFINING:
            self._extents.define(
                node.attrs["symbols"], *([(), operands] if node.attrs["reads"] else [operands])
            )
            return []
        if node.outputs and node.outputs[0] in self._own:
            self._call = node.op.name
            self._extents.notice(x for x in operands if x)
        if node.op is assumed:
            if (excess := node.attrs["assumption"].excess) in self._extents.checked:
                return operands
            self._extents.checked[excess] = None
        if _is_worth_folding(node, operands):
            with contextlib.suppress(CheckFailedError):  # it may lie in a branch that is never taken
                return self._folded(node, operands)
        if _gives_nothing(node):
            return [filled(0, x.dtype, x.shape) for x in node.outputs]
        assumptions: list[sizes.Assumption] = []
        results = sizes.in_rule(lambda: self._by_rule(node, operands), assumptions)
        if node.defines and results:
            results = [_retyped(x, y.type) for x, y in zip(results, node.outputs)]
            define(node.defines, results)
        # The operator's own rules will never see the sizes, so the model checks what they assumed.
        for assumption in dict.fromkeys(assumptions):
            results[:1] = [assumed(x, assumption=assumption) for x in results[:1]]
        return results

    def _folded(self, node: Node, operands: list[Any]) -> list[Value]:
        graph = build(lambda *xs: node.op.results(*xs, **node.attrs), types_of(operands))
        name = next((x.name for x in operands if x and x.name), None)
        return [known(x, name=name) for x in self._compute(graph, [x.array for x in operands if x])]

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
        return refusal(self._call, operands, types)

    def _nested(self, node: Node, operands: list[Any]) -> list[Value]:
        own, outer = operands[: node.attrs["_count"]], operands[node.attrs["_count"] :]

        def lowered(graph: Graph) -> Graph:
            types = types_of(graph.inputs[: len(graph.inputs) - len(outer)])
            opened = build(lambda *xs: called(graph, [*xs, *outer]), types)
            return _Lowering(opened, self._compute, self._extents.copy(), self._call).result()

        graphs, used = closed({name: lowered(x) for name, x in node.attrs.items() if isinstance(x, Graph)})
        return WRITTEN.results(*own, *used, **node.attrs | graphs)


def lowered(graph: Graph, compute: Compute) -> Graph:
    """Its nodes may use `Known` values, which are no inputs."""
    extents = Extents()
    extents.define([size for x in graph.inputs for size in x.shape if isinstance(size, Dim)], graph.inputs)
    return _Lowering(graph, compute, extents).result()
