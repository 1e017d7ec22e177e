"""The multivariate normal distribution."""

from __future__ import annotations

import math
from typing import Any

from oarlock.paddle import linalg
from oarlock.paddle._core.arguments import ShapeLike
from oarlock.paddle._core.call import converted, expanded
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import steps, sum_last
from oarlock.paddle.distribution._noise import normals
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import beside, joint_shape, parameters
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.tensor.math import log, square


@with_own_kl
class MultivariateNormal(Distribution):
    """Give one of the covariance, its inverse, and its lower Cholesky factor."""

    def __init__(
        self, loc: Any, covariance_matrix: Tensor | None = None, precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
    ) -> None:  # fmt: skip
        matrices = covariance_matrix, precision_matrix, scale_tril
        given = [matrix for matrix in matrices if matrix is not None]
        if len(given) != 1:
            raise ValueError(
                "MultivariateNormal: give one of covariance_matrix, precision_matrix and scale_tril"
            )
        (matrix,) = parameters(*given)
        loc = beside(matrix, loc)
        loc = loc if loc.ndim else loc[None]
        event = loc._shape[-1:]
        if matrix._shape[-2:] != event * 2:
            raise ValueError(
                f"MultivariateNormal: a matrix of shape {matrix.shape} does not suit loc's {loc.shape}"
            )
        batch = joint_shape(loc._shape[:-1], matrix._shape[:-2])
        self.loc, self.dtype = expanded(loc, batch + event), loc.dtype.name
        self.covariance_matrix, self.precision_matrix, self.scale_tril = (
            None if x is None else expanded(matrix, batch + event * 2) for x in matrices
        )
        if precision_matrix is not None:
            # Factored in reverse order, the precision is `upper @ upper.T`.
            upper = linalg.cholesky(matrix.flip([-2, -1])).flip([-2, -1])
            matrix = _inverse(upper.mT)
        self._factor: Tensor = matrix if covariance_matrix is None else linalg.cholesky(matrix)
        super().__init__(batch, event)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return expanded(sum_last(square(self._factor)), self.loc._shape)

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        return self.loc + (self._factor @ normals(self.loc, (*self._extend_shape(shape), 1)))[..., 0]

    def log_prob(self, value: Any) -> Tensor:
        return self._distance(beside(self.loc, value)) / -2 - self._log_width()

    def entropy(self) -> Tensor:
        return expanded(self._log_width() + self.event_shape[0] / 2, self.batch_shape)

    def kl_divergence(self, other: MultivariateNormal) -> Tensor:
        spread = sum_last(square(_inverse(other._factor) @ self._factor), 2)
        return (spread + other._distance(self.loc)) / 2 + other._log_width() - self.entropy()

    def _distance(self, value: Tensor) -> Tensor:
        """The squared Mahalanobis distance. One factor is inverted for all the values that share it."""
        return sum_last(square(_inverse(self._factor) @ (value - self.loc)[..., None]), 2)

    def _log_width(self) -> Tensor:
        """Minus the logarithm of the density's peak."""
        return sum_last(log(self._factor.diagonal(0, -2, -1)) + math.log(math.tau) / 2)


def _inverse(lower: Tensor) -> Tensor:
    size = lower._shape[-1]
    identity = converted(steps(lower, size, 1) == steps(lower, size), lower.dtype)
    inverse: Tensor = linalg.triangular_solve(lower, identity, upper=False)
    return inverse
