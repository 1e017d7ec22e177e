"""Reductions. `axis` is a tuple of non-negative axes; the result keeps the operand's dtype."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.graph import Array, Composite, DType, Primitive, Shape, TensorType, Value, sizes
from oarlock.graph.dtypes import ALL, FLOATS, NUMBERS, ORDERED, int64
from oarlock.ops.creation import positions
from oarlock.ops.define import composite, primitive, replaced, require, require_axes
from oarlock.ops.elementwise import INEXACT, abs_, detach, equal, exp, log, sqrt, to, where, widened
from oarlock.ops.movement import concat, expand, filled, flip, reshape


def reduced_shape(shape: Shape, axis: Sequence[int], keepdim: bool) -> Shape:
    return tuple(1 if i in axis else size for i, size in enumerate(shape) if keepdim or i not in axis)


def _reduction(name: str, ufunc: np.ufunc, dtypes: Sequence[DType], grad: Callable[..., Value]) -> Primitive:
    def rule(x: TensorType, *, axis: tuple[int, ...], keepdim: bool) -> TensorType:
        require_axes(axis, x.ndim)
        empty = any(sizes.surely_equal(x.shape[i], 0) for i in axis)
        require(ufunc.identity is not None or not empty, f"there are no elements along axis {list(axis)}")
        return TensorType(x.dtype, reduced_shape(x.shape, axis, keepdim))

    def reference(x: Array, *, axis: tuple[int, ...], keepdim: bool) -> Any:
        wide = np.float64 if x.dtype == np.float32 else x.dtype
        return ufunc.reduce(x, axis=axis, keepdims=keepdim, dtype=wide)

    def grad_rule(g: Value, out: Value, x: Value, *, axis: tuple[int, ...], keepdim: bool) -> Value:
        kept = reduced_shape(x.shape, axis, True)
        return grad(reshape(g, shape=kept), reshape(out, shape=kept), x, axis)

    op = Primitive(name, rule, reference, dtypes)
    op.grad = grad_rule
    op.meaning = f"Combines the elements along the axes in `axis` by NumPy's `{ufunc.__name__}`."
    op.register()
    return op


def _extremum_grad(g: Value, out: Value, x: Value, axis: tuple[int, ...]) -> Value:
    chosen = equal(x, out)
    return where(chosen, g / sum_(to(chosen, x.dtype), axis=axis, keepdim=True), 0)


def product_of_others(x: Value, total: Callable[[Value], Value], product: Callable[[Value], Value]) -> Value:
    """For each element, the product of the rest of its group. `total` and `product` reduce each group."""
    # Dividing the product by x fails at zeros, so they are counted and set aside.
    is_zero = equal(x, 0)
    zero, others = to(is_zero, x.dtype), where(is_zero, 1, x)
    zeros_elsewhere = total(zero) - zero
    lone = total(x * zero) - x * zero  # 0, but with the right second derivative
    factor = where(equal(zeros_elsewhere, 0), 1, where(equal(zeros_elsewhere, 1), lone, 0))
    return product(others) / others * factor


def _product_grad(g: Value, out: Value, x: Value, axis: tuple[int, ...]) -> Value:
    return g * product_of_others(x, *(functools.partial(op, axis=axis, keepdim=True) for op in (sum_, prod)))


sum_ = _reduction("sum", np.add, NUMBERS, lambda g, out, x, axis: expand(g, shape=x.shape))
prod = _reduction("prod", np.multiply, NUMBERS, _product_grad)
max_ = _reduction("max", np.maximum, ORDERED, _extremum_grad)
min_ = _reduction("min", np.minimum, ORDERED, _extremum_grad)


def sum_to(x: Value, shape: Shape) -> Value:
    """Undoes broadcasting."""
    extra = x.ndim - len(shape)
    stretched = [
        axis
        for axis, size in enumerate(shape, extra)
        if sizes.surely_equal(size, 1) and not sizes.surely_equal(x.shape[axis], 1)
    ]
    if extra or stretched:
        x = sum_(x, axis=(*range(extra), *stretched), keepdim=bool(stretched))
    for axis, size in enumerate(shape, x.ndim - len(shape)):
        if sizes.is_unknown(size) and not sizes.surely_equal(size, x.shape[axis]):
            # The axis holds one copy, unless the size turns out to be 1.
            copies = 1 + sizes.indicator(size, 1) * (x.shape[axis] - 1)
            x = sum_(reshape(x, shape=replaced(x.shape, axis, copies, size)), axis=(axis,), keepdim=False)
    return x if x.type is TensorType(x.dtype, shape) else reshape(x, shape=shape)


reduce_as = Composite("reduce_as", sum_to)


@composite(INEXACT)
def mean(x: Value, *, axis: tuple[int, ...], keepdim: bool) -> Value:
    """The mean over the axes in `axis`."""
    total = sum_(widened(x), axis=axis, keepdim=keepdim)
    return to(total / sizes.product(x.shape[i] for i in axis), x.dtype)


@composite(FLOATS)
def euclidean_norm(x: Value, *, axis: tuple[int, ...], keepdim: bool) -> Value:
    """Where it is zero, so is its gradient, also that of the body, which is what an export holds."""
    total = sum_(widened(x) * widened(x), axis=axis, keepdim=keepdim)
    return to(where(equal(total, 0), 0, sqrt(where(equal(total, 0), 1, total))), x.dtype)


@euclidean_norm.gradient
def _euclidean_norm_grad(g: Value, out: Value, x: Value, *, axis: tuple[int, ...], keepdim: bool) -> Value:
    g, out = (reshape(widened(y), shape=reduced_shape(x.shape, axis, True)) for y in (g, out))
    return widened(x) / where(equal(out, 0), 1, out) * where(equal(out, 0), 0, g)


def greatest(x: Value, axis: tuple[int, ...]) -> Value:
    """The maximum, with its axes kept. It is 0 where there are no elements."""
    for n in axis:
        if not sizes.surely_unequal(x.shape[n], 0):
            x = concat(x, filled(0, x.dtype, replaced(x.shape, n, sizes.indicator(x.shape[n], 0))), axis=n)
    return max_(x, axis=axis, keepdim=True)


def peak(x: Value, axis: tuple[int, ...]) -> Value:
    """What to shift by before `exp`. It has no gradient."""
    return detach(greatest(x, axis))


@composite(FLOATS)
def logsumexp(x: Value, *, axis: tuple[int, ...], keepdim: bool) -> Value:
    """`log(sum(exp(x)))` over the axes in `axis`, without overflow."""
    require_axes(axis, x.ndim)
    shift = peak(widened(x), axis)
    shift = where(abs_(shift) < np.inf, shift, 0)
    total = log(sum_(exp(widened(x) - shift), axis=axis, keepdim=True)) + shift
    return to(reshape(total, shape=reduced_shape(x.shape, axis, keepdim)), x.dtype)


def _first_position(extremum: Primitive, x: Value, axis: int, keepdim: bool) -> Value:
    chosen = equal(x, extremum(x, axis=(axis,), keepdim=True)) | ~equal(x, x)
    return min_(where(chosen, positions(x, axis), x.shape[axis]), axis=(axis,), keepdim=keepdim)


@composite(ORDERED)
def argmax(x: Value, *, axis: int, keepdim: bool) -> Value:
    """The int64 position of the first greatest element along `axis`."""
    return _first_position(max_, x, axis, keepdim)


@composite(ORDERED)
def argmin(x: Value, *, axis: int, keepdim: bool) -> Value:
    """The int64 position of the first least element along `axis`."""
    return _first_position(min_, x, axis, keepdim)


@primitive(lambda x, *, axis: np.add.accumulate(x, axis, x.dtype), NUMBERS, host=True)
def cumsum(x: TensorType, *, axis: int) -> TensorType:
    """The running totals along `axis`."""
    require_axes([axis], x.ndim)
    return x


cumsum.grad = lambda g, out, x, axis: flip(cumsum(flip(g, axis=(axis,)), axis=axis), axis=(axis,))


@primitive(lambda x, *, shape: np.argwhere(x).reshape(shape), ALL, host=True)
def nonzero(x: TensorType, *, shape: Shape) -> TensorType:
    """The coordinates of the true elements. The caller counts them first, which ends the graph before."""
    require(len(shape) == 2 and shape[1] == x.ndim, f"shape {list(shape)} is not [count, rank]")
    return TensorType(int64, shape)
