"""Positions in sorted order. The order is stable in both directions, and NaN is the greatest value."""

from __future__ import annotations

import numpy as np

from oarlock.graph import Array, Shape, TensorType, Value, sizes
from oarlock.graph.dtypes import ORDERED, int64
from oarlock.ops.define import primitive, replaced, require, require_axes, shortcut
from oarlock.ops.movement import narrow

_FEW = 384  # elements that one merge sort takes less time over than several calls would
_SHORT = 16  # the length of a row that is sorted by insertion
_LONG = 128  # the length from which it pays to select before sorting
_BLOCK = 1 << 17  # elements to select from at once, which bounds the memory
_POSITION_BITS = 32


def _merge_sorted(x: Array, descending: bool) -> Array:
    if not descending:
        return x.argsort(kind="stable")
    order: Array = x.shape[-1] - 1 - x[..., ::-1].argsort(kind="stable")[..., ::-1]
    return order


def _ordinals(x: Array) -> Array:
    """An int32 for each element of four bytes, such that they compare alike."""
    if x.dtype.kind != "f":
        return x
    bits = np.where(x == x, x + np.float32(0), np.float32(np.nan)).view(np.int32)  # one zero and one NaN
    bits ^= (bits >> 31) & 0x7FFFFFFF
    return bits


def _sorted_by(ordinals: Array, positions: Array, descending: bool) -> Array:
    """No two keys are equal, so NumPy's vectorised sort will do, although it is not stable."""
    keys = (~ordinals if descending else ordinals).astype(np.int64, order="C")
    keys <<= _POSITION_BITS
    keys |= positions
    keys.sort()
    keys &= (1 << _POSITION_BITS) - 1
    return keys


def _order(x: Array, descending: bool) -> Array:
    """Along the last axis. For elements of one or two bytes, NumPy's stable sort is a radix sort."""
    if x.size <= _FEW or x.itemsize < 4 or not _SHORT < x.shape[-1] < 1 << _POSITION_BITS - 1:
        return _merge_sorted(x, descending)
    if x.itemsize == 4:
        return _sorted_by(_ordinals(x), np.arange(x.shape[-1]), descending)
    order = x.argsort()
    ordered = np.take_along_axis(x, order, -1)
    rises = np.zeros(x.shape, bool)
    rises[..., 1:] = (ordered[..., 1:] != ordered[..., :-1]) & (ordered[..., :-1] == ordered[..., :-1])
    if rises[..., 1:].all():
        return order[..., ::-1] if descending else order
    return _sorted_by(rises.cumsum(-1), order, descending)


def _argsort(x: Array, *, axis: int, descending: bool) -> Array:
    return _order(x.swapaxes(axis, -1), descending).swapaxes(axis, -1)


@primitive(_argsort, ORDERED, host=True)
def argsort(x: TensorType, *, axis: int, descending: bool) -> TensorType:
    require_axes([axis], x.ndim)
    return TensorType(int64, x.shape)


def _selected(rows: Array, k: int, descending: bool) -> Array:
    """Sorts only what is not surely behind each row's `k`th element."""
    count, length = rows.shape
    rank = length - k if descending else k - 1
    bound = np.partition(rows, rank)[:, rank, None]
    places = np.flatnonzero(~(rows < bound if descending else rows > bound))
    owners, positions = np.divmod(places, length)
    order = _order(rows[owners, positions], descending)
    if count == 1:
        return positions[None, order[:k]]
    order = order[_order(owners[order].astype(np.int32), False)]
    chosen: Array = positions[order[owners.searchsorted(np.arange(count))[:, None] + np.arange(k)]]
    return chosen


def _first(x: Array, k: int, descending: bool) -> Array:
    """The start of `_order`."""
    *outer, length = x.shape
    if x.size <= _FEW or not k:
        return _merge_sorted(x[..., : length if k else 0], descending)[..., :k]
    blocks = -(-x.size // _BLOCK)
    if blocks > 1 and x.size > length:
        axis = outer.index(max(outer))
        parts = np.array_split(x, min(blocks, outer[axis]), axis)
        return np.concatenate([_first(part, k, descending) for part in parts], axis)
    if length < max(4 * k, _LONG):
        return _order(x, descending)[..., :k]
    if length > (step := max(_BLOCK, 4 * k)):
        pieces = ((start, x[..., start : start + step]) for start in range(0, length, step))
        best = np.concatenate([_first(y, min(k, y.size), descending) + start for start, y in pieces], -1)
        return np.take_along_axis(best, _first(np.take_along_axis(x, best, -1), k, descending), -1)
    return _selected(x.reshape(-1, length), k, descending).reshape(*outer, k)


def _argtopk(x: Array, *, axis: int, shape: Shape, descending: bool) -> Array:
    return _first(x.swapaxes(axis, -1), int(shape[axis]), descending).swapaxes(axis, -1)


@shortcut(_argtopk, ORDERED)
def argtopk(x: Value, *, axis: int, shape: Shape, descending: bool) -> Value:
    """The first positions that `argsort` gives. `shape` is the result's."""
    order = argsort(x, axis=axis, descending=descending)
    fits = len(shape) == x.ndim and sizes.shapes_agree(replaced(shape, axis), replaced(x.shape, axis))
    require(fits, f"shape {list(shape)} differs from that of x outside axis {axis}")
    return narrow(order, axis, 0, shape[axis])
