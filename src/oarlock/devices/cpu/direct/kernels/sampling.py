"""Bilinear samples of images. The operator's body would hold each point's four pixels at once."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from oarlock.devices.cpu.direct.fixed import Fixed, share_of
from oarlock.devices.cpu.direct.table import kernel, touched
from oarlock.graph import Array, dtypes
from oarlock.ops import sampling

_BILINEAR = Fixed("sampling.bilinear")
_POINT_IN_NUMPY, _CHANNEL_IN_NUMPY, _POINT, _CHANNEL = 80e-9, 8e-9, 4e-9, 0.1e-9  # seconds


def _sides(place: Array, size: int) -> Iterator[tuple[Array, Array, Array]]:
    below = np.floor(place)
    for pixel, weight in (below, 1 - (place - below)), (below + 1, place - below):
        within = (pixel >= 0) & (pixel < size)
        yield within, np.where(within, pixel, 0).astype(np.int64), weight


def _on_numpy(images: Array, down: Array, across: Array, result: Array) -> None:
    result[...], own = 0, np.arange(len(images))[:, None]
    for row, column in itertools.product(_sides(down, images.shape[1]), _sides(across, images.shape[2])):
        pixels = np.where((row[0] & column[0])[..., None], images[own, row[1], column[1]], 0)
        result += pixels * (row[2] * column[2])[..., None]


@kernel(
    sampling.sample_pixels,
    takes=lambda node: len(node.operands) == 3 and not node.attrs["nearest"],
    work=lambda node: 4 * touched(node) + 20 * node.operands[1].type.size,
    halves="widened",
)
def _sample_pixels(x: Array, *places: Array, nearest: bool) -> Array:
    (batch, channels, *image), grid = x.shape, places[0].shape[1:]
    points, images = math.prod(grid), x.transpose(0, 2, 3, 1)
    down, across = (np.ascontiguousarray(place, x.dtype).reshape(batch, points) for place in places)
    result = np.empty((batch, points, channels), x.dtype)
    if x.size and points and _BILINEAR.pays(down.size * (_POINT_IN_NUMPY + channels * _CHANNEL_IN_NUMPY)):
        if channels > 1 and images.strides[3] != x.itemsize:
            images = np.ascontiguousarray(images)
        share = share_of(points, seconds := down.size * (_POINT + channels * _CHANNEL))
        sizes = [points, share, batch, channels, *image, *(n // x.itemsize for n in images.strides[:3])]
        _BILINEAR((dtypes.of(x),), [images, down, across, result], sizes, (), -(-points // share), seconds)
    else:
        _on_numpy(images, down, across, result)
    return np.moveaxis(result.reshape(batch, *grid, channels), -1, 1)
