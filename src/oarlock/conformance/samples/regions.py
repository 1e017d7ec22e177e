"""Samples of pooling regions."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock.conformance.operands import Domain, exactly, tensor
from oarlock.conformance.records import case, record
from oarlock.graph import Array
from oarlock.graph.dtypes import float32, int32
from oarlock.ops import regions as ops


def _weights(start: float, end: float, bins: int, size: int, sampling_ratio: int, aligned: bool) -> Array:
    """`[bins, size]`: every pixel counts by its closeness to each sample."""
    step = (end - start if aligned else max(end - start, 1)) / bins
    count = sampling_ratio if sampling_ratio > 0 else max(math.ceil(step), 0)
    places = (
        start - aligned / 2 + (np.arange(bins * count).reshape(bins, count, 1) + 0.5) * step / max(count, 1)
    )
    closeness = np.maximum(1 - abs(places.clip(0, size - 1) - np.arange(size)), 0)
    weights: Array = (closeness * (places >= -1) * (places <= size)).sum(1) / max(count, 1)
    return weights


def _factors(shape: Any, bins: Any, boxes: Array, counts: Array, spatial_scale: float, **how: Any) -> Any:
    """Of each region: its image, and the weights of the rows and of the columns."""
    corners = (boxes.astype(np.float64) * spatial_scale).tolist()
    weights = (
        np.reshape([_weights(x[n], x[n + 2], count, size, **how) for x in corners], (len(boxes), count, size))
        for n, count, size in zip((1, 0), bins, shape[2:])
    )
    return np.eye(len(counts)).repeat(counts, 0), *weights


def _boxes(*rows: list[float]) -> Any:
    return exactly(np.reshape(rows, (-1, 4)), float32, smooth=True)


_APART = Domain(lambda rng, count, dtype: rng.permutation(np.linspace(-3, 3, count)))  # no near ties
_INSIDE = _boxes([0.5, 1.25, 7, 9.5], [2, 2.5, 3.25, 3], [1, 0, 13, 5.5])
_ASTRAY = _boxes([-3, -2, 2.5, 1.5], [4, 4, 4, 4], [5, 3, 2, 1.25], [-90.25, 2.25, 70, 30], [20, 20, 30, 30])
_CALLS = [
    ((2, 83, 5, 7), (2, 3), _INSIDE, [1, 2], 0.5, -1, True),
    ((3, 2, 6, 4), (1, 2), _INSIDE, [2, 0, 1], 0.75, 3, False),
    ((1, 2, 5, 6), (2, 2), _ASTRAY, [5], 1.0, 0, False),
    ((1, 1, 5, 6), (3, 1), _ASTRAY, [5], 1.0, 2, True),
    ((1, 2, 3, 3), (2, 2), _boxes(), [0], 1.0, -1, True),
]
_pooling, _spreading, _maxima = [], [], []
for _shape, _bins, _corners, _counts, *_settings in _CALLS:
    _regions = replace(_corners, grad=False), exactly(_counts, int32, smooth=True)
    _how = dict(zip(["spatial_scale", "sampling_ratio", "aligned"], _settings))
    _pooling.append(case(tensor(*_shape), *_regions, bins=_bins, **_how))
    _maxima.append(case(tensor(*_shape, domain=_APART), *_regions, bins=_bins, spatial_scale=_settings[0]))
    _spreading.append(case(tensor(sum(_counts), _shape[1], *_bins), *_regions, shape=_shape, **_how))

record(
    ops.roi_align,
    *_pooling,
    expected=lambda x, boxes, counts, bins, **how: np.einsum(
        "ncyx,rn,riy,rjx->rcij", x, *_factors(x.shape, bins, boxes, counts, **how)
    ),
    invalid=[case(tensor(3, 1, 2, 2), *_pooling[0].operands[1:], **_pooling[0].attrs)],
    kept=[2, 3, 4],
)
record(
    ops.spread_regions,
    *_spreading,
    expected=lambda pooled, boxes, counts, shape, **how: np.einsum(
        "rcij,rn,riy,rjx->ncyx", pooled, *_factors(shape, pooled.shape[2:], boxes, counts, **how)
    ),
    invalid=[case(tensor(4, 83, 2, 3), *_spreading[0].operands[1:], **_spreading[0].attrs)],
    kept=[2, 3, 4],
)
for _op in ops.roi_pool, ops.roi_argmax:
    _misfit = case(tensor(3, 1, 2, 2), *_maxima[0].operands[1:], **_maxima[0].attrs)
    record(_op, *_maxima, invalid=[_misfit], kept=[2, 3, 4])
