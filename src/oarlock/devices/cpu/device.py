"""The `cpu` device."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from oarlock.devices.cpu.native.memory import Block, CpuBuffer, size_class
from oarlock.devices.protocol import Buffer, Compiled, Device, Source
from oarlock.graph import DType, Graph, Node, SizeScope, TensorType, dtypes

# Expressions are interned and LLVM has one context, so one thread compiles at a time, never across a fork.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


class Cpu(Device):
    name = "cpu"
    description = "This machine's processor, through Oarlock's own compiler"
    host = symbolic = True

    def __init__(self, index: int = 0, isa: str | None = None) -> None:
        super().__init__(index)
        self._isa = isa

    def claims(self, node: Node) -> bool:
        from oarlock.devices.cpu import lowering  # the compiler loads on first use

        return lowering.claims(node)

    def gains_from(self, half: DType) -> bool:
        from oarlock.devices.cpu import target

        return half is dtypes.bfloat16 and target.select(self._isa).multiplies_pairs

    def compile(self, graph: Graph, sources: Sequence[Source], scope: SizeScope) -> Compiled:
        with _compiling:
            from oarlock.devices.cpu import target
            from oarlock.devices.cpu.program import program_for

            return program_for(self, target.select(self._isa), graph, sources, scope)

    def write(self, array: NDArray[Any]) -> Buffer:
        type = TensorType(dtypes.of(array), array.shape)
        buffer = CpuBuffer(self, Block(size_class(array.nbytes)), type, None, False)
        buffer.array()[...] = array
        return buffer

    def read(self, buffer: Buffer) -> NDArray[Any]:
        assert isinstance(buffer, CpuBuffer)
        return buffer.array()
