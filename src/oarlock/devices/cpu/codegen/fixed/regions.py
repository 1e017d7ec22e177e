"""Pooling regions. Vectors run along the channels, which come last in the result.

`roi_align` and its transpose first merge a region's samples along each axis into *taps*: a pixel and its
weight. So a bin reads each of its pixels once. They round as their references do.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

from oarlock.devices.cpu.codegen import formats
from oarlock.devices.cpu.codegen.builder import Builder, Loop, Type, Val
from oarlock.devices.cpu.codegen.fixed.frame import Frame, Memory, Variable, greatest, least, pieces, tasks
from oarlock.devices.cpu.ir.target import Target
from oarlock.graph import DType
from oarlock.ops.regions import SPARE_SAMPLES


class _Axis:
    """The taps of one region along the rows or the columns. `ends` says where each bin's start and end."""

    def __init__(self, integers: Memory, reals: Memory, bins: Val, size: Val, stride: Val) -> None:
        self._b, self.bins, self._size, self._stride = bins.builder, bins, size, stride
        self.offsets, self.ends = integers, integers + bins * size
        self.weights, self._totals = reals, reals + bins * size  # the totals are zero between bins
        self.room = (bins + 1) * (size + 1)

    def _real(self, n: Val) -> Val:
        return self._b.convert("sitofp", n, self.weights.element)

    def find_taps(self, start: Val, end: Val, ratio: Val, aligned: Val) -> None:
        b, size = self._b, self._real(self._size)
        start, end = (b.select(aligned, edge - 0.5, edge) for edge in (start, end))
        step = b.select(~aligned & (end - start < 1), 1, end - start) / self._real(self.bins)
        count = b.select(ratio > 0, self._real(ratio), b.intrinsic("ceil", step))
        tries = b.convert("fptosi", least(greatest(count, 0), 2 * size + SPARE_SAMPLES), "i64")
        taps = Variable(b.const(0))
        self.ends[0] = 0
        with b.loop(0, self.bins) as cell:
            origin = start + self._real(cell.index) * step
            skipped = greatest(b.intrinsic("floor", (-1 - origin) / (step / count)) - 1, 0)
            low, high = Variable(self._size), Variable(b.const(0))
            with b.loop(0, b.select(ratio > 0, ratio, tries)) as sample:
                turn = self._real(sample.index) + b.select(ratio > 0, 0, skipped)
                place = origin + (turn + 0.5) * step / count
                with b.when((turn < count) & (place >= -1) & (place <= size)):
                    pixel = self._add_sample(least(greatest(place, 0), size - 1), count)
                    low.value, high.value = least(pixel, low.value), greatest(pixel + 2, high.value)
            self._collect(low.value, least(high.value, self._size), taps)
            self.ends[cell.index + 1] = taps.value

    def _add_sample(self, place: Val, count: Val) -> Val:
        b = self._b
        pixel = least(b.convert("fptosi", place, "i64"), self._size - 1)
        beyond = place - b.intrinsic("floor", place)
        self._totals[pixel] += (1 - beyond) / count
        self._totals[pixel + 1] += beyond / count
        return pixel

    def _collect(self, low: Val, high: Val, taps: Variable) -> None:
        with self._b.loop(low, high) as pixel, self._b.when((weight := self._totals[pixel.index]).differs(0)):
            self.offsets[taps.value], self.weights[taps.value] = pixel.index * self._stride, weight
            self._totals[pixel.index] = 0
            taps.value += 1


class _Regions:
    """One task's view of the images and of the bins. Their strides count elements."""

    def __init__(self, b: Builder, frame: Frame, task: Val, real: str, lanes: int, strided: bool) -> None:
        self._b, self._strided = b, strided
        self._widths = (8, 1) if strided else (4 * lanes, lanes, 1)
        self._images, self._pooled, self._boxes = frame.arrays(real, real, real)
        self._owners, integers, reals = frame.arrays("i64", "i64", real)
        self.count, self.channels, self.share, room = frame.integers(4)
        self._ratio, self._aligned, height, width, down, across = frame.integers(6)
        self.image_strides, self.bin_strides = frame.integers(4), frame.integers(4)
        (self._scale,) = frame.reals(1, real)
        self._rows = _Axis(integers + task * room, reals + task * room, down, height, self.image_strides[2])
        rest = task * room + self._rows.room
        self._columns = _Axis(integers + rest, reals + rest, across, width, self.image_strides[3])

    def bins(self, region: Val, first: Val, end: Val) -> Iterator[tuple[Memory, Memory, Val, Val, int]]:
        """Inside the loops for each width of vector: an image's and a bin's channels, and the bin's place."""
        b, (per_region, per_channel, per_row, per_column) = self._b, self.bin_strides
        left, top, right, bottom = (self._boxes[4 * region + side] * self._scale for side in range(4))
        self._rows.find_taps(top, bottom, self._ratio, self._aligned.differs(0))
        self._columns.find_taps(left, right, self._ratio, self._aligned.differs(0))
        image = self._images + self._owners[region] * self.image_strides[0]
        for lanes in self._widths:
            stop = end - (end - first) % lanes
            with (
                b.loop(first, stop, lanes) as channel,
                b.loop(0, self._rows.bins) as i,
                b.loop(0, self._columns.bins) as j,
            ):
                cell = self._pooled + region * per_region + channel.index * per_channel
                cell = cell + i.index * per_row + j.index * per_column
                yield image + channel.index * self.image_strides[1], cell, i.index, j.index, lanes
            first = stop

    @contextlib.contextmanager
    def taps(self, i: Val, j: Val, totals: list[Val]) -> Iterator[tuple[Val, Val, Loop]]:
        """Each pixel's offset and weight. The loop carries the `totals`, which then become its results."""
        b, rows, columns = self._b, self._rows, self._columns
        first, end = columns.ends[j], columns.ends[j + 1]
        with b.loop(rows.ends[i], rows.ends[i + 1], carried=totals) as row:
            offset, weight = rows.offsets[row.index], rows.weights[row.index]
            with b.loop(first, end, carried=row.carried) as column:
                yield offset + columns.offsets[column.index], weight * columns.weights[column.index], column
            row.carried = column.carried
        totals[:] = row.carried

    def read(self, place: Memory, lanes: int, stride: Val) -> Val:
        if not self._strided:
            return place.vector(lanes)
        return self._b.assemble([place[stride * lane] for lane in range(lanes)])


