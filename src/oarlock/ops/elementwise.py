"""Elementwise primitives. Operands broadcast and must share a dtype: promotion belongs to the public API."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.graph import OPS, Array, DType, Primitive, TensorType, Value
from oarlock.graph.dtypes import (
    ALL,
    BITS,
    COMPLEX,
    FLOAT8,
    FLOATS,
    INTEGERS,
    NUMBERS,
    ORDERED,
    REALS,
    STORED,
    accumulator,
    bool_,
    complex_of,
    find,
    float32,
    float64,
    real_of,
)
from oarlock.ops.creation import saturated
from oarlock.ops.define import broadcast, common_dtype, primitive

Rule = Callable[..., Any]

INEXACT = (*FLOATS, *COMPLEX)
ELEMENTWISE: set[Primitive] = set()


def _define(name: str, rule: Rule, reference: Rule, dtypes: Sequence[DType], grad: Rule | None) -> Primitive:
    op = Primitive(name, rule, reference, dtypes)
    op.grad = grad
    op.register()
    ELEMENTWISE.add(op)
    return op


def _unary(name: str, dtypes: Sequence[DType], reference: Rule, grad: Rule | None = None) -> Primitive:
    return _define(name, lambda x: x, reference, dtypes, grad)


def _binary(
    name: str, dtypes: Sequence[DType], reference: Rule, grad: Rule | None = None, result: DType | None = None
) -> Primitive:
    def rule(x: TensorType, y: TensorType) -> TensorType:
        dtype = common_dtype(x, y)
        return TensorType(result or dtype, broadcast(x.shape, y.shape))

    return _define(name, rule, reference, dtypes, grad)


def _real_type(x: TensorType) -> TensorType:
    return TensorType(real_of(x.dtype), x.shape)


def _abs_grad(g: Value, out: Value, x: Value) -> Value:
    return x * to(g / where(equal(out, 0), 1, out), x.dtype) if x.dtype in COMPLEX else g * sign(x)


def _erf(x: Array) -> Any:
    from scipy.special import erf

    return erf(x)


def _power(x: Array, y: Array) -> Any:
    if x.dtype.kind not in "iu":
        return np.power(x, y)
    # A negative power truncates to zero, except for the bases 1 and -1.
    return np.where(y >= 0, np.power(x, np.maximum(y, 0)), np.where(np.abs(x) == 1, np.power(x, y & 1), 0))


def _power_grad(g: Value, out: Value, x: Value, y: Value) -> tuple[Value, Value]:
    by_base = where(equal(y, 0), 0, y * pow_(x, y - 1))
    return g * by_base, g * out * log(where(equal(x, 0), 1, x))


def _extremum_grad(g: Value, out: Value, x: Value, y: Value) -> tuple[Value, Value]:
    share = where(equal(x, y), g * 0.5, g)
    return where(equal(x, out), share, 0), where(equal(y, out), share, 0)


def _flat(g: Value, out: Value, *operands: Value) -> tuple[Value, ...]:
    return tuple(OPS["expand"](OPS["constant"](value=0, dtype=x.dtype), shape=x.shape) for x in operands)


def _shift_right_logical(x: Array, y: Array) -> Any:
    unsigned = np.dtype(f"u{x.itemsize}")
    return np.right_shift(x.astype(unsigned), y.astype(unsigned)).astype(x.dtype)


neg = _unary("neg", NUMBERS, np.negative, lambda g, out, x: -g)
abs_ = _define("abs", _real_type, np.abs, NUMBERS, _abs_grad)
abs_.holomorphic = False
sign: Primitive = _unary("sign", REALS, np.sign, _flat)
floor = _unary("floor", FLOATS, np.floor, _flat)
ceil = _unary("ceil", FLOATS, np.ceil, _flat)
round_ = _unary("round", FLOATS, np.rint, _flat)
trunc = _unary("trunc", FLOATS, np.trunc, _flat)
sqrt = _unary("sqrt", INEXACT, np.sqrt, lambda g, out, x: g * 0.5 / out)
exp = _unary("exp", INEXACT, np.exp, lambda g, out, x: g * out)
expm1 = _unary("expm1", INEXACT, np.expm1, lambda g, out, x: g * (out + 1))
log = _unary("log", INEXACT, np.log, lambda g, out, x: g / x)
log1p = _unary("log1p", INEXACT, np.log1p, lambda g, out, x: g / (1 + x))
sin = _unary("sin", INEXACT, np.sin, lambda g, out, x: g * cos(x))
cos: Primitive = _unary("cos", INEXACT, np.cos, lambda g, out, x: -g * sin(x))
atan = _unary("atan", INEXACT, np.arctan, lambda g, out, x: g / (1 + x * x))
tanh = _unary("tanh", INEXACT, np.tanh, lambda g, out, x: g * (1 - out * out))
erf = _unary("erf", FLOATS, _erf, lambda g, out, x: g * (2 / math.sqrt(math.pi)) * exp(-x * x))
bitwise_not = _unary("bitwise_not", BITS, np.invert)

add = _binary("add", ALL, np.add, lambda g, out, x, y: (g, g))
subtract = _binary("subtract", NUMBERS, np.subtract, lambda g, out, x, y: (g, -g))
multiply = _binary("multiply", ALL, np.multiply, lambda g, out, x, y: (g * y, g * x))
divide = _binary("divide", INEXACT, np.divide, lambda g, out, x, y: (g / y, -g * out / y))
# An integer division by zero gives 0 here; the public API checks the divisor first.
floor_divide = _binary("floor_divide", REALS, np.floor_divide, _flat)
remainder = _binary("remainder", REALS, np.remainder, lambda g, out, x, y: (g, -g * floor_divide(x, y)))
pow_ = _binary("pow", NUMBERS, _power, _power_grad)
maximum = _binary("maximum", ORDERED, np.maximum, _extremum_grad)
minimum = _binary("minimum", ORDERED, np.minimum, _extremum_grad)
bitwise_and = _binary("bitwise_and", BITS, np.bitwise_and)
bitwise_or = _binary("bitwise_or", BITS, np.bitwise_or)
bitwise_xor = _binary("bitwise_xor", BITS, np.bitwise_xor)
bitwise_left_shift = _binary("bitwise_left_shift", INTEGERS, np.left_shift)
bitwise_right_shift = _binary("bitwise_right_shift", INTEGERS, np.right_shift)
logical_right_shift = _binary("logical_right_shift", INTEGERS, _shift_right_logical)
equal = _binary("equal", ALL, np.equal, result=bool_)
# Complex numbers are ordered by their real parts, and then by their imaginary ones.
less_than = _binary("less_than", ALL, np.less, result=bool_)
less_equal = _binary("less_equal", ALL, np.less_equal, result=bool_)


@primitive(np.where, [bool_])
def where(condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
    """`x` where `condition` holds, and otherwise `y`."""
    return TensorType(common_dtype(x, y), broadcast(condition.shape, x.shape, y.shape))


def _cast(x: Array, *, dtype: DType) -> Array:
    if (source := find(x.dtype)) in FLOAT8:
        if source is dtype:
            return x.copy()
        x = x.astype(np.float32)
    if dtype is bool_:
        return np.asarray(x != 0)
    if x.dtype.kind == "c" and dtype.kind != "complex":
        x = x.real
    if x.dtype.kind == "f" and dtype.kind == "int":
        # C leaves this open. Here it truncates, saturates at int64's range, takes NaN to 0, then wraps.
        inside = np.where(np.abs(x) < 2.0**63, x, 0).astype(np.int64)
        x = np.where(x >= 2.0**63, 2**63 - 1, np.where(x <= -(2.0**63), -(2**63), inside))
    return saturated(x, dtype) if dtype in FLOAT8 else x.astype(accumulator(dtype).numpy)


@primitive(_cast, STORED)
def cast(x: TensorType, *, dtype: DType) -> TensorType:
    """`x` in `dtype`. To an integer, a float is truncated, saturated at 64 bits and wrapped; NaN is 0."""
    return TensorType(dtype, x.shape)


where.grad = lambda g, out, condition, x, y: (None, where(condition, g, 0), where(condition, 0, g))
cast.grad = lambda g, out, x, dtype: cast(g, dtype=x.dtype)

detach = _unary("detach", STORED, lambda x: x, lambda g, out, x: None)


def _complex(x: Array, y: Array) -> Array:
    """Without arithmetic, which would turn an infinite part into NaN."""
    return np.stack(np.broadcast_arrays(x, y), -1).copy().view(np.promote_types(x.dtype, "c8"))[..., 0]


@primitive(_complex, (float32, float64))
def complex_(real: TensorType, imag: TensorType) -> TensorType:
    """`real + imag * 1j`."""
    return TensorType(complex_of(common_dtype(real, imag)), broadcast(real.shape, imag.shape))


# There is no operator `real`, since a cast takes the real part.
complex_.grad = lambda g, out, x, y: (real(g), imag(g))
imag: Primitive = _define("imag", _real_type, np.imag, COMPLEX, lambda g, out, x: complex_(0, g))
conj: Primitive = _unary("conj", COMPLEX, np.conj, lambda g, out, x: conj(g))
ELEMENTWISE.update((where, cast, complex_))

# The others mean what their NumPy functions do.
erf.meaning, imag.meaning = "The error function.", "The imaginary part."
pow_.meaning = "`x ** y`. A negative power of an integer is truncated."
floor_divide.meaning = "`x / y`, rounded down. An integer division by zero gives 0."
logical_right_shift.meaning = "`x >> y`, with zeros shifted in."
detach.meaning = "`x` itself, through which no gradient flows."


def to(x: Value, dtype: DType) -> Value:
    return x if x.dtype is dtype else cast(x, dtype=dtype)


def real(x: Value) -> Value:
    return to(x, real_of(x.dtype))


def conjugated(x: Value) -> Value:
    return conj(x) if x.dtype in COMPLEX else x


def widened(x: Value) -> Value:
    """`x` in the type that sums and long formulas are carried out in."""
    return to(x, accumulator(x.dtype))
