"""Reading and writing at positions that are themselves tensors."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from oarlock.graph import Array, Attrs, DType, Gradients, Op, Size, TensorType, Value, sizes
from oarlock.graph.dtypes import HALVES, INTEGERS, REALS, bool_, int64
from oarlock.ops.creation import iota, positions
from oarlock.ops.define import (
    common_dtype,
    composite,
    primitive,
    replaced,
    require,
    require_axes,
    require_shape,
)
from oarlock.ops.elementwise import equal, to, where, widened
from oarlock.ops.movement import along, concat, expand, filled, narrow, reshape
from oarlock.ops.reduction import product_of_others

OUT_OF_RANGE: Attrs = {
    "error": IndexError,
    "problem": "{operator}: index {value} is out of range for size {limit}",
}


class CheckFailedError(Exception):
    """A `check` met a bad value while its graph ran. The runtime turns this into the user's error."""

    def __init__(self, attrs: Attrs, value: int, limit: int, origin: int = -1) -> None:
        # Not `format`: the text may come from a file.
        self._text = attrs["problem"].replace("{value}", str(value)).replace("{limit}", str(limit))
        super().__init__(self._text.replace("{operator}: ", ""))
        self.kind: type[Exception] = attrs["error"]
        self.origin = origin

    def error_of(self, op: Op, where: str = "") -> Exception:
        """The user's error, for a check inside a call of that operator."""
        return self.kind(self._text.replace("{operator}", op.name) + where)


def _check(x: Array, valid: Array, limit: Array, **attrs: Hashable) -> Array:
    if not valid.all():
        raise CheckFailedError(attrs, int(x[~valid].max()), int(limit))
    return x


@primitive(_check, INTEGERS)
def check(x: TensorType, valid: TensorType, limit: TensorType, *, error: type, problem: str) -> TensorType:
    """`x` itself if `valid` holds throughout. `problem` may quote `{operator}`, `{value}`, `{limit}`."""
    require(valid is TensorType(bool_, x.shape) and limit.shape == (), "needs a flag for each element")
    return x


def checked_index(index: Value, size: Size, negative: bool = True) -> Value:
    """`index` as int64 positions in an axis of that size; with `negative`, those count from the end."""
    if index.dtype not in INTEGERS:
        raise TypeError("indices must be integers")
    index = to(index, int64)
    valid = (index >= (-size if negative else 0)) & (index < size)
    index = check(index, valid, size, **OUT_OF_RANGE)
    return where(index < 0, index + size, index) if negative else index


@composite(INTEGERS)
def checked_divisor(y: Value) -> Value:
    """`y`, which is refused if it holds a zero."""
    return check(y, ~equal(y, 0), 0, error=ZeroDivisionError, problem="{operator}: integer division by zero")


def _check_rows(x: TensorType, index: TensorType, axis: int) -> TensorType:
    require_axes([axis], x.ndim)
    require(index.dtype is int64, "the index must be int64")
    impossible = sizes.surely_equal(x.shape[axis], 0) and not sizes.maybe_equal(index.size, 0)
    require(not impossible, f"axis {axis} has no elements to index")
    return TensorType(x.dtype, replaced(x.shape, axis, *index.shape))


@primitive(lambda x, index, *, axis: np.take(x, index, axis, mode="clip"))
def take_rows(x: TensorType, index: TensorType, *, axis: int) -> TensorType:
    """Whole slices of `x` along `axis`. An index out of range is clamped, so callers check first."""
    return _check_rows(x, index, axis)


def _put_rows(x: Array, index: Array, rows: Array, *, axis: int, accumulate: bool) -> Array:
    place: Any = (*[slice(None)] * axis, np.clip(index, 0, x.shape[axis] - 1))
    if accumulate:
        np.add.at(x, place, rows)
    else:
        x[place] = rows
    return x


