"""The direct tier's native products: a few float32 rows times a matrix in float32 or half precision.

All sizes are arguments. The matrix is read once, in the order in which it lies.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from oarlock.devices.cpu.codegen import formats
from oarlock.devices.cpu.codegen.builder import I64, PTR, Builder, Int, Type, Val
from oarlock.devices.cpu.codegen.functions import fma
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.native.jit import ENTRY
from oarlock.graph import DType

_LINES = 4  # of the matrix, that are read side by side
_CACHED_LINES = 32  # that all the rows meet before the next are read


class _Product:
    """A *line* is a row or a column of the matrix, whichever is contiguous. A task takes `share` of them."""

    def __init__(self, b: Builder, arguments: Val, frame: Val, dtype: DType, height: int, lanes: int) -> None:
        self._b, self._dtype, self._height, self._lanes = b, dtype, height, lanes
        self._x, self._matrix, self._result = (b.load(b.offset(frame, "ptr", n), PTR) for n in range(3))
        self._rows, self._lines, self._length, self._pitch, self._share = (
            b.load(b.offset(arguments, "i64", n), I64) for n in range(5)
        )

    def _range(self, task: Val) -> tuple[Val, Int]:
        return task * self._share, self._b.minimum((task + 1) * self._share, self._lines)

    def _pieces(self) -> Iterator[tuple[Int, Val, int]]:
        """Along a line: whole vectors, and then single elements."""
        bulk = self._length - self._length % self._lanes
        yield from ((0, bulk, self._lanes), (bulk, self._length, 1))

    def _weights(self, line: Int, place: Val, lanes: int) -> Val:
        b, element = self._b, formats.in_memory(self._dtype)
        pointer = b.offset(b.offset(self._matrix, element, self._pitch * line), element, place)
        b.prefetch(b.offset(pointer, element, self._pitch * 2 * _LINES))
        return formats.unpack(b.load(pointer, Type(element, lanes)), self._dtype)

    def _at(self, base: Val, row: Val, width: Val, place: Int) -> Val:
        return self._b.offset(self._b.offset(base, "float", row * width), "float", place)

    def by_rows(self, task: Val) -> None:
        """Adds to the task's own copy of the result."""
        b, (first, end) = self._b, self._range(task)
        with b.loop(first, end, _CACHED_LINES) as chunk, b.loop(0, self._rows, self._height) as tile:
            last = b.value(b.minimum(chunk.index + _CACHED_LINES, end))
            bulk = last - (last - chunk.index) % _LINES
            for start, stop, count in (chunk.index, bulk, _LINES), (bulk, last, 1):
                with b.loop(start, stop, count) as line:
                    self._add_lines(task, tile.index, [line.index + n for n in range(count)])

    def _add_lines(self, task: Val, top: Val, lines: list[Val]) -> None:
        b, rows = self._b, [top + n for n in range(self._height)]
        factors = [
            [b.load(self._at(self._x, row, self._lines, n), Type("float")) for n in lines] for row in rows
        ]
        for start, stop, lanes in self._pieces():
            with b.loop(start, stop, lanes) as place:
                weights = [self._weights(line, place.index, lanes) for line in lines]
                for row, own in zip(rows, factors):
                    pointer = self._at(self._result, task * self._rows + row, self._length, place.index)
                    total = b.load(pointer, Type("float", lanes))
                    for weight, factor in zip(weights, own):
                        total = fma(weight, factor, total)
                    b.store(pointer, total)

    def by_columns(self, task: Val) -> None:
        b, (first, end) = self._b, self._range(task)
        with b.loop(first, end, _LINES) as line, b.loop(0, self._rows, self._height) as tile:
            lines = [b.minimum(line.index + n, end - 1) for n in range(_LINES)]  # the last may repeat
            rows = [tile.index + n for n in range(self._height)]
            totals = [b.const(0, Type("float", self._lanes))] * (len(rows) * _LINES)
            for start, stop, lanes in self._pieces():
                with b.loop(start, stop, lanes, totals) as place:
                    weights = [self._weights(n, place.index, lanes) for n in lines]
                    pointers = [self._at(self._x, row, self._length, place.index) for row in rows]
                    pairs = itertools.product([b.load(x, Type("float", lanes)) for x in pointers], weights)
                    place.carried = [fma(*pair, total) for pair, total in zip(pairs, place.carried)]
                totals = [_sum(total) for total in place.carried]
            for (row, column), total in zip(itertools.product(rows, lines), totals):
                b.store(self._at(self._result, row, self._lines, column), total)


def _sum(x: Val) -> Val:
    b = x.builder
    while (half := x.type.lanes // 2) > 1:
        x = b.shuffle(x, None, range(half)) + b.shuffle(x, None, range(half, 2 * half))
    return b.extract(x, 0) + b.extract(x, 1) if half else x


def generate(dtype: DType, by_rows: bool, height: int, target: Target) -> str:
    """The rows come in tiles of that `height`. The frame holds the three arrays' addresses."""
    b = Builder()
    with b.function(ENTRY, [PTR, PTR, I64, I64, PTR], target.attributes) as (arguments, frame, first, end, _):
        product = _Product(b, arguments, frame, dtype, height, target.lanes)
        with b.loop(first, end) as task:
            (product.by_rows if by_rows else product.by_columns)(task.index)
    return b.module()
