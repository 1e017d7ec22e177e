"""First values that keep the variance of signals and of gradients (Glorot and Bengio, 2010)."""

from __future__ import annotations

import math

from oarlock.graph import DType
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.initializer._drawing import Shape, centered_uniform, drawn_normal, fans
from oarlock.paddle.nn.initializer.initializer import Initializer


class _Xavier(Initializer):
    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        self._fan_in, self._fan_out, self._gain = fan_in, fan_out, gain

    def _deviation(self, shape: Shape) -> float:
        own_in, own_out = fans(shape)
        total = (own_in if self._fan_in is None else self._fan_in) + (
            own_out if self._fan_out is None else self._fan_out
        )
        return self._gain * math.sqrt(2 / (total or 1))


class XavierNormal(_Xavier):
    """Normal, with mean 0 and deviation `gain * sqrt(2 / (fan_in + fan_out))`.

    Fans that are not given come from the parameter's shape. A matrix is taken as `[fan_in, fan_out]`, and a
    filter as `[out, in, *kernel]`, whose fans are `in` and `out` times the kernel's size.
    """

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return drawn_normal(shape, dtype, 0, self._deviation(shape))


class XavierUniform(_Xavier):
    """Uniform from `-limit` to `limit`, where `limit = gain * sqrt(6 / (fan_in + fan_out))`.

    Fans that are not given come from the parameter's shape. A matrix is taken as `[fan_in, fan_out]`, and a
    filter as `[out, in, *kernel]`, whose fans are `in` and `out` times the kernel's size.
    """

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return centered_uniform(shape, dtype, self._deviation(shape))
