"""Pooling over the last two axes of `[N, C, H, W]`."""

from __future__ import annotations

import math

from oarlock.graph import Value, sizes
from oarlock.graph.dtypes import FLOATS, int32
from oarlock.ops.creation import iota
from oarlock.ops.define import composite, replaced, require
from oarlock.ops.elementwise import equal, floor_divide, maximum, to, where, widened
from oarlock.ops.linear import dot
from oarlock.ops.movement import concat, filled, narrow, reshape
from oarlock.ops.reduction import max_, mean, min_, sum_
from oarlock.ops.windows import Ints, Paddings, Window, overlap_add, slide, windows

_CELLS = (4, 5)


def _window(x: Value, size: Ints, strides: Ints, paddings: Paddings, ceil_mode: bool) -> tuple[Window, ...]:
    require(x.ndim == 4, "the image needs four axes")
    window = slide(size, strides, (1, 1), paddings)
    # Rounding the count of windows up is the same as padding the end by one stride less one.
    return tuple(axis._replace(after=axis.after + (axis.stride - 1) * ceil_mode) for axis in window)


@composite(FLOATS)
def max_pool2d(
    x: Value, *, kernel_size: Ints, strides: Ints, paddings: Paddings, ceil_mode: bool
) -> list[Value]:
    """The maxima, and the first cell of each window that holds its maximum."""
    patches = windows(x, window=_window(x, kernel_size, strides, paddings, ceil_mode), fill=-math.inf)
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
    window = _window(x, kernel_size, strides, paddings, ceil_mode)
    return overlap_add(where(chosen, reshape(g[0], shape=spread), 0), window=window, shape=x.shape)


@composite(FLOATS)
def avg_pool2d(
    x: Value, *, kernel_size: Ints, strides: Ints, paddings: Paddings, ceil_mode: bool, exclusive: bool
) -> Value:
    """Padding counts in the divisor unless `exclusive`; the overhang of `ceil_mode` never does."""
    window = _window(x, kernel_size, strides, paddings, ceil_mode)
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
    positive = not any(sizes.surely_less(size, 1) for size in output_size)
    require(len(output_size) == 2 and positive, f"output size {list(output_size)} is not valid")


@composite(FLOATS)
def adaptive_avg_pool2d(x: Value, *, output_size: Ints) -> Value:
    _check_adaptive(x, output_size)
    (rows, columns), (height, width) = output_size, x.shape[2:]
    if sizes.surely_equal(height % rows, 0) and sizes.surely_equal(width % columns, 0):
        blocks = reshape(x, shape=(*x.shape[:2], rows, height // rows, columns, width // columns))
        return mean(blocks, axis=(3, 5), keepdim=False)
    y = widened(x)
    for axis, count in enumerate(output_size, 2):
        size = x.shape[axis]
        slot, cell = iota(shape=(count, 1), dtype=int32), iota(shape=(size,), dtype=int32)
        first, end = floor_divide(slot * size, count), floor_divide((slot + 1) * size + (count - 1), count)
        shares = to((cell >= first) & (cell < end), y.dtype) / to(end - first, y.dtype)
        y = dot(shares, y) if axis == 2 else dot(y, shares, False, True)
    return to(y, x.dtype)


@composite(FLOATS)
def adaptive_max_pool2d(x: Value, *, output_size: Ints) -> Value:
    _check_adaptive(x, output_size)
    for axis, count in ((3, output_size[1]), (2, output_size[0])):
        size, peaks = x.shape[axis], []
        for slot in range(count):
            first, end = slot * size // count, sizes.ceil_div((slot + 1) * size, count)
            part = narrow(x, axis, first, end - first)
            # As in `max_pool2d`, the gradient goes to the first of equal maxima.
            cell = iota(shape=replaced((1, 1), axis - 2, end - first), dtype=int32)
            chosen = equal(part, max_(part, axis=(axis,), keepdim=True)) | ~equal(part, part)
            winner = min_(where(chosen, cell, end - first), axis=(axis,), keepdim=True)
            peaks.append(sum_(where(equal(cell, winner), part, 0), axis=(axis,), keepdim=True))
        x = concat(*peaks, axis=axis)
    return x
