"""The Poisson distribution."""

from __future__ import annotations

import math
from typing import Any

from oarlock.paddle._core.arguments import ShapeLike
from oarlock.paddle._core.call import converted, expanded
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import either, steps, xlogy
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import beside, parameters
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.tensor._special import lgamma
from oarlock.paddle.tensor.creation import widest_float
from oarlock.paddle.tensor.math import exp, log
from oarlock.paddle.tensor.random import poisson

_LARGE = 100  # below this rate, counts over twice it have no weight; above it, the series is within 2e-9


@with_own_kl
class Poisson(Distribution):
    """The count of independent events that happen `rate` times on average."""

    def __init__(self, rate: Any) -> None:
        (self.rate,) = parameters([rate] if isinstance(rate, int | float) else rate)
        self.dtype = self.rate.dtype.name
        super().__init__(self.rate._shape)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, shape: ShapeLike = ()) -> Tensor:
        return poisson(expanded(self.rate.detach(), self._extend_shape(shape)))

    def log_prob(self, value: Any) -> Tensor:
        rate = converted(self.rate, widest_float())  # the terms cancel
        return converted(_log_mass(rate, beside(rate, value)), self.rate.dtype)

    def entropy(self) -> Tensor:
        rate = converted(self.rate, widest_float())
        is_small = rate < _LARGE
        small, large = either(is_small & (rate != 0), rate, 1), either(is_small, _LARGE, rate)
        logs = _log_mass(small, steps(rate, 2 * _LARGE, rate.ndim))
        summed = either(rate == 0, 0, -(exp(logs) * logs).sum(0))
        series = (log(large * math.tau) + 1) / 2 - (1 / 12 + (1 / 24 + 19 / 360 / large) / large) / large
        return converted(either(is_small, summed, series), self.rate.dtype)

    def kl_divergence(self, other: Poisson) -> Tensor:
        return xlogy(self.rate, self.rate) - xlogy(self.rate, other.rate) + other.rate - self.rate


def _log_mass(rate: Tensor, count: Tensor) -> Tensor:
    return xlogy(count, rate) - rate - lgamma(count + 1)
