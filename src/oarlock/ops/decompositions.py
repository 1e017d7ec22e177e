"""Decompositions into orthogonal factors and into eigenvectors.

The phase of a complex singular vector or eigenvector is arbitrary. The gradients are those of a loss that
does not depend on it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oarlock.graph import Array, Gradients, Size, TensorType, Value, sizes
from oarlock.graph.dtypes import complex_of, real_of
from oarlock.ops.define import primitive
from oarlock.ops.elementwise import conjugated, equal, to, where
from oarlock.ops.linear import dot
from oarlock.ops.matrices import (
    EXACT,
    adjoint,
    as_column,
    as_row,
    batch_of,
    columns_of,
    diagonal_matrix,
    offsets,
    on_finite,
    only_diagonal,
    onto_lower,
    order_of,
    real_diagonal,
    sides_of,
    tril,
)
from oarlock.ops.movement import concat, filled, narrow
from oarlock.ops.solving import solve, substitute


def _or_zeros(g: Gradients, out: Sequence[Value]) -> list[Value]:
    return [by or filled(0, y.dtype, y.shape) for by, y in zip(g, out)]


def _leading(basis: Value, g: Value, count: Size) -> tuple[Value, Value]:
    """The first columns of an orthonormal basis, and their gradient. The others turn to stay orthogonal."""
    if sizes.surely_equal(total := basis.shape[-1], count):
        return basis, g
    first = columns_of(basis, 0, count)
    turning = dot(columns_of(basis, count, total), dot(adjoint(columns_of(g, count, total)), first))
    return first, columns_of(g, 0, count) - turning


def _quotient(x: Value, y: Value) -> Value:
    """`x / y`, with 0 for 0 / 0: values that coincide do no harm if the loss ignores their vectors."""
    return x / where(equal(x, 0) & equal(y, 0), 1, y)


def _over_gaps(x: Value, values: Value) -> Value:
    """`x[i, j] / (values[j] - values[i])`, with 0 on the diagonal."""
    apart = where(equal(offsets(*sides_of(x)), 0), 0, x)
    return _quotient(apart, to(as_row(values) - as_column(values), x.dtype))


def _qr(x: Array, *, complete: bool) -> list[Array]:
    return on_finite(lambda x: np.linalg.qr(x, "complete" if complete else "reduced"), x)


@primitive(_qr, EXACT, host=True)
def qr(x: TensorType, *, complete: bool) -> tuple[TensorType, TensorType]:
    """Q and R of each matrix. With `complete`, Q is square."""
    rows, columns = sides_of(x)
    inner = rows if complete else sizes.minimum(rows, columns)
    return batch_of(x, rows, inner), batch_of(x, inner, columns)


def _tall_qr_grad(q: Value, r: Value, by_q: Value, by_r: Value) -> Value:
    inner = dot(r, adjoint(by_r)) - dot(adjoint(by_q), q)
    below = tril(inner, -1)
    return adjoint(substitute(r, adjoint(by_q + dot(q, below + adjoint(below) + real_diagonal(inner))), True))


@qr.gradient
def _qr_grad(g: Gradients, out: Sequence[Value], x: Value, *, complete: bool) -> Value:
    (rows, columns), (q, r), (by_q, by_r) = sides_of(x), out, _or_zeros(g, out)
    if rows >= columns:
        q, by_q = _leading(q, by_q, columns)
        r, by_r = (narrow(y, x.ndim - 2, 0, columns) for y in (r, by_r))
        return _tall_qr_grad(q, r, by_q, by_r)
    # The first columns settle `q`, and the rest of `r` is the other columns in that basis.
    by_rest = columns_of(by_r, rows, columns)
    by_q = by_q + dot(columns_of(x, rows, columns), adjoint(by_rest))
    by_square = _tall_qr_grad(q, columns_of(r, 0, rows), by_q, columns_of(by_r, 0, rows))
    return concat(by_square, dot(q, by_rest), axis=x.ndim - 1)


def _svd(x: Array, *, full_matrices: bool) -> list[Array]:
    return on_finite(lambda x: np.linalg.svd(x, full_matrices), x)


@primitive(_svd, EXACT, host=True)
def svd(x: TensorType, *, full_matrices: bool) -> tuple[TensorType, ...]:
    """`u`, the singular values from the greatest down, and the adjoint of `v`."""
    rows, columns = sides_of(x)
    count = sizes.minimum(rows, columns)
    left, right = (rows, columns) if full_matrices else (count, count)
    return batch_of(x, rows, left), batch_of(x, count, dtype=real_of(x.dtype)), batch_of(x, right, columns)


def _by_singular_vectors(u: Value, by_u: Value, s: Value) -> Value:
    """What the gradient of one side's vectors adds to that of `x @ v`, where `v` is the other side."""
    inner, scales = dot(adjoint(u), by_u), as_row(to(s, u.dtype))
    turning = _over_gaps(inner, s * s)
    # Each side takes half of the phase that the two share.
    phases = _quotient(only_diagonal(inner) - real_diagonal(inner), 2 * scales)
    within = dot(u, (turning + adjoint(turning)) * scales + phases)
    return within if sizes.surely_equal(*sides_of(u)) else within + _quotient(by_u - dot(u, inner), scales)


