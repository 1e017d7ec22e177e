"""Pooling regions of images into grids of bins.

`boxes` has a row of left, top, right and bottom for each region, and `counts` says how many each image has.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from oarlock.graph import Array, Shape, Size, TensorType, Value, sizes
from oarlock.graph.dtypes import FLOATS, int32, int64
from oarlock.ops.creation import iota
from oarlock.ops.define import primitive, require, require_shape
from oarlock.ops.elementwise import maximum, to, where
from oarlock.ops.indexing import index_put
from oarlock.ops.movement import filled, reshape
from oarlock.ops.reduction import sum_
from oarlock.ops.suppression import spans

# Samples that are more than half a pixel apart cannot be more than this many, and two a pixel, in an image.
SPARE_SAMPLES = 8


def owners(counts: Array, rows: int) -> Array:
    """Each region's image."""
    return np.arange(len(counts), dtype=np.int64).repeat([end - n for n, end in spans(counts, rows)])


def membership(counts: Value, regions: Size) -> Value:
    """`owners`, in a graph."""
    (batch,) = counts.shape
    images = iota(shape=(batch, 1), dtype=int64)
    earlier = to(reshape(images, shape=(batch,)) < images, int64)
    starts = sum_(earlier * to(maximum(counts, 0), int64), axis=(1,), keepdim=True)
    return sum_(to(starts <= iota(shape=(regions,), dtype=int64), int64), axis=(0,), keepdim=False) - 1


def _taps(
    start: Any, end: Any, bins: int, size: int, ratio: int, aligned: bool
) -> list[list[tuple[int, Any]]]:
    """Along one axis: the pixels that each bin reads, with their weights."""
    number = start.dtype.type
    zero, half, one = number(0), number(0.5), number(1)
    start, end = (start - half, end - half) if aligned else (start, end)
    step = (end - start if aligned else np.maximum(end - start, one)) / number(bins)
    count = number(ratio) if ratio > 0 else np.ceil(step)
    starts = start + np.arange(bins, dtype=number)[:, None] * step
    turns = np.arange(
        ratio if ratio > 0 else np.fmin(np.fmax(count, 0), 2 * size + SPARE_SAMPLES), dtype=number
    )
    if ratio <= 0:  # a huge region's samples are not tried until they near the image
        turns = turns + np.fmax(np.floor((-one - starts) / (step / count)) - one, zero)
    places = starts + (turns + half) * step / count
    weights = np.zeros((bins, size + 1), number)
    for n, turn in np.argwhere((turns < count) & (places >= -1) & (places <= size)):
        place = min(max(places[n, turn], zero), number(size - 1))
        beyond = place - np.floor(place)
        weights[n, int(place)] += (one - beyond) / count
        weights[n, int(place) + 1] += beyond / count
    return [[(pixel, row[pixel]) for pixel in np.flatnonzero(row).tolist()] for row in weights]


def _terms(
    shape: tuple[int, ...], boxes: Array, counts: Array, bins: tuple[int, ...], spatial_scale: float,
    sampling_ratio: int, aligned: bool,
) -> Iterator[tuple[Any, Any, Any]]:  # fmt: skip
    """Each bin with each pixel that it reads, as subscripts of all their channels, and the weight."""
    every = slice(None)
    for region, image in enumerate(owners(counts, len(boxes)) if all(shape) else ()):
        left, top, right, bottom = boxes[region] * boxes.dtype.type(spatial_scale)
        rows = _taps(top, bottom, bins[0], shape[2], sampling_ratio, aligned)
        columns = _taps(left, right, bins[1], shape[3], sampling_ratio, aligned)
        for i, j in np.ndindex(*bins):
            for (row, down), (column, across) in itertools.product(rows[i], columns[j]):
                yield (region, every, i, j), (image, every, row, column), down * across


def _roi_align(x: Array, boxes: Array, counts: Array, *, bins: tuple[int, int], **how: Any) -> Array:
    result = np.zeros((len(boxes), x.shape[1], *bins), x.dtype)
    for cell, pixel, weight in _terms(x.shape, boxes.astype(x.dtype), counts, bins, **how):
        result[cell] += x[pixel] * weight
    return result


def _require_regions(x: TensorType, boxes: TensorType, counts: TensorType) -> None:
    require(x.ndim == 4, "needs images of four axes")
    require(boxes.ndim == 2 and sizes.maybe_equal(boxes.shape[1], 4), "a box is a row of four numbers")
    require(boxes.dtype in FLOATS and counts.dtype is int32, "needs boxes of floats, and counts of int32")


def _pooled(x: TensorType, boxes: TensorType, counts: TensorType, bins: tuple[int, int]) -> TensorType:
    _require_regions(x, boxes, counts)
    require_shape("counts", counts, x.shape[:1])
    require(min(bins) > 0, "needs at least one bin")
    return TensorType(x.dtype, (boxes.shape[0], x.shape[1], *bins))


