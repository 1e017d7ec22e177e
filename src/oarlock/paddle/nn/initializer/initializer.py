"""The base of the initialisers, and their gains."""

from __future__ import annotations

import math

from oarlock.graph import DType
from oarlock.ops import elementwise
from oarlock.paddle._core.call import call
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.initializer._drawing import Shape
from oarlock.paddle.nn.initializer._first_values import initialize
from oarlock.runtime.tensor import views

__all__ = ["Initializer", "calculate_gain"]
_GAINS = {"sigmoid": 1.0, "linear": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75} | {
    f"conv{rank}d{suffix}": 1.0 for rank in (1, 2, 3) for suffix in ("", "_transpose")
}


class Initializer:
    """The base of the initialisers."""

    def __call__(self, param: Tensor, block: None = None) -> None:
        """Overwrites `param`."""
        initialize(lambda x: self.forward(x, block), param)

    def forward(self, var: Tensor, block: None = None) -> None:
        values = self._values(var._shape, var.dtype)
        if values.dtype is not var.dtype:
            values = call(elementwise.cast, values, dtype=var.dtype)
        if values._type is var._type:
            views.write(var, values, type(self).__name__)
        else:
            views.become(var, values)

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define forward")


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps a signal's variance through that function. `param` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: there is no gain for {nonlinearity!r}")
    return _GAINS[nonlinearity]
