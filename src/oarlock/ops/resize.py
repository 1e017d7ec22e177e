"""Growing or shrinking axes by reading from computed positions: interpolation, and padding from the edges."""

from __future__ import annotations

import math
from typing import NamedTuple

from oarlock.graph import DType, Shape, Size, Value, sizes
from oarlock.graph.dtypes import FLOATS, bool_, float32, int64
from oarlock.ops.creation import constant, iota
from oarlock.ops.define import composite, require
from oarlock.ops.elementwise import abs_, equal, floor, maximum, minimum, remainder, to, where, widened
from oarlock.ops.indexing import take_rows
from oarlock.ops.movement import along
from oarlock.ops.reduction import sum_

Scales = tuple[float | None, ...]


class _Scale(NamedTuple):
    factor: float
    idle: Size  # 1 if the image keeps its size, and is then copied whatever the factors


def _resized_axes(x: Value, shape: Shape, scales: Scales) -> list[tuple[int, Size, Size, _Scale | None]]:
    """Each of the last axes: its number, its size, its new size and its scale."""
    first = x.ndim - len(shape)
    require(first >= 0 and len(scales) == len(shape), f"sizes {list(shape)} do not match the axes")
    positive = sizes.all_at_least((*x.shape[first:], *shape), 1)
    require(positive, f"cannot resize to {list(shape)}: every size must be positive")
    idle = sizes.product(map(sizes.indicator, x.shape[first:], shape)) if any(scales) else 0
    given = [None if factor is None else _Scale(factor, idle) for factor in scales]
    return list(zip(range(first, x.ndim), x.shape[first:], shape, given))


def _ratio(size: Size, count: Size, scale: _Scale | None, dtype: DType) -> Value:
    if scale is None:
        return constant(value=size, dtype=dtype) / count
    if isinstance(scale.idle, int):
        return constant(value=1 if scale.idle else 1 / scale.factor, dtype=dtype)
    return where(constant(value=scale.idle, dtype=bool_), constant(value=1, dtype=dtype), 1 / scale.factor)


def _counting(dtype: DType, *shape: Size) -> Value:
    return to(iota(shape=shape, dtype=int64), dtype)


@composite()
def nearest_interp(x: Value, *, shape: Shape, scales: Scales) -> Value:
    """Resizes the last axes to `shape`. A scale, where given, replaces the ratio of the sizes."""
    for axis, size, count, scale in _resized_axes(x, shape, scales):
        source = _counting(float32, count) * _ratio(size, count, scale, float32)
        x = take_rows(x, minimum(to(source, int64), size - 1), axis=axis)
    return x


def _step(size: Size, count: Size, scale: _Scale | None, dtype: DType, corners: bool, image: bool) -> Value:
    """The distance between new pixels, in old ones."""
    # Paddle shrinks an image's axis to its first edge, but a signal's or a volume's to its middle.
    lone = sizes.indicator(count, 1) if image or corners else 0
    if sizes.surely_equal(lone, 1):
        return constant(value=0, dtype=dtype)
    step = _ratio(size - 1, count - 1, None, dtype) if corners else _ratio(size, count, scale, dtype)
    return where(constant(value=lone, dtype=bool_), 0, step) if sizes.is_unknown(lone) else step


@composite(FLOATS)
def linear_interp(x: Value, *, shape: Shape, scales: Scales, coordinates: str) -> Value:
    """Linear along each of the last axes. `coordinates` is `half_pixel`, `asymmetric` or `align_corners`."""
    require(coordinates in ("half_pixel", "asymmetric", "align_corners"), f"no coordinates {coordinates!r}")
    y, shift = widened(x), 0.5 * (coordinates == "half_pixel")
    for axis, size, count, scale in _resized_axes(x, shape, scales):
        step = _step(size, count, scale, y.dtype, coordinates == "align_corners", len(shape) == 2)
        # With the maximum between them, no compiler fuses the product and the difference. If it did so for
        # the index and not for the share, a position near a pixel would be a whole pixel off.
        source = maximum((_counting(y.dtype, count) + shift) * step, shift) - shift
        left, right = (take_rows(y, minimum(to(source, int64) + n, size - 1), axis=axis) for n in (0, 1))
        share = along(source - floor(source), axis, y.ndim)
        y = left * (1 - share) + right * share
    return to(y, x.dtype)


