"""The `cpu` device."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.devices.cpu.native.lock import compiling
from oarlock.devices.cpu.native.memory import Block, CpuBuffer, size_class
from oarlock.devices.protocol import Buffer, Compiled, Device, InputInfo
from oarlock.graph import Array, DType, Graph, Node, SizeScope, TensorType, dtypes
from oarlock.process import overlap


@functools.lru_cache(maxsize=256)
def _type_and_size(dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> tuple[TensorType, int]:
    type = TensorType(dtypes.of(np.empty(0, dtype)), shape)
    return type, size_class(math.prod(shape) * dtype.itemsize)


class Cpu(Device):
    name = "cpu"
    description = "This machine's processor, through Oarlock's own compiler"
    host = symbolic = True

    def __init__(self, index: int = 0, isa: str | None = None) -> None:
        super().__init__(index)
        self._isa = isa

    def __reduce__(self) -> tuple[type[Cpu], tuple[int, str | None]]:
        return Cpu, (self.index, self._isa)

    def claims(self, node: Node) -> bool:
        from oarlock.devices.cpu.lower import lowering

        return lowering.claims(node)

    def gains_from(self, half: DType) -> bool:
        from oarlock.devices.cpu.ir import target

        return half is dtypes.bfloat16 and target.select(self._isa).multiplies_pairs

    def synchronize(self) -> None:
        overlap.finish()

    def settled_layouts(self, graph: Graph, infos: Sequence[InputInfo]) -> Mapping[int, Hashable]:
        from oarlock.devices.cpu.lower import settling

        return settling.settled_layouts(graph, infos)

    def rearranged(self, buffer: Buffer, layout: Hashable) -> Buffer:
        assert layout is None or isinstance(layout, tuple)
        array = self.read(buffer)
        copy = CpuBuffer(self, Block(size_class(array.nbytes)), buffer.type, layout, False)
        copy.array()[...] = array
        return copy

    def compile(self, graph: Graph, infos: Sequence[InputInfo], scope: SizeScope) -> Compiled:
        with compiling:
            from oarlock.devices.cpu.cache import program_for
            from oarlock.devices.cpu.ir import target

            return program_for(self, target.select(self._isa), graph, infos, scope)

    def recall(self, graph: Graph, infos: Sequence[InputInfo], scope: SizeScope) -> Compiled | None:
        """What the disk cache has for these sizes, or for some near them."""
        with compiling:
            from oarlock.devices.cpu.cache import ScheduleCache
            from oarlock.devices.cpu.ir import target

            return ScheduleCache(graph, infos, scope, target.select(self._isa)).program(self, near=True)

    def parts_of(self, compiled: Compiled) -> Any:
        """What `assemble` needs in another process. It can be pickled."""
        from oarlock.devices.cpu.run.schedule import Program

        assert isinstance(compiled, Program)
        return compiled.parts

    def assemble(self, parts: Any) -> Compiled:
        from oarlock.devices.cpu.run.schedule import Program

        return Program(self, *parts)

    def leave_note(self, text: str) -> None:
        """In the disk cache, for later processes."""
        from oarlock.devices import disk_cache

        disk_cache.write(disk_cache.name_of_note(text), b"")

    def has_note(self, text: str) -> bool:
        from oarlock.devices import disk_cache

        return disk_cache.read(disk_cache.name_of_note(text)) is not None

    def write(self, array: Array) -> Buffer:
        type, size = _type_and_size(array.dtype, array.shape)
        block = Block(size)
        np.ndarray(type.shape, type.dtype.numpy, block.memory)[...] = array
        return CpuBuffer(self, block, type, None, False)

    def read(self, buffer: Buffer) -> Array:
        return buffer.array()  # type: ignore[attr-defined, no-any-return]
