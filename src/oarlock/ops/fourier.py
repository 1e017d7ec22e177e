"""Discrete Fourier transforms. None of them divides by the length."""

from __future__ import annotations

import numpy as np

from oarlock.graph import Array, Shape, Size, TensorType, Value, sizes
from oarlock.graph.dtypes import COMPLEX, complex_of, float32, float64, real_of
from oarlock.ops.creation import positions
from oarlock.ops.define import primitive, replaced, require, require_axes, require_shape
from oarlock.ops.elementwise import equal, to


def _require_points(shape: Shape, *axes: int) -> None:
    require_axes(axes, len(shape))
    require(not any(sizes.surely_less(shape[axis], 1) for axis in axes), "needs at least one point")


def _fft(x: Array, *, axes: tuple[int, ...], inverse: bool) -> Array:
    return np.fft.ifftn(x, axes=axes, norm="forward") if inverse else np.fft.fftn(x, axes=axes)


@primitive(_fft, COMPLEX, host=True)
def fft(x: TensorType, *, axes: tuple[int, ...], inverse: bool) -> TensorType:
    """The discrete Fourier transform over `axes`, or its `inverse`. Neither is scaled."""
    _require_points(x.shape, *axes)
    return x


def _halved(shape: Shape, axis: int) -> Shape:
    _require_points(shape, axis)
    return replaced(shape, axis, shape[axis] // 2 + 1)


@primitive(np.fft.rfft, (float32, float64), host=True)
def rfft(x: TensorType, *, axis: int) -> TensorType:
    """The frequencies that are not negative. The others are their conjugates."""
    return TensorType(complex_of(x.dtype), _halved(x.shape, axis))


@primitive(lambda x, *, axis, shape: np.fft.irfft(x, shape[axis], axis, "forward"), COMPLEX, host=True)
def irfft(x: TensorType, *, axis: int, shape: Shape) -> TensorType:
    """The real signal of that shape, from the frequencies that `rfft` gives."""
    require_shape("x", x, _halved(shape, axis))
    return TensorType(real_of(x.dtype), shape)


def _multiplicity(half: Value, axis: int, length: Size) -> Value:
    """How many frequencies each element of a half spectrum stands for."""
    frequency = positions(half, axis)
    return 2 - to(equal(frequency, 0) | equal(2 * frequency, length), half.dtype)


fft.grad = lambda g, out, x, axes, inverse: fft(g, axes=axes, inverse=not inverse)
rfft.grad = lambda g, out, x, axis: irfft(g / _multiplicity(g, axis, x.shape[axis]), axis=axis, shape=x.shape)
irfft.grad = lambda g, out, x, axis, shape: rfft(g, axis=axis) * _multiplicity(x, axis, shape[axis])