def _keys_kernel(distance: Value, slope: float) -> Value:
    """The cubic convolution kernel of Keys (1981), with that slope one pixel away."""
    near = ((slope + 2) * distance - (slope + 3)) * distance * distance + 1
    far = slope * (distance - 1) * (distance - 2) * (distance - 2)
    return where(distance < 1, near, where(distance < 2, far, 0))


@composite(FLOATS)
def cubic_interp(x: Value, *, shape: Shape, scales: Scales, align_corners: bool) -> Value:
    """Cubic in four pixels along each of the last axes. Beyond an edge, its pixel repeats."""
    y, shift = widened(x), 0 if align_corners else 0.5
    for axis, size, count, scale in _resized_axes(x, shape, scales):
        step = _step(size, count, scale, y.dtype, align_corners, len(shape) == 2)
        source = maximum((_counting(y.dtype, count, 1) + shift) * step, 0) - shift  # see `linear_interp`
        pixel = floor(source) + (_counting(y.dtype, 4) - 1)
        shares = along(_keys_kernel(abs_(source - pixel), -0.75), axis, y.ndim)
        taps = take_rows(y, maximum(minimum(to(pixel, int64), size - 1), 0), axis=axis)
        y = sum_(taps * shares, axis=(axis + 1,), keepdim=False)
    return to(y, x.dtype)


def _widest_step(size: Size, count: Size, scale: float | None, corners: bool) -> Size:
    """A whole number that `_step` does not exceed."""
    if corners:
        return sizes.ceil_div(size, sizes.maximum(count - 1, 1))
    return sizes.ceil_div(size, count) if scale is None else math.ceil(1 / scale)


@composite(FLOATS)
def antialiased_interp(x: Value, *, shape: Shape, scales: Scales, align_corners: bool, cubic: bool) -> Value:
    """Filters with a triangle or a cubic that widens as an axis shrinks, as imaging libraries do."""
    y = widened(x)
    for axis, size, count, scale in _resized_axes(x, shape, scales):
        step = _step(size, count, scale, y.dtype, align_corners, False)
        center = (_counting(y.dtype, count, 1) + 0.5) * step
        reach, width = 2 if cubic else 1, _widest_step(size, count, scale and scale.factor, align_corners)
        pixel = floor(center) + (_counting(y.dtype, 2 * reach * width + 1) - reach * width)
        distance = abs_(pixel + 0.5 - center) / maximum(step, 1)
        shares = _keys_kernel(distance, -0.5) if cubic else maximum(1 - distance, 0)
        shares = where((pixel >= 0) & (pixel < size), shares, 0)
        shares = along(shares / sum_(shares, axis=(1,), keepdim=True), axis, y.ndim)
        taps = take_rows(y, maximum(minimum(to(pixel, int64), size - 1), 0), axis=axis)
        y = sum_(where(equal(shares, 0), 0, taps) * shares, axis=(axis + 1,), keepdim=False)
    return to(y, x.dtype)


@composite()
def pad_from_edges(x: Value, *, paddings: tuple[tuple[Size, Size], ...], mode: str) -> Value:
    """Pads by (before, after) pairs, in mode `reflect`, `replicate` or `circular`. A negative size crops."""
    require(mode in ("reflect", "replicate", "circular"), f"there is no mode {mode!r}")
    require(len(paddings) == x.ndim, f"{len(paddings)} pairs of paddings do not match the rank")
    for axis, (before, after) in enumerate(paddings):
        if sizes.surely_equal(before, 0) and sizes.surely_equal(after, 0):
            continue
        size = x.shape[axis]
        source = iota(shape=(before + size + after,), dtype=int64) - before
        if mode == "reflect":
            fits = sizes.all_at_least([size - before, size - after], 1)
            require(fits, f"padding {[before, after]} is too wide to reflect along axis {axis}")
            source = (size - 1) - abs_(abs_(source) - (size - 1))
        else:
            source = remainder(source, size) if mode == "circular" else minimum(maximum(source, 0), size - 1)
        x = take_rows(x, source, axis=axis)
    return x
