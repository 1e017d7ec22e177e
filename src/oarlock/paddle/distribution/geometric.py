"""The geometric distribution."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import ShapeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import either
from oarlock.paddle.distribution._noise import shares
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import beside, parameters
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.tensor.math import expm1, floor, log, log1p, sqrt


@with_own_kl
class Geometric(Distribution):
    """The number of failures before the first success, each try succeeding with probability `probs`."""

    probs: Tensor  # type: ignore[assignment]

    def __init__(self, probs: Any) -> None:
        (self.probs,) = parameters(probs)
        super().__init__(self.probs._shape)

    @property
    def mean(self) -> Tensor:
        return (1 - self.probs) / self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    @property
    def stddev(self) -> Tensor:
        """The standard deviation."""
        return sqrt(self.variance)

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        """Whole numbers, whose gradient is 0."""
        return floor(log(shares(self.probs, self._extend_shape(shape))) / log1p(-self.probs))

    def log_prob(self, value: Any) -> Tensor:
        failures = beside(self.probs, value)
        return failures * log1p(either((failures == 0) & (self.probs == 1), 0, -self.probs)) + log(self.probs)

    def log_pmf(self, k: Any) -> Tensor:
        """`log_prob`."""
        return self.log_prob(k)

    def pmf(self, k: Any) -> Tensor:
        """`prob`."""
        return self.prob(k)

    def cdf(self, k: Any) -> Tensor:
        """The probability of at most `k` failures."""
        failures = beside(self.probs, k)
        return either(failures < 0, 0, -expm1((failures + 1) * log1p(-self.probs)))

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def kl_divergence(self, other: Geometric) -> Tensor:
        return self.log_prob(self.mean) - other.log_prob(self.mean)
