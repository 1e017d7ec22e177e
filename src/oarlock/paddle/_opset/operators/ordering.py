"""Operators that count, rank, compare or look up elements by their values."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.graph import dtypes
from oarlock.paddle._opset.schema import dtype, f32, i32, i32s, i64, intarray, number, operator, plain
from oarlock.paddle._tensor import Tensor

plain(2, equal_all=paddle.equal_all)
plain(3, bincount=paddle.bincount)


@operator()
def unique(
    x: Tensor, *, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False,
    axis: i32s = (), dtype: dtype = dtypes.int64, is_sorted: bool = False,
) -> Any:  # fmt: skip
    """The oldest models want the elements in the order in which they first occur."""
    values, first, inverse, counts = paddle.unique(x, True, True, True, axis[0] if axis else None, dtype)
    if is_sorted:
        return values, first, inverse, counts
    order = first.argsort()
    return values[order], first[order], order.argsort()[inverse].astype(dtype), counts[order]


@operator()
def unique_consecutive(x: Tensor, *, axis: i32s = (), dtype: dtype = dtypes.int64) -> Any:
    return paddle.unique_consecutive(x, True, True, axis[0] if axis else None, dtype)


@operator()
def histogram(
    x: Tensor,
    weight: Tensor | None,
    *,
    bins: i64 = 100,
    min: f32 = 0.0,
    max: f32 = 0.0,
    density: bool = False,
) -> Any:
    return paddle.histogram(x, bins, min, max, weight, density)


@operator()
def searchsorted(ordered: Tensor, values: Tensor, *, out_int32: bool = False, right: bool = False) -> Any:
    return paddle.searchsorted(ordered, values, out_int32, right)


@operator()
def kthvalue(x: Tensor, *, k: i64 = 1, axis: i32 = -1, keepdim: bool = False) -> Any:
    return paddle.kthvalue(x, k, axis, keepdim)


@operator()
def mode(x: Tensor, *, axis: i32 = -1, keepdim: bool = False) -> Any:
    return paddle.mode(x, axis, keepdim)


def _declare_running(name: str) -> None:
    @operator(name, named=False)
    def running(x: Tensor, *, axis: i32 = -1, dtype: dtype = dtypes.int64) -> Any:
        return getattr(paddle, name)(x, axis, dtype)


def _declare_median(name: str) -> None:
    @operator(name, named=False)
    def middle(x: Tensor, *, axis: intarray = (), keepdim: bool = True, mode: str = "avg") -> Any:
        return getattr(paddle, name)(x, axis[0] if len(axis) == 1 else list(axis), keepdim, mode)


for _name in ("cummax", "cummin"):
    _declare_running(_name)
for _name in ("median", "nanmedian"):
    _declare_median(_name)


def _declare_closeness(name: str) -> None:
    @operator(name, named=False)
    def close(x: Tensor, y: Tensor, *limits: Any, equal_nan: bool = False) -> Any:
        rtol, atol = (float(n) if isinstance(n, str) else number(n) for n in limits)
        return getattr(paddle, name)(x, y, rtol, atol, equal_nan)


for _name in ("isclose", "allclose"):
    _declare_closeness(_name)


@operator()
def lerp(x: Tensor, y: Tensor, weight: Tensor) -> Any:
    """Paddle writes its quantiles with this."""
    return paddle.lerp(x, y, weight)
