"""Elementwise arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from oarlock.graph import Dim, Op, dtypes, sizes
from oarlock.ops import activation, arithmetic, elementwise, indexing, trigonometry
from oarlock.paddle._core.arguments import Name, choice, shape_of, tensors_of
from oarlock.paddle._core.call import Scalar, as_constant, call, converted, reshaped, widened, written
from oarlock.paddle._core.promotion import Operand, dtype_of, floating, operand_in, promoted
from oarlock.paddle._core.publish import api, named
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import clone, widest_float
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.dispatch import apply

_Unary = Callable[..., Tensor]


def _unary(op: Op, doc: str, prepare: Callable[[Tensor], Tensor] | None, *aliases: str) -> _Unary:
    def function(x: Tensor, name: Name = None) -> Tensor:
        return apply(op, (x if prepare is None else prepare(x),), {})[0]  # type: ignore[return-value]

    return api(*aliases, in_place=True)(named(function, op.name, doc))


def _rounded(op: Op, x: Tensor) -> Tensor:
    """Integers stay as they are, and get zeros for a gradient as floats do."""
    if x.dtype.differentiable:
        return call(op, x)
    return x.detach() + x * 0 if x._tracked and x.dtype.kind == "int" else clone(x.detach())


def _rounding(op: Op, doc: str) -> _Unary:
    def function(x: Tensor, name: Name = None) -> Tensor:
        return _rounded(op, x)

    return api(in_place=True)(named(function, op.name, doc))


abs = _unary(elementwise.abs_, "The absolute value.", None)
neg = _unary(elementwise.neg, "`-x`.", None, "negative")
square = _unary(arithmetic.square, "`x * x`.", None)
sqrt = _unary(elementwise.sqrt, "The square root.", floating)
rsqrt = _unary(arithmetic.rsqrt, "`1 / sqrt(x)`.", floating)
exp = _unary(elementwise.exp, "e to the power `x`.", floating)
expm1 = _unary(elementwise.expm1, "`exp(x) - 1`, accurate near 0.", floating)
log = _unary(elementwise.log, "The natural logarithm.", floating)
log1p = _unary(elementwise.log1p, "`log(1 + x)`, accurate near 0.", floating)
sin = _unary(elementwise.sin, "The sine.", floating)
cos = _unary(elementwise.cos, "The cosine.", floating)
tan = _unary(trigonometry.tan, "The tangent.", floating)
asin = _unary(trigonometry.asin, "The inverse sine.", floating)
acos = _unary(trigonometry.acos, "The inverse cosine.", floating)
atan = _unary(elementwise.atan, "The inverse tangent.", floating)
sinh = _unary(trigonometry.sinh, "The hyperbolic sine.", floating)
cosh = _unary(trigonometry.cosh, "The hyperbolic cosine.", floating)
asinh = _unary(trigonometry.asinh, "The inverse hyperbolic sine.", floating)
acosh = _unary(trigonometry.acosh, "The inverse hyperbolic cosine.", floating)
atanh = _unary(trigonometry.atanh, "The inverse hyperbolic tangent.", floating)
tanh = _unary(elementwise.tanh, "The hyperbolic tangent.", floating)
erf = _unary(elementwise.erf, "The error function.", floating)
floor = _rounding(elementwise.floor, "Rounds down.")
ceil = _rounding(elementwise.ceil, "Rounds up.")
trunc = _rounding(elementwise.trunc, "Rounds towards zero.")


@api(in_place=True)
def sigmoid(x: Tensor, name: Name = None) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    x = floating(x)
    return 1 / (1 + exp(-x)) if x.dtype.kind == "complex" else call(activation.sigmoid, x)


@api("sgn", in_place=True)
def sign(x: Tensor, name: Name = None) -> Tensor:
    """`x / |x|`, and 0 at 0."""
    if x.dtype.kind != "complex":
        return call(elementwise.sign, x)
    return x / call(elementwise.where, x == 0, Scalar(1, dtypes.real_of(x.dtype)), abs(x))


@api(in_place=True)
def round(x: Tensor, decimals: int = 0, name: Name = None) -> Tensor:
    """Rounds to that many decimal places, and halves to even."""
    if x.dtype.kind == "complex":
        return call(elementwise.complex_, round(x.real(), decimals), round(x.imag(), decimals))
    if decimals == 0 or (decimals > 0 and not x.dtype.differentiable):
        return _rounded(elementwise.round_, x)
    wide, unit = widened(x) if x.dtype.differentiable else converted(x, widest_float()), 10.0**decimals
    return converted(
        round(wide * unit) / unit if decimals > 0 else round(wide / 10.0**-decimals) * 10.0**-decimals,
        x.dtype,
    )


@api(in_place=True)
def reciprocal(x: Tensor, name: Name = None) -> Tensor:
    """`1 / x`."""
    return divide(1, x)


@api(in_place=True)
def log2(x: Tensor, name: Name = None) -> Tensor:
    """The logarithm to base 2."""
    return _logarithm(floating(x), 2)


@api(in_place=True)
def log10(x: Tensor, name: Name = None) -> Tensor:
    """The logarithm to base 10."""
    return _logarithm(floating(x), 10)


def _logarithm(x: Tensor, base: int) -> Tensor:
    """The nearest power of the base is divided out first, so that a power gives a whole number."""
    wide = widened(x)
    if x.dtype.kind == "complex":
        return log(wide) / math.log(base)
    limit = math.floor(-math.log(wide.dtype.limits.tiny, base)) - 1
    whole = clip(round(log(wide.detach()) / math.log(base)), -limit, limit)
    return converted(whole + log(wide / pow(base, whole)) / math.log(base), x.dtype)


@api(in_place=True)
def add(x: Any, y: Any, name: Name = None, *, alpha: float = 1) -> Tensor:
    """`x + alpha * y`."""
    return call(elementwise.add, *promoted("add", x, y if alpha == 1 else y * alpha))


@api("sub", in_place=True)
def subtract(x: Any, y: Any, name: Name = None, *, alpha: float = 1) -> Tensor:
    """`x - alpha * y`."""
    return call(elementwise.subtract, *promoted("subtract", x, y if alpha == 1 else y * alpha))


@api("mul", in_place=True)
def multiply(x: Any, y: Any, name: Name = None) -> Tensor:
    """`x * y`."""
    return call(elementwise.multiply, *promoted("multiply", x, y))


@api("div", "true_divide", in_place=True)
def divide(x: Any, y: Any, name: Name = None, *, rounding_mode: str | None = None) -> Tensor:
    """`x / y`, in float32 for integers. `rounding_mode` "floor" or "trunc" gives whole numbers."""
    a, b = promoted("divide", x, y)
    whole = not dtype_of(a).differentiable
    if rounding_mode is None:
        if whole:
            a, b = operand_in("divide", a, dtypes.float32), operand_in("divide", b, dtypes.float32)
        return call(elementwise.divide, a, b)
    choice("divide", "rounding_mode", rounding_mode, ("floor", "trunc"))
    if rounding_mode == "floor":
        return floor_divide(x, y)
    if not whole:
        return trunc(call(elementwise.divide, a, b))
    quotient = floor_divide(x, y)
    return quotient + converted((quotient < 0) & (remainder(x, y) != 0), quotient.dtype)


def _dividing(op: Op, x: Any, y: Any) -> Tensor:
    a, b = promoted(op.name, x, y)
    if dtype_of(b).kind == "int":
        if isinstance(b, Tensor):
            b = call(indexing.checked_divisor, b)
        elif not isinstance(b.number, Dim) and b.number == 0:
            raise ZeroDivisionError(f"{op.name}: integer division by zero")
    return call(op, a, b)


@api(in_place=True)
def floor_divide(x: Any, y: Any, name: Name = None) -> Tensor:
    """`x / y`, rounded down."""
    return _dividing(elementwise.floor_divide, x, y)


@api("mod", "floor_mod", in_place=True)
def remainder(x: Any, y: Any, name: Name = None) -> Tensor:
    """What `floor_divide` leaves over. It has the sign of `y`. Complex quotients go to the nearest."""
    if any(isinstance(side, Tensor) and side.dtype.kind == "complex" for side in (x, y)):
        return subtract(x, round(divide(x, y)) * y)
    return _dividing(elementwise.remainder, x, y)


def aligned_at(name: str, x: Tensor, y: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The operands, ready to broadcast with the shorter shape starting at `axis`. -1 aligns their ends."""
    if len(shape_of(name, x)) == len(shape_of(name, y)) or axis == -1 or 0 in (x.ndim, y.ndim):
        return x, y
    short, room = x if x.ndim < y.ndim else y, max(x.ndim, y.ndim) - axis
    if axis < 0 or room < 1 or not all(sizes.maybe_equal(size, 1) for size in short._shape[room:]):
        raise ValueError(f"{name}: shapes {x.shape} and {y.shape} cannot be aligned at axis {axis}")
    moved = reshaped(short, *(*short._shape, *[1] * room)[:room])
    return (moved, y) if short is x else (x, moved)


