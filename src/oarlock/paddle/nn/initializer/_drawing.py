"""What the random initialisers share."""

from __future__ import annotations

import math

from oarlock.graph import DType, dtypes
from oarlock.ops import elementwise, random
from oarlock.paddle._core.call import Scalar, call
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor import generator

Shape = tuple[int, ...]


def stretched(x: Tensor, scale: float, shift: float) -> Tensor:
    return call(
        elementwise.add, call(elementwise.multiply, x, Scalar(scale, x.dtype)), Scalar(shift, x.dtype)
    )


def _drawn(shape: Shape, dtype: DType, scale: float, shift: float, normal: bool) -> Tensor:
    stretch = (Scalar(number, dtypes.accumulator(dtype)) for number in (scale, shift))
    return call(
        random.stretched_draw,
        *generator.default.next_key(),
        *stretch,
        shape=shape,
        dtype=dtype,
        normal=normal,
    )


def drawn_uniform(shape: Shape, dtype: DType, low: float, high: float) -> Tensor:
    return _drawn(shape, dtype, high - low, low, normal=False)


def drawn_normal(shape: Shape, dtype: DType, mean: float, std: float) -> Tensor:
    if dtype.kind == "complex":  # the parts share the variance, and a real mean is that of both
        means = (mean.real, mean.imag) if isinstance(mean, complex) else (mean, mean)
        real = dtypes.real_of(dtype)
        return call(elementwise.complex_, *(drawn_normal(shape, real, x, std / math.sqrt(2)) for x in means))
    return _drawn(shape, dtype, std, mean, normal=True)


def centered_uniform(shape: Shape, dtype: DType, deviation: float) -> Tensor:
    return drawn_uniform(shape, dtype, -math.sqrt(3) * deviation, math.sqrt(3) * deviation)


def fans(shape: Shape) -> tuple[int, int]:
    """Inputs and outputs for each unit. Matrices are `[in, out]`, but filters are `[out, in, ...]`."""
    if len(shape) < 3:
        return (shape[0], shape[-1]) if shape else (1, 1)
    return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])
