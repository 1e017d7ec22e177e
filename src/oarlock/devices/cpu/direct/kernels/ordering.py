"""Sorting, selecting, and finding true elements.

Native code makes the keys of `codegen/fixed/ordering.py`, and picks a few from many. NumPy sorts the keys:
its vectorised sort is quicker than a generated radix sort.
"""

from __future__ import annotations

import math

import numpy as np

from oarlock.devices.cpu.direct.fixed import Fixed, share_of
from oarlock.devices.cpu.direct.sharing import share
from oarlock.devices.cpu.direct.table import kernel
from oarlock.graph import Array, dtypes
from oarlock.ops import reduction, sorting

_FEW = 384  # elements that one merge sort takes less time over than several calls would
_SHORT = 16  # the length of a row that is sorted by insertion
_LONG = 128  # the length from which it pays to select before sorting
_BLOCK = 1 << 17  # elements to select from at once, which bounds the memory
_POSITION_BITS = 32
_SPARSE = 128  # elements for each that is selected, from which a heap is the quickest
_ELEMENT_IN_NUMPY, _ELEMENT = 2e-9, 0.2e-9  # seconds

_KEYS, _HEAP = Fixed("ordering.keys"), Fixed("ordering.first_positions")
_COORDINATES = Fixed("ordering.coordinates")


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
        return sorting.merge_sorted(x, descending)
    if x.itemsize == 4:
        return _sorted_by(_ordinals(x), np.arange(x.shape[-1]), descending)
    order = x.argsort()
    ordered = np.take_along_axis(x, order, -1)
    rises = np.zeros(x.shape, bool)
    rises[..., 1:] = (ordered[..., 1:] != ordered[..., :-1]) & (ordered[..., :-1] == ordered[..., :-1])
    if rises[..., 1:].all():
        return order[..., ::-1] if descending else order
    return _sorted_by(rises.cumsum(-1), order, descending)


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


def _suits(fixed: Fixed, x: Array) -> bool:
    has_keys = x.dtype in (np.float32, np.int32) and x.shape[-1] < 1 << _POSITION_BITS - 1
    return has_keys and x.flags.c_contiguous and fixed.pays(x.size * _ELEMENT_IN_NUMPY)


def _by_rows(fixed: Fixed, x: Array, width: int, descending: bool, seconds: float = 0) -> Array:
    rows, result = x.size // x.shape[-1], np.empty((*x.shape[:-1], width), np.int64)
    each = share_of(rows, seconds)
    sizes = [rows, each, x.shape[-1], -descending, width]
    fixed((dtypes.of(x),), [x, result], sizes, (), -(-rows // each), seconds)
    return result


def _by_keys(x: Array, k: int, descending: bool) -> Array:
    keys = _by_rows(_KEYS, x, x.shape[-1], descending)
    if 2 * k < x.shape[-1]:
        keys.partition(k - 1)
        keys = keys[..., :k].copy()
    keys.sort()
    keys &= (1 << _POSITION_BITS) - 1
    return keys[..., :k]


def _in_blocks(x: Array, k: int, descending: bool) -> Array:
    result, axis = np.empty((*x.shape[:-1], k), np.int64), int(np.argmax(x.shape[:-1]))
    count = min(-(-x.size // _BLOCK), x.shape[axis])
    parts, targets = np.array_split(x, count, axis), np.array_split(result, count, axis)
    share(lambda n: np.copyto(targets[n], first_in_order(parts[n], k, descending)), count)
    return result


def first_in_order(x: Array, k: int, descending: bool) -> Array:
    """The first `k` positions in the stable order of the last axis."""
    *outer, length = x.shape
    if x.size <= _FEW or not k:
        return sorting.merge_sorted(x[..., : length if k else 0], descending)[..., :k]
    if length >= _SPARSE * k and _suits(_HEAP, x):
        return _by_rows(_HEAP, x, k, descending, x.size * _ELEMENT)
    if x.size > max(_BLOCK, length):
        return _in_blocks(x, k, descending)
    if length > (step := max(_BLOCK, 4 * k)):
        pieces = ((start, x[..., start : start + step]) for start in range(0, length, step))
        best = np.concatenate([first_in_order(y, min(k, y.size), descending) + n for n, y in pieces], -1)
        return np.take_along_axis(best, first_in_order(np.take_along_axis(x, best, -1), k, descending), -1)
    if not x.flags.c_contiguous:
        return first_in_order(np.ascontiguousarray(x), k, descending)
    if _suits(_KEYS, x):
        return _by_keys(x, k, descending)
    if length < max(4 * k, _LONG):
        return _order(x, descending)[..., :k]
    return _selected(x.reshape(-1, length), k, descending).reshape(*outer, k)


@kernel(sorting.argtopk, halves="widened")
def _argtopk(x: Array, *, axis: int, shape: tuple[int, ...], descending: bool) -> Array:
    return first_in_order(x.swapaxes(axis, -1), shape[axis], descending).swapaxes(axis, -1)


@kernel(sorting.argsort, halves="widened")
def _argsort(x: Array, *, axis: int, descending: bool) -> Array:
    return _argtopk(x, axis=axis, shape=x.shape, descending=descending)


@kernel(reduction.nonzero, takes=lambda node: node.operands[0].dtype is dtypes.bool_)
def _nonzero(x: Array, *, shape: tuple[int, ...]) -> Array:
    if x.size > _FEW and _COORDINATES.pays((x.size + math.prod(shape)) * _ELEMENT_IN_NUMPY):
        result, total = np.empty(shape, np.int64), np.empty(1, np.int64)
        _COORDINATES((x.ndim,), [np.ascontiguousarray(x), result, total], [x.size, shape[0], *x.shape])
        if total[0] == shape[0]:
            return result
    return np.argwhere(x).reshape(shape)
