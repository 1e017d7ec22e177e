"""The Gumbel distribution."""

from __future__ import annotations

import math

import numpy as np

from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._shifted import Shifted
from oarlock.paddle.tensor.math import exp, log, square


class Gumbel(Shifted):
    """The limit of the greatest of many draws."""

    _ENTROPY = 1 + np.euler_gamma

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Tensor:
        return square(self.scale * math.pi) / 6

    def _log_density(self, z: Tensor) -> Tensor:
        return -z - exp(-z)

    def _share_below(self, z: Tensor) -> Tensor:
        return exp(-exp(-z))

    def _quantile(self, share: Tensor) -> Tensor:
        return -log(-log(share))
