"""Reading and writing at positions that tensors give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.graph import TensorType, dtypes, sizes
from oarlock.ops import elementwise, indexing
from oarlock.paddle._core.arguments import Name, ShapeLike, axis_of, choice, shape_of
from oarlock.paddle._core.call import Scalar, call, converted, expanded, reshaped, widened
from oarlock.paddle._core.checks import checked, ids_below, in_range
from oarlock.paddle._core.promotion import Operand, operand_in
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat, stack
from oarlock.paddle.tensor._subscripts import narrowed
from oarlock.paddle.tensor.creation import clone, positions, zeros
from oarlock.paddle.tensor.manipulation import broadcast_tensors


def _vector(name: str, index: Tensor) -> Tensor:
    """An index of rank 0 or 1, from one that may also be a column."""
    shape = shape_of(name, index, 0, 1, 2)
    if len(shape) == 2 and not sizes.maybe_equal(shape[1], 1):
        raise ValueError(f"{name}: the index must be a vector or one column, not {index._type}")
    return reshaped(index, *shape[:1])


def _gather_elements(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return take_along_axis(input, index, dim, broadcast=False)


@api(dim_first=_gather_elements)
def gather(x: Tensor, index: Any, axis: Any = None, name: Name = None) -> Tensor:
    """The slices along `axis`, by default 0, that a vector lists. For axis 1, `y[a, i] = x[a, index[i]]`.

    A scalar index drops the axis. PyTorch's order, `(x, dim, index)`, picks single elements, as
    `take_along_axis` does.

    >>> x = paddle.to_tensor([[1, 2], [3, 4], [5, 6]])
    >>> paddle.gather(x, paddle.to_tensor([2, 0])).tolist()
    [[5, 6], [1, 2]]
    """
    return call(
        indexing.gather, x, _vector("gather", index), axis=axis_of("gather", x, 0 if axis is None else axis)
    )


def _select_slices(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return index_select(input, index, dim)


@api(dim_first=_select_slices)
def index_select(x: Tensor, index: Any, axis: Any = 0, name: Name = None) -> Tensor:
    """The slices along `axis` that a vector lists. For axis 1, `y[a, i] = x[a, index[i]]`."""
    listed = reshaped(_vector("index_select", index), index.size)
    return call(indexing.gather, x, listed, axis=axis_of("index_select", x, axis))


@api()
def take(x: Tensor, index: Tensor, mode: str = "raise", name: Name = None) -> Tensor:
    """Elements of the flattened tensor. An index out of range raises, wraps round, or is clipped."""
    choice("take", "mode", mode, ("raise", "wrap", "clip"))
    if mode != "raise" and not sizes.surely_equal(x._type.size, 0):
        index = converted(index, dtypes.int64) if index.is_integer() else index  # so that the size fits
        index = index % x.size if mode == "wrap" else index.maximum(0).minimum(x.size - 1)
    return call(indexing.gather, reshaped(x, x.size), index, axis=0)


@api()
def multiplex(inputs: Sequence[Tensor], index: Tensor, name: Name = None) -> Tensor:
    """Each row from the input that the same row of `index` names."""
    choices = ids_below("multiplex", "index", _vector("multiplex", index), len(inputs))
    return call(indexing.index_get, stack(inputs), choices, positions(choices.size), axis=0)


@api()
def shard_index(input: Tensor, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Any:
    """Each index's place in one of the equal shards of `range(index_num)`, or else `ignore_value`."""
    if not 0 <= shard_id < nshards:
        raise ValueError(f"shard_index: shard_id {shard_id} is not one of {nshards} shards")
    index, size = in_range("shard_index", "input", input, 0, index_num - 1), -(-index_num // nshards)
    return converted(masked_fill(index % size, index // size != shard_id, ignore_value), input.dtype)


@api()
def gather_nd(x: Tensor, index: Tensor, name: Name = None) -> Tensor:
    """The elements or slices whose leading coordinates lie along the last axis of `index`.

    With `k` coordinates each, the result has shape `index.shape[:-1] + x.shape[k:]`.

    >>> x = paddle.to_tensor([[1, 2], [3, 4]])
    >>> paddle.gather_nd(x, paddle.to_tensor([[1, 0], [0, 1]])).tolist()
    [3, 2]
    """
    if index._shape[-1:] == (0,):
        return expanded(clone(x), (*index._shape[:-1], *x._shape))
    return call(indexing.index_get, x, *index.unbind(-1), axis=0)


def _cropped(name: str, x: Tensor, indices: Tensor, axis: int | None) -> Tensor:
    """The corner of `x` that is as long as the indices along every other axis."""
    for other, size in enumerate(indices._shape):
        if other != axis and not sizes.surely_equal(size, x._shape[other]):
            if not sizes.maybe_at_most(size, x._shape[other]):
                raise ValueError(f"{name}: {indices._type} indices exceed axis {other} of {x._type}")
            x = narrowed(x, other, 0, size)
    return x


@api("take_along_dim")
def take_along_axis(arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True) -> Tensor:
    """One element along `axis` for each index. For axis 1, `y[a, i] = arr[a, indices[a, i]]`.

    `indices` has the rank of `arr`, and their other axes broadcast. Without `broadcast`, the result has the
    shape of `indices`, and shorter axes read a corner of `arr`.

    >>> x = paddle.to_tensor([[1, 2], [3, 4]])
    >>> x.take_along_axis(paddle.to_tensor([[1], [0]]), axis=1).tolist()
    [[2], [3]]
    """
    axis, _ = axis_of("take_along_axis", arr, axis), shape_of("take_along_axis", indices, arr.ndim)
    source = arr if broadcast else _cropped("take_along_axis", arr, indices, axis)
    return call(indexing.take_along_axis, source, indices, axis=axis)


@api()
def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """`y[n, i] = x[n, index[n, i]]`, for two matrices with equally many rows."""
    _, columns = shape_of("index_sample", x, 2)
    return take_along_axis(x, ids_below("index_sample", "index", index, columns), 1)


_REDUCTIONS = {"sum": "add", "prod": "mul", "multiply": "mul"} | {
    word: word for word in ("assign", "add", "mean", "mul", "amax", "amin")
}


def _combined(x: Tensor, indices: Tensor, new: Operand, axis: int, reduce: str, include_self: bool) -> Tensor:
    def put(base: Tensor, values: Operand, accumulate: bool) -> Tensor:
        return call(indexing.put_along_axis, base, indices, values, axis=axis, accumulate=accumulate)

    if reduce == "assign":
        return put(x, new, False)
    if not include_self:
        least, greatest = x.dtype.bounds
        x = put(x, Scalar({"mul": 1, "amax": least, "amin": greatest}.get(reduce, 0), x.dtype), False)
    if reduce == "add":
        return put(x, new, True)
    if reduce == "mean":
        counts = put(zeros(x._shape, dtypes.int64), Scalar(1, dtypes.int64), True) + int(include_self)
        totals = put(widened(x), operand_in("put_along_axis", new, dtypes.accumulator(x.dtype)), True)
        counts = converted(counts.maximum(1), totals.dtype)
        return converted(totals / counts, x.dtype) if x.dtype.differentiable else totals // counts
    cells = call(indexing.take_along_axis, positions(*x._shape), indices, axis=axis)
    vectors = (reshaped(part, part.size) for part in (x, cells, expanded(new, cells._shape)))
    return reshaped(call(indexing.reduce_at, *vectors, reduce=reduce), *x._shape)


@api(in_place=True)
def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: Any,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """`arr` with `values` assigned where `take_along_axis` would read, or reduced with what is there.

    `reduce` may be "add", "mul", "mean", "amax" or "amin". Without `include_self`, only `values` count.
    """
    choice("put_along_axis", "reduce", reduce, list(_REDUCTIONS))
    axis, _ = axis_of("put_along_axis", arr, axis), shape_of("put_along_axis", indices, arr.ndim)
    new = operand_in("put_along_axis", values, arr.dtype)
    result = clone(arr)
    part = result if broadcast else _cropped("put_along_axis", result, indices, axis)
    if not broadcast and isinstance(new, Tensor) and new.ndim == arr.ndim:
        new = _cropped("put_along_axis", new, indices, None)
    part[...] = _combined(part, indices, new, axis, _REDUCTIONS[reduce], include_self)
    return result


@api()
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`put_along_axis` in PyTorch's order, without broadcasting. "sum" and "prod" add and multiply."""
    return put_along_axis(input, index, src, dim, reduce, include_self, broadcast=False)


@api(in_place=True)
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`scatter_reduce` by sums."""
    return scatter_reduce(input, dim, index, src, "sum")


def _scatter_elements(input: Tensor, dim: int, index: Tensor, src: Any, reduce: str | None = None) -> Tensor:
    return scatter_reduce(input, dim, index, src, reduce or "assign")


@api(in_place=True, dim_first=_scatter_elements)
def scatter(x: Tensor, index: Tensor, updates: Tensor, overwrite: bool = True, name: Name = None) -> Tensor:
    """A copy of `x` with whole rows replaced: `y[index[i]] = updates[i]`.

    Without `overwrite`, each listed row becomes the sum of its updates; its old value is not part of the sum.
    PyTorch's order, `(x, dim, index, src, reduce)`, writes single elements, as `put_along_axis` does.

    >>> x, index = paddle.to_tensor([10, 20, 30]), paddle.to_tensor([1, 1])
    >>> paddle.scatter(x, index, paddle.to_tensor([1, 2]), overwrite=False).tolist()
    [10, 3, 30]
    """
    rows = _vector("scatter", index)
    if rows.ndim and updates.ndim:
        if not sizes.maybe_at_most(rows._shape[0], updates._shape[0]):
            raise ValueError(f"scatter: {updates._type} updates have too few rows for a {index._type} index")
        updates = narrowed(updates, 0, 0, rows._shape[0])
    if not overwrite:
        x = call(indexing.index_put, x, Scalar(0, x.dtype), rows, axis=0, accumulate=False)
    return call(indexing.index_put, x, updates, rows, axis=0, accumulate=not overwrite)


@api()
def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor, name: Name = None) -> Tensor:
    """A copy of `x` with `updates` added where `gather_nd` would read. Repeated positions add up.

    The last axis of `index` holds `k` coordinates, and `updates` has shape `index.shape[:-1] + x.shape[k:]`.
    """
    if index._shape[-1:] == (0,):
        return x + expanded(updates, (*index._shape[:-1], *x._shape)).reduce_as(x)  # type: ignore[no-any-return]
    return call(indexing.index_put, x, updates, *index.unbind(-1), axis=0, accumulate=True)


@api()
def scatter_nd(index: Tensor, updates: Tensor, shape: ShapeLike, name: Name = None) -> Tensor:
    """`scatter_nd_add` onto zeros."""
    return scatter_nd_add(zeros(shape, updates.dtype), index, updates)


def _add_slices(input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    return index_add(input, index, dim, source, alpha)


@api(in_place=True, dim_first=_add_slices)
def index_add(
    x: Tensor, index: Tensor, axis: int, value: Tensor, alpha: float = 1, name: Name = None
) -> Tensor:
    """`x` with `alpha * value` added to the slices that `index` lists."""
    scaled = value if alpha == 1 else value * alpha
    return call(indexing.index_put, x, scaled, index, axis=axis_of("index_add", x, axis), accumulate=True)


@api(in_place=True)
def index_fill(x: Tensor, index: Tensor, axis: int, value: Any, name: Name = None) -> Tensor:
    """`x` with one value throughout the slices that `index` lists."""
    fill, listed = operand_in("index_fill", value, x.dtype), _vector("index_fill", index)
    return call(indexing.index_put, x, fill, listed, axis=axis_of("index_fill", x, axis), accumulate=False)


@api(in_place=True)
def index_put(
    x: Tensor, indices: Sequence[Tensor], value: Tensor, accumulate: bool = False, name: Name = None
) -> Tensor:
    """`x` with `value` written, or added, at `x[indices]`."""
    listed = [part for i in indices for part in (i.nonzero(True) if i.dtype is dtypes.bool_ else [i])]
    return call(indexing.index_put, x, value, *listed, axis=0, accumulate=bool(accumulate))


@api(in_place=True)
def masked_fill(x: Tensor, mask: Tensor, value: Any, name: Name = None) -> Tensor:
    """`value` where the mask is true, and `x` elsewhere."""
    return call(
        elementwise.where, converted(mask, dtypes.bool_), operand_in("masked_fill", value, x.dtype), x
    )


@api(in_place=True)
def masked_scatter(x: Tensor, mask: Tensor, value: Tensor, name: Name = None) -> Tensor:
    """`x` with the elements of `value`, one after another, where the mask is true."""
    x, mask = broadcast_tensors([x, converted(mask, dtypes.bool_)])
    turns = reshaped(mask.cumsum(), *x._shape)
    problem = "masked_scatter needs {value} values, but got {limit}"
    supply = concat([zeros([1], value.dtype), value.flatten()])  # turns count from 1
    taken = call(
        indexing.take_rows, supply, checked(turns, turns <= value.size, value._type.size, problem), axis=0
    )
    return call(elementwise.where, mask, converted(taken, x.dtype), x)


@api()
def masked_select(x: Tensor, mask: Tensor, name: Name = None) -> Tensor:
    """A vector of the elements where the mask is true."""
    if mask.dtype is not dtypes.bool_:
        raise TypeError(f"masked_select: the mask must be bool, not {mask._type}")
    if mask._type is TensorType(dtypes.bool_, x._shape):
        return x[mask]
    values = masked_fill(x, ~mask, 0)  # which broadcasts the two
    return values[expanded(mask, values._shape)]
