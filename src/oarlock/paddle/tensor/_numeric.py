"""Elementwise functions of a number's sign, parts and divisors."""

from __future__ import annotations

import math
from typing import Any

from oarlock.graph import dtypes
from oarlock.ops import elementwise, special
from oarlock.paddle._core.arguments import Name
from oarlock.paddle._core.call import Scalar, call, converted
from oarlock.paddle._core.promotion import floating
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._special import float_pair, tensor_pair
from oarlock.paddle.tensor.creation import ones_like, to_tensor
from oarlock.paddle.tensor.manipulation import broadcast_tensors
from oarlock.paddle.tensor.math import abs, floor, log2, maximum, pow, sqrt, trunc
from oarlock.paddle.tensor.search import where
from oarlock.runtime.capture import control_flow


@api()
def positive(x: Tensor, name: Name = None) -> Tensor:
    """`x` itself."""
    if x.dtype is dtypes.bool_:
        raise TypeError("positive: bools have no sign")
    return x


@api()
def isposinf(x: Tensor, name: Name = None) -> Tensor:
    """True at plus infinity."""
    return floating(x) == math.inf


@api()
def isneginf(x: Tensor, name: Name = None) -> Tensor:
    """True at minus infinity."""
    return floating(x) == -math.inf


@api()
def signbit(x: Tensor, name: Name = None) -> Tensor:
    """True where `x` has a minus sign, as a zero or a NaN may."""
    return (call(special.copysign, Scalar(1, x.dtype), x.detach()) if x.dtype.differentiable else x) < 0


@api(in_place=True)
def copysign(x: Tensor, y: Any, name: Name = None) -> Tensor:
    """The size of `x` with the sign of `y`."""
    if x.dtype.differentiable:
        return call(special.copysign, *tensor_pair("copysign", x, y))
    if x.dtype is dtypes.bool_:
        return to_tensor(x)
    return call(elementwise.where, signbit(to_tensor(y)), -abs(x), abs(x))


@api()
def heaviside(x: Any, y: Any, name: Name = None) -> Tensor:
    """1 where `x` is positive, `y` where it is 0, and otherwise 0."""
    x, y = tensor_pair("heaviside", x, y)
    return call(elementwise.where, x == 0, y, converted(x > 0, x.dtype))


@api()
def fmax(x: Any, y: Any, name: Name = None) -> Tensor:
    """The greater of each pair, passing over a NaN. In a tie, `x` has the gradient."""
    x, y = tensor_pair("fmax", x, y)
    return call(elementwise.where, (x >= y) | y.isnan(), x, y)


@api()
def fmin(x: Any, y: Any, name: Name = None) -> Tensor:
    """The lesser of each pair, passing over a NaN. In a tie, `x` has the gradient."""
    x, y = tensor_pair("fmin", x, y)
    return call(elementwise.where, (x <= y) | y.isnan(), x, y)


@api(in_place=True)
def frac(x: Tensor, name: Name = None) -> Tensor:
    """What follows the point, with the sign of `x`."""
    return x - trunc(x)


@api()
def rad2deg(x: Tensor, name: Name = None) -> Tensor:
    """Radians as degrees."""
    return floating(x) * math.degrees(1)


@api()
def deg2rad(x: Tensor, name: Name = None) -> Tensor:
    """Degrees as radians."""
    return floating(x) * math.radians(1)


@api(in_place=True)
def hypot(x: Any, y: Any, name: Name = None) -> Tensor:
    """`sqrt(x**2 + y**2)`, even if the squares would leave the dtype's range."""
    x, y = float_pair("hypot", x, y)
    wide = dtypes.accumulator(x.dtype)
    a, b = converted(x, wide), converted(y, wide)
    size, limit = maximum(abs(a), abs(b)), 2.0 ** (wide.limits.maxexp * 3 // 8)
    # A power of 2, so that scaling is exact.
    unit = where(size > limit, limit**2, where(size < 1 / limit, limit**-2, ones_like(size)))
    return converted(sqrt((a / unit).square() + (b / unit).square()) * unit, x.dtype)


@api(in_place=True)
def ldexp(x: Tensor, y: Any, name: Name = None) -> Tensor:
    """`x * 2**y`. `y` may have any dtype."""
    x, y = float_pair("ldexp", floating(x), floating(y) if isinstance(y, Tensor) else y)
    half = trunc(y.detach() / 2)  # the whole power may be out of range when the result is not
    return x * pow(2, half) * pow(2, y - half)


@api()
def frexp(x: Tensor, name: Name = None) -> tuple[Tensor, Tensor]:
    """A mantissa, whose size is from 0.5 up to 1, and the power of 2 that makes it `x`. Both are floats."""
    x = floating(x)
    ordinary = x.isfinite() & (x != 0)
    size = where(ordinary, abs(x.detach()), 0.5)
    guess = floor(log2(size))  # rounding may put it out by one
    scaled = ldexp(size, -guess)
    exponent = guess + converted(scaled >= 1, x.dtype) + converted(scaled >= 2, x.dtype)
    return ldexp(x, -exponent), exponent


@api()
def nextafter(x: Any, y: Any, name: Name = None) -> Tensor:
    """The float32 or float64 number that is next to `x`, on the side of `y`."""
    return call(special.nextafter, *(value.detach() for value in float_pair("nextafter", x, y)))


@api(in_place=True)
def gcd(x: Any, y: Any, name: Name = None) -> Tensor:
    """The greatest common divisor, which is never negative."""

    def reduce(a: Any, b: Any) -> list[Any]:
        done = b == 0
        return [where(done, a, b), where(done, b, a % where(done, 1, b))]

    pair: Any = broadcast_tensors([value.detach() for value in tensor_pair("gcd", x, y)])
    if pair[0].dtype.kind != "int":
        raise TypeError(f"gcd: needs integers, not {pair[0].dtype.name}")
    divisor: Any = control_flow.loop(lambda a, b: (b != 0).any(), reduce, pair)[0]
    return abs(divisor)


@api(in_place=True)
def lcm(x: Any, y: Any, name: Name = None) -> Tensor:
    """The least common multiple, which is never negative."""
    x, y = tensor_pair("lcm", x, y)
    return abs(x // maximum(gcd(x, y), 1) * y)
