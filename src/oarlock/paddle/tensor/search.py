"""Finding and ordering elements."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from oarlock.graph import DType, Op, dtypes, sizes
from oarlock.ops import elementwise, indexing, reduction, sorting
from oarlock.ops.define import replaced
from oarlock.paddle._core.aliasing import updated
from oarlock.paddle._core.arguments import Name, axis_of, choice, integer, shape_of
from oarlock.paddle._core.call import call, converted, never_empty, reshaped
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._core.promotion import common, promoted
from oarlock.paddle._core.publish import api, as_defined
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._subscripts import coordinates
from oarlock.paddle.tensor.creation import clone, positions, zeros


class Picked(NamedTuple):
    """Elements, and where along an axis they were found."""

    values: Tensor
    indices: Tensor


def index_dtype(name: str, dtype: DTypeLike) -> DType:
    if as_dtype(dtype) not in (dtypes.int32, dtypes.int64):
        raise TypeError(f"{name}: dtype must be int32 or int64, not {as_dtype(dtype).name}")
    return as_dtype(dtype)


def doublings(length: Any) -> list[int]:
    """The powers of two that are less than `length`, or that may be if it is unknown."""
    return list(
        itertools.takewhile(lambda n: not sizes.surely_less(length - 1, n), (2**k for k in range(31)))
    )


def _position(op: Op, x: Tensor, axis: Any, keepdim: bool, dtype: DTypeLike) -> Tensor:
    if axis is not None and x.ndim == 0:
        return reshaped(_position(op, reshaped(x, 1), axis, False, dtype))
    if axis is None:
        found = reshaped(call(op, reshaped(x, x.size), axis=0, keepdim=False), *[1] * (x.ndim * keepdim))
    else:
        found = call(op, x, axis=axis_of(op.name, x, axis), keepdim=bool(keepdim))
    return converted(found, index_dtype(op.name, dtype))


@api()
def argmax(
    x: Tensor, axis: Any = None, keepdim: bool = False, dtype: DTypeLike = "int64", name: Name = None
) -> Tensor:
    """Where the first greatest element is, along `axis` or in the flattened tensor."""
    return _position(reduction.argmax, x, axis, keepdim, dtype)


@api()
def argmin(
    x: Tensor, axis: Any = None, keepdim: bool = False, dtype: DTypeLike = "int64", name: Name = None
) -> Tensor:
    """Where the first least element is, along `axis` or in the flattened tensor."""
    return _position(reduction.argmin, x, axis, keepdim, dtype)


@api()
def argsort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: Name = None
) -> Tensor:
    """The indices that put `x` in order. The order is always stable, and NaN is the greatest value."""
    if x.ndim == 0:
        return reshaped(argsort(reshaped(x, 1), axis))
    return call(sorting.argsort, x, axis=axis_of("argsort", x, axis), descending=bool(descending))


@api()
def sort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: Name = None
) -> Tensor:
    """The values in order."""
    if x.ndim == 0:
        return reshaped(sort(reshaped(x, 1), axis))
    return call(indexing.take_along_axis, x, argsort(x, axis, descending), axis=axis_of("sort", x, axis))


@api()
def msort(input: Tensor) -> Tensor:
    """`sort` along the first axis."""
    return sort(input, 0)


@api()
def topk(
    x: Tensor, k: Any, axis: Any = None, largest: bool = True, sorted: bool = True, name: Name = None
) -> Picked:
    """The `k` greatest or least values along `axis`, by default the last, and their int64 indices.

    Both have the shape of `x` with `k` on that axis. They are in order, whatever `sorted` is.

    >>> values, indices = paddle.to_tensor([3, 9, 5]).topk(2)
    >>> values.tolist(), indices.tolist()
    ([9, 5], [1, 2])
    """
    if x.ndim == 0:
        return Picked(*(reshaped(part) for part in topk(reshaped(x, 1), k, axis)))
    axis, k = axis_of("topk", x, -1 if axis is None else axis), integer("topk", "k", k)
    if not sizes.all_at_least([k, x._shape[axis] - k], 0):
        raise ValueError(f"topk: k is {k}, but axis {axis} of {x._type} has {x._shape[axis]} elements")
    shape = replaced(x._shape, axis, k)
    indices = call(sorting.argtopk, x, axis=axis, shape=shape, descending=bool(largest))
    return Picked(call(indexing.take_along_axis, x, indices, axis=axis), indices)


def one_along(name: str, x: Tensor, axis: Any, keepdim: bool, choose: Callable[[Tensor], Tensor]) -> Picked:
    """One element from each line along `axis`. `choose` gets the lines as rows, and gives their indices."""
    axis = axis_of(name, x, axis, not x.ndim)
    rows = x.moveaxis(axis, -1) if x.ndim else reshaped(x, 1)
    indices, shape = choose(rows.detach()).unsqueeze(-1), reduction.reduced_shape(x._shape, [axis], keepdim)
    return Picked(*(clone(part).reshape(shape) for part in (rows.take_along_axis(indices, -1), indices)))


@api()
def kthvalue(x: Tensor, k: int, axis: int | None = None, keepdim: bool = False, name: Name = None) -> Picked:
    """The `k`th least value along `axis`, counting from 1, and its index."""

    def choose(rows: Tensor) -> Tensor:
        if k < 1 or not sizes.maybe_at_most(k, rows._shape[-1]):
            raise ValueError(f"kthvalue: k is {k}, but the axis has {rows._shape[-1]} elements")
        return topk(rows, k, largest=False).indices[..., -1]

    return one_along("kthvalue", x, -1 if axis is None else axis, keepdim, choose)


@api()
def mode(x: Tensor, axis: int = -1, keepdim: bool = False, name: Name = None) -> Picked:
    """The commonest value along `axis`, the least if several are, and where it last occurs."""

    def choose(rows: Tensor) -> Any:
        order = argsort(rows)
        ordered = rows.take_along_axis(order, -1)
        equals_before = positions(rows._shape[-1]) - searchsorted(ordered, ordered)
        return order.take_along_axis(argmax(equals_before, -1, True), -1).squeeze(-1)

    return one_along("mode", x, axis, keepdim, choose)


@api(method=False)
def searchsorted(
    sorted_sequence: Tensor, values: Tensor, out_int32: bool = False, right: bool = False, name: Name = None,
    *, side: str | None = None, sorter: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Where each value would go in a sorted vector or its own row: before its equals, or after if `right`.

    `sorter` is the `argsort` of a sequence that is not sorted. NaN goes at the end.
    """
    choice("searchsorted", "side", side, (None, "left", "right"))
    rows = sorted_sequence if sorter is None else sorted_sequence.take_along_axis(sorter, -1)
    if rows.ndim != 1 and not (rows.ndim and sizes.shapes_agree(rows._shape[:-1], values._shape[:-1])):
        raise ValueError(f"searchsorted: {rows._type} is neither a vector nor has the rows of {values._type}")
    rows, values = (converted(x.detach(), common(rows.dtype, values.dtype)) for x in (rows, values))
    length, found = rows._shape[-1], zeros(values._shape, dtypes.int64)
    first = positions(*rows._shape[:-1], 1) * length if rows.ndim > 1 else 0
    flat = never_empty(reshaped(rows, rows.size), 0, 0)
    for step in reversed(doublings(length + 1)):  # a binary search, for all the values at once
        further = (found + step).minimum(length)
        last = call(indexing.take_rows, flat, first + further - 1, axis=0)
        passed = last <= values if right or side == "right" else last < values
        found = where(passed | values.isnan(), further, found)
    return converted(found, dtypes.int32 if out_int32 else dtypes.int64)


