"""The base of the initialisers, and what they share."""

from __future__ import annotations

import math

from oarlock.graph import DType, dtypes
from oarlock.ops import elementwise, random
from oarlock.paddle._dispatch import Scalar, call
from oarlock.paddle._tensor import Tensor
from oarlock.runtime import generator, state, views

Shape = tuple[int, ...]
_GAINS = {"sigmoid": 1.0, "linear": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75} | {
    f"conv{rank}d{suffix}": 1.0 for rank in (1, 2, 3) for suffix in ("", "_transpose")
}


class Initializer:
    """The base of the initialisers."""

    def __call__(self, param: Tensor, block: None = None) -> None:
        """Overwrites `param`."""
        with state.set_aside(), state.grad_mode(False):
            self.forward(param, block)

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


def stretched(x: Tensor, scale: float, shift: float) -> Tensor:
    return call(
        elementwise.add, call(elementwise.multiply, x, Scalar(scale, x.dtype)), Scalar(shift, x.dtype)
    )


def drawn_uniform(shape: Shape, dtype: DType, low: float, high: float) -> Tensor:
    unit = call(random.uniform, *generator.default.next_key(), shape=shape, dtype=dtypes.accumulator(dtype))
    return stretched(unit, high - low, low)


def drawn_normal(shape: Shape, dtype: DType, mean: float, std: float) -> Tensor:
    unit = call(random.gaussian, *generator.default.next_key(), shape=shape, dtype=dtypes.accumulator(dtype))
    return stretched(unit, std, mean)


def centered_uniform(shape: Shape, dtype: DType, deviation: float) -> Tensor:
    return drawn_uniform(shape, dtype, -math.sqrt(3) * deviation, math.sqrt(3) * deviation)


def fans(shape: Shape) -> tuple[int, int]:
    """Inputs and outputs for each unit. Matrices are `[in, out]`, but filters are `[out, in, ...]`."""
    if len(shape) < 3:
        return (shape[0], shape[-1]) if shape else (1, 1)
    return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps a signal's variance through that function. `param` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: there is no gain for {nonlinearity!r}")
    return _GAINS[nonlinearity]
