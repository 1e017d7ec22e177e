"""The results that a device is held to: those of the references, with every sum and product in float64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.devices.reference import Interpreter, is_primitive
from oarlock.graph import Array, DType, Graph, Node, Value, dtypes, repeat, rewrite
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import cast, to
from oarlock.passes.decomposition import decompose


def _widest(dtype: DType) -> DType:
    return {"float": dtypes.float64, "complex": dtypes.complex128}.get(dtype.kind, dtype)


def _deciding_positions(graph: Graph) -> set[Value]:
    """What leads to a cast to an integer. There the rounding is part of the operator's meaning."""
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        if not found.isdisjoint(node.outputs) or (node.op is cast and node.attrs["dtype"].kind == "int"):
            found.update(node.operands, node.outputs)
    return found


def in_double(graph: Graph) -> Graph:
    """The graph with the same types at its ends, and no rounding between them."""
    graph = decompose(graph, is_primitive)
    kept = _deciding_positions(graph)

    def restored(originals: Sequence[Value], values: Sequence[Value]) -> list[Value]:
        return [to(value, original.dtype) for original, value in zip(originals, values)]

    def widen(node: Node, operands: list[Any]) -> Sequence[Value]:
        if node.regions or node.op is constant or not kept.isdisjoint(node.outputs):
            return repeat(node, restored(node.operands, operands))
        attrs = {"dtype": _widest(node.attrs["dtype"])} if node.op is cast else node.attrs
        return node.op.results(*(to(x, _widest(x.dtype)) for x in operands), **attrs)

    return rewrite(graph, widen, lambda outputs: restored(graph.outputs, outputs))


def exact_results(graph: Graph, arrays: Sequence[Array]) -> list[Array]:
    return Interpreter(in_double(graph))(*arrays)
