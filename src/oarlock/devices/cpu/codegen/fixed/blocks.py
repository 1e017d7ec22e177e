"""Small float32 matrices on a task's stack: how they get there and back, and their products."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from oarlock.devices.cpu.codegen import formats
from oarlock.devices.cpu.codegen.builder import Builder, Int, Type, Val
from oarlock.devices.cpu.codegen.dots import add_pairs
from oarlock.devices.cpu.codegen.fixed.frame import Memory, least
from oarlock.devices.cpu.codegen.functions import bits_of, float_of, fma
from oarlock.devices.cpu.ir.target import Target
from oarlock.graph import DType
from oarlock.graph.dtypes import bfloat16, float32

VECTORS = 2
_LINE = 16  # words
_ROWS_AHEAD = 16


def rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def runs(b: Builder, count: Int, step: int) -> Iterator[tuple[Val, int]]:
    """Inside a loop over whole steps, and then at what is left of a constant count: the start and length."""
    rest = count % step if isinstance(count, int) else 0
    for start, stop, length in (0, count - rest, step), (count - rest, count, rest):
        if length and start != stop:
            with b.loop(start, stop, length) as loop:
                yield loop.index, length


class Matrix(NamedTuple):
    """Rows of `dtype`, `pitch` elements apart. They are read and written as float32."""

    memory: Memory
    pitch: Int
    dtype: DType = float32

    def at(self, row: Int, column: Int = 0) -> Memory:
        return self.memory + row * self.pitch + column

    def below(self, rows: Int) -> Matrix:
        return self._replace(memory=self.at(rows))

    def read(self, row: Int, column: Int, lanes: int, count: int | None = None) -> Val:
        """A vector, which has zeros after the first `count` elements."""
        x = formats.unpack(self.at(row, column).vector(count or lanes), self.dtype)
        b, x = x.builder, x if self.dtype is float32 else formats.cast(x, self.dtype, float32)
        if count in (None, lanes):
            return x
        if count == 1:
            return b.insert(b.const(0, Type("float", lanes)), x, 0)
        return b.shuffle(x, b.const(0, x.type), [min(n, x.type.lanes) for n in range(lanes)])

    def write(self, row: Int, column: Int, x: Val) -> None:
        self.at(row, column)[0] = formats.pack(formats.rounded(x, self.dtype), self.dtype)


class Factor(NamedTuple):
    """A matrix as an operand of products that sum `along` its rows, or `across` them.

    With the dot-product instruction, a word holds two steps of the sum. Otherwise the two forms are the same.
    """

    along: Matrix
    across: Matrix
    width: int

    def below(self, rows: Val, depth: int) -> Factor:
        return Factor(self.along.below(rows), self.across.below(rows // depth), self.width)


class Blocks:
    """For operands of that dtype. A register tile is `height` rows of `VECTORS` vectors."""

    def __init__(self, b: Builder, target: Target, dtype: DType) -> None:
        self._b, self.lanes = b, target.lanes
        self.depth = 2 if dtype is bfloat16 and target.multiplies_pairs else 1  # steps in a word
        self.height = 8 if target.registers >= 32 else 6
        self.zero = b.const(0, Type("float", self.lanes))

    def matrix(self, rows: int, width: int) -> Matrix:
        """Long rows lie an odd number of cache lines apart, so that a column uses all the cache's sets."""
        pitch = rounded_up(width, self.lanes)
        pitch = pitch if pitch <= 2 * _LINE else rounded_up(pitch, _LINE) | _LINE
        return Matrix(Memory(self._b.scratch("float", rows * pitch), "float"), pitch)

    def factor(self, rows: int, width: int) -> Factor:
        along = self.matrix(rows, self.words(width))
        return Factor(along, along if self.depth == 1 else self.matrix(rows // 2, width), width)

    def words(self, steps: int) -> int:
        return -(-steps // self.depth)

    def put(
        self, factor: Factor, row: Int, column: Int, values: Sequence[Val], forms: Sequence[Matrix]
    ) -> None:
        """Writes a vector of each of `depth` rows into those of the factor's forms."""
        if self.depth == 1:
            return factor.along.write(row, column, values[0])
        b, rounded = self._b, [bits_of(x) + 0x8000 for x in values]
        if any(form is factor.along for form in forms):
            for n, x in enumerate(rounded):
                Memory(factor.along.at(row + n).address, "i16")[column] = b.convert("trunc", x >> 16, "i16")
        if any(form is factor.across for form in forms):
            pairs = b.binary("lshr", rounded[0], 16) | rounded[1] & 0xFFFF0000
            factor.across.write(row // 2, column, float_of(pairs))

    def fill(self, factor: Factor, source: Matrix, count: Val, rows: Int, *forms: Matrix) -> None:
        """Copies `count` rows, and makes them up to `rows` with zeros."""
        b = self._b
        with b.loop(0, rows, self.depth) as loop:
            own = [loop.index + n for n in range(self.depth)]
            for column, length in runs(b, factor.width, self.lanes):
                for row in own:
                    b.prefetch(source.at(row + _ROWS_AHEAD, column).address, 1)
                read = (source.read(least(row, count - 1), column, self.lanes, length) for row in own)
                values = [b.select(row < count, x, self.zero) for row, x in zip(own, read)]
                self.put(factor, loop.index, column, values, forms)

    def add(self, source: Matrix, result: Matrix, rows: Int, width: int) -> None:
        with self._b.loop(0, rows) as row:
            for column, length in runs(self._b, width, self.lanes):
                x, y = (matrix.read(row.index, column, length) for matrix in (source, result))
                result.write(row.index, column, x + y)

    def clear(self, result: Matrix, rows: Int, width: int) -> None:
        with self._b.loop(0, rows) as row:
            for column, length in runs(self._b, width, self.lanes):
                result.write(row.index, column, self._b.const(0, Type("float", length)))

    def dot(self, x: Matrix, y: Matrix, row: Val, width: int) -> Val:
        """Of that row of each."""
        b, total = self._b, self.zero
        for column in range(0, width, self.lanes):
            place = row, column, self.lanes, min(width - column, self.lanes)
            total = fma(x.read(*place), y.read(*place), total)
        while (half := total.type.lanes // 2) > 1:
            total = b.shuffle(total, None, range(half)) + b.shuffle(total, None, range(half, 2 * half))
        return b.extract(total, 0) + b.extract(total, 1)

    def transpose(
        self, read: Callable[[Val, Val, int], Val], result: Matrix, rows: int, columns: Int
    ) -> None:
        """Takes whole squares of what `read` gives for a row, a column and a number of lanes."""
        b, lanes = self._b, self.lanes
        with b.loop(0, rows, lanes) as row, b.loop(0, columns, lanes) as column:
            square = b.transposed([read(row.index + n, column.index, lanes) for n in range(lanes)])
            for n, x in enumerate(square):
                result.write(column.index + n, row.index, x)

    def multiply(
        self, left: Matrix, right: Matrix, result: Matrix, rows: Int, width: int, steps: Int, *,
        transposed: bool = False, start: Callable[[Val, int], Val] | None = None,
    ) -> None:  # fmt: skip
        """`steps` counts words. Changing `rows` must fill whole tiles.

        The sums start at zero, or at what `start` makes of a vector of `result` and its place in the tile.
        """
        b, lanes = self._b, self.lanes
        for top, height in runs(b, rows, self.height):
            for first, vectors in runs(b, -(-width // lanes), VECTORS):
                corner = result._replace(memory=result.at(top, first * lanes))
                places = [(row, n) for row in range(height) for n in range(vectors)]
                totals = [
                    start(corner.read(row, n * lanes, lanes), n) if start else self.zero for row, n in places
                ]
                with b.loop(0, steps, carried=totals) as step:
                    line = right.memory + first * lanes + step.index * right.pitch
                    parts = [(line + n * lanes).vector(lanes) for n in range(vectors)]
                    own = (
                        left.memory + top + step.index * left.pitch
                        if transposed
                        else left.at(top, step.index)
                    )
                    factors = [
                        b.splat(own[n if transposed else n * left.pitch], lanes) for n in range(height)
                    ]
                    added = add_pairs if self.depth == 2 else fma
                    step.carried = [
                        added(factors[row], parts[n], total) for (row, n), total in zip(places, step.carried)
                    ]
                for (row, n), total in zip(places, step.carried):
                    corner.write(row, n * lanes, total)
