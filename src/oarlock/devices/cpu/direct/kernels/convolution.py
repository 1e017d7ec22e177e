"""The three convolutions, as products of the filters and a block of the image's windows at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from oarlock.devices.cpu.direct import blocks
from oarlock.devices.cpu.direct.kernels import depthwise
from oarlock.devices.cpu.direct.kernels.movement import Ints
from oarlock.devices.cpu.direct.kernels.patches import (
    Windows,
    blank,
    cropped,
    padded,
    patches,
    wrapping_patches,
)
from oarlock.devices.cpu.direct.kernels.products import MULTIPLY_ADDS, product
from oarlock.devices.cpu.direct.sharing import share
from oarlock.devices.cpu.direct.table import kernel, touched
from oarlock.graph import Array, Node, Size, sizes
from oarlock.ops import convolution
from oarlock.ops.windows import Paddings, Window
from oarlock.process import cores

Part = tuple[Any, Array]  # a place in the convolved image, as `_grouped` has it, and the windows there

_FEW_FILTERS, _LONG_ROW = 8, 128


def _work(node: Node) -> Size:
    (first, second), (result,) = node.operands, node.outputs
    filters = result if node.op is convolution.conv2d_filter else second
    convolved = result if node.op is convolution.conv2d else second if filters is result else first
    depth, pixels = sizes.product(filters.shape[1:]), convolved.shape[0] * sizes.product(convolved.shape[2:])
    each = 0 if filters.shape[2:] == (1, 1) else 2 if node.attrs["strides"] == (1, 1) else 5
    copied: Size = each * depth * node.attrs["groups"] * pixels
    return 200_000 + touched(node) + copied + convolved.type.size * depth // MULTIPLY_ADDS


def _window(filters: Ints, strides: Ints, dilations: Ints, paddings: Paddings) -> list[Window]:
    return [Window(filters[2 + n], strides[n], dilations[n], *paddings[n]) for n in (0, 1)]


def _grouped(x: Array, groups: int) -> Array:
    """`[groups, the first axis within a group, all the others]`."""
    return x.reshape(groups, len(x) // groups, math.prod(x.shape[1:]))


def _parts(windows: Array, groups: int, filters: int) -> Iterator[Part]:
    """Blocks of `patches`, with the groups as one more axis in front."""
    channels, height, width, batch, rows, columns = windows.shape
    windows = windows.reshape(groups, channels // groups, *windows.shape[1:])
    depth = channels // groups * height * width
    # A block should stay in the cache, but it must also repay reading the filters again.
    room = blocks.BLOCK * min(max(depth * filters // groups >> 11, 4), 128)
    for group, image, row in blocks.boxes((groups, batch, rows), room // (depth * columns or 1)):
        first, end = image.start * rows + row.start, (image.stop - 1) * rows + row.stop
        yield np.s_[group, :, first * columns : end * columns], windows[group, :, :, :, image, row]


def _run(work: Callable[[Any, Array], None], parts: Iterable[Part], in_any_order: bool = False) -> None:
    """Threads share the groups, or if the order does not matter, all the parts."""
    by_group = itertools.groupby(parts, lambda part: part[0] if in_any_order else part[0][0])
    tasks = [list(task) for _, task in by_group]

    def task(number: int) -> None:
        for part in tasks[number]:
            work(*part)

    share(task, len(tasks))


def _columns(part: Array) -> Array:
    return part.reshape(len(part), math.prod(part.shape[1:4]), math.prod(part.shape[4:]))


def _may_wrap(whole: Array, windows: Array, window: Windows, filters: int) -> bool:
    """Whether the needless windows cost less than short rows do, with so many `filters` in a group."""
    (rows, columns), (down, across) = windows.shape[4:], window
    is_wasteful = filters > _FEW_FILTERS or math.prod(whole.shape[2:]) > 4 * rows * columns
    is_sliding = down.stride == across.stride == 1 < across.size
    return is_sliding and not is_wasteful and columns < _LONG_ROW and whole.size > blocks.SMALL


def _convolved(x: Array, filters: Array, window: Windows) -> Array:
    groups, count, _ = filters.shape
    if count == 1 and groups == x.shape[1] > 1 and x.dtype.kind == "f" and x.size > blocks.SMALL:
        return depthwise.convolved(x, filters[:, 0], window)
    windows = patches(whole := padded(x, window, 0), window)
    _, rows, columns = shape = windows.shape[3:]
    if _may_wrap(whole, windows, window, count):
        windows, shape = wrapping_patches(whole, window), whole.shape[1:]
    result = np.empty((groups * count, *shape), x.dtype)
    grouped = _grouped(result, groups)
    parts = list(_parts(windows, groups, len(result)))

    def convolve(place: Any, part: Array) -> None:
        product(filters[place[0]], _columns(part), grouped[place])

    _run(convolve, parts, in_any_order=len(parts) >= 2 * cores.allowed())  # or each product is shared
    return np.ascontiguousarray(result[:, :, :rows, :columns]).swapaxes(0, 1)


@kernel(convolution.conv2d, halves="widened", work=_work)
def _conv2d(x: Array, weight: Array, *, groups: int, **sliding: Any) -> Array:
    return _convolved(x, _grouped(weight, groups), _window(weight.shape, **sliding))


@kernel(convolution.conv2d_transpose, halves="widened", work=_work)
def _conv2d_transpose(x: Array, weight: Array, *, shape: Ints, groups: int, **sliding: Any) -> Array:
    window = _window(weight.shape, **sliding)
    is_convolution = all(axis.stride == 1 and max(axis.before, axis.after) < axis.span for axis in window)
    if is_convolution and (weight.shape[2:] == (1, 1) or weight.size <= x.size):  # or flipping costs too much
        flipped = weight.reshape(groups, len(weight) // groups, *weight.shape[1:])[..., ::-1, ::-1]
        depth = len(weight) // groups * math.prod(weight.shape[2:])
        window = [a._replace(before=a.span - 1 - a.before, after=a.span - 1 - a.after) for a in window]
        return _convolved(x, flipped.swapaxes(1, 2).reshape(groups, weight.shape[1], depth), window)
    whole = blank(shape, window, 0, x.dtype)
    filters, pixels = _grouped(weight, groups).swapaxes(1, 2), _grouped(x.swapaxes(0, 1), groups)

    def spread(place: Any, part: Array) -> None:
        terms = product(filters[place[0]], pixels[place]).reshape(part.shape)
        for row, column in np.ndindex(weight.shape[2:]):
            covered = part[:, :, row, column]
            covered += terms[:, :, row, column]

    _run(spread, _parts(patches(whole, window), groups, len(weight)))
    return cropped(whole, window)


def _correlated(windows: Array, y: Array, groups: int) -> Array:
    shape = len(y), len(windows) // groups, *windows.shape[1:3]
    result = np.empty(shape, y.dtype) if y.size else np.zeros(shape, y.dtype)
    totals, pixels = _grouped(result, groups), _grouped(y, groups)

    def gather(place: Any, part: Array) -> None:
        total, is_first = totals[place[0]], place[2].start == 0
        term = product(pixels[place], _columns(part).swapaxes(1, 2), total if is_first else None)
        if not is_first:
            total += term

    _run(gather, _parts(windows, groups, len(y)))
    return result


@kernel(convolution.conv2d_filter, halves="widened", work=_work)
def _conv2d_filter(x: Array, y: Array, *, filters: Ints, groups: int, **sliding: Any) -> Array:
    window, y = _window(filters, **sliding), y.swapaxes(0, 1)
    windows = patches(whole := padded(x, window, 0), window)
    if _may_wrap(whole, windows, window, len(y) // groups):
        spaced = np.zeros((len(y), *whole.shape[1:]), y.dtype)
        spaced[:, :, : y.shape[2], : y.shape[3]] = y
        result = _correlated(wrapping_patches(whole, window), spaced, groups)
        if np.isfinite(result).all():  # or a needless window may be the cause, as zero times infinity
            return result
    return _correlated(windows, y, groups)
