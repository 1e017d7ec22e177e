"""The gamma distribution."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import ShapeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import xlogy
from oarlock.paddle.distribution._noise import gammas
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import beside, joint_shape, parameters
from oarlock.paddle.distribution.exponential_family import ExponentialFamily
from oarlock.paddle.tensor._special import digamma, lgamma
from oarlock.paddle.tensor.math import log


@with_own_kl
class Gamma(ExponentialFamily):
    """The density goes as `x**(concentration - 1) * exp(-rate * x)`."""

    def __init__(self, concentration: Any, rate: Any) -> None:
        self.concentration, self.rate = parameters(concentration, rate)
        self.dtype = self.rate.dtype.name
        super().__init__(joint_shape(self.concentration._shape, self.rate._shape))

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        return gammas(self.concentration, self._extend_shape(shape)) / self.rate

    def log_prob(self, value: Any) -> Tensor:
        a, x = self.concentration, beside(self.rate, value, promote=True)
        return xlogy(a - 1, x) - self.rate * x + a * log(self.rate) - lgamma(a)

    def entropy(self) -> Tensor:
        a = self.concentration
        return a - log(self.rate) + lgamma(a) + (1 - a) * digamma(a)

    def kl_divergence(self, other: Gamma) -> Tensor:
        a, b, ratio = self.concentration, other.concentration, other.rate / self.rate
        return (a - b) * digamma(a) - lgamma(a) + lgamma(b) - b * log(ratio) + a * (ratio - 1)
