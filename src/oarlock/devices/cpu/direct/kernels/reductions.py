"""Reductions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.devices.cpu.direct import blocks
from oarlock.devices.cpu.direct.kernels.movement import Ints
from oarlock.devices.cpu.direct.kernels.products import product
from oarlock.devices.cpu.direct.table import kernel
from oarlock.devices.cpu.native.memory import memory_order
from oarlock.graph import Array, Node, Size
from oarlock.ops import reduction

# So many terms are added in float32, along a row and across rows. Their totals are added in float64.
_ALONG, _ACROSS = 512, 64
_ONES = np.ones((_ALONG, 1), np.float32)
_SHORT_ROW = 512

_add_up: Callable[..., Any] = np.add.reduce


def _work(node: Node) -> Size:
    return 2000 + node.operands[0].type.size


def _middle_sums(x: Array) -> Array:
    """From float32 `[A, R, B]` to float64 `[A, B]`. BLAS is several times as fast as NumPy's own sums."""
    outer, count, inner = x.shape
    length = min(count, _ALONG if inner == 1 else _ACROSS)
    whole = count - count % length
    chunks = x[:, :whole].reshape(outer, -1, length, inner)
    if inner > 1:
        sums = product(_ONES[:length].T, chunks)
    else:
        sums = product(chunks.reshape((-1, length) if whole == count else chunks.shape[:3]), _ONES[:length])
    total: Array = _add_up(sums.reshape(outer, -1, inner), 1, np.float64)
    return total if whole == count else total + _middle_sums(x[:, whole:])


def _large_sum(x: Array, axis: Ints) -> Array:
    """Sums the longest run of axes that are neighbours in memory, and then the rest."""
    order = memory_order(x)
    runs = [list(run) for summed, run in itertools.groupby(order, axis.__contains__) if summed]
    run = max(runs, key=lambda run: math.prod(x.shape[n] for n in run))
    shape, first = [1 if n in run else x.shape[n] for n in order], order.index(run[0])
    sums = _middle_sums(x.transpose(order).reshape(math.prod(shape[:first]), -1, math.prod(shape[first:])))
    sums = sums.reshape(shape).transpose(np.argsort(order))
    return sums.sum(axis, keepdims=True) if len(runs) > 1 else sums


@kernel(reduction.sum_, halves="widened", work=_work)
def total(x: Array, *, axis: Ints, keepdim: bool) -> Any:
    if x.dtype != np.float32:
        return _add_up(x, axis, x.dtype, keepdims=keepdim)
    if x.size <= 32 * blocks.SMALL or not axis or not blocks.is_dense(x):
        # NumPy adds a contiguous run in pairs, and anything else one term at a time.
        in_pairs = axis and axis[0] + len(axis) == x.ndim and x.flags.c_contiguous and min(axis) == axis[0]
        if in_pairs or (len(axis) == 1 and x.shape[axis[0]] <= _ACROSS):
            return _add_up(x, axis, None, None, keepdim)
        return _add_up(x, axis, np.float64, keepdims=keepdim).astype(np.float32)
    sums = _large_sum(x, axis)
    return (sums if keepdim else sums.squeeze(axis)).astype(np.float32)


@kernel(
    reduction.mean, takes=lambda node: node.outputs[0].dtype.kind == "float", halves="widened", work=_work
)
def mean(x: Array, *, axis: Ints, keepdim: bool) -> Any:
    return total(x, axis=axis, keepdim=keepdim) / x.dtype.type(math.prod([x.shape[n] for n in axis]))


@kernel(reduction.euclidean_norm, halves="widened", work=lambda node: 3 * _work(node))
def _euclidean_norm(x: Array, *, axis: Ints, keepdim: bool) -> Any:
    return np.sqrt(total(x * x, axis=axis, keepdim=keepdim))


@kernel(reduction.prod, halves="widened", work=lambda node: 6 * _work(node))
def _prod(x: Array, *, axis: Ints, keepdim: bool) -> Any:
    wide: Any = np.float64 if x.dtype == np.float32 else x.dtype
    return x.prod(axis, wide, keepdims=keepdim).astype(x.dtype, copy=False)


def _extremum(ufunc: Any) -> Callable[..., Any]:
    def reduce(x: Array, *, axis: Ints, keepdim: bool) -> Any:
        if (
            x.size > 2 * blocks.SMALL
            and axis == (x.ndim - 1,)
            and x.shape[-1] < _SHORT_ROW
            and x.flags.c_contiguous
        ):
            rows = ufunc.reduceat(x.reshape(-1), np.arange(0, x.size, x.shape[-1]))  # it costs less for each
            return rows.reshape(x.shape[:-1] + (1,) * keepdim)
        return ufunc.reduce(x, axis, keepdims=keepdim)

    return reduce


maximum = kernel(reduction.max_, halves="widened", work=_work)(_extremum(np.maximum))
kernel(reduction.min_, halves="widened", work=_work)(_extremum(np.minimum))


def first_row_with(extremes: Array, x: Array) -> Any:
    """For each column of a matrix. `np.argmax` is slow on short columns."""
    chosen = x == extremes
    if (extremes != extremes).any():
        chosen |= x != x
    countdown = np.arange(len(x), 0, -1, dtype=np.min_scalar_type(len(x)))
    return len(x) - (chosen.view(np.uint8) * countdown[:, None]).max(0)


def _position(find: Callable[..., Any], extreme: Callable[..., Any]) -> Callable[..., Any]:
    def position(x: Array, *, axis: int, keepdim: bool) -> Any:
        if x.size <= blocks.BLOCK or (x.strides[axis] == x.itemsize and x.flags.carray):
            return find(x, axis, keepdims=keepdim)
        columns = np.moveaxis(x, axis, 0)  # NumPy would copy all of it
        result = np.empty(columns.shape[1:], np.int64)
        for box in blocks.boxes(result.shape, 4 * blocks.BLOCK // len(columns)):
            part = columns[:, *box].reshape(len(columns), -1)
            is_wide = part.shape[1] >= len(part)
            found = first_row_with(extreme(part, 0), part) if is_wide else find(part, 0)
            result[box] = found.reshape(result[box].shape)
        return np.expand_dims(result, axis) if keepdim else result

    return position


kernel(reduction.argmax, halves="widened", work=lambda node: 2 * _work(node))(_position(np.argmax, np.max))
kernel(reduction.argmin, halves="widened", work=lambda node: 2 * _work(node))(_position(np.argmin, np.min))
