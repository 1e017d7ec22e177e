"""What becomes of a model's graph before the CPU runs it for inference."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from oarlock.devices import Buffer, Device
from oarlock.graph import Graph, Value
from oarlock.graph.dtypes import int8
from oarlock.passes.bfloat16_products import with_bfloat16_products
from oarlock.passes.integer_products import with_integer_products
from oarlock.passes.late_resizing import resize_late


@dataclass(frozen=True)
class Tuning:
    bfloat16: bool = False
    bfloat16_operators: Collection[str] = ()  # all, if it is empty

    def __call__(self, graph: Graph, constants: Mapping[Value, Buffer], device: Device) -> Graph:
        def holds_bytes(x: Value) -> bool:
            array = device.read(constants[x]) if x in constants else None
            return array is not None and np.array_equal(np.rint(array).clip(*int8.bounds), array)

        if device.name != "cpu":
            return graph
        graph = with_integer_products(resize_late(graph), holds_bytes)
        return with_bfloat16_products(graph, self.bfloat16_operators) if self.bfloat16 else graph
