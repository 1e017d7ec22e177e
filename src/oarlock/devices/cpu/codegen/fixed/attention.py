"""Attention and its gradient, a block of scores at a time (after Dao et al., 2022)."""

from __future__ import annotations

import functools
import math
import operator

from oarlock.devices.cpu.codegen.builder import Builder, Type, Val
from oarlock.devices.cpu.codegen.fixed.blocks import VECTORS, Factor, rounded_up
from oarlock.devices.cpu.codegen.fixed.frame import Arguments, least, tasks
from oarlock.devices.cpu.codegen.fixed.query_tile import QueryTile, higher
from oarlock.devices.cpu.codegen.functions import decay, fma
from oarlock.devices.cpu.ir.attention import Variant
from oarlock.devices.cpu.ir.target import Target
from oarlock.graph.dtypes import float32

_LOWEST = float(float32.limits.min)  # finite, so that a query which has seen nothing yet gives no NaN


class _Forward(QueryTile):
    """A task is one tile. Each query's sums are kept relative to its greatest score so far."""

    def __init__(self, b: Builder, frame: Arguments, variant: Variant, target: Target) -> None:
        super().__init__(b, frame, variant, target, result=variant.dtype, peaks=float32, totals=float32)
        self._sums, self._totals = self.panels_of(variant.value_width), self.for_each_query()
        in_place = Factor(self.scores, self.scores, self.panel)
        self._weights = in_place if self.blocks.depth == 1 else self.blocks.factor(self.block, self.panel)

    def emit(self, task: Val) -> None:
        # Causal attention has most to do in a head's last tile, so that starts first.
        head, blocks = task // self.tiles, self.blocks
        self.begin(head // self.heads, head % self.heads, self.tiles - 1 - task % self.tiles)
        with self.each_panel() as (top, count):
            self.take("query", top, count, blocks.factor(self.panel, self.variant.width), self.query)
            blocks.clear(self._sums.at(top), self._sums.rows, self.panel)
            for n in self.columns:
                self.peaks[top + n], self._totals[top + n] = (
                    self.b.const(_LOWEST, blocks.zero.type),
                    blocks.zero,
                )
        with (
            self.each_block([self.key.along], self.value.across) as (first, _),
            self.each_panel_that_sees(first) as (top, keys, highest),
        ):
            self._add_block(first, top, keys, highest)
        self._finish()

    def _add_block(self, first: Val, top: Val, keys: Val, highest: list[Val]) -> None:
        blocks, before, totals = self.blocks, self.vectors(self.peaks, top), self.vectors(self._totals, top)
        peaks = [*map(higher, highest, before)]
        fading = [decay(old - new) for old, new in zip(before, peaks)]
        with self.b.loop(0, keys, blocks.depth, [blocks.zero] * VECTORS) as key:
            rows = [key.index + n for n in range(blocks.depth)]
            for n, column in enumerate(self.columns):
                odds = [decay(self.scores.read(row, column, self.lanes) - peaks[n]) for row in rows]
                kept = [self.dropped(x, top + column, first + row) for row, x in zip(rows, odds)]
                blocks.put(self._weights, key.index, column, kept, [self._weights.across])
                key.carried[n] += functools.reduce(operator.add, odds)
        for n, column in enumerate(self.columns):
            self.peaks[top + column] = peaks[n]
            self._totals[top + column] = fma(totals[n], fading[n], key.carried[n])
        blocks.multiply(
            self.value.across, self._weights.across, self._sums.at(top), self.variant.value_width, self.panel,
            keys // blocks.depth, transposed=True, start=lambda total, n: total * fading[n],
        )  # fmt: skip

    def _finish(self) -> None:
        b, shares, zero = self.b, self.for_each_query(), self.b.const(0, Type("float"))
        unseen, no_peak = (b.select(self.blind_zeros.differs(0), zero, x) for x in (math.nan, -math.inf))
        with b.loop(0, self.count) as row:
            blind = (total := self._totals[row.index]).equals(0)
            self.own("peaks").write(row.index, 0, b.select(blind, no_peak, self.peaks[row.index]))
            self.own("totals").write(row.index, 0, b.select(blind, unseen, total))
            shares[row.index] = b.select(blind, unseen, 1 / total)
        with self.each_panel() as (top, count):
            self.give("result", top, count, self._sums, self.variant.value_width, shares)


class _Backward(QueryTile):
    """A task owns the gradients of one head of keys and values, or one of their `parts`, for many tiles."""

    def __init__(self, b: Builder, frame: Arguments, variant: Variant, target: Target) -> None:
        super().__init__(
            b, frame, variant, target, result=variant.dtype, peaks=float32, totals=float32,
            by_result=variant.dtype, by_query=variant.dtype, by_key=float32, by_value=float32,
        )  # fmt: skip
        blocks, self._widths = self.blocks, (variant.width, variant.value_width)
        self._by_result = self.panels_of(blocks.words(variant.value_width))
        self._by_query, self._by_weights = (
            self.panels_of(variant.width),
            blocks.matrix(self.block, self.panel),
        )
        self._shares, self._drifts = self.for_each_query(), self.for_each_query()
        # The gradient of a block's keys is `_by_scores` times the queries' rows. That of its values is
        # `_weights` times the rows of the result's gradient.
        self._by_scores, self._weights = (blocks.factor(self.block, self.panel) for _ in self._widths)
        self._rows = [blocks.factor(variant.most_rows, width) for width in self._widths]
        self._sums = [blocks.matrix(self.block, width) for width in self._widths]

    def emit(self, task: Val) -> None:
        b, blocks, key_heads, part = self.b, self.blocks, self.heads // self.group, task % self.parts
        batch, key_head = task // self.parts // key_heads, task // self.parts % key_heads
        owned = [self.arrays[x].rows(part * self.batches + batch, key_head) for x in ("by_key", "by_value")]
        for total, width in zip(owned, self._widths):
            blocks.clear(total, self.keys, width)
        with b.loop(0, (self.group * self.tiles - part + self.parts - 1) // self.parts) as turn:
            tile = turn.index * self.parts + part
            self.begin(batch, key_head * self.group + tile // self.tiles, tile % self.tiles)
            with self.each_panel() as (top, count):
                self._take_panel(top, count)
            with self.each_block([self.key.along, self.key.across], self.value.along) as (first, count):
                for sums, width in zip(self._sums, self._widths):
                    blocks.clear(sums, self.whole_tiles(count), rounded_up(width, self.lanes))
                with self.each_panel_that_sees(first) as (top, keys, _):
                    self._weigh(first, top, keys)
                    self._add_block(top, keys)
                for sums, total, width in zip(self._sums, owned, self._widths):
                    blocks.add(sums, total.below(first), count, width)
            with self.each_panel() as (top, count):
                self.give("by_query", top, count, self._by_query, self.variant.width, None)

    def _take_panel(self, top: Val, count: Val) -> None:
        b, blocks = self.b, self.blocks
        for name, rows, panels in zip(("query", "by_result"), self._rows, (self.query, self._by_result)):
            staged = rows.below(top, blocks.depth)
            self.take(name, top, count, staged, panels, staged.across)
        blocks.clear(self._by_query.at(top), self._by_query.rows, self.panel)
        with b.loop(top, top + self.panel) as row:
            own = least(row.index, self.count - 1)
            peak, total = (self.own(name).read(own, 0, 1) for name in ("peaks", "totals"))
            drift = blocks.dot(self.own("result"), self.own("by_result"), own, self.variant.value_width)
            blind = total.equals(0) | (row.index >= self.count)
            for each, x in (self.peaks, peak), (self._shares, 1 / total), (self._drifts, drift):
                each[row.index] = b.select(blind, 0, x)

    def _weigh(self, first: Val, top: Val, keys: Val) -> None:
        """Fills `_weights` and `_by_scores`."""
        blocks, steps = self.blocks, self.blocks.words(self.variant.value_width)
        blocks.multiply(self.value.along, self._by_result.at(top), self._by_weights, keys, self.panel, steps)
        statistics = [self.vectors(x, top) for x in (self.peaks, self._shares, self._drifts)]
        with self.b.loop(0, keys, blocks.depth) as key:
            for column, peak, share, drift in zip(self.columns, *statistics):
                kept, slopes = [], []
                for row in (key.index + n for n in range(blocks.depth)):
                    place = top + column, first + row
                    weight = decay(self.scores.read(row, column, self.lanes) - peak) * share
                    by_weight = self.dropped(self._by_weights.read(row, column, self.lanes), *place)
                    kept.append(self.dropped(weight, *place))
                    slopes.append(weight * self.variant.scale * (by_weight - drift))
                blocks.put(self._weights, key.index, column, kept, [self._weights.along])
                blocks.put(self._by_scores, key.index, column, slopes, self._by_scores[:2])

    def _add_block(self, top: Val, keys: Val) -> None:
        multiply, depth = (
            functools.partial(self.blocks.multiply, start=lambda total, _: total),
            self.blocks.depth,
        )
        for left, rows, sums in zip((self._by_scores, self._weights), self._rows, self._sums):
            multiply(left.along, rows.below(top, depth).across, sums, keys, rows.width, self.panel // depth)
        right, sums = self._by_scores.across, self._by_query.at(top)
        multiply(self.key.across, right, sums, self.variant.width, self.panel, keys // depth, transposed=True)


def emit(b: Builder, frame: Arguments, task: Val, variant: Variant, target: Target) -> None:
    (_Backward if variant.backward else _Forward)(b, frame, variant, target).emit(task)


def attention(variant: Variant, target: Target) -> str:
    b = Builder(target.vector_bytes if target.name == "avx512" else 0)
    with tasks(b, target) as (frame, task):
        emit(b, frame, task, variant, target)
    return b.module()
