"""The register-tiled template, for matrix products, convolutions and their gradients.

A tile of results stays in registers for the whole of the inner axes. Each step broadcasts one element for
each row, from wherever it lies, and multiplies it by a few vectors of the packed operand. Finished tiles
go to a strip on the stack, from which the kernel's stores, with whatever was fused into them, run row by row.
"""

from __future__ import annotations

import functools
import math
import operator

from oarlock.devices.cpu.codegen import formats, functions
from oarlock.devices.cpu.codegen.builder import Int, Type, Val
from oarlock.devices.cpu.codegen.evaluation import Context, Point
from oarlock.devices.cpu.scheduling import product_axes
from oarlock.devices.cpu.target import Target

_UNROLLED_STEPS = 4
_FULLY_UNROLLED_STEPS = 9


def emit(context: Context, task: Val, target: Target) -> None:
    b, kernel, extents = context.b, context.kernel, context.extents
    assert kernel.tile is not None
    (product,) = kernel.folds
    height, width = kernel.tile
    batch_axes, row_axes = product_axes(kernel)
    column = len(kernel.extents) - 1
    element = formats.in_registers(product.dtype)

    # Rows vary fastest, so neighbouring tasks find the same packed panels in the cache.
    rows: Int = functools.reduce(operator.mul, (extents[n] for n in row_axes), 1)
    strips, blocks = (rows + (height - 1)) // height, (extents[column] + (kernel.block - 1)) // kernel.block
    at = context.unravel(task // strips // blocks, batch_axes)
    top = task % strips * height
    left: Int = 0 if blocks == 1 else task // strips % blocks * kernel.block
    right = extents[column] if blocks == 1 else b.minimum(left + kernel.block, extents[column])
    whole = isinstance(rows, int) and rows % height == 0

    origin: dict[int, Int] = dict.fromkeys(range(column + 1, len(extents)), 0)
    # Rows past the end repeat the last one, and are not stored.
    row_numbers = [top + n if whole else b.minimum(top + n, rows - 1) for n in range(height)]
    a, packed = product.args
    starts = [
        Point(context, at | origin | context.unravel(n, row_axes)).address(a.data, a.index)
        for n in row_numbers
    ]
    strip = b.scratch(element, height * kernel.block)
    vector = Type(element, min(target.vector_bytes // product.dtype.itemsize, target.lanes))
    with b.loop(left, right, width) as panel:
        panel_start = Point(context, at | origin | {column: panel.index}).address(packed.data, packed.index)
        tile = _Tile(context, at, vector, width // vector.lanes)
        totals = tile.run(column + 1, starts, panel_start, [b.const(0, vector)] * (height * tile.vectors))
        corner = b.offset(strip, element, panel.index - left)
        for position, total in enumerate(totals):
            row, part = divmod(position, tile.vectors)
            b.store(b.offset(corner, element, row * kernel.block + part * vector.lanes), total)

    with b.loop(0, height if whole else b.minimum(rows - top, height)) as line:
        here = at | context.unravel(top + line.index, row_axes)
        line_start = b.offset(strip, element, line.index * kernel.block - left)
        for first, end, lanes in context.vectors(left, right, extents[column], target.lanes):
            with b.loop(first, end, lanes) as loop:
                total = b.load(b.offset(line_start, element, loop.index), Type(element, lanes))
                Point(context, here | {column: loop.index}, column, lanes, {product: total}).store_all(
                    kernel.stores
                )


class _Tile:
    def __init__(self, context: Context, at: dict[int, Int], vector: Type, vectors: int) -> None:
        self._context, self._at, self._vector, self.vectors = context, at, vector, vectors
        self._operands = context.kernel.folds[0].args

    def run(self, number: int, rows: list[Val], panel: Val, totals: list[Val]) -> list[Val]:
        """Accumulates over the inner axes from `number` on."""
        context, b = self._context, self._context.b
        if number == len(context.extents):
            return self._step(rows, panel, totals)
        length = context.fold_extent(number, self._at)
        inner = [context.fold_extent(n, self._at) for n in range(number, len(context.extents))]
        if all(isinstance(n, int) for n in inner) and math.prod(inner) <= _FULLY_UNROLLED_STEPS:  # type: ignore[arg-type]
            unrolled = length
        else:
            unrolled = _UNROLLED_STEPS if len(inner) == 1 else 1
        assert isinstance(unrolled, int)
        bulk = length - length % unrolled if unrolled > 1 else length
        for start, stop, step in ((0, bulk, unrolled), (bulk, length, 1)):
            if start is stop or start == stop:
                continue
            with b.loop(start, stop, step, totals) as loop:
                here = self._advanced(rows, panel, number, loop.index)
                for ahead in range(step):
                    loop.carried = self.run(number + 1, *self._advanced(*here, number, ahead), loop.carried)
            totals = loop.carried
        return totals

    def _advanced(self, rows: list[Val], panel: Val, number: int, steps: Int) -> tuple[list[Val], Val]:
        b, element = self._context.b, self._vector.element
        along_rows, along_panel = (steps * self._context.size(x.index.stride(number)) for x in self._operands)
        return [b.offset(row, element, along_rows) for row in rows], b.offset(panel, element, along_panel)

    def _step(self, rows: list[Val], panel: Val, totals: list[Val]) -> list[Val]:
        b, vector = self._context.b, self._vector
        parts = [
            b.load(b.offset(panel, vector.element, n * vector.lanes), vector) for n in range(self.vectors)
        ]
        results: list[Val] = []
        for row in rows:
            factor = b.splat(b.load(row, Type(vector.element)), vector.lanes)
            for part in parts:
                total = totals[len(results)]
                results.append(
                    functions.fma(factor, part, total) if vector.is_float else factor * part + total
                )
        return results
