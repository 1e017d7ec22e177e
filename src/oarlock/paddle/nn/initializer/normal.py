"""Normally distributed first values."""

from __future__ import annotations

import math
import sys
from typing import Any

from oarlock.graph import DType
from oarlock.ops import arithmetic, elementwise
from oarlock.paddle._core.call import Scalar, call
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.initializer._drawing import Shape, drawn_normal, drawn_uniform, stretched
from oarlock.paddle.nn.initializer.initializer import Initializer
from oarlock.paddle.tensor.creation import widest_float


def _inverse_erf(y: Tensor) -> Any:
    """Winitzki's estimate, and two steps of Newton's method. `erfinv` would need SciPy."""
    tail = call(elementwise.log1p, -y * y)
    middle = tail / 2 + 2 / (math.pi * 0.147)
    squared = call(elementwise.sqrt, middle * middle - tail / 0.147) - middle
    x = call(elementwise.sign, y) * call(elementwise.sqrt, call(elementwise.abs_, squared))
    for _ in range(2):
        x = x - (call(elementwise.erf, x) - y) * call(elementwise.exp, x * x) * (math.sqrt(math.pi) / 2)
    return x


class Normal(Initializer):
    """Normal, with that `mean` and standard deviation `std`."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std = mean, std

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return drawn_normal(shape, dtype, self._mean, self._std)


class TruncatedNormal(Initializer):
    """Normal, restricted to values from `a` to `b`.

    The bounds are values, not counts of deviations: with `std=0.02`, the defaults cut off next to nothing.
    `mean` and `std` are those of the distribution before it is cut.
    """

    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        if not (a < b and std >= 0):
            raise ValueError(f"TruncatedNormal: needs a < b and std >= 0, not a={a}, b={b} and std={std}")
        self._mean, self._std, self._a, self._b = mean, std, a, b

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return self._quantiles(drawn_uniform(shape, widest_float(), 0, 1))

    def _quantiles(self, shares: Tensor) -> Tensor:
        scale = max(self._std, sys.float_info.min) * math.sqrt(2)
        inside = 1 - max(1e-12, 2 * float(shares.dtype.limits.eps))  # the inverse is infinite at 1
        low, high = (math.erf((bound - self._mean) / scale) * inside for bound in (self._a, self._b))
        values = stretched(_inverse_erf(stretched(shares, high - low, low)), scale, self._mean)
        return call(arithmetic.clip, values, Scalar(self._a, values.dtype), Scalar(self._b, values.dtype))
