"""A simulator of the IPU's contract: whole graphs of fixed shapes, 32-bit integers, and no fallback."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from oarlock.devices.built import Runner
from oarlock.devices.graph_device import GraphDevice
from oarlock.devices.protocol import UnsupportedError
from oarlock.devices.reference import Interpreter
from oarlock.graph import OPS, Array, Graph, Primitive, dtypes

_DTYPES = [dtype.name for dtype in (*dtypes.BITS, dtypes.float16, dtypes.float32)]


class _Stored(NamedTuple):
    elements: Array
    dtype: np.dtype[Any]  # the tensor's, which may be wider


class Ipu(GraphDevice):
    description = "Graphcore's IPU: whole graphs, 32-bit integers, no fallback"
    simulated = _takes_checks = True
    falls_back = False
    table = {  # noqa: RUF012
        name: _DTYPES
        for name, op in OPS.items()
        if isinstance(op, Primitive) and not op.effect and name not in ("if", "while")
    }

    def upload(self, array: Array) -> _Stored:
        if array.dtype.name not in _DTYPES:
            raise UnsupportedError(f"the ipu has no {array.dtype.name}: use float32 or float16")
        elements = array.astype(np.int32 if array.dtype == np.int64 else array.dtype, order="C")
        if array.dtype == np.int64 and (lost := array[elements != array]).size:
            raise UnsupportedError(f"the ipu keeps integers in 32 bits, and {lost[0]} does not fit")
        return _Stored(elements, array.dtype)

    def download(self, memory: _Stored) -> Array:
        return memory.elements.astype(memory.dtype, copy=False)

    def build(self, graph: Graph) -> Runner:
        interpreter = Interpreter(graph)

        def run(*inputs: Any) -> list[_Stored]:
            arrays = [self.download(x) if isinstance(x, _Stored) else x for x in inputs]
            return [self.upload(array) for array in interpreter(*arrays)]

        return run

    def specialize(self, graph: Graph, scalars: int, reused: Any) -> Runner:
        return self.build(graph)  # numbers are part of the program, and take no memory
