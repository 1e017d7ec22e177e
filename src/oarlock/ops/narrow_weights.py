"""Weights of 8 or 4 bits, in the bytes that Paddle makes of them, and products with those.

A matrix is `[depth, columns]`. A weight is a whole number times a scale. Each column has one scale, or one
for every `group` rows, of which the last may be fewer; `group` is 0 for the former. The *codes* are int8
`[columns * bits / 8, depth]`. Each holds its number plus half its range, and the lower nibble comes first.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from oarlock.graph import DType, Size, Value, sizes
from oarlock.graph.dtypes import FLOATS, int8, int32, int64, uint8
from oarlock.ops.arithmetic import clip
from oarlock.ops.creation import iota
from oarlock.ops.define import composite, require, require_shape
from oarlock.ops.elementwise import (
    abs_,
    bitwise_and,
    bitwise_right_shift,
    detach,
    equal,
    floor_divide,
    to,
    trunc,
    where,
    widened,
)
from oarlock.ops.indexing import take_rows
from oarlock.ops.linear import dot
from oarlock.ops.movement import inverse, narrow, reshape, transpose
from oarlock.ops.reduction import max_, sum_

BLOCK = 64  # rows


class _Arrangement(NamedTuple):
    """The matrix is cut into `parts`, and its numbers lie with those axes in that `order`."""

    parts: tuple[Size, ...]
    order: tuple[int, ...]


def _arrangement(depth: Size, columns: Size, bits: int, blocked: bool) -> _Arrangement:
    """Paddle has one for `arch` 70, which mixes a few columns, and a `blocked` one for later GPUs."""
    each = 16 // bits
    if blocked:
        return _Arrangement((depth // BLOCK, 8 // each, each, 8, columns // each, each), (4, 0, 5, 1, 3, 2))
    return _Arrangement((depth, columns // (2 * each), each, 2), (0, 1, 3, 2))


def _require_whole_blocks(depth: Size, columns: Size, group: int, blocked: bool) -> None:
    require(sizes.maybe_equal(columns % 16, 0), "the weights' columns must be a multiple of 16")
    if blocked or group:
        require(sizes.maybe_equal(depth % BLOCK, 0), f"the weights' rows must be a multiple of {BLOCK}")


def _for_each_block(scale: Value, depth: Size, group: int) -> Value:
    scale = reshape(scale, shape=(scale.shape[0], 1, scale.shape[1]))
    if group == BLOCK:
        return scale
    return take_rows(scale, floor_divide(iota(shape=(depth // BLOCK,), dtype=int64), group // BLOCK), axis=0)


def _in_blocks(x: Value) -> Value:
    return reshape(x, shape=(x.shape[0] // BLOCK, BLOCK, x.shape[1]))


def _peaks(x: Value, group: int) -> Value:
    """The greatest magnitude that each scale serves."""
    if not group:
        return max_(abs_(x), axis=(0,), keepdim=False)
    peaks, each = max_(abs_(_in_blocks(x)), axis=(1,), keepdim=False), group // BLOCK
    last, groups = peaks.shape[0] - 1, sizes.ceil_div(x.shape[0], group)
    members = clip(iota(shape=(groups, each), dtype=int64), 0, last)
    return max_(take_rows(peaks, members, axis=0), axis=(1,), keepdim=False)


def _nearest_whole(x: Value, step: Value, greatest: int, of_nothing: int) -> Value:
    """`x / step`, with halves rounded away from zero. Where `step` is 0, it is `of_nothing`."""
    nothing = to(equal(step, 0), step.dtype)
    steps = x / (step + nothing) + nothing * of_nothing
    return clip(trunc(steps * 2) - trunc(steps), -greatest, greatest)


@composite(FLOATS)
def weight_quantize(x: Value, *, bits: int, group: int, blocked: bool) -> tuple[Value, Value]:
    """The codes, and the scales in the dtype of `x`."""
    require(x.ndim == 2, "the weights must be a matrix")
    (depth, columns), greatest = x.shape, 2 ** (bits - 1) - 1
    _require_whole_blocks(depth, columns, group, blocked)
    scale = to(_peaks(widened(x), group) / greatest, x.dtype)
    x, step = (_in_blocks(x), _for_each_block(scale, depth, group)) if group else (x, scale)
    # Any number serves for a scale of 0. These are Paddle's.
    whole = _nearest_whole(widened(x), widened(step), greatest, greatest if bits == 8 else -greatest)
    parts, order = _arrangement(depth, columns, bits, blocked)
    numbers = transpose(reshape(to(whole + (greatest + 1), uint8), shape=parts), perm=order)
    numbers = reshape(numbers, shape=(columns * bits // 8, depth * (8 // bits)))
    if bits == 4:
        numbers = narrow(numbers, 1, 0, depth, 2) + narrow(numbers, 1, 1, depth, 2) * 16
    return to(numbers, int8), scale


def _matrix(codes: Value, scale: Value, bits: int, group: int, blocked: bool) -> Value:
    """In float32 or float64. Without groups, it is still to be scaled."""
    require(codes.ndim == 2 and codes.dtype is int8, "the codes must be a matrix of int8")
    depth, columns = codes.shape[1], codes.shape[0] * (8 // bits)
    _require_whole_blocks(depth, columns, group, blocked)
    require_shape("the scales", scale, (sizes.ceil_div(depth, group), columns) if group else (columns,))
    parts, order = _arrangement(depth, columns, bits, blocked)
    *outer, last = shape = tuple(parts[n] for n in order)
    if bits == 8:
        numbers = to(reshape(codes, shape=shape), uint8)
    else:
        pairs = to(reshape(codes, shape=(*outer, last // 2, 1)), int32)
        numbers = reshape(
            bitwise_and(bitwise_right_shift(pairs, iota(shape=(2,), dtype=int32) * 4), 15), shape=shape
        )
    whole = to(transpose(numbers, perm=inverse(order)), scale.dtype) - 2 ** (bits - 1)
    matrix = reshape(whole, shape=(depth, columns))
    if not group:
        return matrix
    return reshape(_in_blocks(matrix) * _for_each_block(scale, depth, group), shape=matrix.shape)


@composite(FLOATS)
def weight_dequantize(
    scale: Value, codes: Value, *, bits: int, group: int, blocked: bool, dtype: DType
) -> Value:
    """The matrix `[depth, columns]` of floats that the codes and their scales stand for."""
    require(dtype in FLOATS, "the weights must be floats")
    matrix = _matrix(codes, widened(scale), bits, group, blocked)
    return to(matrix if group else matrix * widened(scale), dtype)


def _applied(x: Value, product: Callable[[Value], Value], bias: Value | None) -> Value:
    """No weight is rounded to half precision on the way, and the result only once."""
    require(x.ndim >= 1, "needs at least a vector")
    y = product(widened(x if x.ndim > 1 else reshape(x, shape=(1, *x.shape))))
    require_shape("the bias", bias, y.shape[-1:])
    y = y if bias is None else y + to(bias, y.dtype)
    return reshape(to(y, x.dtype), shape=(*x.shape[:-1], y.shape[-1]))


@composite(FLOATS)
def weight_only_linear(
    x: Value, codes: Value, scale: Value, bias: Value | None, *, bits: int, group: int, blocked: bool
) -> Value:
    """The scales get no gradient."""

    def product(rows: Value) -> Value:
        factors = to(detach(scale), rows.dtype)
        y = dot(rows, _matrix(codes, factors, bits, group, blocked))
        return y if group else y * factors

    return _applied(x, product, bias)


@composite(FLOATS)
def llm_int8_quantize(x: Value) -> tuple[Value, Value]:
    """Plain codes, which are the transposed whole numbers; and a scale for each column."""
    require(x.ndim == 2, "the weights must be a matrix")
    scale = _peaks(widened(x), 0) / 127
    return transpose(to(_nearest_whole(widened(x), scale, 127, 127), int8), perm=(1, 0)), scale


@composite(FLOATS)
def llm_int8_linear(x: Value, codes: Value, scale: Value, bias: Value | None, *, threshold: float) -> Value:
    """With plain codes. Each row of `x` is rounded to 8 bits, but for the columns that hold an outlier."""
    require(codes.ndim == 2 and codes.dtype is int8, "the codes must be a matrix of int8")
    require_shape("the scales", scale, codes.shape[:1])

    def product(rows: Value) -> Value:
        outliers = sum_(to(abs_(rows) > threshold, int32), axis=(*range(rows.ndim - 1),), keepdim=False) > 0
        step = max_(where(outliers, 0, abs_(rows)), axis=(rows.ndim - 1,), keepdim=True) / 127
        rounded = where(outliers, rows, _nearest_whole(rows, step, 127, 0) * step)
        return dot(rounded, to(codes, rows.dtype), transpose_y=True) * to(scale, rows.dtype)

    return _applied(x, product, bias)
