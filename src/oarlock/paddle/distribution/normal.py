"""The normal distribution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.paddle._core.arguments import Name, ShapeLike
from oarlock.paddle._core.call import expanded
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._noise import normals
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import beside, joint_shape, parameters
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.paddle.tensor.math import log, square


@with_own_kl
class Normal(Distribution):
    """With a complex `loc`, the two parts are independent and share the variance equally."""

    def __init__(self, loc: Any, scale: Any, name: Name = None) -> None:
        if not isinstance(loc, Tensor) and np.iscomplexobj(loc):
            loc = to_tensor(loc)
        self._parts = 2 if isinstance(loc, Tensor) and loc.is_complex() else 1
        real, self.scale = parameters(loc.real() if self._parts == 2 else loc, scale, typed_arrays=True)
        self.loc: Tensor = loc if self._parts == 2 else real
        self.name, self.dtype = name or "Normal", self.loc.dtype.name
        super().__init__(joint_shape(self.loc._shape, self.scale._shape))

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return square(self.scale)

    def sample(self, shape: ShapeLike = (), seed: int = 0) -> Tensor:
        """As in Paddle, this too passes gradients. A nonzero `seed` gives the same numbers at each call."""
        return self.loc + self.scale * normals(self.loc, self._extend_shape(shape), seed)

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        return Normal.sample(self, shape)

    def log_prob(self, value: Any) -> Tensor:
        distance = self._distance(beside(self.loc, value))
        each = (distance + math.log(math.tau / self._parts)) / 2 + log(self.scale)
        return each * -self._parts

    def entropy(self) -> Tensor:
        each = log(self.scale) + (1 + math.log(math.tau / self._parts)) / 2
        return expanded(each * self._parts, self.batch_shape)

    def kl_divergence(self, other: Normal) -> Tensor:
        if self._parts != other._parts:
            raise ValueError("kl_divergence: one Normal is real and the other complex")
        ratio = square(self.scale / other.scale)
        return (other._distance(self.loc) + ratio - 1 - log(ratio)) * (self._parts / 2)

    def _distance(self, value: Tensor) -> Tensor:
        """The squared distance from the mean, in deviations."""
        z = (value - self.loc) / self.scale
        return z * z.conj() if self._parts == 2 else square(z)
