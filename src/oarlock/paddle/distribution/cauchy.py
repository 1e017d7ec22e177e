"""The Cauchy distribution."""

from __future__ import annotations

import math
from typing import Any

from oarlock.paddle._core.arguments import Name, ShapeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._own_kl import with_own_kl
from oarlock.paddle.distribution._shifted import Shifted
from oarlock.paddle.tensor.math import atan, log1p, square, tan


@with_own_kl
class Cauchy(Shifted):
    """The density falls as `1 / (1 + ((x - loc) / scale)**2)`."""

    _ENTROPY = math.log(4 * math.pi)

    def __init__(self, loc: Any, scale: Any, name: Name = None) -> None:
        super().__init__(loc, scale)
        self.name, self.dtype = name or "Cauchy", self.loc.dtype

    @property
    def mean(self) -> Tensor:
        raise ValueError("Cauchy: its tails are too heavy for a mean")

    @property
    def variance(self) -> Tensor:
        raise ValueError("Cauchy: its tails are too heavy for a variance")

    def sample(self, shape: ShapeLike = (), name: Name = None) -> Tensor:
        return super().sample(shape)

    def rsample(self, shape: ShapeLike = (), name: Name = None) -> Tensor:
        return super().rsample(shape)

    def kl_divergence(self, other: Cauchy) -> Tensor:
        apart = square(self.scale - other.scale) + square(self.loc - other.loc)
        return log1p(apart / (self.scale * other.scale * 4))

    def _log_density(self, z: Tensor) -> Tensor:
        return -log1p(square(z)) - math.log(math.pi)

    def _share_below(self, z: Tensor) -> Tensor:
        return atan(z) / math.pi + 0.5

    def _quantile(self, share: Tensor) -> Tensor:
        return tan((share - 0.5) * math.pi)