@primitive(_roi_align, FLOATS, host=True)
def roi_align(
    x: TensorType, boxes: TensorType, counts: TensorType, *, bins: tuple[int, int], spatial_scale: float,
    sampling_ratio: int, aligned: bool,
) -> TensorType:  # fmt: skip
    """Each bin's mean over `sampling_ratio` squared samples, or about one a pixel if that is below 1."""
    return _pooled(x, boxes, counts, bins)


def _spread_regions(pooled: Array, boxes: Array, counts: Array, *, shape: Any, **how: Any) -> Array:
    result = np.zeros(shape, pooled.dtype)
    for cell, pixel, weight in _terms(shape, boxes.astype(pooled.dtype), counts, pooled.shape[2:], **how):
        result[pixel] += pooled[cell] * weight
    return result


@primitive(_spread_regions, FLOATS, host=True)
def spread_regions(
    pooled: TensorType, boxes: TensorType, counts: TensorType, *, shape: Shape, spatial_scale: float,
    sampling_ratio: int, aligned: bool,
) -> TensorType:  # fmt: skip
    """The transpose of `roi_align`: images of that shape, in which each bin is added to its pixels."""
    _require_regions(pooled, boxes, counts)
    fits = len(shape) == 4 and sizes.shapes_agree(pooled.shape[:2], (boxes.shape[0], shape[1]))
    require(fits, f"the bins are not those of the boxes in images of shape {list(shape)}")
    require_shape("counts", counts, shape[:1])
    return TensorType(pooled.dtype, shape)


roi_align.grad = lambda g, out, x, boxes, counts, bins, **how: spread_regions(
    g, boxes, counts, shape=x.shape, **how
)
spread_regions.grad = lambda g, out, pooled, boxes, counts, shape, **how: roi_align(
    g, boxes, counts, bins=tuple(map(int, pooled.shape[2:])), **how
)


def whole_pixels(boxes: Array, bins: tuple[int, int], image: tuple[int, ...], scale: float) -> list[Array]:
    """`[regions, bins, 2]` for the rows and for the columns: where each bin of `roi_pool` starts and ends."""
    corners = boxes * boxes.dtype.type(scale)
    corners, found = np.sign(corners) * np.floor(abs(corners) + 0.5), []
    for start, end, count, size in zip(corners.T[1::-1, :, None], corners.T[:1:-1, :, None], bins, image):
        reach = np.arange(count + 1, dtype=boxes.dtype) * (np.maximum(end - start + 1, 1) / count)
        edges = np.stack([start + np.floor(reach[:, :-1]), start + np.ceil(reach[:, 1:])], 2)
        found.append(np.fmin(np.fmax(edges, 0), size).astype(np.int64).clip(max=size))
    return found


def _greatest(
    x: Array, boxes: Array, counts: Array, *, bins: tuple[int, int], spatial_scale: float
) -> tuple[Array, Array]:
    values = np.zeros((len(boxes), x.shape[1], *bins), x.dtype)
    places = np.full(values.shape, -1, np.int64)
    rows, columns = whole_pixels(boxes.astype(x.dtype), bins, x.shape[2:], spatial_scale)
    for (region, image), (i, j) in itertools.product(enumerate(owners(counts, len(boxes))), np.ndindex(bins)):
        (top, bottom), (left, right) = rows[region, i], columns[region, j]
        if (window := x[image, :, top:bottom, left:right]).size:
            down, across = np.divmod(window.reshape(len(window), -1).argmax(1), right - left)
            values[region, :, i, j] = window[np.arange(len(window)), down, across]
            places[region, :, i, j] = (top + down) * x.shape[3] + left + across
    return values, places


@primitive(lambda *operands, **attrs: _greatest(*operands, **attrs)[0], FLOATS, host=True)
def roi_pool(
    x: TensorType, boxes: TensorType, counts: TensorType, *, bins: tuple[int, int], spatial_scale: float
) -> TensorType:
    """The greatest pixel in each bin, with the regions rounded to whole pixels. An empty bin is 0."""
    return _pooled(x, boxes, counts, bins)


@primitive(lambda *operands, **attrs: _greatest(*operands, **attrs)[1], FLOATS, host=True)
def roi_argmax(
    x: TensorType, boxes: TensorType, counts: TensorType, *, bins: tuple[int, int], spatial_scale: float
) -> TensorType:
    """Where among its image's pixels each result of `roi_pool` is first found, or -1."""
    return TensorType(int64, _pooled(x, boxes, counts, bins).shape)


@roi_pool.gradient
def _roi_pool_grad(g: Value, out: Value, x: Value, boxes: Value, counts: Value, **how: Any) -> Value:
    (batch, channels, *image), places = x.shape, roi_argmax(x, boxes, counts, **how)
    images = reshape(membership(counts, boxes.shape[0]), shape=(boxes.shape[0], 1, 1, 1))
    where_to = images, iota(shape=(channels, 1, 1), dtype=int64), maximum(places, 0)
    planes = filled(0, x.dtype, (batch, channels, sizes.product(image)))
    return reshape(
        index_put(planes, where(places < 0, 0, g), *where_to, axis=0, accumulate=True), shape=x.shape
    )
