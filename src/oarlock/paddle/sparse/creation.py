"""Sparse tensors from their coordinates and values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.graph import sizes
from oarlock.paddle._core.call import reshaped
from oarlock.paddle._core.checks import ids_below
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.sparse._tensor import SparseTensor, unraveled
from oarlock.paddle.tensor._pieces import concat, stack
from oarlock.paddle.tensor.creation import arange, to_tensor
from oarlock.paddle.tensor.search import searchsorted

__all__ = ["sparse_coo_tensor", "sparse_csr_tensor"]


def _given(name: str, coordinates: Any, rank: int, place: Any) -> Tensor:
    found: Tensor = coordinates if isinstance(coordinates, Tensor) else to_tensor(coordinates, place=place)
    if found.ndim != rank:
        raise ValueError(f"{name} must have {rank} axes, not {found.ndim}")
    if found.dtype.kind != "int":
        raise TypeError(f"{name} must be integers, not {found.dtype.name}")
    return found if place is None else found.to(place)


def _stored(values: Any, dtype: Any, place: Any, stop_gradient: bool) -> Tensor:
    given = values if isinstance(values, Tensor) else to_tensor(values, dtype, place)
    found: Tensor = given.to(device=place).astype(dtype or given.dtype)
    if found.stop_gradient != stop_gradient:
        found = found.detach()
        found.stop_gradient = stop_gradient
    return found


def _inside(indices: Tensor, shape: Sequence[int]) -> Any:
    """The coordinates, which fail if one lies outside the shape."""
    rows = zip(indices.unbind(), shape)
    return stack([ids_below("sparse tensor", "a coordinate", row, size) for row, size in rows]).astype(
        indices.dtype
    )


def sparse_coo_tensor(
    indices: Any, values: Any, shape: Sequence[int] | None = None, dtype: Any = None, place: Any = None,
    stop_gradient: bool = True,
) -> SparseTensor:  # fmt: skip
    """`indices` has a column for each row of `values`. The shape defaults to the least that holds them."""
    indices, values = _given("indices", indices, 2, place), _stored(values, dtype, place, stop_gradient)
    axes, count = indices._shape
    if not values.ndim or not sizes.maybe_equal(values._shape[0], count):
        raise ValueError(f"sparse_coo_tensor: {indices._type} indices do not go with {values._type} values")
    if shape is None:
        shape = [*(indices.max(1) + 1).tolist(), *values._shape[1:]]
    if len(shape) < axes or math.prod(shape[axes:]) != math.prod(values._shape[1:]):
        raise ValueError(f"sparse_coo_tensor: {values._type} values on {axes} axes are not {list(shape)}")
    return SparseTensor(_inside(indices, shape), reshaped(values, count, *shape[axes:]), shape)


def sparse_csr_tensor(
    crows: Any, cols: Any, values: Any, shape: Sequence[int] | None = None, dtype: Any = None,
    place: Any = None, stop_gradient: bool = True,
) -> SparseTensor:  # fmt: skip
    """A matrix, or a batch of them whose `crows` follow one another and each start at 0."""
    crows, cols = _given("crows", crows, 1, place), _given("cols", cols, 1, place)
    values = _stored(values, dtype, place, stop_gradient)
    if shape is None:
        shape = [*_matrices_of(crows.tolist()), int(cols.max()) + 1]
    if len(shape) not in (2, 3) or crows._shape[0] != math.prod(shape[:-2]) * (shape[-2] + 1):
        raise ValueError(f"sparse_csr_tensor: {crows._type} crows are not those of shape {list(shape)}")
    if not sizes.shapes_agree(values._shape, cols._shape):
        raise ValueError(f"sparse_csr_tensor: {cols._type} cols do not go with {values._type} values")
    ends = crows.reshape([-1, shape[-2] + 1]).diff().flatten().astype("int64").cumsum()
    rows = searchsorted(ends, arange(cols._shape[0]), right=True)
    rows = _inside(rows[None], [math.prod(shape[:-1])])[0]
    indices = concat([unraveled(rows, shape[:-1]).astype(cols.dtype), cols[None]])
    return SparseTensor(_inside(indices, shape), values, shape, csr=True)


def _matrices_of(crows: list[int]) -> list[int]:
    """The number of rows, after that of matrices if there are several: the fewest whose starts all rise."""
    for count in range(1, len(crows)):
        length, rest = divmod(len(crows), count)
        parts = [crows[start : start + length] for start in range(0, len(crows), length)]
        if not rest and all(part[0] == 0 and part == sorted(part) for part in parts):
            return [count, length - 1][count == 1 :]
    raise ValueError("sparse_csr_tensor: crows must start at 0, and rise")
