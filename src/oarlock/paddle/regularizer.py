"""Penalties on the size of parameters. An optimizer adds their gradients to those of the loss."""

from __future__ import annotations

from oarlock.paddle._core.call import converted
from oarlock.paddle._tensor import Tensor

__all__ = ["L1Decay", "L2Decay"]


class WeightDecayRegularizer:
    """The base of `L1Decay` and `L2Decay`."""

    _power: int  # the penalty is `coeff * sum(abs(parameter) ** power) / power`

    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = float(coeff)

    def __call__(self, param: Tensor, grad: Tensor, block: None = None) -> Tensor:
        """The gradient with the penalty's added."""
        return grad + self._coeff * converted(param.sign() if self._power == 1 else param, grad.dtype)

    def __str__(self) -> str:
        return f"{type(self).__name__}, coeff={self._coeff:f}"


class L1Decay(WeightDecayRegularizer):
    """Adds `coeff * sign(parameter)` to the gradient."""

    _power = 1


class L2Decay(WeightDecayRegularizer):
    """Adds `coeff * parameter` to the gradient."""

    _power = 2
