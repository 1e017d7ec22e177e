"""Positions in sorted order. The order is stable in both directions, and NaN is the greatest value."""

from __future__ import annotations

from oarlock.graph import Array, Shape, TensorType, Value, sizes
from oarlock.graph.dtypes import ORDERED, int64
from oarlock.ops.define import composite, primitive, replaced, require, require_axes
from oarlock.ops.movement import narrow


def merge_sorted(x: Array, descending: bool) -> Array:
    if not descending:
        return x.argsort(kind="stable")
    order: Array = x.shape[-1] - 1 - x[..., ::-1].argsort(kind="stable")[..., ::-1]
    return order


def _argsort(x: Array, *, axis: int, descending: bool) -> Array:
    return merge_sorted(x.swapaxes(axis, -1), descending).swapaxes(axis, -1)


@primitive(_argsort, ORDERED, host=True)
def argsort(x: TensorType, *, axis: int, descending: bool) -> TensorType:
    """The int64 positions that sort `axis`. Equal elements keep their order."""
    require_axes([axis], x.ndim)
    return TensorType(int64, x.shape)


@composite(ORDERED)
def argtopk(x: Value, *, axis: int, shape: Shape, descending: bool) -> Value:
    """The first positions that `argsort` gives. `shape` is the result's."""
    order = argsort(x, axis=axis, descending=descending)
    fits = len(shape) == x.ndim and sizes.shapes_agree(replaced(shape, axis), replaced(x.shape, axis))
    require(fits, f"shape {list(shape)} differs from that of x outside axis {axis}")
    return narrow(order, axis, 0, shape[axis])
