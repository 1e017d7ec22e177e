"""The Laplace distribution."""

from __future__ import annotations

import math

from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import either
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._shifted import Shifted
from oarlock.paddle.tensor.creation import clone
from oarlock.paddle.tensor.math import abs, exp, log, square


@with_own_kl
class Laplace(Shifted):
    """The density falls as `exp(-|x - loc| / scale)`."""

    _ENTROPY = 1 + math.log(2)

    @property
    def mean(self) -> Tensor:
        return clone(self.loc)

    @property
    def variance(self) -> Tensor:
        return square(self.scale) * 2

    def kl_divergence(self, other: Laplace) -> Tensor:
        ratio, gap = self.scale / other.scale, abs(self.loc - other.loc)
        return ratio * exp(-gap / self.scale) + gap / other.scale - log(ratio) - 1

    def _log_density(self, z: Tensor) -> Tensor:
        return -abs(z) - math.log(2)

    def _share_below(self, z: Tensor) -> Tensor:
        tail = exp(either(z < 0, z, -z)) / 2  # `abs` would leave no slope at 0
        return either(z < 0, tail, 1 - tail)

    def _quantile(self, share: Tensor) -> Tensor:
        depth = log(either(share < 0.5, share, 1 - share) * 2)
        return either(share < 0.5, depth, -depth)
