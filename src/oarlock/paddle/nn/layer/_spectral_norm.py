"""Spectral normalisation of a weight (Miyato et al., 2018)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from oarlock.graph import sizes
from oarlock.paddle._core.arguments import integers, shape_of
from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.initializer import Normal
from oarlock.paddle.nn.layer.layers import Layer

__all__ = ["SpectralNorm"]


def power_iterated(
    weight: Tensor, u: Tensor, v: Tensor, dim: int, turns: int, unit: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """`weight` over an estimate of its greatest singular value, and the singular vectors, refined.

    `unit` scales a vector to length 1.
    """
    matrix = weight.moveaxis(dim, 0).reshape([weight._shape[dim], -1])
    fixed = matrix.detach()
    for _ in range(turns):
        v = unit(u @ fixed)
        u = unit(fixed @ v)
    return weight / (u @ matrix @ v), u, v


def spectrally_normalized(weight: Tensor, u: Tensor, v: Tensor, dim: int, turns: int, eps: float) -> Tensor:
    """As Paddle's operator has it, which adds `eps` to each norm and keeps no vectors."""
    return power_iterated(weight, u, v, dim, turns, lambda x: x / (x.norm() + eps))[0]


class SpectralNorm(Layer):
    """Divides a weight by its spectral norm. As in Paddle, every call starts from the same two vectors."""

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype=dtype)
        shape = self._weight_shape = list(integers("SpectralNorm", "weight_shape", weight_shape))
        if not -len(shape) <= dim < len(shape) or min(shape) < 1 or power_iters < 0:
            raise ValueError(
                f"SpectralNorm: cannot take {power_iters} turns along axis {dim} of shape {shape}"
            )
        self._dim, self._power_iters, self._eps = dim, power_iters, eps
        self.weight_u, self.weight_v = (
            self.create_parameter([size], None, dtype, default_initializer=Normal(0, 1))
            for size in (shape[dim], math.prod(shape) // shape[dim])
        )
        self.weight_u.stop_gradient = self.weight_v.stop_gradient = True

    def forward(self, x: Tensor) -> Tensor:
        if not sizes.shapes_agree(shape_of("SpectralNorm", x), self._weight_shape):
            raise ValueError(f"SpectralNorm: needs a weight of shape {self._weight_shape}, not {x.shape}")
        return spectrally_normalized(x, self.weight_u, self.weight_v, self._dim, self._power_iters, self._eps)
