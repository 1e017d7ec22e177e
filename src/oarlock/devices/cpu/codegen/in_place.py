"""Tiled products whose second operand is read where it lies, and is widened or evaluated in registers.

The processor foresees that order badly, so what comes from afar is requested ahead of time.
"""

from __future__ import annotations

import abc
import contextlib
import itertools
from collections.abc import Callable, Sequence

from oarlock.devices.cpu.codegen.builder import Int, Type, Val
from oarlock.devices.cpu.codegen.evaluation import Context, Point
from oarlock.devices.cpu.codegen.product import LINE, UNROLLED_STEPS, Task
from oarlock.devices.cpu.ir.kernels import count
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.optimize.in_place import streams

_AHEAD_BYTES = 5 << 10  # enough to cover the memory's latency
_COPIED_STEPS = 64
_UNROLLED_VECTORS = 4

_At = dict[int, Int]  # coordinates along the inner axes


class _InPlace(Task):
    """With many rows, several tiles share a widened copy of a few steps of their panel."""

    def __init__(self, context: Context, task: Val, target: Target) -> None:
        super().__init__(context, task, target)
        self._streams = streams(context.kernel)
        self._lengths = {n: context.reduced_extent(n, self._at) for n in self._inner}
        *self._outer, self._depth = self._inner
        self._length = self._lengths[self._depth]
        self._itemsize = self._streams[0].dtype.itemsize
        self._typical_rows = count([context.kernel.extents[n] for n in self._row_axes])

    def _fill_strip(self) -> None:
        """Columns that would run past the last start earlier instead."""
        b, width = self._context.b, self._tile.columns
        with b.loop(self._left, self._right, width) as panel:
            column = b.minimum(panel.index, self._context.extents[self._column] - width)
            (self._through_copies if self._tile.gathered else self._directly)(column)

    @abc.abstractmethod
    def _directly(self, column: Int) -> None: ...

    @abc.abstractmethod
    def _copy(self, copy: Val, at: _At, column: Int, steps: Int) -> None:
        """Of the panel's next steps, one after another."""

    @abc.abstractmethod
    def _request_after(self, at: _At, column: Int, steps: Int, part: Int) -> None:
        """One of `steps` parts of what will be copied after these steps."""

    def _place(self, at: _At, column: Int, stream: int = 0) -> Val:
        point, read = Point(self._context, self._at | at | {self._column: column}), self._streams[stream]
        return point.address(read.data, read.index)

    def _weights(self, at: _At, column: Int, along: int, lanes: int, shift: int) -> Val:
        point = Point(self._context, self._at | at | {self._column: column}, along, lanes, shift=shift)
        return self._context.b.splat(point.value(self._product.args[1]), lanes)

    def _prefetch(self, pointer: Val, byte_count: int) -> None:
        b = self._context.b
        for place in range(0, byte_count * self._tile.streamed, LINE):
            b.prefetch(b.offset(pointer, "i8", place), 1 if self._typical_rows <= self._tile.rows else 2)

    def _is_first_visit(self, at: _At) -> bool:
        """Unless an unrolled axis is past its start, and has left the streams where they were."""
        return not any(isinstance(at[n], int) and at[n] and n not in self._streams[0].axes for n in at)

    def _rows_from(self, rows: list[Val], at: _At) -> list[Val]:
        for number, step in at.items():
            rows = self._rows_at(rows, number, step)
        return rows

    def _over(
        self, axes: Sequence[int], at: _At, totals: list[Val], body: Callable[[_At, list[Val]], list[Val]]
    ) -> list[Val]:
        """Carries the totals through the points of these axes."""
        if not axes:
            return body(at, totals)
        if axes[0] != self._depth and self._lengths[axes[0]] == 2:  # as for nibbles, which share their loads
            for step in range(2):
                totals = self._over(axes[1:], at | {axes[0]: step}, totals, body)
            return totals
        with self._context.b.loop(0, self._lengths[axes[0]], carried=totals) as loop:
            loop.carried = self._over(axes[1:], at | {axes[0]: loop.index}, loop.carried, body)
        return loop.carried

    def _steps_before(self, at: _At) -> Int:
        done: Int = 0
        for number, length in self._lengths.items():
            done = done * length + at[number]
        return done

    def _through_copies(self, column: Int) -> None:
        b, (height, width), vector = self._context.b, self._tile[:2], self._vector
        copy = b.scratch(self._factor, _COPIED_STEPS * width)
        sums = b.scratch(vector.element, self._tile.gathered * height * width)  # tiles overlap in the strip
        nothing = b.zeros(height * width * vector.bits // 8)
        share = -(-UNROLLED_STEPS * height // self._typical_rows)
        last = self._steps_before({n: length - 1 for n, length in self._lengths.items()})
        with contextlib.ExitStack() as loops:
            at: _At = {
                n: loops.enter_context(b.loop(0, length, _COPIED_STEPS if n == self._depth else 1)).index
                for n, length in self._lengths.items()
            }
            steps, done = b.minimum(self._length - at[self._depth], _COPIED_STEPS), self._steps_before(at)
            self._copy(copy, at, column, steps)
            with b.loop(0, self._tiles()) as tile:

                def request(step: Val) -> None:
                    """The tiles take turns."""
                    turn = (tile.index * steps + step) // UNROLLED_STEPS * share
                    for n in range(share):
                        self._request_after(at, column, steps, b.minimum(turn + n, steps))

                first = self._first_row(tile.index)
                own = b.offset(sums, vector.element, tile.index * height * width)
                rows = self._rows_from(self._row_addresses(first), at)
                places = range(0, height * width, vector.lanes)
                start = b.select(b.value(done).equals(0), nothing, own)
                totals = [b.load(b.offset(start, vector.element, n), vector) for n in places]
                totals = self._over_copy(rows, copy, steps, totals, request)
                for place, total in zip(places, totals):
                    b.store(b.offset(own, vector.element, place), total)
                with b.when(b.value(done + steps) > last):
                    self._put(totals, first, column)

    def _over_copy(
        self, rows: list[Val], copy: Val, steps: Int, totals: list[Val], request: Callable[[Val], None]
    ) -> list[Val]:
        b, bulk = self._context.b, steps - steps % UNROLLED_STEPS
        ragged = not isinstance(self._length, int) or self._length % UNROLLED_STEPS > 0
        for start, stop, stride in [(0, bulk, UNROLLED_STEPS), (bulk, steps, 1)][: 1 + ragged]:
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


class ByRows(_InPlace):
    """Each step's columns lie side by side."""

    def _parts(self, at: _At, column: Int) -> list[Val]:
        """The panel's vectors for one step."""
        lanes = self._vector.lanes
        return [self._weights(at, column, self._column, lanes, n * lanes) for n in range(self._vectors)]

    def _request(self, at: _At, column: Int, ahead: Int) -> None:
        """Past the last step come the first ones of the next panel."""
        b, width = self._context.b, self._tile.columns
        for number, stream in enumerate(self._streams):
            pitches = {n: self._context.size(stream.index.stride(n)) for n in self._inner}
            span = sum((self._lengths[n] - 1) * pitches[n] for n in self._inner) + pitches[self._depth]
            place = b.value(sum(at[n] * pitches[n] for n in self._inner) + ahead * pitches[self._depth])
            first = self._place(dict.fromkeys(self._inner, 0), column, number)
            place = b.select(place < span, place, place - span + width)
            self._prefetch(b.offset(first, f"i{8 * self._itemsize}", place), width * self._itemsize)

    def _request_after(self, at: _At, column: Int, steps: Int, part: Int) -> None:
        self._request(at, column, steps + part)

    def _directly(self, column: Int) -> None:
        first = self._first_row(0)
        rows = self._row_addresses(first)
        ahead = -(-_AHEAD_BYTES // (self._tile.columns * self._itemsize * len(self._streams)))

        def step(at: _At, totals: list[Val]) -> list[Val]:
            if self._is_first_visit(at):
                self._request(at, column, ahead)
            return self._multiplied(self._rows_from(rows, at), self._parts(at, column), totals)

        self._put(self._over(self._inner, {}, self._zeros(), step), first, column)

    def _copy(self, copy: Val, at: _At, column: Int, steps: Int) -> None:
        b = self._context.b
        with b.loop(0, steps) as step:
            line = b.offset(copy, self._factor, step.index * self._tile.columns)
            for n, part in enumerate(self._parts(at | {self._depth: at[self._depth] + step.index}, column)):
                b.store(b.offset(line, self._factor, n * self._vector.lanes), part)


class ByColumns(_InPlace):
    """Each column's steps lie side by side. Vectors run that way, and are summed at the end or transposed."""

    def __init__(self, context: Context, task: Val, target: Target) -> None:
        super().__init__(context, task, target)
        kernel, stream = context.kernel, self._streams[0]
        own = [length for n, length in zip(self._inner, kernel.reduced) if n in stream.axes]
        self._column_bytes = count(own) * self._itemsize * len(self._streams)
        self._steps = count(kernel.reduced)

    def _part(self, at: _At, column: Int, lanes: int, shift: int = 0) -> Val:
        b = self._context.b
        if not self._product.data:
            return self._weights(at, column, self._depth, lanes, shift)
        words = b.offset(self._place(at, column), self._factor, shift)  # they lie ready
        return b.load(words, Type(self._factor, lanes))

    def _directly(self, column: Int) -> None:
        b, (height, width), lanes = self._context.b, self._tile[:2], self._vector.lanes
        length, first = self._length, self._first_row(0)
        assert isinstance(length, int)
        rows, requested = self._row_addresses(first), self._requested(column)
        step_bytes = count([self._streams[0].index.stride(self._depth)]) * self._itemsize
        stride = lanes * min(max(LINE // (lanes * step_bytes), 1), _UNROLLED_VECTORS)
        bulk = length - length % stride

        def stretch(at: _At, steps: int, totals: list[Val]) -> list[Val]:
            for other in requested if self._is_first_visit(at) else ():
                self._prefetch(self._place(at, other), steps * step_bytes)
            for shift in range(0, steps, lanes):
                totals = self._dotted(rows, at, column, shift, min(lanes, steps - shift), totals)
            return totals

        def run(at: _At, totals: list[Val]) -> list[Val]:
            if bulk:
                with b.loop(0, bulk, stride, totals) as loop:
                    loop.carried = stretch(at | {self._depth: loop.index}, stride, loop.carried)
                totals = loop.carried
            return stretch(at | {self._depth: bulk}, length - bulk, totals)

        totals = self._over(self._outer, {}, [b.const(0, self._vector)] * (height * width), run)
        for row in range(height):
            b.store(self._in_strip(first + row, column), _sums(totals[row * width : (row + 1) * width]))

    def _requested(self, column: Int) -> list[Int]:
        """A lone strip of rows asks for columns a little ahead. Several share the next block among them."""
        (height, width), kernel = self._tile[:2], self._context.kernel
        strips = -(-self._typical_rows // height)
        ahead = kernel.block if strips > 1 else -(-_AHEAD_BYTES // (self._column_bytes * width)) * width
        share = -(-width // strips)
        start = column + ahead + self._top // height * share % width
        return [start + n for n in range(share)]

    def _dotted(
        self, rows: list[Val], at: _At, column: Int, shift: int, lanes: int, totals: list[Val]
    ) -> list[Val]:
        parts = [self._padded(self._part(at, column + n, lanes, shift)) for n in range(self._tile.columns)]
        results: list[Val] = []
        for row in self._rows_at(self._rows_from(rows, at), self._depth, shift):
            factor = self._padded(self._context.b.load(row, Type(self._factor, lanes)))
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

    def _copy(self, copy: Val, at: _At, column: Int, steps: Int) -> None:
        """Columns are widened as they lie, and then transposed in squares."""
        b, lanes, width = self._context.b, self._vector.lanes, self._tile.columns
        vector, lines = Type(self._factor, lanes), b.scratch(self._factor, lanes * _COPIED_STEPS)
        with b.loop(0, width, lanes) as square:
            with b.loop(0, lanes) as line, b.loop(0, steps, lanes) as step:
                here = at | {self._depth: at[self._depth] + step.index}
                part = self._part(here, column + square.index + line.index, lanes)
                b.store(b.offset(lines, self._factor, line.index * _COPIED_STEPS + step.index), part)
            with b.loop(0, steps, lanes) as step:
                source = b.offset(lines, self._factor, step.index)
                parts = [
                    b.load(b.offset(source, self._factor, n * _COPIED_STEPS), vector) for n in range(lanes)
                ]
                corner = b.offset(copy, self._factor, step.index * width + square.index)
                for n, part in enumerate(b.transposed(parts)):
                    b.store(b.offset(corner, self._factor, n * width), part)

    def _request_after(self, at: _At, column: Int, steps: Int, part: Int) -> None:
        """The next panel's columns follow each other, so they are requested from start to end."""
        b, width = self._context.b, self._tile.columns
        each = -(-self._column_bytes * width // self._steps)
        first = self._place(dict.fromkeys(self._inner, 0), column + width)
        self._prefetch(b.offset(first, "i8", (self._steps_before(at) + part) * each), each)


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
