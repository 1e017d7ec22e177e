"""The register-tiled template, for matrix products, convolutions and their gradients.

A tile of results stays in registers for the whole of the inner axes. Each step broadcasts one element for
each row, from wherever it lies, and multiplies it by a few vectors of the packed operand. Finished tiles
go to a strip on the stack, from which the kernel's stores, with whatever was fused into them, run by rows.
"""

from __future__ import annotations

import abc
import contextlib
import functools
import itertools
import operator
from collections.abc import Iterable

from oarlock.devices.cpu.codegen import dots, formats, functions
from oarlock.devices.cpu.codegen.builder import PTR, Int, Type, Val
from oarlock.devices.cpu.codegen.evaluation import Context, Point
from oarlock.devices.cpu.ir.kernels import Reading, count, product_axes
from oarlock.devices.cpu.ir.target import Target

LINE = 64
_PREFETCHED_LINES = 8
_GATHERED_AHEAD = 24  # steps
UNROLLED_STEPS = 4
_FULLY_UNROLLED_STEPS = 9


def _product(factors: Iterable[Int]) -> Int:
    return functools.reduce(operator.mul, factors, 1)


def _unfolded(vectors: list[Val]) -> list[Val]:
    """The sums of neighbouring lanes."""
    b, sums = vectors[0].builder, []
    for low, high in itertools.zip_longest(vectors[::2], vectors[1::2]):
        lanes = low.type.lanes * (2 if high else 1)
        sums.append(b.shuffle(low, high, range(0, lanes, 2)) + b.shuffle(low, high, range(1, lanes, 2)))
    return sums


