"""The Bernoulli distribution."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import Name, ShapeLike
from oarlock.paddle._core.call import converted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import either
from oarlock.paddle.distribution._noise import shares
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import beside, inside_unit, parameters
from oarlock.paddle.distribution.exponential_family import ExponentialFamily
from oarlock.paddle.tensor._special import logit
from oarlock.paddle.tensor.math import log, log1p


@with_own_kl
class Bernoulli(ExponentialFamily):
    """1 with probability `probs`, and otherwise 0."""

    probs: Tensor  # type: ignore[assignment]

    def __init__(self, probs: Any, name: Name = None) -> None:
        self.probs = inside_unit(*parameters(probs))
        self.logits = logit(self.probs)
        self.name, self.dtype = name or "Bernoulli", self.probs.dtype.name
        super().__init__(self.probs._shape)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, shape: ShapeLike = ()) -> Tensor:
        return converted(shares(self.probs, self._extend_shape(shape)) < self.probs, self.probs.dtype)

    def rsample(self, shape: ShapeLike = (), temperature: float = 1.0) -> Tensor:
        """The logit of a relaxed sample, whose `sigmoid` nears 0 or 1 as the `temperature` falls."""
        return (self.logits + logit(shares(self.probs, self._extend_shape(shape)))) / temperature

    def log_prob(self, value: Any) -> Tensor:
        x = beside(self.probs, value)
        return x * log(self.probs) + (1 - x) * log1p(-self.probs)

    def cdf(self, value: Any) -> Tensor:
        """The probability of at most `value`."""
        value = beside(self.probs, value)
        return either(value < 0, 0, either(value < 1, 1 - self.probs, 1))

    def entropy(self) -> Tensor:
        return -self.log_prob(self.probs)

    def kl_divergence(self, other: Bernoulli) -> Tensor:
        return self.log_prob(self.probs) - other.log_prob(self.probs)
