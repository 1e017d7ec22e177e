"""First values that keep a signal's variance through rectifiers (He et al., 2015)."""

from __future__ import annotations

import math

from oarlock.graph import DType
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.initializer._drawing import Shape, centered_uniform, drawn_normal, fans
from oarlock.paddle.nn.initializer.initializer import Initializer, calculate_gain


class _Kaiming(Initializer):
    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        if mode not in ("fan_in", "fan_out") or (mode == "fan_out" and fan_in is not None):
            raise ValueError(f"{type(self).__name__}: mode {mode!r} does not go with fan_in={fan_in}")
        self._fan_in, self._mode, self._gain = fan_in, mode, calculate_gain(nonlinearity, negative_slope)

    def _deviation(self, shape: Shape) -> float:
        return self._gain / math.sqrt(self._fan_in or fans(shape)[self._mode == "fan_out"] or 1)


class KaimingNormal(_Kaiming):
    """Normal, with mean 0 and deviation `gain / sqrt(fan)`.

    `fan` is the parameter's fan-in, its fan-out with `mode="fan_out"`, or `fan_in` if that is given. A matrix
    is taken as `[fan_in, fan_out]`, and a filter as `[out, in, *kernel]`, whose fans are `in` and `out` times
    the kernel's size.

    `gain` is `sqrt(2)` for "relu". `negative_slope` counts only with `nonlinearity="leaky_relu"`, whose gain
    is `sqrt(2 / (1 + negative_slope**2))`.
    """

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return drawn_normal(shape, dtype, 0, self._deviation(shape))


class KaimingUniform(_Kaiming):
    """Uniform from `-limit` to `limit`, where `limit = gain * sqrt(3 / fan)`.

    `KaimingNormal` explains `gain` and `fan`. By default they are `sqrt(2)` and the parameter's fan-in.
    """

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return centered_uniform(shape, dtype, self._deviation(shape))