class Task(abc.ABC):
    """A strip of rows across a block of columns."""

    def __init__(self, context: Context, task: Val, target: Target) -> None:
        b, kernel, extents = context.b, context.kernel, context.extents
        assert kernel.tile is not None
        self._context, self._tile, self._native = context, kernel.tile, target.lanes
        (self._product,) = kernel.reductions
        self._column = len(kernel.extents) - 1
        self._inner = range(self._column + 1, len(extents))
        lanes = min(target.vector_bytes // self._product.dtype.itemsize, target.lanes)
        self._vector = Type(formats.in_registers(self._product.dtype), lanes)
        self._row_element, self._factor = (formats.in_memory(x.dtype) for x in self._product.args)
        self._vectors = self._tile.columns * self._tile.fold // lanes
        self._row_steps = self._steps_of(0)

        # Rows vary fastest, so neighbouring tasks find the same panels in the cache.
        batch_axes, self._row_axes = product_axes(kernel)
        self._rows = _product(extents[n] for n in self._row_axes)
        height, columns = self._tile.rows * max(self._tile.gathered, 1), extents[self._column]
        strips, blocks = (self._rows + (height - 1)) // height, (columns + (kernel.block - 1)) // kernel.block
        # But a few small matrices take their turns on each strip, if they all read the same pixels.
        turns = [n for n in batch_axes if not self._tile.streamed and self._is_within_rows(n)]
        matrices = _product(extents[n] for n in turns)
        turn, task = task % matrices if turns else 0, task // matrices
        self._at = context.unravel(task // strips // blocks, [n for n in batch_axes if n not in turns])
        self._at |= context.unravel(turn, turns)
        self._top = task % strips * height
        self._bottom = b.minimum(self._top + height, self._rows)
        self._left: Int = 0 if blocks == 1 else task // strips % blocks * kernel.block
        self._right = columns if blocks == 1 else b.minimum(self._left + kernel.block, columns)
        # An operand that is read in place has no padding, so the last tile may start before the block.
        early = self._tile.reading is not Reading.PACKED and columns % self._tile.columns != 0
        margin = self._tile.columns * early
        self._pitch = margin + kernel.block
        self._strip = b.offset(
            b.scratch(self._vector.element, height * self._pitch), self._vector.element, margin
        )

    def _is_within_rows(self, number: int) -> bool:
        """Whether a step along that axis moves the first operand less than a step to the next row does."""
        index = self._product.args[0].index
        own, pitch = (index.stride(n) for n in (number, max(self._row_axes, default=number)))
        return (
            isinstance(own, int)
            and isinstance(pitch, int)
            and own < pitch
            and not (index.extra and number in index.extra.axes)
        )

    def emit(self) -> None:
        self._fill_strip()
        self._store_results()

    @abc.abstractmethod
    def _fill_strip(self) -> None: ...

    def _steps_of(self, operand: int) -> dict[int, Int]:
        """How far it moves for a step along each inner axis."""
        return {n: self._context.size(self._product.args[operand].index.stride(n)) for n in self._inner}

    def _tiles(self) -> Int:
        height = self._tile.rows
        return (self._bottom - self._top + (height - 1)) // height if self._tile.gathered else 1

    def _zeros(self) -> list[Val]:
        return [self._context.b.const(0, self._vector)] * (self._tile.rows * self._vectors)

    def _first_row(self, tile: Int) -> Int:
        """A tile that would run past the last row starts earlier instead."""
        b, height = self._context.b, self._tile.rows
        filled = b.minimum(self._rows, height) if self._context.kernel.clamped else height
        return b.minimum(self._top + tile * height, self._rows - filled)

    def _address(self, operand: int, at: dict[int, Int]) -> Val:
        x = self._product.args[operand]
        return Point(self._context, self._at | dict.fromkeys(self._inner, 0) | at).address(x.data, x.index)

    def _row_addresses(self, first: Int) -> list[Val]:
        """Those of the tile that starts at that row."""
        context, b = self._context, self._context.b
        at = context.unravel(first, self._row_axes)
        found = [self._address(0, at)]
        for n in range(1, self._tile.rows):
            at = (
                at | {self._row_axes[0]: first + n}
                if len(self._row_axes) == 1
                else context.following(at, self._row_axes)
            )
            address = self._address(0, at)
            found.append(
                b.select(b.value(first) + n < self._rows, address, found[-1])
                if context.kernel.clamped
                else address
            )
        return found

    def _in_strip(self, row: Int, column: Int) -> Val:
        b, element = self._context.b, self._vector.element
        line = b.offset(self._strip, element, (row - self._first_row(0)) * self._pitch - self._left)
        return b.offset(line, element, column)

    def _put(self, totals: list[Val], first: Int, column: Int) -> None:
        b, corner = self._context.b, self._in_strip(first, column)
        for row in range(len(totals) // self._vectors):
            parts = totals[row * self._vectors : (row + 1) * self._vectors]
            for n, part in enumerate(_unfolded(parts) if self._tile.fold > 1 else parts):
                b.store(
                    b.offset(corner, self._vector.element, row * self._pitch + n * self._vector.lanes), part
                )

    def _rows_at(self, rows: list[Val], number: int, steps: Int) -> list[Val]:
        return [
            self._context.b.offset(row, self._row_element, steps * self._row_steps[number]) for row in rows
        ]

    def _step(self, rows: list[Val], panel: Val, totals: list[Val]) -> list[Val]:
        b, vector = self._context.b, Type(self._factor, self._vector.lanes)
        parts = [
            b.load(b.offset(panel, vector.element, n * vector.lanes), vector) for n in range(self._vectors)
        ]
        return self._multiplied(rows, parts, totals)

    def _multiplied(self, rows: list[Val], parts: list[Val], totals: list[Val]) -> list[Val]:
        b, vector, fold = self._context.b, Type(self._factor, self._vector.lanes), self._tile.fold
        results: list[Val] = []
        for row in rows:
            factor = b.splat(
                b.load(row, Type("double" if fold > 1 else vector.element)), vector.lanes // fold
            )
            factor = b.reinterpreted(factor, vector.element)
            for part in parts:
                results.append(self._added(factor, part, totals[len(results)]))
        return results

    def _added(self, x: Val, y: Val, total: Val) -> Val:
        if self._product.data:
            return dots.ADD[self._product.data](x, y, total)
        return functions.fma(x, y, total) if total.type.is_float else x * y + total

    def _store_results(self) -> None:
        context, b, column = self._context, self._context.b, self._column
        axes = self._row_axes if len(self._row_axes) > 1 else []
        start = context.unravel(self._top, axes)
        with b.loop(self._top, self._bottom, carried=[b.value(start[n]) for n in axes]) as row:
            here = self._at | dict(zip(self._row_axes, row.carried or [row.index]))
            row.carried = [b.value(x) for x in map(context.following(here, axes).__getitem__, axes)]
            for first, end, lanes in context.vectors(
                self._left, self._right, context.extents[column], self._native
            ):
                with b.loop(first, end, lanes) as loop:
                    total = b.load(self._in_strip(row.index, loop.index), Type(self._vector.element, lanes))
                    point = Point(context, here | {column: loop.index}, column, lanes, {self._product: total})
                    point.store_all(context.kernel.stores)


class Packed(Task):
    """The second operand lies in panels as wide as the tile."""

    def _fill_strip(self) -> None:
        b, element, height = self._context.b, self._vector.element, self._tile.rows
        tiles = self._tiles()
        gathered = self._gather(tiles) if self._tile.gathered else None
        with b.loop(self._left, self._right, self._tile.columns) as panel, b.loop(0, tiles) as tile:
            first = self._first_row(tile.index)
            if gathered is None:
                rows = self._row_addresses(first)
            else:
                start = b.offset(gathered, element, tile.index * self._gathered_tile_size())
                rows = [b.offset(start, element, n) for n in range(height)]
            if self._context.kernel.prefetched:
                self._request_for_stores(first, panel.index)
            start = self._address(1, {self._column: panel.index})
            self._put(self._accumulate(self._inner.start, rows, start, self._zeros()), first, panel.index)

    def _request(self, start: Val, length: int, level: int = 2) -> None:
        for place in range(0, length, LINE):
            self._context.b.prefetch(self._context.b.offset(start, "i8", place), level)

    def _request_for_stores(self, first: Int, column: Val) -> None:
        """What a tile's stores will read arrives while the tile is summed."""
        context = self._context
        with context.b.loop(first, first + self._tile.rows) as row:
            at = self._at | context.unravel(row.index, self._row_axes) | {self._column: column}
            for x in context.kernel.prefetched:
                self._request(
                    Point(context, at).address(x.data, x.index), self._tile.columns * x.dtype.itemsize
                )

    def _gathered_tile_size(self) -> int:
        steps = _product(self._context.extents[self._inner.start :])
        assert isinstance(steps, int)
        return steps * self._tile.rows + self._vector.lanes  # staggered, so that tiles share no cache sets

    def _gather(self, tiles: Int) -> Val:
        """Copies each tile's rows, which lie side by side, so that its steps follow each other in memory."""
        context, b, element = self._context, self._context.b, self._vector.element
        copies = b.scratch(element, self._tile.gathered * self._gathered_tile_size())
        infos = b.scratch("ptr", self._tile.gathered)
        with b.loop(0, tiles) as tile:
            b.store(b.offset(infos, "ptr", tile.index), self._row_addresses(self._first_row(tile.index))[0])
        steps = {n: _product(context.extents[n + 1 :]) * self._tile.rows for n in self._inner}
        with contextlib.ExitStack() as loops:
            at = {
                n: loops.enter_context(b.loop(0, context.reduced_extent(n, self._at))).index
                for n in self._inner
            }
            step = b.offset(copies, element, sum(at[n] * steps[n] for n in at))
            passed = sum(at[n] * self._row_steps[n] for n in at)
            coming = passed + self._row_steps[self._inner[-1]] * _GATHERED_AHEAD
            length = self._tile.gathered * self._tile.rows * self._product.dtype.itemsize
            self._request(b.offset(b.load(infos, PTR), element, coming), length + LINE - 1, level=1)
            with b.loop(0, tiles) as tile:
                first = b.load(b.offset(infos, "ptr", tile.index), PTR)
                rows = b.load(b.offset(first, element, passed), Type(element, self._tile.rows))
                b.store(b.offset(step, element, tile.index * self._gathered_tile_size()), rows)
        self._row_steps = steps
        return copies

    def _accumulate(self, number: int, rows: list[Val], panel: Val, totals: list[Val]) -> list[Val]:
        """Runs the inner axes from `number` on."""
        if number == self._inner.stop:
            return self._step(rows, panel, totals)
        lengths = [self._context.reduced_extent(n, self._at) for n in range(number, self._inner.stop)]
        length, steps = lengths[0], _product(lengths)
        unit = self._tile.fold if len(lengths) == 1 else 1
        unrolled = UNROLLED_STEPS * unit if len(lengths) == 1 else 1
        if (
            isinstance(length, int)
            and isinstance(steps, int)
            and steps <= _FULLY_UNROLLED_STEPS * self._tile.fold
        ):
            unrolled = length
        bulk = length - length % unrolled if unrolled > 1 else length
        for start, stop, step in ((0, bulk, unrolled), (bulk, length, unit)):
            if start != stop:
                with self._context.b.loop(start, stop, step, totals) as loop:
                    here = self._advanced(rows, panel, number, loop.index)
                    if len(lengths) == 1 and start == 0:
                        self._prefetch(here[1], step)
                    for ahead in range(0, step, unit):
                        operands = self._advanced(*here, number, ahead)
                        loop.carried = self._accumulate(number + 1, *operands, loop.carried)
                        if self._tile.gathered:  # LLVM would load all these steps' rows first, and spill them
                            self._context.b.keep_order()
                totals = loop.carried
        return totals

    def _prefetch(self, panel: Val, steps: int) -> None:
        """Each strip of rows fetches its share of the next block of weights."""
        b, kernel, size = self._context.b, self._context.kernel, self._product.dtype.itemsize
        lines = steps * self._tile.columns * size // LINE
        if not lines or not self._tile.streamed:
            return
        strips = -(-count([kernel.extents[n] for n in self._row_axes]) // self._tile.rows)
        share = min(-(-lines // strips), _PREFETCHED_LINES)
        block = _product(self._context.extents[self._inner.start :]) * kernel.block * size
        first = b.offset(panel, "i8", self._top // self._tile.rows * share % lines * LINE + block)
        self._request(first, share * LINE)

    def _advanced(self, rows: list[Val], panel: Val, number: int, steps: Int) -> tuple[list[Val], Val]:
        moved = self._rows_at(rows, number, steps)
        return moved, self._context.b.offset(panel, self._vector.element, steps * self._steps_of(1)[number])
