"""The categorical distribution."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import Name, ShapeLike, integers
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import either, sum_last
from oarlock.paddle.distribution._noise import categories
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import parameters
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.nn.functional.activation import log_softmax, softmax
from oarlock.paddle.tensor._gathering import index_select, take_along_axis
from oarlock.paddle.tensor.math import log


@with_own_kl
class Categorical(Distribution):
    """A position in the last axis of `logits`.

    As in Paddle, `logits` has two meanings. Sampling, entropy and divergence take its softmax, but `probs`
    and `log_prob` divide it by its sum.
    """

    def __init__(self, logits: Any, name: Name = None) -> None:
        (self.logits,) = parameters(logits, typed_arrays=True)
        if not self.logits.ndim:
            raise ValueError("Categorical: logits needs an axis")
        self.name, self.dtype = name or "Categorical", self.logits.dtype.name
        super().__init__(self.logits._shape[:-1])

    def sample(self, shape: ShapeLike = ()) -> Tensor:
        return categories(softmax(self.logits.detach()), integers("sample", "shape", shape))

    def prob(self, value: Tensor) -> Tensor:
        """With a batch, a vector of positions applies to every row. Otherwise `value` has a row for each."""
        weights: Tensor = self.logits / self.logits.sum(-1, keepdim=True)
        if weights.ndim == 1:
            return weights[value]
        return index_select(weights, value, -1) if value.ndim == 1 else take_along_axis(weights, value, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        return log(self.prob(value))

    def entropy(self) -> Tensor:
        return -self._expected(log_softmax(self.logits))

    def kl_divergence(self, other: Categorical) -> Tensor:
        """As in Paddle, the result keeps a last axis of size 1."""
        return self._expected(log_softmax(self.logits) - log_softmax(other.logits))[..., None]

    def _expected(self, values: Tensor) -> Tensor:
        weights = softmax(self.logits)
        return sum_last(weights * either(weights == 0, 0, values))
