"""The beta distribution."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import ShapeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import log_beta, xlogy
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import beside, broadcast_parameters
from oarlock.paddle.distribution.dirichlet import Dirichlet
from oarlock.paddle.distribution.exponential_family import ExponentialFamily
from oarlock.paddle.tensor._pieces import stack
from oarlock.paddle.tensor.manipulation import squeeze
from oarlock.paddle.tensor.math import square


@with_own_kl
class Beta(ExponentialFamily):
    """The density goes as `x**(alpha - 1) * (1 - x)**(beta - 1)`."""

    def __init__(self, alpha: Any, beta: Any) -> None:
        self.alpha, self.beta = broadcast_parameters(alpha, beta)
        super().__init__(self.alpha._shape)

    @property
    def mean(self) -> Tensor:
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> Tensor:
        total = self.alpha + self.beta
        return self.alpha * self.beta / (square(total) * (total + 1))

    def sample(self, shape: ShapeLike = ()) -> Tensor:
        """As in Paddle, a last axis of size 1 is dropped."""
        return squeeze(super().sample(shape), -1)

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        return self._pair().rsample(shape)[..., 0]

    def log_prob(self, value: Any) -> Tensor:
        x = beside(self.alpha, value, promote=True)
        return xlogy(self.alpha - 1, x) + xlogy(self.beta - 1, 1 - x) - log_beta(self.alpha, self.beta)

    def entropy(self) -> Tensor:
        return self._pair().entropy()

    def kl_divergence(self, other: Beta) -> Tensor:
        return self._pair().kl_divergence(other._pair())

    def _pair(self) -> Dirichlet:
        """The distribution of `[x, 1 - x]`."""
        return Dirichlet(stack([self.alpha, self.beta], -1))
