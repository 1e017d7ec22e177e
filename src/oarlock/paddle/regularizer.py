"""Penalties on the size of parameters. An optimizer adds their gradients to those of the loss."""

__all__ = ["L1Decay", "L2Decay"]


class WeightDecayRegularizer:
    """The base of `L1Decay` and `L2Decay`."""

    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = float(coeff)

    def __str__(self) -> str:
        return f"{type(self).__name__}, coeff={self._coeff:f}"


class L1Decay(WeightDecayRegularizer):
    """Adds `coeff * sign(parameter)` to the gradient."""


class L2Decay(WeightDecayRegularizer):
    """Adds `coeff * parameter` to the gradient."""