def _with_axis(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def aligned(x: Tensor, y: Tensor, axis: int = -1, name: Name = None) -> Tensor:
        return function(*aligned_at(function.__name__, x, y, axis))

    return aligned


# Private in Paddle, but its operator tests call them.
_add_with_axis, _subtract_with_axis = _with_axis(add), _with_axis(subtract)
_multiply_with_axis, _divide_with_axis = _with_axis(multiply), _with_axis(divide)


def _root_base(x: Tensor) -> Tensor:
    """Unlike a square root, a power takes -0.0 and minus infinity as positive."""
    return x if x.dtype.kind == "complex" else call(elementwise.where, x == -math.inf, -x, x) + 0.0


# The general power is many times slower than these.
_POWERS: dict[float, _Unary] = {1: clone, 2: square, 3: lambda x: square(x) * x}
_POWERS |= {0.5: lambda x: sqrt(_root_base(x)), -0.5: lambda x: rsqrt(_root_base(x))}
_POWERS |= {-1: reciprocal, 4: lambda x: square(square(x))}


@api(in_place=True)
def pow(x: Any, y: Any, name: Name = None) -> Tensor:
    """`x` to the power `y`."""
    a, b = promoted("pow", x, y)
    if isinstance(a, Tensor) and isinstance(b, Scalar) and a.dtype.differentiable and b.number in _POWERS:
        return _POWERS[b.number](a)
    return call(elementwise.pow_, a, b)


@api()
def atan2(x: Any, y: Any, name: Name = None) -> Tensor:
    """The angle of the point that is `x` up and `y` across, in float64 for integers."""
    a, b = promoted("atan2", x, y)
    if not dtype_of(a).differentiable:
        a, b = operand_in("atan2", a, dtypes.float64), operand_in("atan2", b, dtypes.float64)
    return call(trigonometry.atan2, a, b)


@api()
def maximum(x: Any, y: Any, name: Name = None) -> Tensor:
    """The greater of each pair, or NaN if either is."""
    return call(elementwise.maximum, *promoted("maximum", x, y))


@api()
def minimum(x: Any, y: Any, name: Name = None) -> Tensor:
    """The lesser of each pair, or NaN if either is."""
    return call(elementwise.minimum, *promoted("minimum", x, y))


@api("clamp", in_place=True)
def clip(x: Tensor, min: Any = None, max: Any = None, name: Name = None) -> Tensor:
    """`x` limited to [min, max]. A float bound makes integers float32."""
    if isinstance(min, float) or isinstance(max, float):
        x = floating(x)
    if isinstance(min, (int, float)) and isinstance(max, (int, float)) and min > max:
        raise ValueError(f"clip: min {min} exceeds max {max}")
    least, greatest = x.dtype.bounds

    def bound(given: Any, default: float) -> Operand:
        given = default if given is None else as_constant(given)
        if isinstance(given, int):  # one outside the dtype would wrap
            given = least if given < least else greatest if given > greatest else given
        found = operand_in("clip", given, x.dtype)
        return found.reshape([]) if isinstance(found, Tensor) and found._shape == (1,) else found

    return call(arithmetic.clip, x, bound(min, least), bound(max, greatest))


@api(in_place=True)
def scale(
    x: Tensor,
    scale: Any = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: Name = None,
    name: Name = None,
) -> Tensor:
    """`x * scale + bias`, or `(x + bias) * scale`, in the dtype of `x`. `act` names an activation."""
    factor = operand_in(
        "scale", as_constant(scale).reshape([]) if isinstance(scale, Tensor) else scale, x.dtype
    )
    shift = Scalar(bias, x.dtype)
    y = x if bias_after_scale or bias == 0 else call(elementwise.add, x, shift)
    y = call(elementwise.multiply, y, factor)
    y = call(elementwise.add, y, shift) if bias_after_scale and bias != 0 else y
    if act is None:
        return y
    activations = {"relu": activation.relu, "sigmoid": activation.sigmoid, "tanh": elementwise.tanh}
    choice("scale", "act", act, list(activations))
    return call(activations[act], y)


@api()
def add_n(inputs: Any, name: Name = None) -> Tensor:
    """The sum of a list of tensors."""
    first, *others = tensors_of("add_n", [inputs] if isinstance(inputs, Tensor) else inputs)
    if first.dtype in dtypes.HALVES and all(x.dtype is first.dtype for x in others):
        return clone(converted(sum(map(widened, others), widened(first)), first.dtype))
    return sum(others, clone(first))


@api()
def increment(x: Tensor, value: float = 1.0, name: Name = None) -> Tensor:
    """Adds `value` to a tensor of one element, in place."""
    if not sizes.maybe_equal(x._type.size, 1):
        raise ValueError(f"increment: needs one element, but x is {x._type}")
    with state.grad_mode(False):
        return written(x, call(elementwise.add, x, Scalar(value, x.dtype)), "increment")


@api(in_place=True)
def lerp(x: Tensor, y: Tensor, weight: Any, name: Name = None) -> Tensor:
    """`x + weight * (y - x)`."""
    return add(x, weight * (y - x))


@api(in_place=True)
def nan_to_num(
    x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None, name: Name = None
) -> Tensor:
    """Replaces NaN and the infinities, the latter by default with the dtype's extremes."""
    if x.dtype.kind == "complex":
        return call(elementwise.complex_, *(nan_to_num(y, nan, posinf, neginf) for y in (x.real(), x.imag())))
    if x.dtype.kind != "float":
        return clone(x)
    greatest = float(x.dtype.limits.max)
    replacements = (nan, greatest if posinf is None else posinf, -greatest if neginf is None else neginf)
    for found, replacement in zip([x != x, x == math.inf, x == -math.inf], replacements):
        x = call(elementwise.where, found, Scalar(replacement, x.dtype), x)
    return x
