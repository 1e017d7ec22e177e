"""Filling a parameter with one value."""

from __future__ import annotations

from oarlock.graph import DType
from oarlock.ops import movement
from oarlock.paddle._core.call import Scalar, call
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.initializer._drawing import Shape
from oarlock.paddle.nn.initializer.initializer import Initializer


class Constant(Initializer):
    """One value throughout.

    Like any initialiser, it can be given to a layer, or called on a parameter to overwrite it.

    >>> linear = nn.Linear(1, 2, bias_attr=nn.initializer.Constant(0.5))
    >>> nn.initializer.Constant(2.0)(linear.weight)
    >>> linear.weight.tolist(), linear.bias.tolist()
    ([[2.0, 2.0]], [0.5, 0.5])
    """

    def __init__(self, value: float = 0.0) -> None:
        if value is None:
            raise ValueError("Constant: value must be a number, not None")
        self._value = value

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        return call(movement.expand, Scalar(self._value, dtype), shape=shape)
