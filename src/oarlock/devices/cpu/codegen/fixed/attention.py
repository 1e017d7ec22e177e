"""Attention and its gradient, a block of scores at a time (after Dao et al., 2022).

A task keeps a *tile* of queries on its stack, transposed into *panels* two vectors wide, and passes over
the keys a *block* at a time. Vectors run along the queries, so a softmax never sums across lanes, and keys
and values are only broadcast. Each query sees one span of keys, and a panel skips what lies outside its own.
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
from oarlock.devices.cpu.codegen.fixed.frame import Arguments, Memory, greatest, least, tasks
from oarlock.devices.cpu.codegen.functions import decay, fma
from oarlock.devices.cpu.ir.attention import Variant
from oarlock.devices.cpu.ir.target import Target
from oarlock.graph import DType
from oarlock.graph.dtypes import bool_, float32, int32, int64
from oarlock.ops import random

_KEYS = 48  # a block's are a multiple of this, which every tile's height and every vector's length divide
_BLOCK_ELEMENTS = 12288  # of keys and values
_LOWEST = float(float32.limits.min)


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


def _added_up(x: Val) -> Val:
    while (half := x.type.lanes // 2) > 1:
        x = x.builder.shuffle(x, None, range(half)) + x.builder.shuffle(x, None, range(half, 2 * half))
    return x.builder.extract(x, 0) + x.builder.extract(x, 1)


class _Tile:
    """What both directions do with a tile of one head's queries."""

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
        self._finished = self.blocks.matrix(self.panel, max(variant.width, variant.value_width))

    def for_each_query(self, element: str = "float") -> Memory:
        return Memory(self.b.scratch(element, self.variant.most_rows), element)

    def panels_of(self, width: int) -> _Panels:
        rows = rounded_up(width, self.lanes)
        return _Panels(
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

    def take(self, name: str, top: Val, count: Val, staged: Factor, panels: _Panels, *forms: Matrix) -> None:
        """Copies a panel's rows of an array into those `forms` of a factor, and transposes them."""
        self.blocks.fill(staged, self.own(name, top), count, self.panel, staged.along, *forms)
        self.blocks.transpose(staged.along.read, panels.at(top), self.panel, panels.rows)

    def give(
        self, name: str, top: Val, count: Val, panels: _Panels, width: int, factors: Memory | None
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
    def each_panel_that_sees(self, first: Val, queries: _Panels) -> Iterator[tuple[Val, Val]]:
        """Its first query, and the number of the block's keys for which `scores` now holds the products."""
        with self.each_panel() as (top, count):
            seen = least(self._lasts[top] - first, self.block)
            with self.b.when((seen > 0) & (self._firsts[top] < first + self.block)):
                keys, steps = self.whole_tiles(seen), self.blocks.words(self.variant.width)
                self.blocks.multiply(self.key.along, queries.at(top), self.scores, keys, self.panel, steps)
                if self.variant.mask:
                    self._take_mask(self.own("mask", top), count, first, seen)
                yield top, keys

    def _take_mask(self, mask: Matrix, count: Val, first: Val, keys: Val) -> None:
        def read(row: Val, column: Val, lanes: int) -> Val:
            return mask.read(least(row, count - 1), first + column, lanes)

        b, bulk = self.b, keys - keys % self.lanes
        self.blocks.transpose(read, self._biases, self.panel, bulk)
        with b.loop(bulk, keys) as key, b.loop(0, self.panel) as row:
            self._biases.write(key.index, row.index, read(row.index, key.index, 1))

    def vector(self, memory: Memory, position: Val) -> Val:
        """Of what stays the same within a block, so it is best read before the loop over that."""
        return (memory + position).vector(self.lanes)

    def spans(self, top: Val) -> list[tuple[Val, Val]]:
        return [(self.vector(self._starts, top + n), self.vector(self._ends, top + n)) for n in self.columns]

    def score(self, first: Val, key: Val, column: int, span: tuple[Val, Val]) -> Val:
        b, x = self.b, self.scores.read(key, column, self.lanes) * self.variant.scale
        position = b.convert("trunc", first + key, "i32")
        visible = (position < span[1]) & (position >= span[0]) if self.variant.starts else position < span[1]
        if self.variant.mask:
            bias = self._biases.read(key, column, self.lanes)
            x, visible = (x, visible & bias.differs(0)) if self.variant.mask is bool_ else (x + bias, visible)
        return b.select(visible, x, -math.inf)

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


class _Panels(NamedTuple):
    """A transposed matrix for each panel of a tile."""

    matrix: Matrix
    rows: int
    queries: int

    def at(self, top: Val) -> Matrix:
        return self.matrix.below(top // self.queries * self.rows)


def _forward(b: Builder, frame: Arguments, task: Val, variant: Variant, target: Target) -> None:
    t = _Tile(b, frame, variant, target, result=variant.dtype, peaks=float32, totals=float32)
    blocks, depth, lanes, width = t.blocks, t.blocks.depth, t.lanes, variant.value_width
    queries, sums = t.panels_of(blocks.words(variant.width)), t.panels_of(width)
    peaks, totals = t.for_each_query(), t.for_each_query()
    weights = Factor(t.scores, t.scores, t.panel) if depth == 1 else blocks.factor(t.block, t.panel)

    # Causal attention has most to do in a head's last tile, so that starts first.
    t.begin(task // t.tiles // t.heads, task // t.tiles % t.heads, t.tiles - 1 - task % t.tiles)
    with t.each_panel() as (top, count):
        t.take("query", top, count, blocks.factor(t.panel, variant.width), queries)
        blocks.clear(sums.at(top), sums.rows, t.panel)
        for n in t.columns:  # a finite peak, so that a query which has seen nothing yet gives no NaN
            peaks[top + n], totals[top + n] = b.const(_LOWEST, blocks.zero.type), blocks.zero

    with (
        t.each_block([t.key.along], t.value.across) as (first, _),
        t.each_panel_that_sees(first, queries) as (top, keys),
    ):
        before, spans = [t.vector(peaks, top + n) for n in t.columns], t.spans(top)
        with b.loop(0, keys, carried=before) as key:
            scores = [t.score(first, key.index, n, span) for n, span in zip(t.columns, spans)]
            for n, x in zip(t.columns, scores):
                t.scores.write(key.index, n, x)
            key.carried = [
                b.select((x > peak) | x.differs(x), x, peak) for x, peak in zip(scores, key.carried)
            ]
        after = key.carried
        fading = [decay(old - new) for old, new in zip(before, after)]
        with b.loop(0, keys, depth, [blocks.zero] * len(after)) as key:
            rows = [key.index + n for n in range(depth)]
            for place, n in enumerate(t.columns):
                odds = [decay(t.scores.read(row, n, lanes) - after[place]) for row in rows]
                kept = [t.dropped(x, top + n, first + row) for row, x in zip(rows, odds)]
                blocks.put(weights, key.index, n, kept, [weights.across])
                key.carried[place] += functools.reduce(operator.add, odds)
        for n, peak, factor, more in zip(t.columns, after, fading, key.carried):
            peaks[top + n], totals[top + n] = peak, fma(t.vector(totals, top + n), factor, more)
        blocks.multiply(
            t.value.across, weights.across, sums.at(top), width, t.panel, keys // depth, transposed=True,
            start=lambda total, n: total * fading[n],
        )  # fmt: skip

    zero = b.const(0, Type("float"))
    unseen, no_peak = (b.select(t.blind_zeros.differs(0), zero, x) for x in (math.nan, -math.inf))
    shares = t.for_each_query()
    with b.loop(0, t.count) as row:
        blind = (total := totals[row.index]).equals(0)
        t.own("peaks").write(row.index, 0, b.select(blind, no_peak, peaks[row.index]))
        t.own("totals").write(row.index, 0, b.select(blind, unseen, total))
        shares[row.index] = b.select(blind, unseen, 1 / total)
    with t.each_panel() as (top, count):
        t.give("result", top, count, sums, width, shares)


def _backward(b: Builder, frame: Arguments, task: Val, variant: Variant, target: Target) -> None:
    """A task owns the gradients of one head's keys and values, or one of their `parts`."""
    dtype, widths = variant.dtype, (variant.width, variant.value_width)
    t = _Tile(
        b, frame, variant, target, result=dtype, peaks=float32, totals=float32, by_result=dtype,
        by_query=dtype, by_key=float32, by_value=float32,
    )  # fmt: skip
    blocks, depth, lanes = t.blocks, t.blocks.depth, t.lanes
    queries, by_results = (t.panels_of(blocks.words(width)) for width in widths)
    query_rows, by_result_rows = (blocks.factor(variant.most_rows, width) for width in widths)
    by_queries, by_weights = t.panels_of(variant.width), blocks.matrix(t.block, t.panel)
    weights, by_scores = (blocks.factor(t.block, t.panel) for _ in range(2))
    by_keys, by_values = (blocks.matrix(t.block, width) for width in widths)
    peaks, shares, drifts = (t.for_each_query() for _ in range(3))

    def rows_at(factor: Factor, top: Val) -> Factor:
        along = factor.along.below(top)
        return factor._replace(along=along, across=factor.across.below(top // depth))

    key_heads, part = t.heads // t.group, task % t.parts
    batch, key_head = task // t.parts // key_heads, task // t.parts % key_heads
    owned = [t.arrays[name].rows(part * t.batches + batch, key_head) for name in ("by_key", "by_value")]
    for total, width in zip(owned, widths):
        blocks.clear(total, t.keys, width)
    with b.loop(0, (t.group * t.tiles - part + t.parts - 1) // t.parts) as turn:
        unit = turn.index * t.parts + part
        t.begin(batch, key_head * t.group + unit // t.tiles, unit % t.tiles)
        with t.each_panel() as (top, count):
            for name, rows, panels in (
                ("query", query_rows, queries),
                ("by_result", by_result_rows, by_results),
            ):
                staged = rows_at(rows, top)
                t.take(name, top, count, staged, panels, staged.across)
            blocks.clear(by_queries.at(top), by_queries.rows, t.panel)
            with b.loop(top, top + t.panel) as row:
                own = least(row.index, t.count - 1)
                odds = t.own("totals").read(own, 0, 1)
                blind = odds.equals(0) | (row.index >= t.count)
                peaks[row.index] = b.select(blind, 0, t.own("peaks").read(own, 0, 1))
                shares[row.index] = b.select(blind, 0, 1 / odds)
                drifts[row.index] = b.select(blind, 0, _dot(t.own("result"), t.own("by_result"), own, t))

        with t.each_block([t.key.along, t.key.across], t.value.along) as (first, count):
            for sums, width in zip((by_keys, by_values), widths):
                blocks.clear(sums, t.whole_tiles(count), rounded_up(width, lanes))
            with t.each_panel_that_sees(first, queries) as (top, keys):
                steps = blocks.words(variant.value_width)
                blocks.multiply(t.value.along, by_results.at(top), by_weights, keys, t.panel, steps)
                statistics = [[t.vector(x, top + n) for x in (peaks, shares, drifts)] for n in t.columns]
                spans = t.spans(top)
                with b.loop(0, keys, depth) as key:
                    for n, span, (peak, share, drift) in zip(t.columns, spans, statistics):
                        kept, slopes = [], []
                        for row_ in (key.index + m for m in range(depth)):
                            weight = decay(t.score(first, row_, n, span) - peak) * share
                            by_weight = t.dropped(by_weights.read(row_, n, lanes), top + n, first + row_)
                            kept.append(t.dropped(weight, top + n, first + row_))
                            slopes.append(weight * variant.scale * (by_weight - drift))
                        blocks.put(weights, key.index, n, kept, [weights.along])
                        blocks.put(by_scores, key.index, n, slopes, [by_scores.along, by_scores.across])
                for left, right, sums in (
                    (weights, by_result_rows, by_values),
                    (by_scores, query_rows, by_keys),
                ):
                    across = rows_at(right, top).across
                    blocks.multiply(
                        left.along, across, sums, keys, right.width, t.panel // depth, start=_as_it_is
                    )
                blocks.multiply(
                    t.key.across, by_scores.across, by_queries.at(top), variant.width, t.panel, keys // depth,
                    transposed=True, start=_as_it_is,
                )  # fmt: skip
            for total, sums, width in zip(owned, (by_keys, by_values), widths):
                blocks.add(sums, total.below(first), count, width)
        with t.each_panel() as (top, count):
            t.give("by_query", top, count, by_queries, variant.width, None)


def _as_it_is(total: Val, _: int) -> Val:
    return total


def _dot(x: Matrix, y: Matrix, row: Val, t: _Tile) -> Val:
    width, total = t.variant.value_width, t.blocks.zero
    for column in range(0, width, t.lanes):
        count = min(width - column, t.lanes)
        total = fma(x.read(row, column, t.lanes, count), y.read(row, column, t.lanes, count), total)
    return _added_up(total)


def emit(b: Builder, frame: Arguments, task: Val, variant: Variant, target: Target) -> None:
    (_backward if variant.backward else _forward)(b, frame, task, variant, target)


def attention(variant: Variant, target: Target) -> str:
    b = Builder(target.vector_bytes if target.name == "avx512" else 0)
    with tasks(b, target) as (frame, task):
        emit(b, frame, task, variant, target)
    return b.module()
