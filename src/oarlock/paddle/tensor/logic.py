"""Comparisons, and logical and bitwise functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from oarlock.graph import Op, dtypes, sizes
from oarlock.ops import arithmetic, elementwise
from oarlock.paddle._core.arguments import Name
from oarlock.paddle._core.call import Scalar, call, converted, expanded, widened
from oarlock.paddle._core.promotion import Operand, common, operand_in, promoted
from oarlock.paddle._core.publish import api, named, overwrite
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import widest_float

_Binary = Callable[..., Tensor]


def _comparison(op: Op, sign: str, *aliases: str) -> _Binary:
    def function(x: Any, y: Any, name: Name = None) -> Tensor:
        if isinstance(x, Tensor) and isinstance(y, int) and x.dtype.kind == "int":
            least, greatest = x.dtype.bounds
            x = x if least <= y <= greatest else converted(x, dtypes.int64)  # or the number would wrap
        return call(op, *promoted(op.name, x, y))

    return api(*aliases, retypes=True)(named(function, op.name, f"`x {sign} y`, element by element."))


def _delivered(op: Op, out: Tensor | None, *operands: Operand) -> Tensor:
    """Unlike most, the bitwise functions also take `out` by position."""
    result = call(op, *operands)
    return result if out is None else overwrite(out, result, op.name)


def _bitwise(op: Op, sign: str) -> _Binary:
    def function(x: Any, y: Any, out: Tensor | None = None, name: Name = None) -> Tensor:
        return _delivered(op, out, *promoted(op.name, x, y))

    return api(in_place=True)(named(function, op.name, f"`x {sign} y`, bit by bit."))


def _logical(op: Op, word: str) -> _Binary:
    def function(x: Any, y: Any, name: Name = None) -> Tensor:
        return call(op, *(operand_in(f"logical_{word}", side, dtypes.bool_) for side in (x, y)))

    return api(retypes=True)(named(function, f"logical_{word}", f"`x {word} y`, where nonzero is true."))


equal = _comparison(elementwise.equal, "==", "eq")
not_equal = _comparison(arithmetic.not_equal, "!=", "ne")
less_than = _comparison(elementwise.less_than, "<", "less", "lt")
less_equal = _comparison(elementwise.less_equal, "<=", "le")
greater_than = _comparison(arithmetic.greater_than, ">", "greater", "gt")
greater_equal = _comparison(arithmetic.greater_equal, ">=", "ge")
bitwise_and = _bitwise(elementwise.bitwise_and, "&")
bitwise_or = _bitwise(elementwise.bitwise_or, "|")
bitwise_xor = _bitwise(elementwise.bitwise_xor, "^")
logical_and = _logical(elementwise.bitwise_and, "and")
logical_or = _logical(elementwise.bitwise_or, "or")
logical_xor = _logical(elementwise.bitwise_xor, "xor")


@api("bitwise_invert", in_place=True)
def bitwise_not(x: Tensor, out: Tensor | None = None, name: Name = None) -> Tensor:
    """Flips every bit."""
    return _delivered(elementwise.bitwise_not, out, x)


@api(retypes=True)
def logical_not(x: Tensor, name: Name = None) -> Tensor:
    """True where `x` is zero."""
    return bitwise_not(converted(x, dtypes.bool_))


@api(in_place=True)
def bitwise_left_shift(
    x: Any, y: Any, is_arithmetic: bool = True, out: Tensor | None = None, name: Name = None
) -> Tensor:
    """`x << y`, which is the same for both kinds of shift."""
    return _delivered(elementwise.bitwise_left_shift, out, *promoted("bitwise_left_shift", x, y))


@api(in_place=True)
def bitwise_right_shift(
    x: Any, y: Any, is_arithmetic: bool = True, out: Tensor | None = None, name: Name = None
) -> Tensor:
    """`x >> y`. An arithmetic shift keeps the sign."""
    op = elementwise.bitwise_right_shift if is_arithmetic else elementwise.logical_right_shift
    return _delivered(op, out, *promoted("bitwise_right_shift", x, y))


@api()
def isnan(x: Tensor, name: Name = None) -> Tensor:
    """True at NaN."""
    return call(arithmetic.not_equal, x, x)


@api()
def isinf(x: Tensor, name: Name = None) -> Tensor:
    """True at either infinity."""
    if x.is_complex():
        return isinf(x.real()) | isinf(x.imag())
    return x.abs() == math.inf if x.dtype.differentiable else isnan(x)


@api()
def isfinite(x: Tensor, name: Name = None) -> Tensor:
    """False at NaN and the infinities."""
    return ~(isnan(x) | isinf(x))


@api()
def isclose(
    x: Tensor, y: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False, name: Name = None
) -> Tensor:
    """Whether `|x - y| <= atol + rtol * |y|`, element by element."""
    x, y = (
        widened(side) if side.dtype.differentiable else converted(side, widest_float()) for side in (x, y)
    )
    x, y = (converted(side, common(x.dtype, y.dtype)) for side in (x, y))
    close: Tensor = (x == y) | (isfinite(y) & ((x - y).abs() <= y.abs() * rtol + atol))
    return close | (isnan(x) & isnan(y)) if equal_nan else close


@api()
def allclose(
    x: Tensor, y: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False, name: Name = None
) -> Any:
    """Whether `isclose` holds throughout, as a 0-d tensor."""
    return isclose(x, y, rtol, atol, equal_nan).all()


@api()
def equal_all(x: Tensor, y: Tensor, name: Name = None) -> Any:
    """Whether shapes and elements are equal, as a 0-d tensor."""
    alike = sizes.product(map(sizes.indicator, x._shape, y._shape)) if x.ndim == y.ndim else 0
    if isinstance(alike, int):
        return (x == y).all() if alike else expanded(Scalar(0, dtypes.bool_), ())
    for axis, count in enumerate(map(sizes.minimum, x._shape, y._shape)):
        x, y = x.narrow(axis, 0, count), y.narrow(axis, 0, count)
    return (x == y).all() & expanded(Scalar(alike, dtypes.bool_), ())


@api()
def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor."""
    return isinstance(x, Tensor)
