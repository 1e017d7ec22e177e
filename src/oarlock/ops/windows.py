"""Sliding windows over the last axes, on which convolution and pooling are built."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from oarlock.graph import Array, Shape, Size, TensorType, Value, sizes
from oarlock.graph.dtypes import NUMBERS
from oarlock.ops.define import primitive, require

Ints = tuple[int, ...]
Paddings = tuple[tuple[int, int], ...]


class Window(NamedTuple):
    """How a window slides along one axis."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def count(self, length: Size) -> Size:  # type: ignore[override]
        return (length + self.before + self.after - self.span) // self.stride + 1


def slide(size: Sequence[Size], strides: Ints, dilations: Ints, paddings: Paddings) -> tuple[Window, ...]:
    require(
        len(size) == len(strides) == len(dilations) == len(paddings), f"needs settings for {len(size)} axes"
    )
    lengths = [int(length) for length in size]
    positive = min(*lengths, *strides, *dilations) > 0
    require(
        positive,
        f"window {lengths}, strides {list(strides)} and dilations {list(dilations)} must be positive",
    )
    require(min(map(min, paddings)) >= 0, f"paddings {list(paddings)} are negative")
    return tuple(
        Window(n, stride, gap, *pads) for n, stride, gap, pads in zip(lengths, strides, dilations, paddings)
    )


def counts(image: Shape, window: Sequence[Window]) -> Shape:
    """How many windows fit along each of the last axes of `image`."""
    require(len(image) >= len(window), f"needs at least {len(window)} axes")
    result = tuple(axis.count(length) for axis, length in zip(window, image[-len(window) :]))
    fits = sizes.all_at_least(result, 1)
    require(fits, f"a window spanning {[axis.span for axis in window]} exceeds the padded input")
    return result


def _taps(image: Shape, window: Sequence[Window]) -> Iterator[tuple[Any, Any]]:
    """For each cell of the window: its index among the windows, and what it covers of the padded image."""
    fitting = counts(image, window)
    for tap in itertools.product(*(range(axis.size) for axis in window)):
        covered = (
            slice(k * axis.dilation, k * axis.dilation + (count - 1) * axis.stride + 1, axis.stride)
            for k, axis, count in zip(tap, window, fitting)
        )
        yield (..., *tap), (..., *covered)


def _padded(image: Any, window: Sequence[Window], fill: float, dtype: DTypeLike) -> tuple[Array, Array]:
    """A padded image full of `fill`, and the view of its interior."""
    lengths = list(zip(window, image[-len(window) :]))
    whole = np.full((*image[: -len(window)], *(a.before + n + a.after for a, n in lengths)), fill, dtype)
    interior: Any = (..., *(slice(axis.before, axis.before + n) for axis, n in lengths))
    return whole, whole[interior]


def _windows_shape(image: Shape, window: Sequence[Window]) -> Shape:
    return (*image[: -len(window)], *counts(image, window), *(axis.size for axis in window))


def _windows(x: Array, *, window: tuple[Window, ...], fill: float) -> Array:
    whole, interior = _padded(x.shape, window, fill, x.dtype)
    interior[...] = x
    result: Array = np.empty(_windows_shape(x.shape, window), x.dtype)
    for tap, covered in _taps(x.shape, window):
        result[tap] = whole[covered]
    return result


def _overlap_add(x: Array, *, window: tuple[Window, ...], shape: Shape) -> Array:
    whole, interior = _padded(shape, window, 0, x.dtype)
    for tap, covered in _taps(shape, window):
        whole[covered] += x[tap]
    return interior


@primitive(_windows)
def windows(x: TensorType, *, window: tuple[Window, ...], fill: float) -> TensorType:
    """`[..., H, W]` to `[..., rows of windows, columns of windows, window height, window width]`."""
    return TensorType(x.dtype, _windows_shape(x.shape, window))


@primitive(_overlap_add, NUMBERS)
def overlap_add(x: TensorType, *, window: tuple[Window, ...], shape: Shape) -> TensorType:
    """The adjoint of `windows`: adds each window back onto an image of that shape."""
    require(
        sizes.shapes_agree(x.shape, _windows_shape(shape, window)), f"these are not windows of {list(shape)}"
    )
    return TensorType(x.dtype, shape)


@windows.gradient
def _windows_grad(g: Value, out: Value, x: Value, *, window: tuple[Window, ...], fill: float) -> Value:
    return overlap_add(g, window=window, shape=x.shape)


overlap_add.grad = lambda g, out, x, window, shape: windows(g, window=window, fill=0)
