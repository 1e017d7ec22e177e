"""The initialisers as functions that overwrite a tensor, under PyTorch's names."""

from __future__ import annotations

import numpy as np

from oarlock.paddle._core.arguments import shape_of
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.initializer import (
    Assign,
    Constant,
    Dirac,
    KaimingNormal,
    KaimingUniform,
    Normal,
    Orthogonal,
    TruncatedNormal,
    Uniform,
    XavierNormal,
    XavierUniform,
    calculate_gain,
)  # fmt: skip
from oarlock.paddle.nn.initializer._drawing import fans

__all__ = [
    "calculate_gain", "constant_", "dirac_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_",
    "ones_", "orthogonal_", "trunc_normal_", "uniform_", "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip


def _calculate_fan_in_and_fan_out(var: Tensor) -> tuple[int, int]:
    return fans(shape_of("_calculate_fan_in_and_fan_out", var))


def constant_(tensor: Tensor, val: float) -> None:
    """Fills with `val`."""
    Constant(val)(tensor)


def ones_(tensor: Tensor) -> None:
    """Fills with ones."""
    Constant(1)(tensor)


def zeros_(tensor: Tensor) -> None:
    """Fills with zeros."""
    Constant(0)(tensor)


def eye_(tensor: Tensor) -> None:
    """Gives a matrix ones on its diagonal, and zeros elsewhere."""
    Assign(np.eye(*shape_of("eye_", tensor, 2)))(tensor)


def dirac_(tensor: Tensor, groups: int = 1) -> None:
    """Applies `Dirac`."""
    Dirac(groups)(tensor)


def orthogonal_(tensor: Tensor, gain: float = 1) -> None:
    """Applies `Orthogonal`."""
    Orthogonal(gain)(tensor)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> None:
    """Draws uniformly from `a` to `b`."""
    Uniform(a, b)(tensor)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> None:
    """Draws from a normal distribution."""
    Normal(mean, std)(tensor)


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> None:
    """Draws from a normal distribution that is restricted to values from `a` to `b`."""
    TruncatedNormal(mean, std, a, b)(tensor)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    """Applies `XavierUniform`."""
    XavierUniform(fan_in, fan_out, gain)(tensor)


def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    """Applies `XavierNormal`."""
    XavierNormal(fan_in, fan_out, gain)(tensor)


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> None:
    """Applies `KaimingUniform`, with `a` as the negative slope."""
    KaimingUniform(None, a, nonlinearity, mode)(tensor)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> None:
    """Applies `KaimingNormal`, with `a` as the negative slope."""
    KaimingNormal(None, a, nonlinearity, mode)(tensor)
