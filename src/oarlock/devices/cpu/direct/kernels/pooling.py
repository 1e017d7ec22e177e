"""Max pooling, and the windows that the other kinds are built on."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.devices.cpu.direct import blocks
from oarlock.devices.cpu.direct.kernels.patches import Windows, blank, cropped, padded, patches
from oarlock.devices.cpu.direct.kernels.reductions import first_row_with
from oarlock.devices.cpu.direct.table import kernel, touched
from oarlock.graph import Array, Node, Size
from oarlock.ops import pooling, windows
from oarlock.ops.autodiff import gradient_operator


def _slides_over_images(node: Node) -> bool:
    return node.operands[0].ndim == 4 and len(node.attrs["window"]) == 2


@kernel(windows.windows, takes=_slides_over_images, halves="kept", work=lambda node: 2 * touched(node))
def _windows(x: Array, *, window: Windows, fill: float) -> Array:
    """The windows' cells are the slower axes in memory, so what reduces them works on long rows."""
    return patches(padded(x, window, fill), window).copy().transpose(3, 0, 4, 5, 1, 2)


def _work(node: Node) -> Size:
    cells: int = math.prod(node.attrs["kernel_size"])
    return 200_000 + touched(node) + 3 * cells * node.outputs[0].type.size


@kernel(pooling.max_pool2d, halves="widened", work=_work)
def _max_pool2d(x: Array, **attrs: Any) -> list[Array]:
    window = pooling.pool_window(**attrs)
    view, cells = patches(padded(x, window, -math.inf), window), math.prod(attrs["kernel_size"])
    shape = len(view), *view.shape[3:]
    peaks, firsts = np.empty(shape, x.dtype), np.empty(shape, np.int32)
    for box in blocks.boxes(shape[:3], 4 * blocks.BLOCK // (cells * shape[3])):
        part = view.transpose(1, 2, 0, 3, 4, 5)[:, :, *box].reshape(cells, -1)
        peak = part.max(0, out=peaks[box].reshape(-1))
        firsts[box].reshape(-1)[:] = first_row_with(peak, part)
    return [peaks.swapaxes(0, 1), firsts.swapaxes(0, 1)]


@kernel(gradient_operator(pooling.max_pool2d), halves="widened", work=lambda node: 6 * touched(node))
def _max_pool2d_grad(
    _x: None,
    _peaks: None,
    firsts: Array,
    by_peaks: Array,
    _by_firsts: None,
    *,
    shapes: Any,
    forward: Any,
    **_: Any,
) -> Array:
    down, across = window = pooling.pool_window(**dict(forward))
    whole = blank(shapes[0], window, 0, by_peaks.dtype)
    height, width = whole.shape[2:]

    pixels, (rows, columns) = np.arange(height * width).reshape(height, width), firsts.shape[2:]
    cells = pixels[: down.size, : across.size].ravel()
    corners = pixels[:: down.stride, :: across.stride][:rows, :columns].copy()
    for box in blocks.boxes(whole.shape[:2], blocks.BLOCK // corners.size):
        planes, places = whole[box].reshape(-1), cells.take(firsts.swapaxes(0, 1)[box], mode="clip")
        places += corners
        places += np.arange(0, planes.size, height * width).reshape(*places.shape[:2], 1, 1)
        np.add.at(planes, places.ravel(), by_peaks.swapaxes(0, 1)[box].ravel())
    return cropped(whole, window)
