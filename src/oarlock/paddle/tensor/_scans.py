"""Running results, differences and integrals along one axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.paddle._core.arguments import Name, axis_of, shape_of
from oarlock.paddle._core.call import converted, reshaped, widened
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._core.promotion import floating
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat, stack
from oarlock.paddle.tensor._subscripts import narrowed
from oarlock.paddle.tensor.creation import clone, positions
from oarlock.paddle.tensor.math import maximum, minimum, multiply
from oarlock.paddle.tensor.search import Picked, doublings, index_dtype, where

_Combine = Callable[[Tensor, Tensor], Tensor]


def _scan(combine: _Combine, x: Tensor, axis: int) -> Tensor:
    """Each round doubles how far back the results reach. Nothing is undone, so zeros keep their gradients."""
    length, totals = x._shape[axis], widened(x)
    for power in doublings(length):
        reach: Any = sizes.minimum(power, length)
        pairs = (narrowed(totals, axis, start, length - reach) for start in (0, reach))
        totals = concat([narrowed(totals, axis, 0, reach), combine(*pairs)], axis)
    return clone(converted(totals, x.dtype))


def _lines(name: str, x: Tensor, axis: int | None) -> tuple[Tensor, int, tuple[int, ...]]:
    """What to scan, along which axis, and the result's shape."""
    if axis is None:
        return reshaped(x, x.size), 0, (x._type.size,)  # type: ignore[return-value]
    return x if x.ndim else reshaped(x, 1), axis_of(name, x, axis, not x.ndim), x._shape


@api(retypes=True)
def cumprod(x: Tensor, dim: int | None = None, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """Running products along `dim`, or along the flattened tensor."""
    lines, axis, shape = _lines("cumprod", converted(x, as_dtype(dtype or x.dtype)), dim)
    return reshaped(_scan(multiply, lines, axis), *shape)


@api()
def logcumsumexp(x: Tensor, axis: int | None = None, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """`log(cumsum(exp(x)))`, without overflow. Minus infinity counts as the least finite number."""
    x = floating(converted(x, as_dtype(dtype or x.dtype)))
    lines, axis, shape = _lines("logcumsumexp", x.clip(float(x.dtype.limits.min)), axis)
    return reshaped(_scan(lambda a, b: stack([a, b]).logsumexp(0), lines, axis), *shape)


def _records(name: str, better: _Combine, x: Tensor, axis: int | None, dtype: DTypeLike) -> Picked:
    lines, axis, shape = _lines(name, x, axis)
    is_record = (lines == _scan(better, lines.detach(), axis)) | lines.isnan()
    places = positions(lines._shape[axis], *[1] * (lines.ndim - axis - 1))
    latest = _scan(maximum, where(is_record, places, 0), axis)
    values = reshaped(lines.take_along_axis(latest, axis), *shape)
    return Picked(values, converted(reshaped(latest, *shape), index_dtype(name, dtype)))


@api()
def cummax(x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: Name = None) -> Picked:
    """The greatest value so far, and where it last occurred. `dtype` is that of the indices."""
    return _records("cummax", maximum, x, axis, dtype)


@api()
def cummin(x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64", name: Name = None) -> Picked:
    """The least value so far, and where it last occurred. `dtype` is that of the indices."""
    return _records("cummin", minimum, x, axis, dtype)


def neighbours(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Views without the last slice along `axis`, and without the first."""
    before = (slice(None),) * axis
    return x[(*before, slice(None, -1))], x[(*before, slice(1, None))]


@api()
def diff(
    x: Tensor, n: int = 1, axis: int = -1, prepend: Tensor | None = None, append: Tensor | None = None,
    name: Name = None,
) -> Tensor:  # fmt: skip
    """Each slice less the one before it, `n` times over. For bools, whether the two differ."""
    axis = axis_of("diff", x, axis)
    if n < 0:
        raise ValueError(f"diff: n is {n}, but must not be negative")
    x = concat([part for part in (prepend, x, append) if part is not None], axis)
    for _ in range(n):
        earlier, later = neighbours(x, axis)
        x = later != earlier if x.dtype is dtypes.bool_ else later - earlier
    return x


def _trapezoids(name: str, y: Tensor, x: Tensor | None, dx: Any, axis: int) -> Tensor:
    axis = axis_of(name, y, axis)
    if x is not None:
        if dx is not None:
            raise ValueError(f"{name}: give x or dx, not both")
        if len(shape_of(name, x, *{1, y.ndim})) == 1:
            x = reshaped(x, *[1] * axis, *x._shape, *[1] * (y.ndim - axis - 1))
        if not sizes.maybe_equal(x._shape[axis], y._shape[axis]):
            raise ValueError(f"{name}: x and y differ in length along axis {axis}: {x._type} and {y._type}")
        dx = diff(floating(x), 1, axis)
    left, right = neighbours(floating(y), axis)
    return (left + right) * (1 if dx is None else dx) / 2


@api()
def trapezoid(y: Tensor, x: Tensor | None = None, dx: Any = None, axis: int = -1, name: Name = None) -> Any:
    """The area under samples taken at the points `x`, or `dx` apart, by default 1."""
    return _trapezoids("trapezoid", y, x, dx, axis).sum(axis)


@api()
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, dx: Any = None, axis: int = -1, name: Name = None
) -> Any:
    """What `trapezoid` gives up to each sample after the first."""
    return _trapezoids("cumulative_trapezoid", y, x, dx, axis).cumsum(axis)
