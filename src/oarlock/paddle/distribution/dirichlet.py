"""The Dirichlet distribution."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import ShapeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import sum_last, xlogy
from oarlock.paddle.distribution._noise import proportions
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import beside, parameters
from oarlock.paddle.distribution.exponential_family import ExponentialFamily
from oarlock.paddle.tensor._special import digamma, lgamma


@with_own_kl
class Dirichlet(ExponentialFamily):
    """Proportions along the last axis, which add up to 1."""

    def __init__(self, concentration: Any) -> None:
        (self.concentration,) = parameters(concentration)
        shape = self.concentration._shape
        if not shape:
            raise ValueError("Dirichlet: concentration needs an axis")
        super().__init__(shape[:-1], shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total()

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self._total() + 1)

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        return proportions(self.concentration, self._extend_shape(shape))

    def log_prob(self, value: Any) -> Tensor:
        value = beside(self.concentration, value, promote=True)
        return sum_last(xlogy(self.concentration - 1, value)) - self._log_volume()

    def entropy(self) -> Tensor:
        return self._cross_entropy(self)

    def kl_divergence(self, other: Dirichlet) -> Tensor:
        return self._cross_entropy(other) - self.entropy()

    def _total(self) -> Tensor:
        total: Tensor = self.concentration.sum(-1, keepdim=True)
        return total

    def _log_volume(self) -> Tensor:
        return sum_last(lgamma(self.concentration)) - lgamma(sum_last(self.concentration))

    def _cross_entropy(self, other: Dirichlet) -> Tensor:
        mean_logs = digamma(self.concentration) - digamma(self._total())
        return other._log_volume() - sum_last((other.concentration - 1) * mean_logs)
