"""Reductions and statistics. `axis` is one axis or several; None or an empty list means all."""

from __future__ import annotations

import builtins
from typing import Any

from oarlock.graph import Dim, Op, dtypes, sizes
from oarlock.ops import reduction
from oarlock.paddle._core.arguments import Axes, Name, axes_of, axis_of
from oarlock.paddle._core.call import call, converted, reshaped, widened
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._core.promotion import floating
from oarlock.paddle._core.publish import api, overwrite
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import widest_float


def _reduce(op: Op, x: Tensor, axis: Axes, keepdim: bool) -> Tensor:
    return call(op, x, axis=axes_of(op.name, x, axis), keepdim=bool(keepdim))


def _summable(x: Tensor, dtype: DTypeLike) -> Tensor:
    if dtype is not None:
        return converted(x, as_dtype(dtype))
    return x if x.dtype.differentiable else converted(x, dtypes.int64)


@api()
def sum(
    x: Tensor, axis: Axes = None, dtype: DTypeLike = None, keepdim: bool = False, name: Name = None
) -> Tensor:
    """The total over one axis or several, by default all. `keepdim` leaves them at length 1.

    Integers and bools add up in int64. With `dtype`, `x` is cast first.
    """
    if isinstance(dtype, bool):  # PyTorch's order
        dtype, keepdim = None, dtype
    return _reduce(reduction.sum_, _summable(x, dtype), axis, keepdim)


@api()
def prod(
    x: Tensor, axis: Axes = None, keepdim: bool = False, dtype: DTypeLike = None, out: Tensor | None = None,
    name: Name = None,
) -> Tensor:  # fmt: skip
    """The product."""
    result = _reduce(reduction.prod, x if dtype is None else converted(x, as_dtype(dtype)), axis, keepdim)
    return result if out is None else overwrite(out, result, "prod")


@api()
def mean(
    x: Tensor, axis: Axes = None, keepdim: bool = False, name: Name = None, *, dtype: DTypeLike = None
) -> Tensor:
    """The average over one axis or several, by default all. `keepdim` leaves them at length 1.

    The result has the dtype of `x`, even if that is an integer one.
    """
    x = x if dtype is None else converted(x, as_dtype(dtype))
    if x.dtype.differentiable:
        return _reduce(reduction.mean, x, axis, keepdim)
    return converted(_reduce(reduction.mean, converted(x, widest_float()), axis, keepdim), x.dtype)


@api()
def nansum(
    x: Tensor, axis: Axes = None, dtype: DTypeLike = None, keepdim: bool = False, name: Name = None
) -> Tensor:
    """The total of what is not NaN."""
    return sum(x.masked_fill(x.isnan(), 0), axes_of("nansum", x, axis), dtype, keepdim)


@api()
def nanmean(x: Tensor, axis: Axes = None, keepdim: bool = False, name: Name = None) -> Tensor:
    """The average of what is not NaN."""
    x, axes = floating(x), axes_of("nanmean", x, axis)
    wide = dtypes.accumulator(x.dtype)
    return converted(nansum(x, axes, wide, keepdim) / sum(~x.isnan(), axes, wide, keepdim), x.dtype)


@api()
def reduce_as(x: Tensor, target: Tensor, name: Name = None) -> Tensor:
    """`x` summed down to the shape of `target`: the reverse of broadcasting."""
    pairs = zip(target._shape[::-1], x._shape[::-1])
    fits = builtins.all(sizes.maybe_equal((part - 1) * (part - whole), 0) for part, whole in pairs)
    if target.ndim > x.ndim or not fits:
        raise ValueError(f"reduce_as: shape {target.shape} does not broadcast to that of {x._type}")
    return call(reduction.reduce_as, _summable(x, None), shape=target._shape)


@api("amax")
def max(x: Tensor, axis: Axes = None, keepdim: bool = False, name: Name = None) -> Tensor:
    """The greatest value over one axis or several, by default all. Ties share the gradient.

    Unlike PyTorch's, it gives no indices: use `argmax`. `maximum` compares two tensors.
    """
    return _reduce(reduction.max_, x, axis, keepdim)


@api("amin")
def min(x: Tensor, axis: Axes = None, keepdim: bool = False, name: Name = None) -> Tensor:
    """The least value over one axis or several, by default all. Ties share the gradient.

    Unlike PyTorch's, it gives no indices: use `argmin`. `minimum` compares two tensors.
    """
    return _reduce(reduction.min_, x, axis, keepdim)


@api()
def count_nonzero(x: Tensor, axis: Axes = None, keepdim: bool = False, name: Name = None) -> Tensor:
    """How many elements are not zero."""
    return sum(converted(x, dtypes.bool_), axis, keepdim=keepdim)


@api()
def any(x: Tensor, axis: Axes = None, keepdim: bool = False, name: Name = None) -> Tensor:
    """Whether some element is nonzero."""
    return count_nonzero(x, axes_of("any", x, axis), keepdim) > 0


@api()
def all(x: Tensor, axis: Axes = None, keepdim: bool = False, name: Name = None) -> Tensor:
    """Whether every element is nonzero."""
    return ~any(~converted(x, dtypes.bool_), axes_of("all", x, axis), keepdim)


@api()
def logsumexp(x: Tensor, axis: Axes = None, keepdim: bool = False, name: Name = None) -> Tensor:
    """`log(sum(exp(x)))`, without overflow."""
    return _reduce(reduction.logsumexp, floating(x), axis, keepdim)


@api()
def var(
    x: Tensor,
    axis: Axes = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: Name = None,
    *,
    correction: float = 1,
) -> Tensor:
    """The variance. The divisor is the count less `correction`, which `unbiased=False` makes 0."""
    if unbiased is not None and correction != 1:
        raise ValueError("var: give unbiased or correction, not both")
    if x.is_complex():
        raise TypeError(f"var: needs real numbers, not {x.dtype.name}")
    x = floating(x)
    axes, wide = axes_of("var", x, axis), widened(x)
    count: Any = sizes.product(x._shape[n] for n in axes)
    divisor = count - (correction if unbiased is None else int(unbiased))
    spread = call(reduction.sum_, (wide - mean(wide, axes, True)).square(), axis=axes, keepdim=bool(keepdim))
    if isinstance(divisor, Tensor):  # an unknown count less a float
        return converted(spread / converted(divisor.clip(0), spread.dtype), x.dtype)
    return converted(
        spread / (sizes.at_least(divisor, 0) if isinstance(divisor, Dim) else builtins.max(divisor, 0)),
        x.dtype,
    )


@api()
def std(x: Tensor, axis: Axes = None, unbiased: bool = True, keepdim: bool = False, name: Name = None) -> Any:
    """`sqrt(sum((x - mean)**2) / (count - 1))` over the axes. Without `unbiased`, the divisor is `count`."""
    return var(x, axes_of("std", x, axis), unbiased, keepdim).sqrt()


@api(retypes=True)
def cumsum(x: Tensor, axis: int | None = None, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """Running totals along `axis`, or along the flattened tensor."""
    x = _summable(x, dtype)
    if axis is None:
        return call(reduction.cumsum, reshaped(x, x.size), axis=0)
    if x.ndim == 0:
        return reshaped(cumsum(reshaped(x, 1), axis))
    return call(reduction.cumsum, x, axis=axis_of("cumsum", x, axis))
