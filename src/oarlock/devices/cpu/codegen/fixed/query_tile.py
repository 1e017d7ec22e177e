"""What attention and its gradient both do with a tile of one head's queries.

A task keeps a *tile* of queries on its stack, transposed into *panels* two vectors wide, and passes over the
keys a *block* at a time. Vectors run along the queries, so a softmax never sums across lanes, and keys and
values are only broadcast. Each query sees one span of keys, and a panel skips the blocks outside its spans.
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

from oarlock.devices.cpu.codegen import formats
from oarlock.devices.cpu.codegen.builder import Builder, Int, Type, Val
from oarlock.devices.cpu.codegen.fixed.blocks import VECTORS, Blocks, Factor, Matrix, rounded_up, runs
from oarlock.devices.cpu.codegen.fixed.frame import Arguments, Memory, bits_of, greatest, least
from oarlock.devices.cpu.codegen.functions import decay
from oarlock.devices.cpu.ir.attention import Variant
from oarlock.devices.cpu.ir.target import Target
from oarlock.graph import DType
from oarlock.graph.dtypes import bool_, float32, int32, int64
from oarlock.ops import random

_KEYS = 48  # a block's are a multiple of this, which every tile's height and every vector's length divide
_BLOCK_ELEMENTS = 12288  # of keys and values


class _Array(NamedTuple):
    memory: Memory
    dtype: DType
    strides: list[Val]

    def rows(self, batch: Val, head: Val, first: Int = 0) -> Matrix:
        start = self.memory + (batch * self.strides[0] + head * self.strides[1])
        return Matrix(start, self.strides[2], self.dtype).below(first)


def _avalanche(x: Val) -> Val:
    for multiplier in random.MULTIPLIERS:
        x = (x ^ x.builder.binary("lshr", x, 15)) * multiplier
    return x ^ x.builder.binary("lshr", x, 16)


def higher(x: Val, peak: Val) -> Val:
    """NaN if either is."""
    return x.builder.select((x > peak) | x.differs(x), x, peak)


class QueryTile:
    def __init__(self, b: Builder, frame: Arguments, variant: Variant, target: Target, **more: DType) -> None:
        """`more` are the arrays that follow the operator's operands."""
        own = dict.fromkeys(("query", "key", "value"), variant.dtype)
        own |= {"mask": variant.mask} if variant.mask else {}
        own |= {name: int64 for name in ("starts", "ends") if getattr(variant, name)}
        own |= {"low": int32, "high": int32, "rate": float32} if variant.dropout else {}
        own |= more
        memories = frame.arrays(*map(formats.in_memory, own.values()))
        self.batches, self.heads, self.group, self.queries, self.keys = frame.integers(5)
        self.share, self.parts, self._ahead, self.blind_zeros = frame.integers(4)
        self.arrays = {name: _Array(x, own[name], frame.integers(3)) for name, x in zip(own, memories)}

        self.b, self.variant, self.lanes = b, variant, target.lanes
        self.blocks = Blocks(b, target, variant.dtype)
        self.panel = VECTORS * self.lanes
        self.columns = range(0, self.panel, self.lanes)
        self.block = min(max(_BLOCK_ELEMENTS // (variant.width + variant.value_width) // _KEYS, 1), 2) * _KEYS
        self.tiles = (self.queries + self.share - 1) // self.share
        self.key, self.value = (
            self.blocks.factor(self.block, n) for n in (variant.width, variant.value_width)
        )
        self.scores, self._biases = (self.blocks.matrix(self.block, self.panel) for _ in range(2))
        self._starts, self._ends = (self.for_each_query("i32") for _ in range(2))
        self._firsts, self._lasts = (self.for_each_query("i64") for _ in range(2))  # at each panel's first
        self.query, self.peaks = self.panels_of(self.blocks.words(variant.width)), self.for_each_query()
        self._finished = self.blocks.matrix(self.panel, max(variant.width, variant.value_width))

    def for_each_query(self, element: str = "float") -> Memory:
        return Memory(self.b.scratch(element, self.variant.most_rows), element)

    def panels_of(self, width: int) -> Panels:
        rows = rounded_up(width, self.lanes)
        return Panels(
            self.blocks.matrix(self.variant.most_rows // self.panel * rows, self.panel), rows, self.panel
        )

    def begin(self, batch: Val, head: Val, tile: Val) -> None:
        """Finds the span of each query, of each panel and of the tile. A query past the last sees nothing."""
        b, self._batch, self._head, self._top = self.b, batch, head, tile * self.share
        self.count = least(self.share, self.queries - self._top)
        nothing = [self.keys, b.const(0)]
        with b.loop(0, self.count, self.panel, nothing) as panel:
            with b.loop(panel.index, panel.index + self.panel, carried=nothing) as row:
                start, end = b.const(0), least(self._top + row.index + self._ahead + 1, self.keys)
                own = least(row.index, self.count - 1)
                if self.variant.starts:
                    start = least(greatest(self.own("starts").at(own)[0], 0), self.keys)
                if self.variant.ends:
                    end = least(greatest(self.own("ends").at(own)[0], 0), end)
                end = b.select(row.index < self.count, end, 0)
                self._starts[row.index], self._ends[row.index] = (
                    b.convert("trunc", x, "i32") for x in (start, end)
                )
                row.carried = [least(start, row.carried[0]), greatest(end, row.carried[1])]
            self._firsts[panel.index], self._lasts[panel.index] = first, last = row.carried
            panel.carried = [least(first, panel.carried[0]), greatest(last, panel.carried[1])]
        self._span = panel.carried

    def own(self, name: str, first: Int = 0) -> Matrix:
        """The tile's rows of an array."""
        return self.arrays[name].rows(self._batch, self._head, self._top + first)

    @contextlib.contextmanager
    def each_panel(self) -> Iterator[tuple[Val, Val]]:
        """Its first query within the tile, and how many it has."""
        with self.b.loop(0, self.count, self.panel) as panel:
            yield panel.index, least(self.count - panel.index, self.panel)

    def take(self, name: str, top: Val, count: Val, staged: Factor, panels: Panels, *forms: Matrix) -> None:
        """Copies a panel's rows of an array into those `forms` of a factor, and transposes them."""
        self.blocks.fill(staged, self.own(name, top), count, self.panel, staged.along, *forms)
        self.blocks.transpose(staged.along.read, panels.at(top), self.panel, panels.rows)

    def give(
        self, name: str, top: Val, count: Val, panels: Panels, width: int, factors: Memory | None
    ) -> None:
        """Writes a panel as rows of an array, each times its query's factor."""
        self.blocks.transpose(panels.at(top).read, self._finished, panels.rows, self.panel)
        with self.b.loop(0, count) as row:
            for column, length in runs(self.b, width, self.lanes):
                x = self._finished.read(row.index, column, length)
                self.own(name, top).write(row.index, column, x * factors[top + row.index] if factors else x)

    def whole_tiles(self, keys: Val) -> Val:
        return (keys + (self.blocks.height - 1)) // self.blocks.height * self.blocks.height

    @contextlib.contextmanager
    def each_block(self, key_forms: list[Matrix], value_form: Matrix) -> Iterator[tuple[Val, Val]]:
        """Its first key and how many it has, with those forms of the keys and values filled."""
        with self.b.loop(self._span[0], self._span[1], self.block) as block:
            count = least(self._span[1] - block.index, self.block)
            for name, factor, forms in ("key", self.key, key_forms), ("value", self.value, [value_form]):
                source = self.arrays[name].rows(self._batch, self._head // self.group, block.index)
                self.blocks.fill(factor, source, count, self.whole_tiles(count), *forms)
            yield block.index, count

    @contextlib.contextmanager
    def each_panel_that_sees(self, first: Val) -> Iterator[tuple[Val, Val, list[Val]]]:
        """Its first query, how many keys of the block now have `scores`, and each query's greatest."""
        with self.each_panel() as (top, count):
            seen = least(self._lasts[top] - first, self.block)
            with self.b.when((seen > 0) & (self._firsts[top] < first + self.block)):
                keys, steps = self.whole_tiles(seen), self.blocks.words(self.variant.width)
                self.blocks.multiply(self.key.along, self.query.at(top), self.scores, keys, self.panel, steps)
                if self.variant.mask:
                    self._take_mask(self.own("mask", top), count, first, seen)
                highest = self._finish_scores(top, first, keys)
                with self._unless_negligible(highest, top):
                    yield top, keys, highest

    def _finish_scores(self, top: Val, first: Val, keys: Val) -> list[Val]:
        b, starts, ends = self.b, self.vectors(self._starts, top), self.vectors(self._ends, top)
        with b.loop(0, keys, carried=[b.const(-math.inf, self.blocks.zero.type)] * VECTORS) as key:
            position = b.convert("trunc", first + key.index, "i32")
            for n, column in enumerate(self.columns):
                x, visible = (
                    self.scores.read(key.index, column, self.lanes) * self.variant.scale,
                    position < ends[n],
                )
                if self.variant.starts:
                    visible &= position >= starts[n]
                if self.variant.mask is bool_:
                    visible &= self._biases.read(key.index, column, self.lanes).differs(0)
                elif self.variant.mask:
                    x += self._biases.read(key.index, column, self.lanes)
                self.scores.write(key.index, column, x := b.select(visible, x, -math.inf))
                key.carried[n] = higher(x, key.carried[n])
        return key.carried

    def _unless_negligible(self, highest: list[Val], top: Val) -> contextlib.AbstractContextManager[None]:
        """A mask may leave a block no weight at all, as a causal one does for half of them."""
        if not self.variant.mask:
            return contextlib.nullcontext()
        weighs = (
            decay(x - peak).differs(0) | (x > peak) for x, peak in zip(highest, self.vectors(self.peaks, top))
        )
        return self.b.when(bits_of(functools.reduce(operator.or_, weighs)).differs(0))

    def vectors(self, memory: Memory, top: Val) -> list[Val]:
        """A panel's part of what each query has."""
        return [(memory + top + n).vector(self.lanes) for n in self.columns]

    def _take_mask(self, mask: Matrix, count: Val, first: Val, keys: Val) -> None:
        def read(row: Val, column: Val, lanes: int) -> Val:
            return mask.read(least(row, count - 1), first + column, lanes)

        b, bulk = self.b, keys - keys % self.lanes
        self.blocks.transpose(read, self._biases, self.panel, bulk)
        with b.loop(bulk, keys) as key, b.loop(0, self.panel) as row:
            self._biases.write(key.index, row.index, read(row.index, key.index, 1))

    def dropped(self, x: Val, query: Val, key: Val) -> Val:
        """What `dropout` makes of a vector of weights. `query` counts within the tile."""
        if not self.variant.dropout:
            return x
        b = self.b
        low, high, rate = (
            b.read_only(self.arrays[name].memory.address, Type(self.arrays[name].memory.element))
            for name in ("low", "high", "rate")
        )
        row = (self._batch * self.heads + self._head) * self.queries + self._top + query
        position = (b.ramp(Type("i64", self.lanes)) + row) * self.keys + key
        count, lap = (b.convert("trunc", half, "i32") for half in (position, position >> 32))
        bits = _avalanche(_avalanche(count + low) ^ _avalanche(high) + _avalanche(lap))
        kept = random.SIGNIFICANT_BITS[float32]
        unit = b.convert("sitofp", b.binary("lshr", bits, 32 - kept), "float") * 2.0**-kept
        return b.select(unit >= rate, x * (1 / (1 - rate)), 0)


class Panels(NamedTuple):
    """A transposed matrix for each panel of a tile."""

    matrix: Matrix
    rows: int
    queries: int

    def at(self, top: Val) -> Matrix:
        return self.matrix.below(top // self.queries * self.rows)
