"""Linear systems, and the triangular factors that solve them. What is not read gets no gradient."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from oarlock.graph import Array, Gradients, TensorType, Value, sizes
from oarlock.graph.dtypes import bool_, int32, int64, real_of
from oarlock.ops.creation import iota
from oarlock.ops.define import broadcast, common_dtype, composite, primitive, require, require_shape
from oarlock.ops.elementwise import abs_, detach, equal, to, where
from oarlock.ops.indexing import check
from oarlock.ops.linear import dot
from oarlock.ops.matrices import (
    EXACT,
    adjoint,
    as_column,
    batch_of,
    diagonal_of,
    eye,
    offsets,
    only_diagonal,
    onto_lower,
    order_of,
    sides_of,
    transposed,
    tril,
    triu,
)
from oarlock.ops.reduction import max_, prod


def _with_failures(function: Callable[..., Array], a: Array, *others: Array) -> list[Array]:
    """The result and, for each matrix of `a`, whether NumPy refused it. Then that result is NaN."""
    failed = np.zeros(a.shape[:-2], bool)
    try:
        return [function(a, *others), failed]
    except np.linalg.LinAlgError:
        for position in np.ndindex(failed.shape):
            try:
                function(*[a[position]] * (1 + len(others)))  # any right-hand side will do
            except np.linalg.LinAlgError:
                failed[position] = True
    spoiled = failed[..., None, None]
    return [np.where(spoiled, np.nan, function(np.where(spoiled, np.eye(a.shape[-1]), a), *others)), failed]


@composite()
def unless_failed(x: Value, failed: Value, *, problem: str) -> Value:
    """`x`, if no matrix is flagged. `problem` may quote the `{value}` that counts through the batch."""
    position = check(iota(shape=failed.shape, dtype=int64), ~failed, 0, error=ValueError, problem=problem)
    return where(as_column(as_column(position >= 0)), x, 0)


def _solution(a: TensorType, b: TensorType) -> TensorType:
    require(sizes.maybe_equal(order_of(a), sides_of(b)[0]), "the two sides have different numbers of rows")
    return TensorType(common_dtype(a, b), (*broadcast(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]))


def _solve(a: Array, b: Array) -> Array:
    """NumPy 1 takes a `b` with one axis fewer than `a` for vectors."""
    return np.linalg.solve(a, np.array(b, ndmin=a.ndim))


@primitive(functools.partial(_with_failures, _solve), EXACT, host=True)
def solve(a: TensorType, b: TensorType) -> tuple[TensorType, TensorType]:
    """The `x` with `a @ x == b`, and whether each `a` is singular."""
    return _solution(a, b), batch_of(a, dtype=bool_)


@solve.gradient
def _solve_grad(g: Gradients, out: Sequence[Value], a: Value, b: Value) -> tuple[Value, Value]:
    by_b = solve.results(transposed(a), g[0])[0]
    return -dot(by_b, out[0], transpose_y=True), by_b


def _substituted(lower: Array, b: Array, unit: bool) -> Array:
    """By halves, so that the whole batch goes at once and nearly all the work is in matrix products."""
    half = lower.shape[-1] // 2
    if half == 0:
        return b if unit or not lower.shape[-1] else b / lower
    top = _substituted(lower[..., :half, :half], b[..., :half, :], unit)
    rest = b[..., half:, :] - lower[..., half:, :half] @ top
    return np.concatenate([top, _substituted(lower[..., half:, half:], rest, unit)], -2)


def _triangular_solve(a: Array, b: Array, *, upper: bool, unitriangular: bool) -> Array:
    order = slice(None, None, -1 if upper else 1)
    b = np.broadcast_to(b, (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]))
    return _substituted(a[..., order, order].copy(), b[..., order, :].copy(), unitriangular)[..., order, :]


@primitive(_triangular_solve, EXACT, host=True)
def triangular_solve(a: TensorType, b: TensorType, *, upper: bool, unitriangular: bool) -> TensorType:
    """Reads one triangle of `a`, and with `unitriangular` takes its diagonal for ones."""
    return _solution(a, b)


def substitute(a: Value, b: Value, upper: bool, unit: bool = False) -> Value:
    return triangular_solve(a, b, upper=upper, unitriangular=unit)


@triangular_solve.gradient
def _triangular_solve_grad(
    g: Value, out: Value, a: Value, b: Value, upper: bool, unitriangular: bool
) -> Gradients:
    by_b = substitute(transposed(a), g, not upper, unitriangular)
    by_a = -dot(by_b, out, transpose_y=True)
    return triu(by_a, unitriangular) if upper else tril(by_a, -unitriangular), by_b


@primitive(functools.partial(_with_failures, np.linalg.cholesky), EXACT, host=True)
def cholesky(x: TensorType) -> tuple[TensorType, TensorType]:
    """The lower factor, from the lower triangle, and whether each matrix fails to be positive definite."""
    order_of(x)
    return x, batch_of(x, dtype=bool_)


@cholesky.gradient
def _cholesky_grad(g: Sequence[Value], out: Sequence[Value], x: Value) -> Value:
    upper = adjoint(out[0])
    inner = dot(upper, g[0])
    half = substitute(upper, tril(inner) - 0.5 * only_diagonal(inner), True)
    return onto_lower(substitute(upper, adjoint(half), True))


cholesky.holomorphic = False


def _lu(x: Array) -> list[Array]:
    from scipy.linalg import get_lapack_funcs

    factor = get_lapack_funcs("getrf", (x,))
    factors, swaps = np.empty_like(x), np.empty((*x.shape[:-2], min(x.shape[-2:])), np.int32)
    for position in np.ndindex(x.shape[:-2]) if x.size else ():
        factors[position], swaps[position], _ = factor(x[position])
    return [factors, swaps + 1]


@primitive(_lu, EXACT, host=True)
def lu(x: TensorType) -> tuple[TensorType, TensorType]:
    """Both factors in one matrix, and the row that each step swapped in, counted from 1."""
    return x, batch_of(x, sizes.minimum(*sides_of(x)), dtype=int32)


def _permutation(factors: Array, pivots: Array) -> Array:
    count, rows = math.prod(factors.shape[:-2]), factors.shape[-2]
    order, each = np.tile(np.arange(rows), (count, 1)), np.arange(count)
    for row, other in enumerate(np.clip(pivots.reshape(count, pivots.shape[-1]).T - 1, 0, rows - 1)):
        order[each, row], order[each, other] = order[each, other], order[each, row]
    return np.asarray(np.arange(rows)[:, None] == order.reshape(*factors.shape[:-2], 1, rows))


@primitive(_permutation, EXACT, host=True)
def lu_permutation(factors: TensorType, pivots: TensorType) -> TensorType:
    """The `P` of `P @ L @ U`, from the results of `lu`. A pivot out of range is clamped."""
    rows, columns = sides_of(factors)
    require(pivots.dtype is int32, "the pivots must be int32")
    require_shape("the pivots", pivots, (*factors.shape[:-2], sizes.minimum(rows, columns)))
    return batch_of(factors, rows, rows)


lu_permutation.grad = lambda g, out, factors, pivots: None


def _through_factors(permutation: Value, lower: Value, upper: Value, inner: Value) -> Value:
    """`P @ inverse(L).T @ inner @ inverse(U).T`."""
    half = substitute(transposed(lower), inner, True, unit=True)
    return dot(permutation, substitute(upper, transposed(half), True), transpose_y=True)


@lu.gradient
def _lu_grad(g: Sequence[Value], out: Sequence[Value], x: Value) -> Value:
    # Each factor is completed to a square with the identity, which leaves one formula for every shape.
    (rows, columns), (factors, pivots) = sides_of(x), out
    lower = dot(tril(factors, -1), eye(columns, rows, x.dtype)) + eye(rows, rows, x.dtype)
    spare = eye(columns, columns, x.dtype) * to(iota(shape=(columns,), dtype=int64) >= rows, x.dtype)
    upper = dot(eye(columns, rows, x.dtype), triu(factors)) + spare
    inner = tril(dot(lower, tril(g[0], -1), True), -1) + triu(dot(triu(g[0]), upper, transpose_y=True))
    return _through_factors(lu_permutation(factors, pivots), lower, upper, inner)


def _signed_product(factors: Value, pivots: Value) -> Value:
    diagonal = diagonal_of(factors)
    kept = equal(pivots, iota(shape=pivots.shape[-1:], dtype=int32) + 1)
    return prod(where(kept, diagonal, -diagonal), axis=(diagonal.ndim - 1,), keepdim=False)


@composite(EXACT)
def det(x: Value) -> Value:
    """The determinant of each matrix."""
    return _signed_product(*lu.results(x))


@det.gradient
def _det_grad(g: Value, out: Value, x: Value) -> Value | None:
    # The cofactors are `det * inverse.T`. That stays accurate when a zero pivot is made merely tiny.
    if sizes.surely_equal(order := order_of(x), 0):
        return None
    factors, pivots = lu.results(x)
    scale = detach(max_(abs_(x), axis=(x.ndim - 2, x.ndim - 1), keepdim=True))
    tiny = to(where(equal(scale, 0), 1, scale) * float(real_of(x.dtype).limits.eps), x.dtype)
    factors = factors + where(equal(offsets(order, order), 0) & equal(factors, 0), tiny, 0)
    inner = as_column(as_column(g * _signed_product(factors, pivots))) * eye(order, order, x.dtype)
    return _through_factors(lu_permutation(factors, pivots), factors, factors, inner)
