"""The NumPy references, run one by one: slow, obvious, and the oracle of the other devices."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.devices.graph_device import GraphDevice
from oarlock.graph import Array, Attrs, Graph, Node, Primitive, Value, dtypes
from oarlock.ops.creation import number_array
from oarlock.ops.indexing import CheckFailedError
from oarlock.ops.linear import matmul
from oarlock.passes.decomposition import decompose
from oarlock.process import blas

_SERIAL_BLAS = 1 << 12  # elements, below which BLAS keeps to one thread


def is_primitive(node: Node) -> bool:
    return isinstance(node.op, Primitive)


def run_primitive(node: Node, arrays: Sequence[Array], attrs: Attrs) -> list[Array]:
    """Runs the node's reference. Half-precision operands are widened for it, and its results rounded."""
    assert isinstance(node.op, Primitive)
    if not (node.regions or node.op.overwrites or node.op.communicates):
        arrays = [
            x.astype(dtypes.accumulator(v.dtype).numpy, copy=False) for x, v in zip(arrays, node.operands)
        ]
    threaded = (node.op.host or node.op is matmul) and sum(x.size for x in arrays) > _SERIAL_BLAS
    try:
        with np.errstate(all="ignore"), blas.limited() if threaded else contextlib.nullcontext():
            found = node.op.reference(*arrays, **attrs)
            results = found if isinstance(found, list) else [found]
            return [
                np.asarray(x).astype(v.dtype.numpy, copy=False)
                for x, v in zip(results, node.outputs, strict=True)
            ]
    except CheckFailedError as failure:
        failure.origin = node.origin
        raise


class Interpreter:
    """Runs any graph on NumPy arrays, which it leaves unchanged."""

    def __init__(self, graph: Graph) -> None:
        self._graph = decompose(graph, is_primitive)
        self._last_use: dict[Value, Node | None] = {
            v: node for node in self._graph.nodes for v in node.operands
        }
        self._last_use.update(dict.fromkeys(self._graph.outputs))
        self._attrs = [
            {
                name: Interpreter(attr) if isinstance(attr, Graph) else attr
                for name, attr in node.attrs.items()
            }
            for node in self._graph.nodes
        ]

    def __call__(self, *inputs: Any) -> list[Array]:
        arrays = {
            value: given if isinstance(given, np.ndarray) else number_array(given, value.dtype)
            for value, given in zip(self._graph.inputs, inputs, strict=True)
        }
        owned: set[Value] = set()  # arrays that share memory with no other, so a write need not copy them
        for node, attrs in zip(self._graph.nodes, self._attrs):
            assert isinstance(node.op, Primitive)
            values = node.operands
            operands = [arrays[value] for value in values]
            free = bool(values) and values[0] in owned and self._last_use[values[0]] is node
            if node.op.overwrites and (not free or values[0] in values[1:]):
                operands[0], free = np.array(operands[0]), True
            results = run_primitive(node, operands, attrs)
            arrays.update(zip(node.outputs, results))
            owned -= {
                v
                for v in owned.intersection(values)
                if any(np.may_share_memory(arrays[v], x) for x in results)
            }
            if free and len(results) == 1 and results[0].flags.writeable:
                owned.add(node.outputs[0])
            for value in values:
                if self._last_use[value] is node:
                    arrays.pop(value, None)
        return [arrays[value] for value in self._graph.outputs]


class Reference(GraphDevice):
    description = "The NumPy references, one operator at a time"
    host = _takes_checks = True

    def claims(self, node: Node) -> bool:
        return is_primitive(node)

    def upload(self, array: Array) -> Array:
        return np.array(array, order="C")

    def download(self, memory: Array) -> Array:
        return memory

    def build(self, graph: Graph) -> Callable[..., list[Array]]:
        interpreter = Interpreter(graph)
        return lambda *inputs: [self.upload(array) for array in interpreter(*inputs)]
