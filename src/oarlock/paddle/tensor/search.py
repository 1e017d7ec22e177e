"""Finding and ordering elements."""

from __future__ import annotations

from typing import Any, NamedTuple

from oarlock.graph import Op, dtypes, sizes
from oarlock.ops import elementwise, indexing, reduction
from oarlock.paddle._arguments import Name, axis_of, integer
from oarlock.paddle._dispatch import call, converted, reshaped
from oarlock.paddle._dtypes import DTypeLike, as_dtype
from oarlock.paddle._promotion import promoted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._registry import api
from oarlock.paddle.tensor._subscripts import coordinates, narrowed
from oarlock.paddle.tensor.creation import clone


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def _position(op: Op, x: Tensor, axis: Any, keepdim: bool, dtype: DTypeLike) -> Tensor:
    if as_dtype(dtype) not in (dtypes.int32, dtypes.int64):
        raise TypeError(f"{op.name}: dtype must be int32 or int64, not {as_dtype(dtype).name}")
    if axis is None or x.ndim == 0:
        found = reshaped(call(op, reshaped(x, x.size), axis=0, keepdim=False), *[1] * (x.ndim * keepdim))
    else:
        found = call(op, x, axis=axis_of(op.name, x, axis), keepdim=bool(keepdim))
    return converted(found, as_dtype(dtype))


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
    return call(reduction.argsort, x, axis=axis_of("argsort", x, axis), descending=bool(descending))


@api()
def sort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: Name = None
) -> Tensor:
    """The values in order."""
    if x.ndim == 0:
        return clone(x)
    return call(indexing.take_along_axis, x, argsort(x, axis, descending), axis=axis_of("sort", x, axis))


@api()
def topk(
    x: Tensor, k: Any, axis: Any = None, largest: bool = True, sorted: bool = True, name: Name = None
) -> TopK:
    """The `k` greatest or least values along `axis`, in order, and their indices."""
    if x.ndim == 0:
        return TopK(*(reshaped(part) for part in topk(reshaped(x, 1), k, axis)))
    axis, k = axis_of("topk", x, -1 if axis is None else axis), integer("topk", "k", k)
    if sizes.surely_less(k, 0) or sizes.surely_less(x._shape[axis], k):
        raise ValueError(f"topk: k is {k}, but axis {axis} of {x._type} has {x._shape[axis]} elements")
    indices = clone(narrowed(argsort(x, axis, largest), axis, 0, k))
    return TopK(call(indexing.take_along_axis, x, indices, axis=axis), indices)


@api("argwhere")
def nonzero(x: Tensor, as_tuple: bool = False) -> Any:
    """The coordinates of the nonzero elements: a row for each element, or a vector for each axis."""
    return tuple(coordinates(x).unstack(1)) if as_tuple else coordinates(x)


@api()
def where(condition: Tensor, x: Any = None, y: Any = None, name: Name = None) -> Any:
    """`x` where the condition holds and `y` elsewhere. With neither, it is `nonzero` as a tuple."""
    if x is None and y is None:
        return nonzero(condition, as_tuple=True)
    if x is None or y is None:
        raise ValueError("where: give both x and y, or neither")
    return call(elementwise.where, converted(condition, dtypes.bool_), *promoted("where", x, y))
