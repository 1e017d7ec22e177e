"""The exponential distribution."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import ShapeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._noise import shares
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import beside, parameters
from oarlock.paddle.distribution.exponential_family import ExponentialFamily
from oarlock.paddle.tensor.math import clip, expm1, log, log1p, square


@with_own_kl
class Exponential(ExponentialFamily):
    """The wait for an event that comes at that `rate`."""

    def __init__(self, rate: Any) -> None:
        (self.rate,) = parameters(rate)
        self.dtype = self.rate.dtype.name
        super().__init__(self.rate._shape)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return square(self.mean)

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        return self.icdf(shares(self.rate, self._extend_shape(shape)))

    def log_prob(self, value: Any) -> Tensor:
        return log(self.rate) - self.rate * beside(self.rate, value, promote=True)

    def cdf(self, value: Any) -> Tensor:
        """The probability of at most `value`."""
        return -expm1(-self.rate * clip(beside(self.rate, value, promote=True), 0))

    def icdf(self, value: Any) -> Tensor:
        """The inverse of `cdf`."""
        return -log1p(-beside(self.rate, value, promote=True)) / self.rate

    def entropy(self) -> Tensor:
        return 1 - log(self.rate)

    def kl_divergence(self, other: Exponential) -> Tensor:
        ratio = other.rate / self.rate
        return ratio - 1 - log(ratio)
