"""Reading and writing at positions that tensors give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.ops import elementwise, indexing
from oarlock.paddle._arguments import Name, ShapeLike, axis_of, choice, shape_of
from oarlock.paddle._dispatch import Scalar, call, converted, expanded, reshaped
from oarlock.paddle._promotion import operand_in
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._registry import api
from oarlock.paddle.tensor._subscripts import narrowed
from oarlock.paddle.tensor.creation import clone, zeros


def _vector(name: str, index: Tensor) -> Tensor:
    """An index of rank 0 or 1, from one that may also be a column."""
    shape = shape_of(name, index, 0, 1, 2)
    if len(shape) == 2 and not sizes.surely_equal(shape[1], 1):
        raise ValueError(f"{name}: the index must be a vector or one column, not {index._type}")
    return reshaped(index, *shape[:1])


@api()
def gather(x: Tensor, index: Any, axis: Any = None, name: Name = None) -> Tensor:
    """The slices along `axis` that a vector lists. PyTorch's order, `(x, dim, index)`, picks elements."""
    if isinstance(index, int) and isinstance(axis, Tensor):
        return take_along_axis(x, axis, index, broadcast=False)
    return call(
        indexing.gather, x, _vector("gather", index), axis=axis_of("gather", x, 0 if axis is None else axis)
    )


@api()
def index_select(x: Tensor, index: Any, axis: Any = 0, name: Name = None) -> Tensor:
    """The slices along `axis` that a vector lists."""
    if isinstance(index, int):  # PyTorch's order
        index, axis = axis, index
    listed = reshaped(_vector("index_select", index), index.size)
    return call(indexing.gather, x, listed, axis=axis_of("index_select", x, axis))


@api()
def gather_nd(x: Tensor, index: Tensor, name: Name = None) -> Tensor:
    """The elements or slices whose leading coordinates lie along the last axis of `index`."""
    if index._shape[-1:] == (0,):
        return expanded(clone(x), (*index._shape[:-1], *x._shape))
    return call(indexing.index_get, x, *index.unbind(-1), axis=0)


def _cropped(x: Tensor, like: Tensor, axis: int | None) -> Tensor:
    for other, size in enumerate(like._shape):
        if other != axis and not sizes.surely_equal(size, x._shape[other]):
            x = narrowed(x, other, 0, size)
    return x


@api("take_along_dim")
def take_along_axis(arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True) -> Tensor:
    """One element along `axis` for each index. Without `broadcast`, a shorter index reads a corner."""
    axis, _ = axis_of("take_along_axis", arr, axis), shape_of("take_along_axis", indices, arr.ndim)
    return call(
        indexing.take_along_axis, arr if broadcast else _cropped(arr, indices, axis), indices, axis=axis
    )


@api()
def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """From each row of a matrix, the elements that the same row of `index` lists."""
    shape_of("index_sample", x, 2)
    return take_along_axis(x, index, 1)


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
    """`arr` with `values` assigned or added where `take_along_axis` would read."""
    choice("put_along_axis", "reduce", reduce, ("assign", "add"))
    axis, _ = axis_of("put_along_axis", arr, axis), shape_of("put_along_axis", indices, arr.ndim)
    new = operand_in("put_along_axis", values, arr.dtype)
    result = clone(arr)
    part = result if broadcast else _cropped(result, indices, axis)
    if not broadcast and isinstance(new, Tensor) and new.ndim == arr.ndim:
        new = _cropped(new, indices, None)
    base = part
    if reduce == "add" and not include_self:
        base = call(indexing.put_along_axis, part, indices, Scalar(0, arr.dtype), axis=axis, accumulate=False)
    part[...] = call(indexing.put_along_axis, base, indices, new, axis=axis, accumulate=reduce == "add")
    return result


@api(in_place=True)
def scatter(x: Tensor, index: Tensor, updates: Tensor, overwrite: bool = True, name: Name = None) -> Tensor:
    """`x` with the listed rows replaced by `updates`, or without `overwrite` by the sums of their updates."""
    rows = _vector("scatter", index)
    if rows.ndim and updates.ndim:
        updates = narrowed(updates, 0, 0, rows._shape[0])
    if not overwrite:
        x = call(indexing.index_put, x, Scalar(0, x.dtype), rows, axis=0, accumulate=False)
    return call(indexing.index_put, x, updates, rows, axis=0, accumulate=not overwrite)


@api()
def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor, name: Name = None) -> Tensor:
    """`x` with `updates` added where `gather_nd` would read."""
    return call(indexing.index_put, x, updates, *index.unbind(-1), axis=0, accumulate=True)


@api(method=False)
def scatter_nd(index: Tensor, updates: Tensor, shape: ShapeLike, name: Name = None) -> Tensor:
    """`scatter_nd_add` onto zeros."""
    return scatter_nd_add(zeros(shape, updates.dtype), index, updates)


@api(in_place=True)
def index_add(
    x: Tensor, index: Tensor, axis: int, value: Tensor, alpha: float = 1, name: Name = None
) -> Tensor:
    """`x` with `alpha * value` added to the slices that `index` lists."""
    scaled = value if alpha == 1 else value * alpha
    return call(indexing.index_put, x, scaled, index, axis=axis_of("index_add", x, axis), accumulate=True)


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


@api()
def masked_select(x: Tensor, mask: Tensor, name: Name = None) -> Tensor:
    """A vector of the elements where the mask is true."""
    if mask.dtype is not dtypes.bool_:
        raise TypeError(f"masked_select: the mask must be bool, not {mask._type}")
    values = masked_fill(x, ~mask, 0)  # which broadcasts the two
    return values[expanded(mask, values._shape)]
