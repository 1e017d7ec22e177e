"""The windows of an image, as a view. Images lie as `[C, N, H, W]` here, so a channel is one long row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from oarlock.graph import Array
from oarlock.ops.windows import Window

Windows = Sequence[Window]


def _padded_shape(shape: Sequence[int], window: Windows) -> tuple[int, ...]:
    return shape[1], shape[0], *(axis.before + n + axis.after for axis, n in zip(window, shape[2:]))


def _interior(whole: Array, window: Windows) -> Array:
    rows, columns = (slice(axis.before, n - axis.after) for axis, n in zip(window, whole.shape[2:]))
    return whole[:, :, rows, columns]


def blank(shape: Sequence[int], window: Windows, fill: float, dtype: Any) -> Array:
    """The padded form of an `[N, C, H, W]` image that is all `fill`."""
    whole = _padded_shape(shape, window)
    return np.full(whole, fill, dtype) if fill else np.zeros(whole, dtype)


def padded(x: Array, window: Windows, fill: float) -> Array:
    if not any(axis.before or axis.after for axis in window):
        return x.swapaxes(0, 1)
    whole = blank(x.shape, window, fill, x.dtype)
    _interior(whole, window)[...] = x.swapaxes(0, 1)
    return whole


def cropped(whole: Array, window: Windows) -> Array:
    """Undoes `padded`."""
    return np.ascontiguousarray(_interior(whole, window)).swapaxes(0, 1)


def patches(whole: Array, window: Windows) -> Array:
    """Of a padded image: `[C, window height, window width, N, rows of windows, columns of windows]`."""
    (channels, batch, height, width), (plane, image, row, pixel) = whole.shape, whole.strides
    down, across = window
    counts = (height - down.span) // down.stride + 1, (width - across.span) // across.stride + 1
    steps = row * down.dilation, pixel * across.dilation, image, row * down.stride, pixel * across.stride
    return as_strided(whole, (channels, down.size, across.size, batch, *counts), (plane, *steps))


def wrapping_patches(whole: Array, window: Windows) -> Array:
    """Like `patches` of stride 1, but with one long column of windows, each a pixel on from the last.

    Some run over the end of a row or of an image. But short rows would take much longer to copy.
    """
    down, across = window
    flat = np.ascontiguousarray(whole).reshape(len(whole), math.prod(whole.shape[1:]))
    width, pixel = whole.shape[3], flat.itemsize
    count = flat.shape[1] - (down.span - 1) * width - (across.span - 1)
    steps = width * down.dilation * pixel, across.dilation * pixel, 0, pixel, 0
    return as_strided(flat, (len(flat), down.size, across.size, 1, count, 1), (flat.strides[0], *steps))
