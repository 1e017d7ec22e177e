"""Special functions. Integers count as float32."""

from __future__ import annotations

import math
from typing import Any

from oarlock.ops import elementwise, special
from oarlock.paddle._core.arguments import Name, integer
from oarlock.paddle._core.call import call, converted, expanded, widened
from oarlock.paddle._core.checks import unless
from oarlock.paddle._core.promotion import floating, promoted
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import arange
from oarlock.paddle.tensor.math import add, clip, exp, log, log1p, sin, tanh
from oarlock.paddle.tensor.search import where


def tensor_pair(name: str, x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Both operands as tensors of one dtype."""
    a, b = (value if isinstance(value, Tensor) else expanded(value, ()) for value in promoted(name, x, y))
    return a, b


def float_pair(name: str, x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Both operands as tensors of one floating-point dtype."""
    a, b = tensor_pair(name, x, y)
    return floating(a), floating(b)


@api("gammaln", in_place=True)
def lgamma(x: Tensor, name: Name = None) -> Tensor:
    """The logarithm of the size of the gamma function."""
    return call(special.lgamma, floating(x))


@api(in_place=True)
def digamma(x: Tensor, name: Name = None) -> Tensor:
    """The derivative of `lgamma`."""
    return polygamma(x, 0)


@api(in_place=True)
def polygamma(x: Tensor, n: int, name: Name = None) -> Tensor:
    """The `n`th derivative of `digamma`."""
    return call(special.polygamma, floating(x), n=integer("polygamma", "n", n))


@api(in_place=True)
def multigammaln(x: Tensor, p: int, name: Name = None) -> Tensor:
    """The logarithm of the gamma function of `p` dimensions."""
    if integer("multigammaln", "p", p) < 1:
        raise ValueError(f"multigammaln: p must be at least 1, not {p}")
    x = floating(x)
    terms: Tensor = lgamma(x.unsqueeze(-1) - converted(arange(p), x.dtype) / 2).sum(-1)
    return terms + p * (p - 1) / 4 * math.log(math.pi)


def _incomplete_gamma(name: str, x: Any, y: Any, upper: bool) -> Tensor:
    shape, bound = float_pair(name, x, y)
    share = call(special.incomplete_gamma, shape, bound, upper=upper)
    negative = (call(elementwise.minimum, shape, bound) < 0).any()
    return unless(negative, share, f"{name}: x and y must not be negative")


@api(in_place=True)
def gammainc(x: Any, y: Any, name: Name = None) -> Tensor:
    """The share of the gamma distribution of shape `x` that lies below `y`."""
    return _incomplete_gamma("gammainc", x, y, upper=False)


@api(in_place=True)
def gammaincc(x: Any, y: Any, name: Name = None) -> Tensor:
    """`1 - gammainc(x, y)`, accurate when it is small."""
    return _incomplete_gamma("gammaincc", x, y, upper=True)


@api(in_place=True)
def erfinv(x: Tensor, name: Name = None) -> Tensor:
    """The inverse of `erf`."""
    return call(special.erfinv, floating(x))


@api(in_place=True)
def i0(x: Tensor, name: Name = None) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    return call(special.i0, floating(x))


@api()
def i0e(x: Tensor, name: Name = None) -> Tensor:
    """`i0(x) * exp(-|x|)`, which does not overflow."""
    return call(special.i0e, floating(x))


@api()
def i1(x: Tensor, name: Name = None) -> Tensor:
    """The modified Bessel function of the first kind and order 1."""
    return call(special.i1, floating(x))


@api()
def i1e(x: Tensor, name: Name = None) -> Tensor:
    """`i1(x) * exp(-|x|)`, which does not overflow."""
    return call(special.i1e, floating(x))


@api(in_place=True)
def sinc(x: Tensor, name: Name = None) -> Tensor:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""
    x = floating(x)
    angle = widened(x) * math.pi
    near = angle.abs() < 0.01  # where the quotient's gradient cancels, and the series is exact to rounding
    small, large = where(near, angle, 0).square(), where(near, 1, angle)
    return converted(where(near, 1 - small / 6 * (1 - small / 20), sin(large) / large), x.dtype)


@api(in_place=True)
def logit(x: Tensor, eps: float | None = None, name: Name = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, `x` is first kept that far from 0 and 1."""
    x = floating(x)
    wide = widened(x)
    if eps:
        wide = clip(wide, eps, 1 - eps)
    return converted(log(wide) - log1p(-wide), x.dtype)


@api()
def logaddexp(x: Any, y: Any, name: Name = None) -> Tensor:
    """`log(exp(x) + exp(y))`, without overflow."""
    x, y = float_pair("logaddexp", x, y)
    high, low = where(x > y, x, y), where(x > y, y, x)
    gap = where((x == y) & x.isinf(), 0, low - high)
    return add(high, log1p(exp(gap)))


@api()
def stanh(x: Tensor, scale_a: float = 0.67, scale_b: float = 1.7159, name: Name = None) -> Tensor:
    """`scale_b * tanh(scale_a * x)`."""
    return tanh(floating(x) * scale_a) * scale_b
