"""Tiled products whose second operand is a parameter that is read where it lies, in its own dtype.

The processor foresees that order badly, so one that comes from afar is requested ahead of time.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable

from oarlock.devices.cpu.codegen import formats
from oarlock.devices.cpu.codegen.builder import Int, Type, Val
from oarlock.devices.cpu.codegen.evaluation import Context, Point
from oarlock.devices.cpu.codegen.product import LINE, UNROLLED_STEPS, Task
from oarlock.devices.cpu.ir.kernels import count
from oarlock.devices.cpu.ir.target import Target

_AHEAD_BYTES = 5 << 10  # enough to cover the memory's latency
_COPIED_STEPS = 64


class _InPlace(Task):
    def __init__(self, context: Context, task: Val, target: Target) -> None:
        super().__init__(context, task, target)
        self._weights = self._product.args[1].reads  # two, if they are taken in pairs
        self._dtype, index = self._weights[0].dtype, self._weights[0].index
        self._element = formats.in_memory(self._dtype)
        (self._depth,) = self._inner
        self._length = context.reduced_extent(self._depth, self._at)
        self._step_pitch, self._column_pitch = (
            context.size(index.stride(n)) for n in (self._depth, self._column)
        )
        self._typical_rows = count([context.kernel.extents[n] for n in self._row_axes])

    def _weights_at(self, column: Int) -> list[Val]:
        point = Point(self._context, self._at | {self._depth: 0, self._column: column})
        return [point.address(x.data, x.index) for x in self._weights]

    def _prefetch(self, pointer: Val) -> None:
        if self._tile.streamed:
            self._context.b.prefetch(pointer, 1 if self._typical_rows <= self._tile.rows else 2)

    def _first_column(self, column: Int, width: int) -> Int:
        """Columns that would run past the last start earlier instead."""
        return self._context.b.minimum(column, self._context.extents[self._column] - width)


class ByRows(_InPlace):
    """Each step's columns lie side by side. Several tiles share a copy of a few steps of their panel."""

    def _fill_strip(self) -> None:
        b, width = self._context.b, self._tile.columns
        with b.loop(self._left, self._right, width) as panel:
            column = self._first_column(panel.index, width)
            (self._through_copies if self._tile.gathered else self._directly)(
                self._weights_at(column), column
            )

    def _parts(self, pointers: list[Val], step: Int) -> list[Val]:
        """The panel's vectors for one step."""
        b, type = self._context.b, Type(self._element, self._vector.lanes)
        parts, starts = [], self._at_step(pointers, step)
        for n in range(self._vectors):
            first, *second = (b.load(b.offset(x, type.element, n * type.lanes), type) for x in starts)
            if second:
                parts.append(b.convert("zext", first, "i32") | b.convert("zext", second[0], "i32") << 16)
            else:
                parts.append(formats.unpack(first, self._dtype))
        return parts

    def _at_step(self, pointers: list[Val], step: Int) -> list[Val]:
        return [self._context.b.offset(x, self._element, step * self._step_pitch) for x in pointers]

    def _request(self, pointers: list[Val], step: Val) -> None:
        """Past the last step come the first ones of the next panel."""
        b, width = self._context.b, self._tile.columns
        onward = b.select(step < self._length, b.const(0), width - self._length * self._step_pitch)
        for pointer in self._at_step(pointers, step):
            start = b.offset(pointer, self._element, onward)
            for place in range(0, width * self._dtype.itemsize, LINE):
                self._prefetch(b.offset(start, "i8", place))

    def _directly(self, pointers: list[Val], column: Int) -> None:
        b, first = self._context.b, self._first_row(0)
        rows = [self._row_address(first + n) for n in range(self._tile.rows)]
        ahead = -(-_AHEAD_BYTES // (self._tile.columns * self._dtype.itemsize * len(pointers)))
        with b.loop(0, self._length, carried=self._zeros()) as step:
            self._request(pointers, step.index + ahead)
            parts = self._parts(pointers, step.index)
            step.carried = self._multiplied(self._rows_at(rows, self._depth, step.index), parts, step.carried)
        self._put(step.carried, first, column)

    def _through_copies(self, pointers: list[Val], column: Int) -> None:
        b, (height, width), vector = self._context.b, self._tile[:2], self._vector
        copy = b.scratch(self._factor, _COPIED_STEPS * width)
        sums = b.scratch(vector.element, self._tile.gathered * height * width)  # tiles overlap in the strip
        nothing = b.zeros(height * width * vector.bits // 8)
        share = -(-UNROLLED_STEPS * height // self._typical_rows)
        with b.loop(0, self._length, _COPIED_STEPS) as chunk:
            steps = b.minimum(self._length - chunk.index, _COPIED_STEPS)
            with b.loop(0, steps) as step:
                line = b.offset(copy, self._factor, step.index * width)
                for n, part in enumerate(self._parts(pointers, chunk.index + step.index)):
                    b.store(b.offset(line, self._factor, n * vector.lanes), part)
            with b.loop(0, self._tiles()) as tile:

                def request(step: Val) -> None:
                    """The tiles take turns to request the next chunk."""
                    turn = (tile.index * steps + step) // UNROLLED_STEPS * share
                    for n in range(share):
                        self._request(pointers, chunk.index + steps + b.minimum(turn + n, _COPIED_STEPS))

                first, own = (
                    self._first_row(tile.index),
                    b.offset(sums, vector.element, tile.index * height * width),
                )
                rows = [self._row_address(first + n) for n in range(height)]
                places = range(0, height * width, vector.lanes)
                start = b.select(chunk.index.equals(0), nothing, own)
                totals = [b.load(b.offset(start, vector.element, n), vector) for n in places]
                totals = self._over_copy(
                    self._rows_at(rows, self._depth, chunk.index), copy, steps, totals, request
                )
                for place, total in zip(places, totals):
                    b.store(b.offset(own, vector.element, place), total)
                with b.when(chunk.index + _COPIED_STEPS >= self._length):
                    self._put(totals, first, column)

    def _over_copy(
        self, rows: list[Val], copy: Val, steps: Int, totals: list[Val], request: Callable[[Val], None]
    ) -> list[Val]:
        b, bulk = self._context.b, steps - steps % UNROLLED_STEPS
        for start, stop, stride in ((0, bulk, UNROLLED_STEPS), (bulk, steps, 1)):
            with b.loop(start, stop, stride, totals) as loop:
                if stride > 1:
                    request(loop.index)
                here = self._rows_at(rows, self._depth, loop.index)
                line = b.offset(copy, self._factor, loop.index * self._tile.columns)
                for n in range(stride):
                    panel = b.offset(line, self._factor, n * self._tile.columns)
                    loop.carried = self._step(self._rows_at(here, self._depth, n), panel, loop.carried)
            totals = loop.carried
        return totals


class ByColumns(_InPlace):
    """Both operands are contiguous along the steps. So vectors run that way, and are summed at the end."""

    def _fill_strip(self) -> None:
        b, (height, width), lanes = self._context.b, self._tile[:2], self._vector.lanes
        assert isinstance(self._length, int)
        first, bulk = self._first_row(0), self._length - self._length % lanes
        rows = [self._row_address(first + n) for n in range(height)]
        with b.loop(self._left, self._right, width) as group:
            column = self._first_column(group.index, width)
            columns = [self._weights_at(column + n)[0] for n in range(width)]
            requested = self._requested(column)
            with b.loop(0, bulk, lanes, [b.const(0, self._vector)] * (height * width)) as loop:
                for pointer in requested:
                    self._prefetch(b.offset(pointer, self._element, loop.index * self._step_pitch))
                loop.carried = self._dotted(rows, columns, loop.index, lanes, loop.carried)
            totals = loop.carried
            if bulk < self._length:
                totals = self._dotted(rows, columns, bulk, self._length - bulk, totals)
            for row in range(height):
                b.store(self._in_strip(first + row, column), _sums(totals[row * width : (row + 1) * width]))

    def _requested(self, column: Int) -> list[Val]:
        """A lone strip of rows asks for the next columns. Several share the next block among them."""
        (height, width), kernel = self._tile[:2], self._context.kernel
        strips = -(-self._typical_rows // height)
        share, ahead = -(-width // strips), kernel.block if strips > 1 else width
        start = column + ahead + self._top // height * share % width
        return [self._weights_at(start + n)[0] for n in range(share)]

    def _dotted(
        self, rows: list[Val], columns: list[Val], step: Int, lanes: int, totals: list[Val]
    ) -> list[Val]:
        b, paired = self._context.b, len(self._weights) > 1
        parts = []
        for pointer in columns:
            place = b.offset(pointer, self._element, step * self._step_pitch)
            part = b.load(place, Type(self._factor if paired else self._element, lanes))
            parts.append(self._padded(part if paired else formats.unpack(part, self._dtype)))
        results: list[Val] = []
        for row in self._rows_at(rows, self._depth, step):
            factor = self._padded(b.load(row, Type(self._factor, lanes)))
            for part in parts:
                results.append(self._added(factor, part, totals[len(results)]))
        return results

    def _padded(self, x: Val) -> Val:
        """With zeros, to a whole vector."""
        b, given, lanes = self._context.b, x.type.lanes, self._vector.lanes
        if given == 1:
            return b.insert(b.const(0, Type(x.type.element, lanes)), x, 0)
        return (
            x if given == lanes else b.shuffle(x, b.const(0, x.type), [min(n, given) for n in range(lanes)])
        )


def _sums(vectors: list[Val]) -> Val:
    """The sum of each of a power of two of vectors, as one vector."""
    b, wanted = vectors[0].builder, len(vectors)
    while len(vectors) > 1 or vectors[0].type.lanes > wanted:
        lanes = vectors[0].type.lanes * min(len(vectors), 2)
        pairs = itertools.zip_longest(vectors[::2], vectors[1::2])
        vectors = [
            b.shuffle(x, y, range(0, lanes, 2)) + b.shuffle(x, y, range(1, lanes, 2)) for x, y in pairs
        ]
    return vectors[0]
