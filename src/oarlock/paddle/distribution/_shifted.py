"""The base of the distributions that are a standard one, scaled and moved."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import ShapeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._noise import shares
from oarlock.paddle.distribution._parameters import beside, broadcast_parameters
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.tensor.math import log, sqrt


class Shifted(Distribution):
    """A subclass describes its standard member: the one with `loc` 0 and `scale` 1."""

    _ENTROPY: float

    def __init__(self, loc: Any, scale: Any) -> None:
        self.loc, self.scale = broadcast_parameters(loc, scale)
        super().__init__(self.loc._shape)

    @property
    def stddev(self) -> Tensor:
        """The standard deviation."""
        return sqrt(self.variance)

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        return self.icdf(shares(self.loc, self._extend_shape(shape)))

    def log_prob(self, value: Any) -> Tensor:
        return self._log_density(self._standard(value)) - log(self.scale)

    def cdf(self, value: Any) -> Tensor:
        """The probability of at most `value`."""
        return self._share_below(self._standard(value))

    def icdf(self, value: Any) -> Tensor:
        """The inverse of `cdf`."""
        return self.loc + self.scale * self._quantile(beside(self.loc, value))

    def entropy(self) -> Tensor:
        return log(self.scale) + self._ENTROPY

    def _standard(self, value: Any) -> Tensor:
        return (beside(self.loc, value) - self.loc) / self.scale

    def _log_density(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _share_below(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _quantile(self, share: Tensor) -> Tensor:
        raise NotImplementedError
