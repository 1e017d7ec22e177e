"""Growing or shrinking axes by reading from computed positions: interpolation, and padding from the edges."""

from __future__ import annotations

from oarlock.graph import DType, Shape, Size, Value, sizes
from oarlock.graph.dtypes import FLOATS, float32, int64
from oarlock.ops.creation import constant, iota
from oarlock.ops.define import composite, require
from oarlock.ops.elementwise import abs_, floor, maximum, minimum, remainder, to, widened
from oarlock.ops.indexing import take_rows
from oarlock.ops.movement import along

Scales = tuple[float | None, ...]


def _resized_axes(x: Value, shape: Shape, scales: Scales) -> list[tuple[int, Size, Size, float | None]]:
    """Each of the last axes: its number, its size, its new size and its scale."""
    first = x.ndim - len(shape)
    require(first >= 0 and len(scales) == len(shape), f"sizes {list(shape)} do not match the axes")
    empty = any(sizes.surely_less(size, 1) for size in (*x.shape[first:], *shape))
    require(not empty, f"cannot resize to {list(shape)}: every size must be positive")
    return list(zip(range(first, x.ndim), x.shape[first:], shape, scales))


def _ratio(size: Size, count: Size, scale: float | None, dtype: DType) -> Value:
    return (
        constant(value=size, dtype=dtype) / count if scale is None else constant(value=1 / scale, dtype=dtype)
    )


@composite()
def nearest_interp(x: Value, *, shape: Shape, scales: Scales) -> Value:
    """Resizes the last axes to `shape`. A scale, where given, replaces the ratio of the sizes."""
    for axis, size, count, scale in _resized_axes(x, shape, scales):
        source = to(iota(shape=(count,), dtype=int64), float32) * _ratio(size, count, scale, float32)
        x = take_rows(x, minimum(to(source, int64), size - 1), axis=axis)
    return x


@composite(FLOATS)
def linear_interp(x: Value, *, shape: Shape, scales: Scales, coordinates: str) -> Value:
    """Linear along each of the last axes. `coordinates` is `half_pixel`, `asymmetric` or `align_corners`."""
    require(coordinates in ("half_pixel", "asymmetric", "align_corners"), f"no coordinates {coordinates!r}")
    y = widened(x)
    for axis, size, count, scale in _resized_axes(x, shape, scales):
        source = to(iota(shape=(count,), dtype=int64), y.dtype)
        # Paddle shrinks an image's axis to its first pixel, but a signal to its middle.
        if not (sizes.surely_equal(count, 1) and (len(shape) > 1 or coordinates == "align_corners")):
            if coordinates == "align_corners":
                source = source * _ratio(size - 1, count - 1, None, y.dtype)
            else:
                shift = 0.5 * (coordinates == "half_pixel")
                # With the maximum between them, no compiler fuses the product and the difference. If it did
                # so for the index and not for the share, a position near a pixel would be a whole pixel off.
                source = maximum((source + shift) * _ratio(size, count, scale, y.dtype), shift) - shift
        left, right = (take_rows(y, minimum(to(source, int64) + n, size - 1), axis=axis) for n in (0, 1))
        share = along(source - floor(source), axis, y.ndim)
        y = left * (1 - share) + right * share
    return to(y, x.dtype)


@composite()
def pad_from_edges(x: Value, *, paddings: tuple[tuple[int, int], ...], mode: str) -> Value:
    """Pads each axis by (before, after), in mode `reflect`, `replicate` or `circular`."""
    require(mode in ("reflect", "replicate", "circular"), f"there is no mode {mode!r}")
    require(len(paddings) == x.ndim, f"{len(paddings)} pairs of paddings do not match the rank")
    for axis, (before, after) in enumerate(paddings):
        if before == after == 0:
            continue
        size = x.shape[axis]
        source = iota(shape=(before + size + after,), dtype=int64) - before
        if mode == "reflect":
            fits = not sizes.surely_less(size - 1, max(before, after))
            require(fits, f"padding {max(before, after)} is too wide to reflect along axis {axis}")
            source = (size - 1) - abs_(abs_(source) - (size - 1))
        else:
            source = remainder(source, size) if mode == "circular" else minimum(maximum(source, 0), size - 1)
        x = take_rows(x, source, axis=axis)
    return x
