"""ONNX rules for operators that make, rearrange and index tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.export import paddle_rules
from oarlock.export.onnx.nodes import (
    Known,
    LackingDtypeError,
    emit,
    emit_all,
    has,
    ints,
    known,
    open_size,
    rule,
    size_in,
    target,
)
from oarlock.graph import Dim, DType, Shape, Size, TensorType, Value, sizes
from oarlock.graph.dtypes import HALVES, accumulator, bfloat16, int32, int64
from oarlock.ops import distinct, indexing, movement, resize, windows
from oarlock.ops.creation import constant, iota
from oarlock.ops.define import broadcast, replaced
from oarlock.ops.elementwise import equal, maximum, minimum, to, where
from oarlock.ops.movement import along, concat, expand, flip, reshape, set_value, start_range, strided_slice

_END = 2**63 - 1

rule(movement.transpose)(lambda out, x, perm: emit("Transpose", out, x, perm=perm) if x.ndim > 1 else x)
for _op in (windows.windows, windows.overlap_add):  # formulas in other operators
    rule(_op)(paddle_rules.RULES[_op])


@rule(movement.concat)
def _concat(out: TensorType, *parts: Value, axis: int) -> Value:
    kept = [x for x in parts if not sizes.surely_equal(x.shape[axis], 0)]
    return emit("Concat", out, *kept, axis=axis) if len(kept) > 1 or kept[0].type is not out else kept[0]


def _inserted_ones(short: Shape, long: Shape) -> tuple[int, ...] | None:
    """The axes of size 1 that make one shape of the other."""
    left, axes = list(short), []
    for axis, size in enumerate(long):
        if left and sizes.surely_equal(left[0], size):
            left.pop(0)
        elif sizes.surely_equal(size, 1):
            axes.append(axis)
        else:
            return None
    return None if left else tuple(axes)


@rule(movement.reshape)
def _reshape(out: TensorType, x: Value, *, shape: Shape) -> Value:
    if x.type is out:
        return x
    if axes := _inserted_ones(x.shape, shape):
        return emit("Unsqueeze", out, x, axes=axes)
    if axes := _inserted_ones(shape, x.shape):
        return emit("Squeeze", out, x, axes=axes)
    unknown = [n for n, size in enumerate(shape) if isinstance(size, Dim)]
    if len(unknown) == 1:  # with more, a runtime could not work it out for a tensor that is empty
        return emit("Reshape", out, x, shape=replaced(shape, unknown[0], -1))
    if all(n < x.ndim and sizes.surely_equal(shape[n], x.shape[n]) for n in unknown):
        return emit("Reshape", out, x, shape=tuple(0 if isinstance(size, Dim) else size for size in shape))
    return emit("Reshape", out, x, shape=shape, **({"allowzero": 1} if has("Reshape", "allowzero") else {}))


@rule(movement.squeeze)
def _squeeze(out: TensorType, x: Value, *, axis: tuple[int, ...]) -> Value | None:
    """The rank that the model declares is that for sizes above 1."""
    if not any(isinstance(x.shape[n], Dim) for n in axis):
        return None
    shape = ints(x.shape)
    kept = ~equal(shape, 1) | known([n not in axis for n in range(x.ndim)])
    lengths = emit("Compress", TensorType(int64, (open_size(),)), shape, kept, axis=0)
    return emit("Reshape", out, x, lengths, **({"allowzero": 1} if has("Reshape", "allowzero") else {}))


@rule(movement.expand)
def _expand(out: TensorType, x: Value, *, shape: Shape) -> Value:
    if x.type is out:
        return x
    if x.dtype is bfloat16:
        raise LackingDtypeError
    if isinstance(x, Known) and x.array.size == 1:
        return emit("ConstantOfShape", out, ints(shape), _fill=x)
    own = (*[1] * (len(shape) - x.ndim), *x.shape)
    return emit(
        "Expand", out, x, shape=tuple(1 if sizes.surely_equal(a, b) else b for a, b in zip(own, shape))
    )


@rule(iota)
def _iota(out: TensorType, *, shape: Shape, dtype: DType) -> Value:
    bounds = (constant(value=n, dtype=dtype) for n in (0, out.size, 1))
    return reshape(emit("Range", TensorType(dtype, (out.size,)), *bounds), shape=shape)


def _first(start: Value, size: Size, count: Size, step: int) -> Size | Value:
    """Where a region begins along an axis, once it is moved to fit."""
    given, (least, greatest) = size_in(start), start_range(size, count, step)
    if isinstance(given, Value):
        return maximum(minimum(given, greatest), least)
    return least if sizes.surely_equal(given, least) else sizes.maximum(sizes.minimum(given, greatest), least)


def _bound(position: Size | Value, size: Size) -> Size | Value:
    """It counts from the end if that spares arithmetic."""
    if isinstance(position, Dim) and isinstance(offset := position - size, int):
        return offset if offset < 0 else _END
    return position


def _cut(x: Value, cuts: Sequence[tuple[int, Any, Any, Size]], shape: Shape) -> Value:
    """Each cut is an axis, a start, an end and a step."""
    if not cuts:
        return x
    axes, starts, ends, steps = zip(*cuts)
    stepped = {} if all(sizes.surely_equal(step, 1) for step in steps) else {"steps": steps}
    return emit("Slice", TensorType(x.dtype, shape), x, starts=starts, ends=ends, axes=axes, **stepped)


@rule(strided_slice)
def _slice(out: TensorType, x: Value, *starts: Value, axes: Any, shape: Shape, steps: Any) -> Value:
    cuts = []
    for axis, start, step in zip(axes, starts, steps):
        size, count = x.shape[axis], shape[axis]
        if not (sizes.surely_equal(abs(step), 1) and sizes.surely_equal(size, count)):
            first = _first(start, size, count, step)
            # A slice that runs backwards cannot be empty at the start, so it is cut forwards and flipped.
            first = first if step > 0 else first + (count - 1) * step
            cuts.append((axis, _bound(first, size), _bound(first + count * abs(step), size), abs(step)))
    backwards = tuple(axis for axis, step in zip(axes, steps) if step < 0)
    return _flip(out, _cut(x, cuts, shape), axis=backwards)


def _flip(out: TensorType, x: Value, *, axis: tuple[int, ...]) -> Value:
    return _cut(x, [(n, -1, -_END, -1) for n in axis], x.shape)


rule(flip)(_flip)


@rule(set_value)
def _set_value(out: TensorType, x: Value, value: Value, *starts: Value, axes: Any, steps: Any) -> Any:
    """One axis at a time."""
    if sizes.surely_equal(value.type.size, 0):
        return x
    if not axes:
        return value
    axis, step, size, count = axes[0], steps[0], x.shape[axes[0]], value.shape[axes[0]]
    if len(axes) > 1:
        band = strided_slice(x, starts[0], axes=(axis,), shape=replaced(x.shape, axis, count), steps=(step,))
        value = set_value(band, value, *starts[1:], axes=axes[1:], steps=steps[1:])
    adjacent = sizes.surely_equal(step, 1)
    if adjacent and sizes.surely_equal(size, count):
        return value
    first = _first(starts[0], size, count, step)
    if not adjacent or isinstance(first, Value):
        index = iota(shape=(count,), dtype=int64) * step + first
        return _scattered(x, index, value, axis)
    ends = [(0, first, first), (first + count, _END, size - first - count)]
    before, after = (
        None
        if sizes.surely_equal(n, 0)
        else _cut(x, [(axis, _bound(a, size), _bound(b, size), 1)], replaced(x.shape, axis, n))
        for a, b, n in ends
    )
    return emit("Concat", out, *filter(None, [before, value, after]), axis=axis)


def _sides(paddings: Any) -> tuple[Size, ...]:
    return tuple(pair[side] for side in (0, 1) for pair in paddings)


@rule(movement.pad)
def _pad(out: TensorType, x: Value, value: Value, *, paddings: Any) -> Value | None:
    if value.ndim or sizes.surely_equal(x.type.size, 0):
        return None
    return emit(
        "Pad", out, x, pads=_sides(paddings), **{"value" if has("Pad", "value") else "constant_value": value}
    )


@rule(resize.pad_from_edges)
def _pad_from_edges(out: TensorType, x: Value, *, paddings: Any, mode: str) -> Value | None:
    if mode == "circular" or not all(isinstance(n, int) and n >= 0 for n in _sides(paddings)):
        return None
    resize.pad_from_edges.body(x, paddings=paddings, mode=mode)  # for what it assumes
    return emit("Pad", out, x, pads=_sides(paddings), mode="edge" if mode == "replicate" else mode)


def _clamped(index: Value, size: Size) -> Value:
    if isinstance(index, Known) and not index.array.any():
        return index
    return maximum(minimum(index, size - 1), 0)


def _index(x: Value) -> Value:
    return x if x.dtype is int32 else to(x, int64)


rule(indexing.take_rows)(
    lambda out, x, index, axis: emit("Gather", out, x, _clamped(index, x.shape[axis]), axis=axis)
)
# These take negative indices, and fail on one that is out of range, as Oarlock's do.
rule(indexing.gather)(lambda out, x, index, axis: emit("Gather", out, x, _index(index), axis=axis))


@rule(indexing.index_get)
def _index_get(out: TensorType, x: Value, *indices: Value, axis: int) -> Value | None:
    if len(indices) == 1:
        return indexing.gather(x, indices[0], axis=axis)
    if axis:
        return None
    shape = broadcast(*(index.shape for index in indices))
    columns = [reshape(expand(to(index, int64), shape=shape), shape=(*shape, 1)) for index in indices]
    return emit("GatherND", out, x, concat(*columns, axis=len(shape)))


@rule(indexing.take_along_axis)
def _take_along_axis(out: TensorType, x: Value, index: Value, *, axis: int) -> Value:
    x = expand(x, shape=replaced(out.shape, axis, x.shape[axis]))
    return emit("GatherElements", out, x, expand(_index(index), shape=out.shape), axis=axis)


@rule(indexing.embedding)
def _embedding(out: TensorType, ids: Value, weight: Value, *, padding_idx: int | None) -> Value:
    ids = _index(ids)
    checked = indexing.check(ids, ids >= 0, weight.shape[0], **indexing.OUT_OF_RANGE)
    rows = emit("Gather", out, weight, checked)
    return (
        rows
        if padding_idx is None
        else where(equal(reshape(ids, shape=(*ids.shape, 1)), padding_idx), 0, rows)
    )


def _scattered(x: Value, index: Value, rows: Value, axis: int, **reduction: str) -> Value:
    """Not `ScatterND`, for which runtimes may take equal indices in any order."""
    if sizes.surely_equal(rows.type.size, 0):
        return x
    if reduction and x.dtype in HALVES:
        raise LackingDtypeError
    places = expand(along(index, axis, x.ndim), shape=rows.shape)
    kind = "ScatterElements" if has("ScatterElements") else "Scatter"
    return emit(kind, x.type, x, places, rows, axis=axis, **reduction)


@rule(indexing.put_rows)
def _put_rows(out: TensorType, x: Value, index: Value, rows: Value, *, axis: int, accumulate: bool) -> Value:
    return _scattered(
        x, _clamped(index, x.shape[axis]), rows, axis, **({"reduction": "add"} if accumulate else {})
    )


@rule(indexing.reduce_at)
def _reduce_at(out: TensorType, x: Value, index: Value, values: Value, *, reduce: str) -> Value | None:
    if reduce != "mul" and target().opset < 18:
        return None
    return _scattered(x, _clamped(index, x.shape[0]), values, 0, reduction=reduce.removeprefix("a"))


@rule(distinct.unique_rows)
def _unique_rows(out: TensorType, x: Value, *, defines: tuple[Dim, ...]) -> list[Value]:
    x = to(x, accumulator(x.dtype) if x.dtype.kind == "float" else int64)
    if x.ndim > 1:  # with one more column, since rows without elements end the runtime's process
        rows = reshape(x, shape=(x.shape[0], sizes.product(x.shape[1:])))
        x = concat(rows, movement.filled(0, x.dtype, (x.shape[0], 1)), axis=1)
    types = [TensorType(x.dtype, (*defines, *x.shape[1:])), out, TensorType(int64, x.shape[:1]), out]
    return emit_all("Unique", types, x, **({"axis": 0} if x.ndim > 1 else {}))[1:]
