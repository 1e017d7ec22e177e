"""Special functions, and two that work on a float's bits. SciPy and NumPy compute them on the host."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.graph import Array, Primitive, TensorType, Value
from oarlock.graph.dtypes import FLOATS, float32, float64
from oarlock.ops.define import broadcast, common_dtype, primitive, require
from oarlock.ops.elementwise import equal, exp, log, minimum, sign, sqrt, to, where, widened


def _scipy(name: str, *arrays: Any) -> Any:
    from scipy import special

    return getattr(special, name)(*(np.asarray(x, np.float64) for x in arrays))


def _unary(
    name: str, grad: Callable[..., Value], reference: Callable[[Array], Any] | None = None
) -> Primitive:
    op = Primitive(name, lambda x: x, reference or (lambda x: _scipy(name, x)), FLOATS, host=True)
    op.grad = lambda g, out, x: widened(g) * grad(widened(out), widened(x))
    op.register()
    return op


def _paired(x: TensorType, y: TensorType) -> TensorType:
    return TensorType(common_dtype(x, y), broadcast(x.shape, y.shape))


def _over(first_order: Value, x: Value) -> Value:
    """A Bessel function of order 1 over its argument, which is a half at 0."""
    return where(equal(x, 0), 0.5, first_order / where(equal(x, 0), 1, x))


@primitive(lambda x, n: _scipy("polygamma", n, x) if n else _scipy("digamma", x), FLOATS, host=True)
def polygamma(x: TensorType, *, n: int) -> TensorType:
    """Derivative number `n + 1` of `lgamma`."""
    require(n >= 0, f"n must not be negative, but is {n}")
    return x


polygamma.grad = lambda g, out, x, n: g * polygamma(x, n=n + 1)
lgamma = _unary(
    "lgamma", lambda out, x: polygamma(x, n=0), lambda x: _scipy("gammaln", np.where(np.isinf(x), np.inf, x))
)
erfinv = _unary("erfinv", lambda out, x: exp(out * out) * (math.sqrt(math.pi) / 2))
i0 = _unary("i0", lambda out, x: i1(x))
i1: Primitive = _unary("i1", lambda out, x: i0(x) - _over(out, x))
i0e = _unary("i0e", lambda out, x: i1e(x) - sign(x) * out)
i1e: Primitive = _unary("i1e", lambda out, x: i0e(x) - _over(out, x) - sign(x) * out)
lgamma.meaning, erfinv.meaning = "The logarithm of the gamma function's size.", "The inverse of `erf`."
i0.meaning, i1.meaning = (f"The modified Bessel function of the first kind and order {n}." for n in (0, 1))
i0e.meaning, i1e.meaning = (f"`i{n}(x) * exp(-abs(x))`." for n in (0, 1))


@primitive(lambda a, x, upper: _scipy("gammaincc" if upper else "gammainc", a, x), FLOATS, host=True)
def incomplete_gamma(a: TensorType, x: TensorType, *, upper: bool) -> TensorType:
    """The share of the gamma distribution of shape `a` that lies below `x`, or if `upper` above it."""
    return _paired(a, x)


def gamma_slopes(a: Value, x: Value, upper: bool) -> tuple[Value, Value]:
    """The derivatives of `incomplete_gamma` in `a` and in `x`, in float64."""
    a, x = to(a, float64), to(x, float64)
    density = exp((a - 1) * log(where(equal(a, 1), 1, x)) - x - lgamma(a))
    # The slope in `a` has no closed form. This difference of the fourth order is within about 1e-10 of it.
    step = minimum(a, sqrt(a)) * 2.0**-9
    near, far = (
        incomplete_gamma(a + reach, x, upper=upper) - incomplete_gamma(a - reach, x, upper=upper)
        for reach in (step, 2 * step)
    )
    return (8 * near - far) / (12 * step), -density if upper else density


incomplete_gamma.grad = lambda g, out, a, x, upper: tuple(
    to(g, float64) * by for by in gamma_slopes(a, x, upper)
)


@primitive(np.copysign, FLOATS, host=True)
def copysign(x: TensorType, y: TensorType) -> TensorType:
    """The size of `x` with the sign of `y`."""
    return _paired(x, y)


copysign.grad = lambda g, out, x, y: (g * sign(x) * sign(out), None)


# A reference is given halves in float32, whose steps are too fine for them.
@primitive(np.nextafter, (float32, float64), host=True)
def nextafter(x: TensorType, y: TensorType) -> TensorType:
    """The float next to `x`, in the direction of `y`."""
    return _paired(x, y)


nextafter.grad = lambda g, out, x, y: (g, None)
