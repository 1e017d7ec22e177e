"""The circular and hyperbolic functions that are formulas in the primitives.

Each formula keeps its relative accuracy near zero and overflows no sooner than its result. Their branches
would spoil a derived gradient, so the gradients are written out.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable

import numpy as np

from oarlock.graph import OPS, Array, Composite, TensorType, Value
from oarlock.graph.dtypes import COMPLEX, FLOATS
from oarlock.ops.define import common_dtype, composite, primitive
from oarlock.ops.elementwise import (
    INEXACT,
    abs_,
    atan,
    cos,
    equal,
    exp,
    expm1,
    log,
    log1p,
    sign,
    sin,
    sqrt,
    to,
    where,
    widened,
)

_HUGE = 2.0**28  # beside its square, 1 is lost even in float64


def _numpys(x: Array, *, function: str) -> Array:
    """NumPy 1 has `asin` only as `arcsin`."""
    result: Array = getattr(np, re.sub("^a", "arc", function))(x)
    return result


@primitive(_numpys, COMPLEX, host=True)
def complex_function(x: TensorType, *, function: str) -> TensorType:
    """One of this file's functions, by name. No real formula keeps to the right side of its branch cuts."""
    return x


def _also_complex(formula: Callable[[Value], Value]) -> Composite:
    @functools.wraps(formula)
    def body(x: Value) -> Value:
        return complex_function(x, function=formula.__name__) if x.dtype in COMPLEX else formula(x)

    return composite(INEXACT)(body)


def _other_leg(x: Value) -> Value:
    return sqrt((1 - x) * (1 + x))


@_also_complex
def tan(x: Value) -> Value:
    """The tangent."""
    return to(sin(widened(x)) / cos(widened(x)), x.dtype)


@_also_complex
def asin(x: Value) -> Value:
    """The inverse sine."""
    return to(atan(widened(x) / _other_leg(widened(x))), x.dtype)


@_also_complex
def acos(x: Value) -> Value:
    """The inverse cosine."""
    wide = widened(x)
    return to(2 * atan(sqrt((1 - wide) / (1 + wide))), x.dtype)


def _has_minus(x: Value) -> Value:
    return (x < 0) | (1 / x < 0)  # the reciprocal shows the sign of a zero


@composite(FLOATS)
def atan2(y: Value, x: Value) -> Value:
    """The angle of the point `(x, y)`, from -pi to pi."""
    dtype = common_dtype(y, x)
    y, x = widened(y), widened(x)
    rise, run = abs_(y), abs_(x)
    angle = atan(where(equal(rise, run), sign(rise), rise / run))  # two zeros or infinities have no quotient
    angle = where(_has_minus(x), math.pi - angle, angle)
    return to(where(_has_minus(y), -angle, angle), dtype)


@atan2.gradient
def _atan2_grad(g: Value, out: Value, y: Value, x: Value) -> tuple[Value, Value]:
    y, x = widened(y), widened(x)
    share = widened(g) / (x * x + y * y)
    return share * x, -share * y


@_also_complex
def cosh(x: Value) -> Value:
    """The hyperbolic cosine."""
    root = exp(abs_(widened(x)) * 0.5)
    return to(0.5 * root * root + 0.5 / (root * root), x.dtype)


@_also_complex
def sinh(x: Value) -> Value:
    """The hyperbolic sine."""
    wide = widened(x)
    return to(where(abs_(wide) < 20, 0.5 * (expm1(wide) - expm1(-wide)), sign(wide) * cosh(wide)), x.dtype)


@_also_complex
def asinh(x: Value) -> Value:
    """The inverse hyperbolic sine."""
    size = abs_(widened(x))
    near = log1p(size + size * size / (1 + sqrt(1 + size * size)))
    result = to(where(size > _HUGE, log(size) + math.log(2), near), x.dtype)
    return where(_has_minus(widened(x)), -result, result)


@_also_complex
def acosh(x: Value) -> Value:
    """The inverse hyperbolic cosine."""
    wide = widened(x)
    near = log1p((wide - 1) + sqrt(wide - 1) * sqrt(wide + 1))
    return to(where(wide > _HUGE, log(wide) + math.log(2), near), x.dtype)


@_also_complex
def atanh(x: Value) -> Value:
    """The inverse hyperbolic tangent."""
    return to(0.5 * (log1p(widened(x)) - log1p(-widened(x))), x.dtype)


complex_function.grad = lambda g, out, x, function: OPS[function].grad(g, out, x)  # type: ignore[misc]
tan.grad = lambda g, out, x: g * (1 + out * out)
asin.grad = lambda g, out, x: g / _other_leg(x)
acos.grad = lambda g, out, x: -g / _other_leg(x)
cosh.grad = lambda g, out, x: g * sinh(x)
sinh.grad = lambda g, out, x: g * cosh(x)
asinh.grad = lambda g, out, x: widened(g) / sqrt(1 + widened(x) * widened(x))
acosh.grad = lambda g, out, x: g / (sqrt(x - 1) * sqrt(x + 1))
atanh.grad = lambda g, out, x: g / ((1 - x) * (1 + x))
