"""The uniform distribution."""

from __future__ import annotations

import math
from typing import Any

from oarlock.paddle._core.arguments import Name, ShapeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import either
from oarlock.paddle.distribution._noise import shares
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import beside, joint_shape, parameters
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.tensor.math import log, square


@with_own_kl
class Uniform(Distribution):
    """Even between `low` and `high`. The density is 0 at both ends."""

    def __init__(self, low: Any, high: Any, name: Name = None) -> None:
        self.low, self.high = parameters(low, high, typed_arrays=True)
        self.name, self.dtype = name or "Uniform", self.low.dtype.name
        super().__init__(joint_shape(self.low._shape, self.high._shape))

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return square(self.high - self.low) / 12

    def sample(self, shape: ShapeLike = (), seed: int = 0) -> Tensor:
        """As in Paddle, this too passes gradients. A nonzero `seed` gives the same numbers at each call."""
        return self.low + (self.high - self.low) * shares(self.low, self._extend_shape(shape), seed)

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        return Uniform.sample(self, shape)

    def log_prob(self, value: Any) -> Tensor:
        value = beside(self.low, value)
        return either((self.low < value) & (value < self.high), -self.entropy(), -math.inf)

    def entropy(self) -> Tensor:
        return log(self.high - self.low)

    def kl_divergence(self, other: Uniform) -> Tensor:
        covered = (other.low <= self.low) & (self.high <= other.high)
        return either(covered, other.entropy() - self.entropy(), math.inf)
