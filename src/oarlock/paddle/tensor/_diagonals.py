"""Matrices that are built or changed along their diagonals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.graph import sizes
from oarlock.ops import movement
from oarlock.paddle._core.arguments import Name, integer, shape_of, tensors_of
from oarlock.paddle._core.call import Scalar, call, reshaped
from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor.creation import (
    clone,
    diag,
    meshgrid,
    new_shape,
    on_diagonal,
    ones,
    positions,
    to_tensor,
)
from oarlock.paddle.tensor.manipulation import diagonal, flatten, moveaxis
from oarlock.paddle.tensor.search import where


@api()
def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices, in the axes `dim1` and `dim2`, with the last axis of `input` on one diagonal."""
    x = input if isinstance(input, Tensor) else to_tensor(input)
    if x.ndim == 0:
        raise ValueError("diag_embed: needs at least one axis")
    return clone(moveaxis(on_diagonal(x, offset, 0), [-2, -1], [dim1, dim2]))


@api()
def diagflat(x: Tensor, offset: int = 0, name: Name = None) -> Tensor:
    """A matrix with all the elements of `x` on one diagonal."""
    return diag(flatten(x), offset)


@api()
def block_diag(inputs: Sequence[Tensor], name: Name = None) -> Tensor:
    """The matrices one after another along the diagonal, among zeros. A vector counts as one row."""
    shapes = [(1, 1, *shape_of("block_diag", x, 0, 1, 2))[-2:] for x in tensors_of("block_diag", inputs)]
    rows, before, width = [], 0, sum(columns for _, columns in shapes)
    for x, (height, columns) in zip(inputs, shapes):
        sides = (0, 0), (before, width - before - columns)
        rows.append(call(movement.pad, reshaped(x, height, columns), Scalar(0, x.dtype), paddings=sides))
        before += columns
    return concat(rows)


@api(function=False, in_place=True)
def fill_diagonal(x: Tensor, value: float, offset: int = 0, wrap: bool = False, name: Name = None) -> Any:
    """`x` with one value on a diagonal. With `wrap`, that of a tall matrix starts again after a row's gap."""
    if x.ndim < 2 or (x.ndim > 2 and not sizes.shapes_agree(x._shape[1:], x._shape[:-1])):
        raise ValueError(f"fill_diagonal: needs a matrix, or more axes of one length, but x is {x._type}")
    first, *others, last = meshgrid([positions(size) for size in x._shape])
    width = x._shape[-1]
    first = first % (width + 1) if wrap else first
    chosen = (last == first + offset) & (first < width)
    for other in others:
        chosen = chosen & (other == first)
    return x.masked_fill(chosen, value)


@api()
def diagonal_scatter(
    x: Tensor, y: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: Name = None
) -> Tensor:
    """`x` with `y` where `diagonal` would read."""
    result = clone(x)
    diagonal(result, offset, axis1, axis2)[...] = y
    return result


@api(function=False, in_place=True)
def fill_diagonal_tensor(
    x: Tensor, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, name: Name = None
) -> Tensor:
    """`diagonal_scatter`, under its older name."""
    return diagonal_scatter(x, y, offset, dim1, dim2)


def _triangle(name: str, row: Any, col: Any, offset: Any, dtype: DTypeLike) -> Tensor:
    rows, columns = new_shape(name, [row, row if col is None else col])
    return to_tensor(np.array(getattr(np, name)(rows, integer(name, "offset", offset), columns)), dtype)


@api(method=False)
def tril_indices(row: int, col: int | None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows, and then the columns, of the cells on and below that diagonal."""
    return _triangle("tril_indices", row, col, offset, dtype)


@api(method=False)
def triu_indices(row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64") -> Tensor:
    """The rows, and then the columns, of the cells on and above that diagonal."""
    return _triangle("triu_indices", row, col, offset, dtype)


@api()
def vander(x: Tensor, n: int | None = None, increasing: bool = False, name: Name = None) -> Any:
    """For each element of a vector, a row of its first `n` powers, by default the highest first."""
    (size,) = shape_of("vander", x, 1)
    (count,) = new_shape("vander", [size if n is None else n])
    powers = where(positions(count) > 0, reshaped(x, size, 1), ones([], x.dtype)).cumprod(1)
    return powers if increasing else powers.flip(1)
