"""A convolution in which each channel has one filter of its own. As a product, it would be mostly copying."""

from __future__ import annotations

import itertools

import numpy as np

from oarlock.devices.cpu.direct import blocks
from oarlock.devices.cpu.direct.fixed import Fixed, share_of
from oarlock.devices.cpu.direct.kernels.patches import Windows, padded, patches
from oarlock.graph import Array, dtypes

_SHIFTED_SUMS = Fixed("depthwise.shifted_sums")
_TERM_IN_NUMPY, _TERM = 0.8e-9, 0.05e-9  # seconds


def _phases(whole: Array, window: Windows) -> Array:
    """`[C, row within a stride, column within one, N, H, W]`. In those images, windows lie a pixel apart."""
    (channels, batch, height, width), (down, across) = whole.shape, (axis.stride for axis in window)
    if down == across == 1:
        return np.ascontiguousarray(whole)[:, None, None]
    phases = np.zeros((channels, down, across, batch, -(-height // down), -(-width // across)), whole.dtype)
    for row, column in np.ndindex(down, across):
        pixels = whole[:, :, row::down, column::across]
        phases[:, row, column, :, : pixels.shape[2], : pixels.shape[3]] = pixels
    return phases


def _on_numpy(x: Array, weights: Array, result: Array, shifts: list[int]) -> None:
    for rows, places in blocks.boxes(result.shape, blocks.BLOCK):
        sums = result[rows, places]
        sums[...] = 0
        for tap, shift in enumerate(shifts):
            sums += x[rows, shift + places.start :][:, : sums.shape[1]] * weights[rows, tap, None]


def convolved(x: Array, weights: Array, window: Windows) -> Array:
    """`weights` has a row for each channel. The windows that run over the end of a row are cut off last."""
    whole, (down, across) = padded(x, window, 0), window
    (rows, columns), phases = patches(whole, window).shape[4:], _phases(whole, window)
    channels, _, _, batch, height, width = phases.shape
    length, shifts = batch * height * width, []
    for taps in itertools.product(range(down.size), range(across.size)):
        (below, row), (beside, column) = (divmod(n * a.dilation, a.stride) for n, a in zip(taps, window))
        shifts.append((row * across.stride + column) * length + below * width + beside)
    count = length - (height - rows) * width - (width - columns)
    source, result = phases.reshape(channels, -1), np.empty((channels, length), x.dtype)
    if _SHIFTED_SUMS.pays((terms := weights.size * count) * _TERM_IN_NUMPY):
        share = share_of(channels, seconds := terms * _TERM)
        arrays = [source, np.ascontiguousarray(weights), result, np.array(shifts, np.int64)]
        sizes = [channels, share, len(shifts), length, source.shape[1], count]
        _SHIFTED_SUMS((dtypes.of(x),), arrays, sizes, (), -(-channels // share), seconds)
    else:
        _on_numpy(source, weights, result[:, :count], shifts)
    images = result.reshape(channels, batch, height, width)[:, :, :rows, :columns]
    return np.ascontiguousarray(images).swapaxes(0, 1)
