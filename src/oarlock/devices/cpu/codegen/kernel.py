"""A kernel as a function: `void entry(arguments, frame, first task, end of tasks, scratch)`."""

from __future__ import annotations

from oarlock.devices.cpu.codegen import in_place, nest, product
from oarlock.devices.cpu.codegen.builder import I64, PTR, Builder
from oarlock.devices.cpu.codegen.evaluation import Context
from oarlock.devices.cpu.codegen.fixed import scheduled
from oarlock.devices.cpu.ir.kernels import Kernel, Reading, Signature
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.native.jit import ENTRY

_PRODUCTS: dict[Reading, type[product.Task]] = {
    Reading.PACKED: product.Packed,
    Reading.BY_ROWS: in_place.ByRows,
    Reading.BY_COLUMNS: in_place.ByColumns,
}


def generate(kernel: Kernel, signature: Signature, target: Target) -> str:
    b = Builder(target.vector_bytes if target.name == "avx512" else 0)
    with b.function(ENTRY, [PTR, PTR, I64, I64, PTR], target.attributes) as parameters:
        arguments, frame, first, end, scratch = parameters
        context = Context(b, kernel, signature, arguments, frame, scratch)
        with b.loop(first, end) as task:
            if kernel.fixed:
                scheduled.emit(context, kernel.fixed, task.index, target)
            elif kernel.tile:
                _PRODUCTS[kernel.reading](context, task.index, target).emit()
            else:
                nest.emit(context, task.index, target)
    return b.module()
