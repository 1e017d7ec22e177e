"""The distribution of correlation matrices of Lewandowski, Kurowicka and Joe (2009)."""

from __future__ import annotations

import math
from typing import Any

from oarlock.paddle._core.arguments import ShapeLike, choice, integer
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import either, log_beta, steps, sum_last
from oarlock.paddle.distribution._noise import proportions
from oarlock.paddle.distribution._parameters import beside, parameters, positive
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor.creation import ones_like
from oarlock.paddle.tensor.math import log, sqrt


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices, whose density goes as `det**(concentration - 1)`.

    Both of the paper's methods of sampling give this one distribution, so one construction serves.
    """

    def __init__(self, dim: int = 2, concentration: Any = 1.0, sample_method: str = "onion") -> None:
        if integer("LKJCholesky", "dim", dim) < 2:
            raise ValueError(f"LKJCholesky: dim must be at least 2, not {dim}")
        concentration = positive("LKJCholesky", "concentration", concentration)
        choice("LKJCholesky", "sample_method", sample_method, ("onion", "cvine"))
        (self.concentration,) = parameters(concentration)
        self.dim, self.sample_method, self.dtype = dim, sample_method, self.concentration.dtype.name
        super().__init__(self.concentration._shape, (dim, dim))

    def sample(self, sample_shape: ShapeLike = ()) -> Tensor:
        # Along a row, each partial correlation takes its part of the length that is left.
        size = self._extend_shape(sample_shape)
        shapes = self._column_shapes().detach()[..., None, :, None]
        pairs = proportions(shapes, (*size[:-1], self.dim - 1, 2))
        rows, columns = steps(shapes, self.dim, 1), steps(shapes, self.dim)
        one = ones_like(pairs[..., :1, 0])
        partial = concat([pairs[..., 0] - pairs[..., 1], one], -1)
        left = concat([one, sqrt(pairs.prod(-1) * 4).cumprod(-1)], -1)
        return either(columns > rows, 0, either(columns == rows, 1, partial) * left)

    def log_prob(self, value: Any) -> Tensor:
        shapes = self._column_shapes()
        diagonal = beside(shapes, value).diagonal(0, -2, -1)[..., 1:]
        volumes = (shapes * 2 - 1) * math.log(2) + log_beta(shapes, shapes)
        below_diagonal = self.dim - 1 - steps(shapes, self.dim - 1)
        return sum_last((shapes - 1) * 2 * log(diagonal) - below_diagonal * volumes)

    def _column_shapes(self) -> Tensor:
        """The shape of the symmetric beta distribution of each column's partial correlations."""
        return self.concentration[..., None] + (self.dim - 2 - steps(self.concentration, self.dim - 1)) / 2
