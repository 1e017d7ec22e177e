"""One cast or arithmetic operation in half precision, over four axes of which the last is contiguous."""

from __future__ import annotations

from oarlock.devices.cpu.codegen import formats
from oarlock.devices.cpu.codegen.builder import Builder
from oarlock.devices.cpu.codegen.fixed.frame import pieces, tasks
from oarlock.devices.cpu.codegen.operations import operate
from oarlock.devices.cpu.ir.target import Target
from oarlock.graph import DType


def pointwise(op: str, source: DType, dtype: DType, moving: tuple[bool, ...], target: Target) -> str:
    """A task is a place along the first axis. `moving` says which operands change along the last."""
    b = Builder()
    with tasks(b, target) as (frame, task):
        arrays = frame.arrays(*[formats.in_memory(source)] * len(moving), formats.in_memory(dtype))
        planes, rows, length = frame.integers(3)
        strides = [frame.integers(3) for _ in arrays]
        with b.loop(0, planes) as plane, b.loop(0, rows) as row:
            at = task, plane.index, row.index
            *lines, result = (
                x + sum(n * step for n, step in zip(at, own)) for x, own in zip(arrays, strides)
            )
            for place, lanes in pieces(b.const(0), length, target.lanes):
                read = ((x + place).vector(lanes) if moves else x[0] for x, moves in zip(lines, moving))
                args = [formats.unpack(x, source) for x in read]
                y = formats.cast(args[0], source, dtype) if op == "cast" else operate(op, dtype, *args)
                result[place] = b.splat(formats.pack(y, dtype), lanes)
    return b.module()
