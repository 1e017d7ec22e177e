"""Pooling regions. Results have their channels last, and `roi_align` reads its images where they lie."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from oarlock.devices.cpu.direct.fixed import Fixed, share_of
from oarlock.devices.cpu.direct.table import kernel
from oarlock.graph import Array, Primitive, dtypes
from oarlock.ops import regions

_POOL, _SPREAD = Fixed("regions.roi_align"), Fixed("regions.spread_regions")
_GREATEST = Fixed("regions.greatest_pixels")
_TAPS = 9  # of a typical bin
_TAP_IN_NUMPY, _CHANNEL_IN_NUMPY, _CHANNEL = 2e-6, 2e-9, 0.05e-9  # seconds
_BIN_IN_NUMPY = 10e-6
_LINE = 16  # channels, which two tasks should not share


def _reference_seconds(shape: tuple[int, ...], boxes: Array, bins: tuple[int, ...], scale: float) -> float:
    sides = np.fmin(np.abs(boxes[:, 2:] - boxes[:, :2]) * scale, shape[:1:-1]) + 2 * np.array(bins[::-1])
    return float(sides.prod(1).sum()) * (_TAP_IN_NUMPY + shape[1] * _CHANNEL_IN_NUMPY)


def _channels_last(make: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    result: Array = make((shape[0], *shape[2:], shape[1]), dtype).transpose(0, 3, 1, 2)
    return result


def _natively(
    fixed: Fixed, images: Array, pooled: Array, boxes: Array, counts: Array, *, spatial_scale: float,
    sampling_ratio: int, aligned: bool,
) -> None:  # fmt: skip
    (count, channels, *bins), seconds = pooled.shape, pooled.size * _TAPS * _CHANNEL
    if fixed is _POOL:
        operand, parts, share = images, count, share_of(count, seconds)
    else:
        operand, parts, share = pooled, channels, -(-share_of(channels, seconds, 1) // _LINE) * _LINE
    tasks, room = -(-parts // share), sum((n + 1) * (size + 1) for n, size in zip(bins, images.shape[2:]))
    owners = regions.owners(counts, count)
    taps = np.empty(tasks * room, np.int64), np.zeros(tasks * room, images.dtype)
    strides = [stride // images.itemsize for stride in images.strides + pooled.strides]
    fixed(
        (dtypes.of(images), channels > 1 and operand.strides[1] != operand.itemsize),
        [images, pooled, np.ascontiguousarray(boxes, images.dtype), owners, *taps],
        [count, channels, share, room, sampling_ratio, aligned, *images.shape[2:], *bins, *strides],
        [spatial_scale], tasks, seconds,
    )  # fmt: skip


def _is_worth(
    fixed: Fixed, shape: tuple[int, ...], boxes: Array, bins: tuple[int, ...], scale: float
) -> bool:
    if not math.prod((len(boxes), *shape, *bins)):
        return False
    return fixed.pays(0) or fixed.pays(_reference_seconds(shape, boxes, bins, scale))


@kernel(regions.roi_align, halves="widened")
def _roi_align(x: Array, boxes: Array, counts: Array, *, bins: tuple[int, int], **how: Any) -> Any:
    if not _is_worth(_POOL, x.shape, boxes, bins, how["spatial_scale"]):
        return regions.roi_align.reference(x, boxes, counts, bins=bins, **how)
    pooled = _channels_last(np.empty, (len(boxes), x.shape[1], *bins), x.dtype)
    _natively(_POOL, x, pooled, boxes, counts, **how)
    return pooled


@kernel(regions.spread_regions, halves="widened")
def _spread_regions(pooled: Array, boxes: Array, counts: Array, *, shape: tuple[int, ...], **how: Any) -> Any:
    if not _is_worth(_SPREAD, shape, boxes, pooled.shape[2:], how["spatial_scale"]):
        return regions.spread_regions.reference(pooled, boxes, counts, shape=shape, **how)
    images = _channels_last(np.zeros, shape, pooled.dtype)
    _natively(_SPREAD, images, pooled, boxes, counts, **how)
    return images


def _greatest(
    op: Primitive, x: Array, boxes: Array, counts: Array, *, bins: tuple[int, int], spatial_scale: float
) -> Any:
    shape, gives_places = (len(boxes), x.shape[1], *bins), op is regions.roi_argmax
    seconds = math.prod(shape) * _TAPS * _CHANNEL
    if not (
        x.size and len(boxes) and _GREATEST.pays(len(boxes) * math.prod(bins) * _BIN_IN_NUMPY + 10 * seconds)
    ):
        return op.reference(x, boxes, counts, bins=bins, spatial_scale=spatial_scale)
    result, share = (
        _channels_last(np.empty, shape, np.int64 if gives_places else x.dtype),
        share_of(len(boxes), seconds),
    )
    edges = regions.whole_pixels(boxes.astype(x.dtype), bins, x.shape[2:], spatial_scale)
    _GREATEST(
        (dtypes.of(x), gives_places),
        [np.ascontiguousarray(x.transpose(0, 2, 3, 1)), result, regions.owners(counts, len(boxes)),
         *map(np.ascontiguousarray, edges)],
        [len(boxes), share, *x.shape[1:], *bins], (), -(-len(boxes) // share), seconds,
    )  # fmt: skip
    return result


for _op in regions.roi_pool, regions.roi_argmax:
    kernel(_op, halves="widened")(functools.partial(_greatest, _op))