def roi_align(dtype: DType, strided: bool, target: Target) -> str:
    """A task takes a share of the regions. If `strided`, the images' channels need not be neighbours."""
    b, real = Builder(), formats.in_memory(dtype)
    with tasks(b, target) as (frame, task):
        regions = _Regions(b, frame, task, real, target.vector_bytes // dtype.itemsize, strided)
        with b.loop(task * regions.share, least((task + 1) * regions.share, regions.count)) as region:
            for image, cell, i, j, lanes in regions.bins(region.index, b.const(0), regions.channels):
                totals = [b.const(0, Type(real, lanes))]
                with regions.taps(i, j, totals) as (offset, weight, loop):
                    pixel = regions.read(image + offset, lanes, regions.image_strides[1])
                    loop.carried = [loop.carried[0] + pixel * weight]
                cell[0] = totals[0]
    return b.module()


def spread_regions(dtype: DType, strided: bool, target: Target) -> str:
    """A task takes a share of the channels, so no two write to one place. `strided` is about the bins."""
    b, real = Builder(), formats.in_memory(dtype)
    with tasks(b, target) as (frame, task):
        regions = _Regions(b, frame, task, real, target.vector_bytes // dtype.itemsize, strided)
        first, end = task * regions.share, least((task + 1) * regions.share, regions.channels)
        with b.loop(0, regions.count) as region:
            for image, cell, i, j, lanes in regions.bins(region.index, first, end):
                value = regions.read(cell, lanes, regions.bin_strides[1])
                with regions.taps(i, j, []) as (offset, weight, _):
                    image[offset] = (image + offset).vector(lanes) + value * weight
    return b.module()


def greatest_pixels(dtype: DType, gives_places: bool, target: Target) -> str:
    """`roi_pool` or `roi_argmax`, of dense channels-last images. A task takes a share of the regions."""
    b, real = Builder(), formats.in_memory(dtype)
    with tasks(b, target) as (frame, task):
        x, result, owners, rows, columns = frame.arrays(real, "i64" if gives_places else real, *["i64"] * 3)
        count, share, channels, height, width, down, across = frame.integers(7)
        with (
            b.loop(task * share, least((task + 1) * share, count)) as region,
            b.loop(region.index * down, (region.index + 1) * down) as i,
            b.loop(0, across) as j,
        ):
            image, at = x + owners[region.index] * height * width * channels, region.index * across + j.index
            top, bottom, left, right = (
                rows[2 * i.index],
                rows[2 * i.index + 1],
                columns[2 * at],
                columns[2 * at + 1],
            )
            is_filled = (top < bottom) & (left < right)
            for channel, lanes in pieces(b.const(0), channels, 2 * target.vector_bytes // dtype.itemsize):
                first = [b.const(-math.inf, Type(real, lanes)), b.splat(top * width + left, lanes)]
                with b.loop(top, bottom, carried=first) as row:
                    with b.loop(
                        row.index * width + left, row.index * width + right, carried=row.carried
                    ) as pixel:
                        value, (best, place) = (
                            (image + pixel.index * channels + channel).vector(lanes),
                            pixel.carried,
                        )
                        wins = ~(value <= best) & best.equals(best)  # the first NaN stays
                        pixel.carried = [b.select(wins, value, best), b.select(wins, pixel.index, place)]
                    row.carried = pixel.carried
                found = b.select(is_filled, row.carried[gives_places], -gives_places)
                result[(i.index * across + j.index) * channels + channel] = found
    return b.module()