@svd.gradient
def _svd_grad(g: Gradients, out: Sequence[Value], x: Value, *, full_matrices: bool) -> Value:
    s, (by_u, by_s, by_vh) = out[1], _or_zeros(g, out)
    u, by_u = _leading(out[0], by_u, s.shape[-1])
    v, by_v = _leading(adjoint(out[2]), adjoint(by_vh), s.shape[-1])
    left = u * as_row(to(by_s, x.dtype))
    total = dot(left + _by_singular_vectors(u, by_u, s) if g[0] else left, adjoint(v))
    return total + dot(u, adjoint(_by_singular_vectors(v, by_v, s))) if g[2] else total


def _eigh(x: Array, *, upper: bool) -> list[Array]:
    return on_finite(lambda x: np.linalg.eigh(x, "U" if upper else "L"), np.triu(x) if upper else np.tril(x))


@primitive(_eigh, EXACT, host=True)
def eigh(x: TensorType, *, upper: bool) -> tuple[TensorType, TensorType]:
    """The eigenvalues from the least up and their vectors, from one triangle of a Hermitian matrix."""
    return batch_of(x, order_of(x), dtype=real_of(x.dtype)), x


@eigh.gradient
def _eigh_grad(g: Gradients, out: Sequence[Value], x: Value, *, upper: bool) -> Value:
    values, vectors = out
    inner = diagonal_matrix(_or_zeros(g, out)[0], x.dtype)
    if g[1]:
        inner = inner + _over_gaps(dot(adjoint(vectors), g[1]), values)
    by_lower = onto_lower(dot(dot(vectors, inner), adjoint(vectors)))
    return adjoint(by_lower) if upper else by_lower


@primitive(lambda x: on_finite(np.linalg.eig, x), EXACT, host=True)
def eig(x: TensorType) -> tuple[TensorType, TensorType]:
    """The eigenvalues and their unit vectors, which are complex even if `x` is real."""
    order, dtype = order_of(x), complex_of(x.dtype)
    return batch_of(x, order, dtype=dtype), batch_of(x, order, order, dtype=dtype)


@eig.gradient
def _eig_grad(g: Gradients, out: Sequence[Value], x: Value) -> Value:
    values, vectors = out
    inner, dual = diagonal_matrix(_or_zeros(g, out)[0], values.dtype), adjoint(vectors)
    if g[1]:
        turning = dot(dual, g[1])
        stretching = dot(dot(dual, vectors), real_diagonal(turning))  # which unit vectors cannot do
        inner = inner + _over_gaps(turning - stretching, conjugated(values))
    return solve.results(dual, dot(inner, dual))[0]


qr.holomorphic = svd.holomorphic = eigh.holomorphic = eig.holomorphic = False
