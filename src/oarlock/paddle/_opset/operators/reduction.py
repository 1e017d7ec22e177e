"""Operators that reduce, search or sort along axes."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.graph import dtypes
from oarlock.paddle._core.call import widened
from oarlock.paddle._opset.schema import Legacy, dtype, f32, i32, i32s, i64s, operator, plain
from oarlock.paddle._tensor import Tensor

plain(1, mean_all=paddle.mean, nonzero=paddle.nonzero)
plain(2, reduce_as=paddle.reduce_as)


def _axes(x: Tensor, axes: Any, reduce_all: bool) -> Any:
    """Only the legacy format can leave them out, and then means the first."""
    return None if reduce_all or not x.ndim else 0 if axes is None else axes


def _declare_reduction(name: str) -> None:
    @operator(name, named=False)
    def reduce(x: Tensor, axes: Any, *, keepdim: bool = False, reduce_all: Legacy = False) -> Any:
        return getattr(paddle, name)(x, _axes(x, axes, reduce_all), keepdim)


def _declare_fixed(name: str) -> None:
    @operator(name, named=False)
    def reduce(x: Tensor, *, axis: i64s = (0,), keepdim: bool = False, reduce_all: Legacy = False) -> Any:
        return getattr(paddle, name)(x, None if reduce_all else axis, keepdim)


def _declare_position(name: str) -> None:
    @operator(f"arg{name}", named=False)
    def position(
        x: Tensor, axis: Any, *, keepdims: bool = False, flatten: bool = False, dtype: dtype = dtypes.int64
    ) -> Any:
        return getattr(paddle, f"arg{name}")(x, None if flatten else axis, keepdims, dtype or dtypes.int64)


for _name in ("mean", "max", "min"):
    _declare_reduction(_name)
for _name in ("all", "any", "amax", "amin"):
    _declare_fixed(_name)
for _name in ("max", "min"):
    _declare_position(_name)


@operator()
def sum_(
    x: Tensor, axes: Any, *, dtype: dtype = None, keepdim: bool = False, reduce_all: Legacy = False
) -> Any:
    return paddle.sum(x, _axes(x, axes, reduce_all), dtype, keepdim)


@operator()
def prod(x: Tensor, axes: Any, *, keepdim: bool = False, reduce_all: bool = False) -> Any:
    return paddle.prod(x, _axes(x, axes, reduce_all), keepdim, x.dtype)


@operator()
def logsumexp(x: Tensor, *, axis: i32s = (), keepdim: bool = False, reduce_all: bool = False) -> Any:
    return paddle.logsumexp(x, None if reduce_all else axis, keepdim)


@operator()
def p_norm(
    x: Tensor, *, porder: f32 = 2.0, axis: i32 = -1, keepdim: bool = False, asvector: bool = False
) -> Any:
    return paddle.linalg.vector_norm(x, porder, None if asvector else axis, keepdim)


@operator()
def norm(x: Tensor, *, axis: i32, epsilon: f32 = 1e-10) -> Any:
    length = paddle.sqrt(widened(x).square().sum(axis, keepdim=True) + epsilon)
    return (widened(x) / length).astype(x.dtype), lambda: length.astype(x.dtype)


@operator()
def renorm(x: Tensor, *, p: f32, axis: i32, max_norm: f32) -> Any:
    return paddle.renorm(x, p, axis, max_norm)


def _scanned(
    scan: Any, first: float, x: Tensor, axis: Any, flatten: bool, exclusive: bool, reverse: bool
) -> Any:
    """`first` is what an exclusive scan starts with."""
    lines = x.flatten() if flatten or not x.ndim else x
    axis = 0 if flatten else axis
    totals = scan(lines.flip(axis) if reverse else lines, axis, x.dtype)
    if exclusive:
        totals = totals.roll(1, axis)
        totals.moveaxis(axis, 0)[:1] = first
    totals = totals.flip(axis) if reverse else totals
    return totals if flatten or x.ndim else totals.reshape([])


@operator()
def cumsum(
    x: Tensor, axis: Any, *, flatten: bool = False, exclusive: bool = False, reverse: bool = False
) -> Any:
    return _scanned(paddle.cumsum, 0, x, axis, flatten, exclusive, reverse)


@operator()
def cumprod(x: Tensor, *, dim: i32, exclusive: bool = False, reverse: bool = False) -> Any:
    return _scanned(paddle.cumprod, 1, x, dim, False, exclusive, reverse)


@operator()
def logcumsumexp(
    x: Tensor, *, axis: i32 = -1, flatten: bool = False, exclusive: bool = False, reverse: bool = False
) -> Any:
    return _scanned(paddle.logcumsumexp, float(x.dtype.limits.min), x, axis, flatten, exclusive, reverse)


@operator()
def argsort(x: Tensor, *, axis: i32 = -1, descending: bool = False, stable: bool = True) -> Any:
    order = paddle.argsort(x, axis, descending)
    return paddle.take_along_axis(x, order, axis) if x.ndim else x.clone(), order


@operator()
def topk(x: Tensor, k: Any, *, axis: i32 = -1, largest: bool = True) -> Any:
    return tuple(paddle.topk(x, k, axis, largest))


@operator()
def l1_norm(x: Tensor) -> Any:
    return x.abs().sum()
