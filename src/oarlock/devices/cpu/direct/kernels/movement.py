"""Operators that make or rearrange elements without arithmetic. Most give views."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.devices.cpu.direct.blocks import is_dense
from oarlock.devices.cpu.direct.table import kernel
from oarlock.devices.cpu.native.memory import memory_order
from oarlock.graph import Array, DType, Node, Size
from oarlock.ops import creation, indexing, movement

Ints = tuple[int, ...]

_FILLED_SOONER = 1 << 12  # elements, than NumPy makes a view that repeats them


def _no_work(node: Node) -> Size:
    return 0


def by_result(node: Node) -> Size:
    return 4 * node.outputs[0].type.size


@kernel(movement.reshape, memory="reshaped", halves="kept", work=_no_work)
def _reshape(x: Array, *, shape: Ints) -> Array:
    return x.reshape(shape)


@kernel(movement.transpose, memory="reshaped", halves="kept", work=_no_work)
def _transpose(x: Array, *, perm: Ints) -> Array:
    return x.transpose(perm)


@kernel(movement.expand, memory="view", halves="kept", work=_no_work)
def _expand(x: Array, *, shape: Ints) -> Array:
    if math.prod(shape) > _FILLED_SOONER:
        return np.broadcast_to(x, shape)
    result = np.empty(shape, x.dtype)
    result[...] = x
    return result


def region_finder(whole: Ints, axes: Ints, shape: Ints, steps: Ints) -> Callable[..., Any]:
    """From a slice's starts to its subscript."""
    ranges: list[Any] = [
        (axis, shape[axis] * step, step, *movement.start_range(whole[axis], shape[axis], step))
        for axis, step in zip(axes, steps)
    ]
    everything: list[Any] = [slice(None)] * len(whole) + [...]

    def region(starts: tuple[Array, ...]) -> Any:
        found = everything[:]
        for (axis, reach, step, least, greatest), given in zip(ranges, starts):
            start = int(given)
            start = least if start < least else greatest if start > greatest else start
            found[axis] = (
                slice(start, start + reach if start + reach >= 0 else None, step) if reach else slice(0)
            )
        return tuple(found)

    return region


@kernel(movement.strided_slice, memory="view", halves="kept", work=_no_work, binds=True)
def _slice(whole: Ints, *_: Ints, axes: Ints, shape: Ints, steps: Ints) -> Callable[..., Any]:
    region = region_finder(whole, axes, shape, steps)
    return lambda x, *starts: x[region(starts)]


@kernel(movement.concat, halves="kept")
def _concat(*xs: Array, axis: int) -> Array:
    return np.concatenate(xs, axis)


@kernel(indexing.take_rows, halves="kept", work=by_result)
def take_rows(x: Array, index: Array, *, axis: int) -> Any:
    if x.flags.c_contiguous:
        return x.take(index, axis, mode="clip")
    # `take` would first copy all of it.
    if index.ndim == 1 and is_dense(x):
        order = memory_order(x)
        return x.transpose(order).take(index, order.index(axis), mode="clip").transpose(np.argsort(order))
    place: Any = (*[slice(None)] * axis, np.asarray(index).clip(0, x.shape[axis] - 1)[None])
    return x[place].squeeze(axis)


@kernel(creation.iota)
def _iota(*, shape: Ints, dtype: DType) -> Array:
    count = math.prod(shape)
    wide = np.arange(count, dtype=dtype.numpy if count < 1 << 31 else np.int64)
    return wide.astype(dtype.numpy, copy=False).reshape(shape)