@primitive(_put_rows, overwrites=True)
def put_rows(
    x: TensorType, index: TensorType, rows: TensorType, *, axis: int, accumulate: bool
) -> TensorType:
    """`x` with `rows` added or written where `take_rows` would read. The last of equal indices wins."""
    require(index.ndim == 1, "the index must be a vector")
    require_shape("rows", rows, _check_rows(x, index, axis).shape)
    return TensorType(common_dtype(x, rows), x.shape)


def _put(x: Value, index: Value, rows: Value, axis: int, accumulate: bool) -> Value:
    """`put_rows` for an index of any rank, and rows that broadcast."""
    rows = expand(rows, shape=replaced(x.shape, axis, *index.shape))
    rows = reshape(rows, shape=replaced(x.shape, axis, index.type.size))
    index = reshape(index, shape=(index.type.size,))
    if accumulate and x.dtype in HALVES and not sizes.surely_less(index.shape[0], 2):
        return _added_in_float32(x, index, rows, axis)
    return put_rows(x, index, rows, axis=axis, accumulate=accumulate)


def _last_equal(index: Value, size: Size) -> Value:
    """For each index, the position of the last that equals it."""
    winners = put_rows(filled(0, int64, (size,)), index, positions(index, 0), axis=0, accumulate=False)
    return take_rows(winners, index, axis=0)


def _added_in_float32(x: Value, index: Value, rows: Value, axis: int) -> Value:
    """In half precision, the total of a frequent index would stop growing."""
    if x.ndim == 1 or not sizes.surely_less(index.shape[0], x.shape[axis]):
        return to(put_rows(widened(x), index, widened(rows), axis=axis, accumulate=True), x.dtype)
    # Of a large table, only the rows that change are widened. Each total gathers where it is written last.
    before, places = widened(take_rows(x, index, axis=axis)), _last_equal(index, x.shape[axis])
    totals = put_rows(before, places, widened(rows), axis=axis, accumulate=True)
    return put_rows(x, index, to(totals, x.dtype), axis=axis, accumulate=False)


take_rows.grad = lambda g, out, x, index, axis: _put(filled(0, x.dtype, x.shape), index, g, axis, True)


@put_rows.gradient
def _put_rows_grad(
    g: Value, out: Value, x: Value, index: Value, rows: Value, *, axis: int, accumulate: bool
) -> Gradients:
    taken = take_rows(g, index, axis=axis)
    if accumulate:
        return g, None, taken
    won = along(equal(_last_equal(index, x.shape[axis]), positions(index, 0)), axis, x.ndim)
    return (
        put_rows(g, index, filled(0, g.dtype, rows.shape), axis=axis, accumulate=False),
        None,
        where(won, taken, 0),
    )


_UFUNCS = {"mul": np.multiply, "amax": np.maximum, "amin": np.minimum}


def _reduce_at(x: Array, index: Array, values: Array, *, reduce: str) -> Array:
    result = x.copy()
    _UFUNCS[reduce].at(result, np.clip(index, 0, len(x) - 1), values)
    return result


@primitive(_reduce_at, REALS, host=True)
def reduce_at(x: TensorType, index: TensorType, values: TensorType, *, reduce: str) -> TensorType:
    """A vector, with each value reduced into the element that its index names, clamped as by `take_rows`."""
    require(reduce in _UFUNCS, f"reduce must be one of {list(_UFUNCS)}")
    require(x.ndim == index.ndim == 1, "needs vectors")
    require_shape("values", values, _check_rows(x, index, 0).shape)
    return TensorType(common_dtype(x, values), x.shape)


@reduce_at.gradient
def _reduce_at_grad(g: Value, out: Value, x: Value, index: Value, values: Value, *, reduce: str) -> Gradients:
    g, out, x, values = map(widened, (g, out, x, values))
    # Each element of `x` is one more member of its own group.
    members, groups = concat(x, values, axis=0), concat(positions(x, 0), index, axis=0)

    def spread(per_group: Value) -> Value:
        return take_rows(per_group, groups, axis=0)

    def total(each: Value) -> Value:
        return spread(_put(filled(0, x.dtype, x.shape), groups, each, 0, True))

    def product(each: Value) -> Value:
        return spread(reduce_at(filled(1, x.dtype, x.shape), groups, each, reduce="mul"))

    if reduce == "mul":
        by = spread(g) * product_of_others(members, total, product)
    else:
        chosen = equal(members, spread(out))
        by = where(chosen, spread(g) / total(to(chosen, x.dtype)), 0)
    return narrow(by, 0, 0, x.shape[0]), None, narrow(by, 0, x.shape[0], values.shape[0])


