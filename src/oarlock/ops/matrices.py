"""What the operators of linear algebra share. A matrix is the last two axes; those before are a batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.graph import Array, DType, Size, TensorType, Value, sizes
from oarlock.graph.dtypes import COMPLEX, float32, float64, int64
from oarlock.ops.creation import iota
from oarlock.ops.define import require
from oarlock.ops.elementwise import conjugated, equal, real, to, where
from oarlock.ops.movement import move_axis, narrow, reshape
from oarlock.ops.reduction import sum_

# The dtypes that LAPACK has.
EXACT = (float32, float64, *COMPLEX)


def sides_of(x: TensorType | Value) -> tuple[Size, Size]:
    require(x.ndim >= 2, "needs at least two axes")
    return x.shape[-2], x.shape[-1]


def order_of(x: TensorType | Value) -> Size:
    rows, columns = sides_of(x)
    require(sizes.maybe_equal(rows, columns), "the matrices must be square")
    return rows


def batch_of(x: TensorType, *last: Size, dtype: DType | None = None) -> TensorType:
    """The type that has the batch axes of `x`, and then these."""
    return TensorType(dtype or x.dtype, (*x.shape[:-2], *last))


def on_finite(function: Callable[[Array], Any], x: Array) -> list[Array]:
    """The function's results, with NaN for each matrix that is not finite, since LAPACK refuses those."""
    finite = np.asarray(np.isfinite(x).all((-2, -1)))
    results = [np.array(y) for y in function(np.where(finite[..., None, None], x, 0))]
    for result in results:
        result[~finite] = np.nan
    return results


def offsets(rows: Size, columns: Size) -> Value:
    """Which diagonal each cell of a matrix is on."""
    return iota(shape=(columns,), dtype=int64) - iota(shape=(rows, 1), dtype=int64)


def eye(rows: Size, columns: Size, dtype: DType) -> Value:
    return to(equal(offsets(rows, columns), 0), dtype)


def tril(x: Value, diagonal: int = 0) -> Value:
    return where(offsets(*sides_of(x)) <= diagonal, x, 0)


def triu(x: Value, diagonal: int = 0) -> Value:
    return where(offsets(*sides_of(x)) >= diagonal, x, 0)


def only_diagonal(x: Value) -> Value:
    return where(equal(offsets(*sides_of(x)), 0), x, 0)


def diagonal_of(x: Value) -> Value:
    order_of(x)
    return sum_(only_diagonal(x), axis=(x.ndim - 1,), keepdim=False)


def as_row(vector: Value) -> Value:
    return reshape(vector, shape=(*vector.shape[:-1], 1, vector.shape[-1]))


def as_column(vector: Value) -> Value:
    return reshape(vector, shape=(*vector.shape, 1))


def diagonal_matrix(vector: Value, dtype: DType) -> Value:
    return where(equal(offsets(vector.shape[-1], vector.shape[-1]), 0), as_row(to(vector, dtype)), 0)


def columns_of(x: Value, start: Size, stop: Size) -> Value:
    return narrow(x, x.ndim - 1, start, stop - start)


def transposed(x: Value) -> Value:
    return move_axis(x, x.ndim - 1, x.ndim - 2)


def adjoint(x: Value) -> Value:
    return conjugated(transposed(x))


def real_diagonal(x: Value) -> Value:
    return to(real(only_diagonal(x)), x.dtype)


def onto_lower(g: Value) -> Value:
    """From the gradient of a Hermitian matrix, that of the lower triangle which it was made of."""
    return tril(g + adjoint(g), -1) + real_diagonal(g)
