"""The `xpu` device. Its kernels are the NumPy references, but for the matrix products."""

from __future__ import annotations

import os
from dataclasses import replace

import numpy as np

from oarlock import settings
from oarlock.devices.built import Runner
from oarlock.devices.graph_device import GraphDevice
from oarlock.devices.protocol import dtypes_of
from oarlock.devices.reference import Interpreter, is_primitive
from oarlock.devices.xpu.products import mode_for, product_for
from oarlock.devices.xpu.table import published, rows_of
from oarlock.graph import Array, DType, Graph, Node, Op
from oarlock.ops import creation, elementwise, indexing, linear
from oarlock.ops.autodiff import forward_of, operator_named
from oarlock.passes.decomposition import body_of, decompose

_FREE = (creation.constant, elementwise.detach, indexing.check, indexing.checked_divisor)  # need no kernel


def _is_product(op: Op | None) -> bool:
    return op is not None and forward_of(op) is linear.matmul


class Xpu(GraphDevice):
    simulated = _takes_checks = True
    immediate = True  # which also lets a product see the mode that was set at its call

    @classmethod
    def count(cls) -> int:
        return 2

    def __init__(self, index: int = 0, generation: int | None = None) -> None:
        super().__init__(index)
        self.generation = generation or int(settings.choice("OARLOCK_XPU_VERSION", ("3", "1", "2")))
        self.description = f"Kunlunxin's XPU{self.generation}: its table of kernels and its matmul modes"
        banned = "" if generation else os.environ.get("XPU_BLACK_LIST", "")
        self._banned = {name.strip() for name in banned.split(",")}

    def claims(self, node: Node) -> bool:
        if node.op in _FREE:
            return True
        rows, table = rows_of(node.op.name), published(self.generation)
        if not rows or not self._banned.isdisjoint((node.op.name, *rows)):
            return False
        kinds = [node.operands[0].dtype] if node.op is indexing.one_hot else dtypes_of(node)
        return all(any(dtype.name in table.get(row, ()) for row in rows) for dtype in kinds)

    def can_run(self, node: Node) -> bool:
        """The table has the last word on an operator that it knows."""
        waiting = [node]
        while waiting:
            if not self.claims(part := waiting.pop()):
                body = body_of(part)
                if body is None or rows_of(part.op.name) or part.op.name in self._banned:
                    return False
                waiting += body.nodes
        return True

    def computes_in(self, dtype: DType) -> bool:
        return dtype.name in published(self.generation)["matmul_v2"]

    def precision(self, operator: str, dtype: str) -> str:
        coarse = _is_product(operator_named(operator)) and dtype == "float32"
        return "float16" if coarse and mode_for(dtype, self.generation) in ("TF32", "INT16") else dtype

    def upload(self, array: Array) -> Array:
        return np.array(array, order="C")

    def download(self, memory: Array) -> Array:
        return memory

    def build(self, graph: Graph) -> Runner:
        bare = decompose(graph, lambda node: is_primitive(node) or not _is_product(node.op))
        nodes = [
            replace(node, op=product_for(node.outputs[0].dtype.name, self.generation))
            if node.op is linear.matmul
            else node
            for node in bare.nodes
        ]
        interpreter = Interpreter(replace(bare, nodes=nodes))
        return lambda *inputs: [self.upload(array) for array in interpreter(*inputs)]