@composite()
def gather(x: Value, index: Value, *, axis: int) -> Value:
    """Whole slices of `x`: the index's axes take the place of `axis`."""
    require_axes([axis], x.ndim)
    return take_rows(x, checked_index(index, x.shape[axis]), axis=axis)


def _merge_indexed(x: Value, indices: tuple[Value, ...], axis: int) -> tuple[Value, Value]:
    """`x` with the indexed axes merged into one, and the index into that."""
    end = axis + len(indices)
    require(axis >= 0 and axis < end <= x.ndim, f"{len(indices)} indices do not fit from axis {axis}")
    flat = checked_index(indices[0], x.shape[axis])
    for index, size in zip(indices[1:], x.shape[axis + 1 : end]):
        flat = flat * size + checked_index(index, size)
    return reshape(x, shape=(*x.shape[:axis], sizes.product(x.shape[axis:end]), *x.shape[end:])), flat


@composite()
def index_get(x: Value, *indices: Value, axis: int) -> Value:
    """NumPy's `x[:, ..., i, j]`: indices that broadcast together, for consecutive axes from `axis`."""
    return take_rows(*_merge_indexed(x, indices, axis), axis=axis)


@composite()
def index_put(x: Value, value: Value, *indices: Value, axis: int, accumulate: bool) -> Value:
    """`x` with `value` written or added where `index_get` would read."""
    return reshape(_put(*_merge_indexed(x, indices, axis), value, axis, accumulate), shape=x.shape)


def _flat_positions(x: Value, index: Value, axis: int) -> Value:
    require_axes([axis], x.ndim)
    require(index.ndim == x.ndim, "the ranks differ")
    flat = checked_index(index, x.shape[axis]) * sizes.product(x.shape[axis + 1 :])
    for other in range(x.ndim):
        if other != axis:
            flat = flat + positions(x, other) * sizes.product(x.shape[other + 1 :])
    return flat


@composite()
def take_along_axis(x: Value, index: Value, *, axis: int) -> Value:
    """One element for each of `index`, whose other axes broadcast against those of `x`."""
    return take_rows(reshape(x, shape=(x.type.size,)), _flat_positions(x, index, axis), axis=0)


@composite()
def put_along_axis(x: Value, index: Value, value: Value, *, axis: int, accumulate: bool) -> Value:
    """`x`, with `value` added or written where `take_along_axis` would read."""
    flat = _put(reshape(x, shape=(x.type.size,)), _flat_positions(x, index, axis), value, 0, accumulate)
    return reshape(flat, shape=x.shape)


@composite(INTEGERS)
def embedding(x: Value, weight: Value, *, padding_idx: int | None) -> Value:
    """The rows of `weight` that `x` names, and zeros for `padding_idx`. A negative index is refused."""
    require(weight.ndim == 2, "weight must be a matrix")
    index = checked_index(x, weight.shape[0], negative=False)
    rows = take_rows(weight, index, axis=0)
    if padding_idx is None:
        return rows
    return where(equal(reshape(index, shape=(*x.shape, 1)), padding_idx), 0, rows)


@composite(INTEGERS)
def one_hot(x: Value, *, num_classes: int, dtype: DType) -> Value:
    """A new last axis, with 1 at each index and 0 elsewhere. A negative index is refused."""
    index = reshape(checked_index(x, num_classes, negative=False), shape=(*x.shape, 1))
    return to(equal(index, iota(shape=(num_classes,), dtype=int64)), dtype)
