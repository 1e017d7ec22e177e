"""Activation functions. At a kink, the branch that `where` takes is the one whose slope Paddle uses."""

from __future__ import annotations

import math

from oarlock.graph import Value, sizes
from oarlock.graph.dtypes import FLOATS, REALS
from oarlock.ops.define import composite, require, require_axes
from oarlock.ops.elementwise import abs_, erf, exp, expm1, log1p, maximum, minimum, tanh, to, where, widened
from oarlock.ops.movement import along, narrow, reshape


@composite(REALS)
def relu(x: Value) -> Value:
    """`maximum(x, 0)`."""
    return maximum(x, 0)


@composite(FLOATS)
def relu6(x: Value) -> Value:
    """`x`, clipped to [0, 6]."""
    return minimum(maximum(x, 0), 6)


@composite(FLOATS)
def sigmoid(x: Value) -> Value:
    """`1 / (1 + exp(-x))`."""
    return to(1 / (1 + exp(-widened(x))), x.dtype)


relu.grad = lambda g, out, x: where(out > 0, g, 0)
relu6.grad = lambda g, out, x: where((out > 0) & (out < 6), g, 0)
sigmoid.grad = lambda g, out, x: g * out * (1 - out)


@composite(FLOATS)
def gelu(x: Value, *, approximate: bool) -> Value:
    """`x` times the normal distribution's cumulative function, or with `approximate` its `tanh` form."""
    wide = widened(x)
    if approximate:
        step = tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide))
    else:
        step = erf(wide * math.sqrt(0.5))
    return to(0.5 * wide * (1 + step), x.dtype)


@composite(FLOATS)
def leaky_relu(x: Value, *, negative_slope: float) -> Value:
    """`x * negative_slope` below 0, and otherwise `x`."""
    return where(x < 0, x * negative_slope, x)


@composite(FLOATS)
def prelu(x: Value, weight: Value, *, axis: int) -> Value:
    """`weight` holds one slope, or a slope for each channel along `axis`."""
    if sizes.surely_equal(weight.type.size, 1):
        return where(x > 0, x, x * reshape(weight, shape=()))
    require_axes([axis], x.ndim)
    require(sizes.shapes_agree(weight.shape, [x.shape[axis]]), "needs one weight, or one for each channel")
    return where(x > 0, x, x * along(weight, axis, x.ndim))


def _exponential_unit(x: Value, alpha: float, rate: float = 1.0) -> Value:
    wide = widened(x)
    # The branch that is not taken must not overflow, or its gradient would be NaN.
    return where(wide > 0, wide, alpha * expm1(where(wide > 0, 0, wide) * rate))


@composite(FLOATS)
def elu(x: Value, *, alpha: float) -> Value:
    """`x` above 0, and otherwise `alpha * expm1(x)`."""
    return to(_exponential_unit(x, alpha), x.dtype)


@composite(FLOATS)
def selu(x: Value, *, scale: float, alpha: float) -> Value:
    """`scale * elu(x, alpha)`."""
    return to(scale * _exponential_unit(x, alpha), x.dtype)


@composite(FLOATS)
def celu(x: Value, *, alpha: float) -> Value:
    """`x` above 0, and otherwise `alpha * expm1(x / alpha)`."""
    return to(_exponential_unit(x, alpha, 1 / alpha), x.dtype)


@composite(FLOATS)
def silu(x: Value) -> Value:
    """`x * sigmoid(x)`."""
    return to(widened(x) * sigmoid(widened(x)), x.dtype)


@composite(FLOATS)
def log_sigmoid(x: Value) -> Value:
    """`log(sigmoid(x))`, without overflow."""
    wide = widened(x)
    return to(minimum(wide, 0) - log1p(exp(-abs_(wide))), x.dtype)


log_sigmoid.grad = lambda g, out, x: g * sigmoid(-x)


@composite(FLOATS)
def softplus(x: Value, *, beta: float, threshold: float) -> Value:
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above `threshold`."""
    wide = widened(x)  # subtracting from 0 gives no negative zero, as a negation would
    return to(where(wide * beta > threshold, wide, (0 - log_sigmoid(wide * -beta)) / beta), x.dtype)


@composite(FLOATS)
def mish(x: Value) -> Value:
    """`x * tanh(log(1 + exp(x)))`."""
    wide = widened(x)
    return to(wide * tanh(0 - log_sigmoid(-wide)), x.dtype)


@composite(FLOATS)
def softsign(x: Value) -> Value:
    """`x / (1 + abs(x))`."""
    return to(widened(x) / (1 + abs_(widened(x))), x.dtype)


@composite(FLOATS)
def hardtanh(x: Value, *, low: float, high: float) -> Value:
    """`x`, clipped to [`low`, `high`]."""
    return where(x <= low, low, minimum(x, high))


hardtanh.grad = lambda g, out, x, *, low, high: where((x <= low) | (x >= high), 0, g)


@composite(FLOATS)
def hardsigmoid(x: Value, *, slope: float, offset: float) -> Value:
    """`x * slope + offset`, clipped to [0, 1]."""
    return to(hardtanh(widened(x) * slope + offset, low=0.0, high=1.0), x.dtype)


@composite(FLOATS)
def hardswish(x: Value) -> Value:
    """`x * relu6(x + 3) / 6`."""
    wide = widened(x)
    return to(wide * (hardtanh(wide + 3, low=0.0, high=6.0) * (1 / 6)), x.dtype)


@composite(FLOATS)
def softshrink(x: Value, *, threshold: float) -> Value:
    """`x`, moved towards 0 by `threshold`, and no further."""
    return where(abs_(x) <= threshold, 0, where(x > 0, x - threshold, x + threshold))


@composite(FLOATS)
def hardshrink(x: Value, *, threshold: float) -> Value:
    """0 where `abs(x) < threshold`, and otherwise `x`."""
    return where(abs_(x) < threshold, 0, x)


@composite(FLOATS)
def tanhshrink(x: Value) -> Value:
    """`x - tanh(x)`."""
    return to(widened(x) - tanh(widened(x)), x.dtype)


@composite(FLOATS)
def thresholded_relu(x: Value, *, threshold: float, value: float) -> Value:
    """`value` where `x <= threshold`, and otherwise `x`."""
    return where(x <= threshold, value, x)


@composite(FLOATS)
def glu(x: Value, *, axis: int) -> Value:
    """The first half of `axis`, times the sigmoid of the second."""
    require_axes([axis], x.ndim)
    require(sizes.maybe_equal(x.shape[axis] % 2, 0), f"axis {axis} does not split into halves")
    half = x.shape[axis] // 2
    return narrow(x, axis, 0, half) * sigmoid(narrow(x, axis, half, half))
