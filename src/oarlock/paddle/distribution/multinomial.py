"""The multinomial distribution."""

from __future__ import annotations

import math
from typing import Any

from oarlock.paddle._core.arguments import ShapeLike, integer, integers
from oarlock.paddle._core.call import converted, expanded
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import sum_last, xlogy
from oarlock.paddle.distribution._noise import categories
from oarlock.paddle.distribution._parameters import beside, parameters, positive
from oarlock.paddle.distribution.binomial import Binomial
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.tensor._gathering import put_along_axis
from oarlock.paddle.tensor._special import lgamma
from oarlock.paddle.tensor.creation import widest_float, zeros_like


class Multinomial(Distribution):
    """How often each category comes up in `total_count` draws. `probs` is divided by its sum."""

    probs: Tensor  # type: ignore[assignment]

    def __init__(self, total_count: int, probs: Any) -> None:
        self.total_count: int = integer("Multinomial", "total_count", total_count)
        positive("Multinomial", "total_count", self.total_count)
        (weights,) = parameters(probs)
        if not weights.ndim:
            raise ValueError("Multinomial: probs needs an axis")
        self.probs = weights / weights.sum(-1, keepdim=True)
        super().__init__(weights._shape[:-1], weights._shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self.probs * self.total_count

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: ShapeLike = ()) -> Tensor:
        drawn = categories(self.probs, (self.total_count, *integers("sample", "shape", shape)))
        blank = expanded(zeros_like(self.probs), self._extend_shape(shape))
        return put_along_axis(blank, drawn.moveaxis(0, -1), 1, -1, "add", broadcast=False)

    def log_prob(self, value: Any) -> Tensor:
        counts = beside(self.probs, value)
        return lgamma(sum_last(counts) + 1) + sum_last(xlogy(counts, self.probs) - lgamma(counts + 1))

    def entropy(self) -> Tensor:
        n, probs = self.total_count, converted(self.probs, widest_float())  # the terms cancel
        repeats = Binomial(n, probs)._expected(lambda k: lgamma(k + 1))
        return converted(sum_last(repeats - xlogy(probs, probs) * n) - math.lgamma(n + 1), self.probs.dtype)
