"""Pooling over the last two axes of `[N, C, H, W]`."""

from __future__ import annotations

import math

from oarlock.graph import Size, Value, sizes
from oarlock.graph.dtypes import FLOATS, int32, int64
from oarlock.ops.creation import iota
from oarlock.ops.define import composite, require
from oarlock.ops.elementwise import detach, equal, floor_divide, maximum, minimum, to, where, widened
from oarlock.ops.indexing import take_rows
from oarlock.ops.movement import along, filled, reshape
from oarlock.ops.reduction import max_, mean, min_, sum_
from oarlock.ops.windows import Ints, Paddings, Window, overlap_add, slide, windows

_CELLS = (4, 5)


def pool_window(kernel_size: Ints, strides: Ints, paddings: Paddings, ceil_mode: bool) -> tuple[Window, ...]:
    window = slide(kernel_size, strides, (1, 1), paddings)
    # Rounding the count of windows up is the same as padding the end by one stride less one.
    return tuple(axis._replace(after=axis.after + (axis.stride - 1) * ceil_mode) for axis in window)


@composite(FLOATS)
def max_pool2d(
    x: Value, *, kernel_size: Ints, strides: Ints, paddings: Paddings, ceil_mode: bool
) -> list[Value]:
    """The maxima, and the first cell of each window that holds its maximum."""
    require(x.ndim == 4, "the image needs four axes")
    patches = windows(x, window=pool_window(kernel_size, strides, paddings, ceil_mode), fill=-math.inf)
    peak = max_(patches, axis=_CELLS, keepdim=False)
    chosen = equal(patches, reshape(peak, shape=(*peak.shape, 1, 1))) | ~equal(patches, patches)
    cells = where(chosen, iota(shape=kernel_size, dtype=int32), math.prod(kernel_size))
    return [peak, min_(cells, axis=_CELLS, keepdim=False)]


@max_pool2d.gradient
def _max_pool_grad(
    g: tuple[Value, None],
    out: tuple[Value, Value],
    x: Value,
    *,
    kernel_size: Ints,
    strides: Ints,
    paddings: Paddings,
    ceil_mode: bool,
) -> Value:
    spread = (*g[0].shape, 1, 1)
    chosen = equal(reshape(out[1], shape=spread), iota(shape=kernel_size, dtype=int32))
    window = pool_window(kernel_size, strides, paddings, ceil_mode)
    return overlap_add(where(chosen, reshape(g[0], shape=spread), 0), window=window, shape=x.shape)


@composite(FLOATS)
def avg_pool2d(
    x: Value, *, kernel_size: Ints, strides: Ints, paddings: Paddings, ceil_mode: bool, exclusive: bool
) -> Value:
    """Padding counts in the divisor unless `exclusive`; the overhang of `ceil_mode` never does."""
    require(x.ndim == 4, "the image needs four axes")
    window = pool_window(kernel_size, strides, paddings, ceil_mode)
    total = sum_(windows(widened(x), window=window, fill=0), axis=_CELLS, keepdim=False)
    counted = x.shape[2:]
    if not exclusive:
        counted = tuple(size + sum(pair) for size, pair in zip(counted, paddings))
        window = tuple(
            axis._replace(before=0, after=axis.after - pair[1]) for axis, pair in zip(window, paddings)
        )
    cells = sum_(windows(filled(1, total.dtype, counted), window=window, fill=0), axis=(2, 3), keepdim=False)
    return to(total / maximum(cells, 1), x.dtype)


def _check_adaptive(x: Value, output_size: Ints) -> None:
    require(x.ndim == 4, "the image needs four axes")
    positive = sizes.all_at_least(output_size, 1)
    require(len(output_size) == 2 and positive, f"output size {list(output_size)} is not valid")


def _bin_cells(size: Size, count: Size) -> tuple[Value, Value]:
    """For each bin: as many cells from its first as the longest bin has, and the cell after its last."""
    slot = iota(shape=(count, 1), dtype=int64)
    longest = size // count + (0 if sizes.surely_equal(size % count, 0) else 2)
    cells = floor_divide(slot * size, count) + iota(shape=(longest,), dtype=int64)
    return cells, floor_divide((slot + 1) * size + (count - 1), count)


@composite(FLOATS)
def adaptive_avg_pool2d(x: Value, *, output_size: Ints) -> Value:
    """The mean of each bin, where the last two axes are cut into `output_size` bins that may overlap."""
    _check_adaptive(x, output_size)
    (rows, columns), (height, width) = output_size, x.shape[2:]
    if sizes.surely_equal(height % rows, 0) and sizes.surely_equal(width % columns, 0):
        blocks = reshape(x, shape=(*x.shape[:2], rows, height // rows, columns, width // columns))
        return mean(blocks, axis=(3, 5), keepdim=False)
    y = widened(x)
    for axis, count in enumerate(output_size, 2):
        if sizes.surely_equal(size := x.shape[axis], count):
            continue
        cells, end = _bin_cells(size, count)
        # Not a product with a matrix of shares, whose zeros would spread a NaN to every bin.
        members = along(cells < end, axis, y.ndim)
        parts = where(members, take_rows(y, minimum(cells, end - 1), axis=axis), 0)
        y = sum_(parts, axis=(axis + 1,), keepdim=False) / sum_(
            to(members, y.dtype), axis=(1,), keepdim=False
        )
    return to(y, x.dtype)


@composite(FLOATS)
def max_of_bins(x: Value, *bins: Value) -> list[Value]:
    """The maxima, and the first place in the flattened image that holds each.

    For each axis of the image, a matrix lists the cells of each bin in a row. A short bin repeats a cell.
    """
    require(0 < len(bins) == x.ndim - 2 and all(cells.ndim == 2 for cells in bins), "needs a matrix an axis")
    parts, places, area = detach(x), iota(shape=x.shape[2:], dtype=int32), sizes.product(x.shape[2:])
    for n, cells in enumerate(bins):
        parts, places = take_rows(parts, cells, axis=2 + 2 * n), take_rows(places, cells, axis=2 * n)
    within = tuple(range(3, parts.ndim, 2))
    chosen = equal(parts, max_(parts, axis=within, keepdim=True)) | ~equal(parts, parts)
    best = min_(where(chosen, places, area), axis=within, keepdim=False)
    plane = iota(shape=(*x.shape[:2], *[1] * len(bins)), dtype=int64)
    return [take_rows(reshape(x, shape=(x.type.size,)), plane * area + to(best, int64), axis=0), best]


@composite(FLOATS)
def adaptive_max_pool2d(x: Value, *, output_size: Ints) -> list[Value]:
    """The maxima, and their places in the flattened image."""
    _check_adaptive(x, output_size)
    bins = (minimum(cells, end - 1) for cells, end in map(_bin_cells, x.shape[2:], output_size))
    return list(max_of_bins.results(x, *bins))
