"""Student's t distribution."""

from __future__ import annotations

import math
from typing import Any

from oarlock.paddle._core.arguments import Name, ShapeLike
from oarlock.paddle._core.call import converted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import either, log_beta
from oarlock.paddle.distribution._noise import gammas, normals
from oarlock.paddle.distribution._parameters import beside, broadcast_parameters, positive
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.tensor._special import digamma
from oarlock.paddle.tensor.creation import ones_like, widest_float
from oarlock.paddle.tensor.math import log, log1p, sqrt, square


class StudentT(Distribution):
    """A normal distribution whose variance is uncertain, with `df` degrees of freedom."""

    def __init__(self, df: Any, loc: Any, scale: Any, name: Name = None) -> None:
        df, scale = positive("StudentT", "df", df), positive("StudentT", "scale", scale)
        self.df, self.loc, self.scale = broadcast_parameters(df, loc, scale)
        self.name = name or "StudentT"
        super().__init__(self.df._shape)

    @property
    def mean(self) -> Tensor:
        return either(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = square(self.scale) * self.df / either(self.df > 2, self.df - 2, 1)
        return either(self.df > 1, either(self.df > 2, finite, math.inf), math.nan)

    def sample(self, shape: ShapeLike = ()) -> Tensor:
        """As in Paddle, this too passes gradients."""
        size, half = self._extend_shape(shape), self.df / 2
        return self.loc + self.scale * normals(half, size) * sqrt(half) / sqrt(gammas(half, size))

    rsample = sample

    def log_prob(self, value: Any) -> Tensor:
        z = (beside(self.loc, value) - self.loc) / self.scale
        return (self.df + 1) / -2 * log1p(square(z) / self.df) - self._log_width()

    def entropy(self) -> Tensor:
        above = (self.df + 1) / 2
        return above * (digamma(above) - digamma(self.df / 2)) + self._log_width()

    def _log_width(self) -> Tensor:
        """Minus the logarithm of the density's peak."""
        half = converted(self.df, widest_float()) / 2  # the terms of `log_beta` cancel when it is large
        standard = log_beta(half, ones_like(half) / 2) + log(half * 2) / 2
        return converted(standard, self.df.dtype) + log(self.scale)
