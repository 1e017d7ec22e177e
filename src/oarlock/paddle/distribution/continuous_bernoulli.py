"""The continuous Bernoulli distribution (Loaiza-Ganem and Cunningham, 2019)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.paddle._core.arguments import ShapeLike
from oarlock.paddle._core.call import converted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import either
from oarlock.paddle.distribution._noise import shares
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._parameters import beside, inside_unit, parameters
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.tensor._special import logit
from oarlock.paddle.tensor.creation import widest_float, zeros_like
from oarlock.paddle.tensor.math import clip, expm1, log, log1p


@with_own_kl
class ContinuousBernoulli(Distribution):
    """On [0, 1], the density goes as `probs**x * (1 - probs)**(1 - x)`, that is, as `exp(t * x)`.

    Every formula is 0 / 0 at `t = 0`, so power series in `t` serve for `probs` between the `lims`.
    """

    probs: Tensor  # type: ignore[assignment]

    def __init__(self, probs: Any, lims: Sequence[float] = (0.499, 0.501)) -> None:
        self.probs = inside_unit(*parameters([probs] if isinstance(probs, int | float) else probs))
        self.dtype, self.lims = self.probs.dtype, beside(self.probs, lims)
        super().__init__(self.probs._shape)

    @property
    def mean(self) -> Tensor:
        return self._of_logit(lambda t: -1 / expm1(-t) - 1 / t, 1 / 2, 1 / 12, 0, -1 / 720, 0, 1 / 30240)

    @property
    def variance(self) -> Tensor:
        return self._of_logit(lambda t: t**-2 + 1 / (expm1(t) * expm1(-t)), 1 / 12, 0, -1 / 240, 0, 1 / 6048)

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        return self.icdf(shares(self.probs, self._extend_shape(shape)))

    def log_prob(self, value: Any) -> Tensor:
        log_normalizer = self._of_logit(lambda t: log(expm1(t) / t), 0, 1 / 2, 1 / 24, 0, -1 / 2880)
        return logit(self.probs) * beside(self.probs, value) - log_normalizer

    def cdf(self, value: Any) -> Tensor:
        """The probability of at most `value`."""
        x = clip(beside(self.probs, value), 0, 1)
        bend = x * (x - 1) / 2
        return self._of_logit(lambda t: expm1(t * x) / expm1(t), x, bend, bend * (2 * x - 1) / 6)

    def icdf(self, value: Any) -> Tensor:
        """The inverse of `cdf`."""
        u = beside(self.probs, value)
        bend = u * (1 - u) / 2
        return self._of_logit(lambda t: log1p(expm1(t) * u) / t, u, bend, bend * (1 - 2 * u) / 3)

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def kl_divergence(self, other: ContinuousBernoulli) -> Tensor:
        return self.log_prob(self.mean) - other.log_prob(self.mean)

    def _of_logit(self, formula: Callable[[Tensor], Tensor], *series: Any) -> Tensor:
        """`formula(t)`, or between the `lims` the polynomial with those coefficients, lowest power first."""
        t = logit(converted(self.probs, widest_float()))
        near = (self.lims[0] < self.probs) & (self.probs <= self.lims[1])
        polynomial = zeros_like(t)
        for coefficient in reversed(series):
            polynomial = polynomial * t + coefficient
        return converted(either(near, polynomial, formula(either(near, 1, t))), self.dtype)
