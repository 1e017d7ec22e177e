"""Weighted sums of shifted rows, which is what a depthwise convolution is. A task takes some rows."""

from __future__ import annotations

from oarlock.devices.cpu.codegen import formats
from oarlock.devices.cpu.codegen.builder import Builder, Type
from oarlock.devices.cpu.codegen.fixed.frame import least, tasks
from oarlock.devices.cpu.ir.target import Target
from oarlock.graph import DType

_VECTORS = 4  # sums that are under way at once, so that no addition waits for the one before


def shifted_sums(dtype: DType, target: Target) -> str:
    b, real, lanes = Builder(), formats.in_memory(dtype), target.vector_bytes // dtype.itemsize
    with tasks(b, target) as (frame, task):
        x, weights, result, shifts = frame.arrays(real, real, real, "i64")
        rows, share, taps, length, source_length, count = frame.integers(6)
        with b.loop(task * share, least((task + 1) * share, rows)) as row:
            start, source, sums = b.const(0), x + row.index * source_length, result + row.index * length
            for vectors, width in (_VECTORS, lanes), (1, lanes), (1, 1):
                end = count - (count - start) % (vectors * width)
                with b.loop(start, end, vectors * width) as place:
                    with b.loop(0, taps, carried=[b.const(0, Type(real, width))] * vectors) as tap:
                        weight = weights[row.index * taps + tap.index]
                        terms = source + (place.index + shifts[tap.index])
                        tap.carried = [
                            total + (terms + n * width).vector(width) * weight
                            for n, total in enumerate(tap.carried)
                        ]
                    for n, total in enumerate(tap.carried):
                        sums[place.index + n * width] = total
                start = end
    return b.module()
