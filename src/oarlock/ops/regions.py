"""Pooling regions of images into grids of bins, by bilinear samples.

`boxes` has a row of left, top, right and bottom for each region, and `counts` says how many each image has.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from oarlock.graph import Array, Shape, TensorType, sizes
from oarlock.graph.dtypes import FLOATS, int32
from oarlock.ops.define import primitive, require, require_shape
from oarlock.ops.suppression import spans

# Samples that are more than half a pixel apart cannot be more than this many, and two a pixel, in an image.
SPARE_SAMPLES = 8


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
    for image, span in enumerate(spans(counts, len(boxes)) if all(shape) else ()):
        for region in range(*span):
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


@primitive(_roi_align, FLOATS, host=True)
def roi_align(
    x: TensorType, boxes: TensorType, counts: TensorType, *, bins: tuple[int, int], spatial_scale: float,
    sampling_ratio: int, aligned: bool,
) -> TensorType:  # fmt: skip
    """Each bin's mean over `sampling_ratio` squared samples, or about one a pixel if that is below 1."""
    _require_regions(x, boxes, counts)
    require_shape("counts", counts, x.shape[:1])
    require(min(bins) > 0, "needs at least one bin")
    return TensorType(x.dtype, (boxes.shape[0], x.shape[1], *bins))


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