@api()
def bucketize(
    x: Tensor, sorted_sequence: Tensor, out_int32: bool = False, right: bool = False, name: Name = None
) -> Tensor:
    """`searchsorted` in a vector, with the values first."""
    shape_of("bucketize", sorted_sequence, 1)
    return searchsorted(sorted_sequence, x, out_int32, right)


@api("argwhere")
def nonzero(x: Tensor, as_tuple: bool = False) -> Any:
    """The int64 coordinates of the nonzero elements, as `[count, x.ndim]` in row-major order.

    `as_tuple` gives a vector for each axis instead.

    >>> paddle.to_tensor([[0, 7], [8, 0]]).nonzero().tolist()
    [[0, 1], [1, 0]]
    """
    return tuple(coordinates(x).unstack(1)) if as_tuple else coordinates(x)


@api()
def where(condition: Tensor, x: Any = None, y: Any = None, name: Name = None) -> Any:
    """`x` where the condition holds and `y` elsewhere. The three broadcast, and `x` and `y` may be numbers.

    With neither, it is `nonzero` as a tuple.
    """
    if x is None and y is None:
        return nonzero(condition, as_tuple=True)
    if x is None or y is None:
        raise ValueError("where: give both x and y, or neither")
    return call(elementwise.where, converted(condition, dtypes.bool_), *promoted("where", x, y))


@as_defined
def where_(condition: Tensor, x: Tensor, y: Any, name: Name = None) -> Tensor:
    """`where`, written into `x`."""
    return updated(x, where(condition, x, y), "where_")
