"""The binomial distribution."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.paddle._core.arguments import ShapeLike
from oarlock.paddle._core.call import converted, expanded
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import either, log_choose, steps
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import beside, broadcast_parameters, inside_unit
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.tensor.creation import widest_float
from oarlock.paddle.tensor.math import exp, log, log1p, minimum
from oarlock.paddle.tensor.random import binomial


@with_own_kl
class Binomial(Distribution):
    """The successes in `total_count` tries, each with probability `probs`."""

    probs: Tensor  # type: ignore[assignment]

    def __init__(self, total_count: Any, probs: Any) -> None:
        self.total_count, self.probs = broadcast_parameters(total_count, probs)
        self.dtype, self._most = self.probs.dtype, total_count
        super().__init__(self.probs._shape)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: ShapeLike = ()) -> Tensor:
        probs = expanded(self.probs, self._extend_shape(shape))
        return converted(binomial(self.total_count, probs), self.dtype)

    def log_prob(self, value: Any) -> Tensor:
        return converted(self._log_mass(beside(self.probs, value)), self.dtype)

    def entropy(self) -> Tensor:
        return -self._expected(self._log_mass)

    def kl_divergence(self, other: Binomial) -> Tensor:
        return self._expected(lambda k: self._log_mass(k) - other._log_mass(k), len(other.batch_shape))

    def _log_mass(self, k: Tensor) -> Tensor:
        """In the widest dtype, since its terms cancel."""
        n, p, k = (converted(x, widest_float()) for x in (self.total_count, inside_unit(self.probs), k))
        return log_choose(n, k) + k * log(p) + (n - k) * log1p(-p)

    def _expected(self, function: Callable[[Tensor], Tensor], rank: int = 0) -> Tensor:
        """The mean of a function of the successes. The function's batch may have that `rank`."""
        most = self._most if isinstance(self._most, int) else int(self.total_count.max())
        n = converted(self.total_count.detach(), widest_float())
        every = steps(n, most + 1, max(rank, n.ndim))
        k = minimum(every, n)
        return converted(either(every <= n, exp(self._log_mass(k)) * function(k), 0).sum(0), self.dtype)
