"""Ways to fill a parameter. Pass one in a `ParamAttr`, or call it on an existing parameter."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.graph import DType, dtypes
from oarlock.ops import arithmetic, elementwise, movement, random
from oarlock.paddle._dispatch import Scalar, call
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.runtime import generator, state, views

__all__ = [
    "Assign", "Constant", "Initializer", "KaimingNormal", "KaimingUniform", "Normal", "TruncatedNormal",
    "Uniform", "XavierNormal", "XavierUniform", "calculate_gain", "set_global_initializer",
]  # fmt: skip

_Shape = tuple[int, ...]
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
        views.write(var, values, type(self).__name__)

    def _values(self, shape: _Shape, dtype: DType) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define forward")


def _stretched(x: Tensor, scale: float, shift: float) -> Tensor:
    return call(
        elementwise.add, call(elementwise.multiply, x, Scalar(scale, x.dtype)), Scalar(shift, x.dtype)
    )


def _uniform(shape: _Shape, dtype: DType, low: float, high: float) -> Tensor:
    unit = call(random.uniform, *generator.default.next_key(), shape=shape, dtype=dtypes.accumulator(dtype))
    return _stretched(unit, high - low, low)


def _normal(shape: _Shape, dtype: DType, mean: float, std: float) -> Tensor:
    unit = call(random.gaussian, *generator.default.next_key(), shape=shape, dtype=dtypes.accumulator(dtype))
    return _stretched(unit, std, mean)


def _inverse_erf(y: Tensor) -> Any:
    """Winitzki's estimate, and two steps of Newton's method."""
    tail = call(elementwise.log1p, -y * y)
    middle = tail / 2 + 2 / (math.pi * 0.147)
    squared = call(elementwise.sqrt, middle * middle - tail / 0.147) - middle
    x = call(elementwise.sign, y) * call(elementwise.sqrt, call(elementwise.abs_, squared))
    for _ in range(2):
        x = x - (call(elementwise.erf, x) - y) * call(elementwise.exp, x * x) * (math.sqrt(math.pi) / 2)
    return x


def _fans(shape: _Shape) -> tuple[int, int]:
    """Inputs and outputs for each unit. Matrices are `[in, out]`, but filters are `[out, in, ...]`."""
    if len(shape) < 3:
        return (shape[0], shape[-1]) if shape else (1, 1)
    return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])


class Constant(Initializer):
    """One value throughout."""

    def __init__(self, value: float = 0.0) -> None:
        if value is None:
            raise ValueError("Constant: value must be a number, not None")
        self._value = value

    def _values(self, shape: _Shape, dtype: DType) -> Tensor:
        return call(movement.expand, Scalar(self._value, dtype), shape=shape)


class Assign(Initializer):
    """The given array, list or tensor."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        if not isinstance(value, np.ndarray | list | tuple | Tensor):
            raise TypeError(f"Assign: value must be an array, a list or a Tensor, not {type(value).__name__}")
        array = value.numpy() if isinstance(value, Tensor) else np.array(value)
        self._value = dtypes.from_bits(array)

    def _values(self, shape: _Shape, dtype: DType) -> Tensor:
        if [n for n in self._value.shape if n != 1] != [n for n in shape if n != 1]:
            raise ValueError(f"Assign: values of shape {list(self._value.shape)} do not fit {list(shape)}")
        return tensor_from_array(self._value.reshape(shape))


class Uniform(Initializer):
    """Uniform between `low` and `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        if low > high:
            raise ValueError(f"Uniform: low {low} exceeds high {high}")
        self._low, self._high = low, high

    def _values(self, shape: _Shape, dtype: DType) -> Tensor:
        return _uniform(shape, dtype, self._low, self._high)


class Normal(Initializer):
    """Normally distributed."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std = mean, std

    def _values(self, shape: _Shape, dtype: DType) -> Tensor:
        return _normal(shape, dtype, self._mean, self._std)


class TruncatedNormal(Initializer):
    """Normal, restricted to values from `a` to `b`. The bounds are values, not counts of deviations."""

    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        if not (a < b and std > 0):
            raise ValueError(f"TruncatedNormal: needs a < b and std > 0, not a={a}, b={b} and std={std}")
        self._mean, self._std, self._a, self._b = mean, std, a, b

    def _values(self, shape: _Shape, dtype: DType) -> Tensor:
        return self._quantiles(_uniform(shape, dtypes.float64, 0, 1))

    def _quantiles(self, shares: Tensor) -> Tensor:
        scale = self._std * math.sqrt(2)
        low, high = (math.erf((bound - self._mean) / scale) * (1 - 1e-12) for bound in (self._a, self._b))
        values = _stretched(_inverse_erf(_stretched(shares, high - low, low)), scale, self._mean)
        return call(arithmetic.clip, values, Scalar(self._a, values.dtype), Scalar(self._b, values.dtype))


class _Xavier(Initializer):
    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        self._fan_in, self._fan_out, self._gain = fan_in, fan_out, gain

    def _deviation(self, shape: _Shape) -> float:
        own_in, own_out = _fans(shape)
        total = (own_in if self._fan_in is None else self._fan_in) + (
            own_out if self._fan_out is None else self._fan_out
        )
        return self._gain * math.sqrt(2 / (total or 1))


class _Kaiming(Initializer):
    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        if mode not in ("fan_in", "fan_out") or (mode == "fan_out" and fan_in is not None):
            raise ValueError(f"{type(self).__name__}: mode {mode!r} does not go with fan_in={fan_in}")
        self._fan_in, self._mode, self._gain = fan_in, mode, calculate_gain(nonlinearity, negative_slope)

    def _deviation(self, shape: _Shape) -> float:
        return self._gain / math.sqrt(self._fan_in or _fans(shape)[self._mode == "fan_out"] or 1)


def _centered_uniform(shape: _Shape, dtype: DType, deviation: float) -> Tensor:
    return _uniform(shape, dtype, -math.sqrt(3) * deviation, math.sqrt(3) * deviation)


class XavierNormal(_Xavier):
    """Normal, with variance `2 * gain**2 / (fan_in + fan_out)`."""

    def _values(self, shape: _Shape, dtype: DType) -> Tensor:
        return _normal(shape, dtype, 0, self._deviation(shape))


class XavierUniform(_Xavier):
    """Uniform, with variance `2 * gain**2 / (fan_in + fan_out)`."""

    def _values(self, shape: _Shape, dtype: DType) -> Tensor:
        return _centered_uniform(shape, dtype, self._deviation(shape))


class KaimingNormal(_Kaiming):
    """Normal, with variance `gain**2 / fan`."""

    def _values(self, shape: _Shape, dtype: DType) -> Tensor:
        return _normal(shape, dtype, 0, self._deviation(shape))


class KaimingUniform(_Kaiming):
    """Uniform, with variance `gain**2 / fan`."""

    def _values(self, shape: _Shape, dtype: DType) -> Tensor:
        return _centered_uniform(shape, dtype, self._deviation(shape))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps a signal's variance through that function. `param` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: there is no gain for {nonlinearity!r}")
    return _GAINS[nonlinearity]


_global: dict[str, Initializer | None] = {"weight": None, "bias": None}


def set_global_initializer(weight_init: Initializer | None, bias_init: Initializer | None = None) -> None:
    """Overrides the layers' own defaults, though not a `ParamAttr`. None restores them."""
    for given in weight_init, bias_init:
        if not isinstance(given, Initializer | None):
            raise TypeError(
                f"set_global_initializer: needs an Initializer or None, not {type(given).__name__}"
            )
    _global.update(weight=weight_init, bias=bias_init)
