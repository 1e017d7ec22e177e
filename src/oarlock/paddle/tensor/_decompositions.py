"""Factorisations of matrices. Axes before the last two are a batch."""

from __future__ import annotations

from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.ops import decompositions, solving
from oarlock.paddle._core.arguments import Ints, Name, choice, shape_of
from oarlock.paddle._core.call import call, call_many, converted
from oarlock.paddle._core.checks import in_range, unless
from oarlock.paddle._core.publish import api, method, public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import eye, tril, triu, zeros
from oarlock.paddle.tensor.random import randn


def sides_of(name: str, x: Tensor) -> Ints:
    """The numbers of rows and of columns."""
    if len(shape_of(name, x)) < 2:
        raise ValueError(f"{name}: needs at least two axes, but got shape {list(x._shape)}")
    return x._shape[-2:]


def order_of(name: str, x: Tensor) -> Any:
    """The side of square matrices."""
    rows, columns = sides_of(name, x)
    if not sizes.maybe_equal(rows, columns):
        raise ValueError(f"{name}: needs square matrices, but got shape {list(x._shape)}")
    return rows


def adjoint(x: Tensor) -> Any:
    """The conjugate transposes, which share no memory with `x`."""
    return x.mT.conj()


def _solved(name: str, values: Tensor, *others: Tensor, error: type = ValueError) -> tuple[Tensor, ...]:
    """The results of a decomposition, which gives NaN `values` for a matrix that is not finite."""
    failed, problem = values.isnan().any(-1), f"{name}: matrix {{value}} holds a NaN or an infinity"
    return tuple(unless(failed, result, problem, error) for result in (values, *others))


@api()
def cholesky(x: Tensor, upper: bool = False, name: Name = None) -> Any:
    """The lower triangular `L` with `L @ L^H == x`, or with `upper` its adjoint. Reads that triangle only."""
    order_of("cholesky", x)
    factor, failed = call_many(solving.cholesky, x.mT if upper else x)
    problem = "cholesky: matrix {value} is not positive definite"
    return unless(failed, factor.mT if upper else factor, problem)


@method
def qr(x: Tensor, mode: str = "reduced", name: Name = None) -> Any:
    """An orthonormal `Q` and an upper triangular `R`. "complete" makes `Q` square, and "r" leaves it out."""
    choice("qr", "mode", mode, ("reduced", "complete", "r"))
    q, r = call_many(decompositions.qr, x, complete=mode == "complete")
    return r if mode == "r" else (q, r)


@public
def svd(x: Tensor, full_matrices: bool = False, name: Name = None) -> tuple[Tensor, ...]:
    """`U`, `S` and `V^H`, with `U @ diag(S) @ V^H == x`. `S` descends."""
    u, s, vh = call_many(decompositions.svd, x, full_matrices=bool(full_matrices))
    s, u, vh = _solved("svd", s, u, vh)
    return u, s, vh


@public
def svdvals(x: Tensor, name: Name = None) -> Tensor:
    """The singular values, from the greatest down."""
    return svd(x)[1]


@public
def eigh(x: Tensor, UPLO: str = "L", name: Name = None) -> tuple[Tensor, ...]:
    """The ascending eigenvalues of Hermitian matrices, and their vectors as columns. Reads one triangle."""
    choice("eigh", "UPLO", UPLO, ("L", "U"))
    return _solved("eigh", *call_many(decompositions.eigh, x, upper=UPLO == "U"), error=RuntimeError)


@api()
def eigvalsh(x: Tensor, UPLO: str = "L", name: Name = None) -> Tensor:
    """The eigenvalues that `eigh` gives."""
    return eigh(x, UPLO)[0]


@method
def eig(x: Tensor, name: Name = None) -> tuple[Tensor, ...]:
    """The complex eigenvalues of square matrices, and their unit vectors as columns."""
    return _solved("eig", *call_many(decompositions.eig, x))


@method
def eigvals(x: Tensor, name: Name = None) -> Tensor:
    """The complex eigenvalues. Paddle's order is that of the transposes."""
    order_of("eigvals", x)
    return eig(x.mT)[0]


@method
def lu(x: Tensor, pivot: bool = True, get_infos: bool = False, name: Name = None) -> tuple[Tensor, ...]:
    """`L` and `U` in one matrix, and the row swapped in at each step. An info is the first zero pivot.

    Both count from 1, and an info of 0 means that there is none.
    """
    if not pivot:
        raise NotImplementedError("lu: pivot=False is not supported")
    factors, pivots = call_many(solving.lu, x)
    if not get_infos:
        return factors, pivots
    zeros_so_far = (factors.diagonal(0, -2, -1) == 0).cumsum(-1)
    first = ((zeros_so_far == 0).sum(-1) + 1) % (pivots._shape[-1] + 1)
    return factors, pivots, converted(first, dtypes.int32)


def row_permutation(name: str, factors: Tensor, pivots: Tensor) -> Tensor:
    """The `P` for the results of `lu`."""
    pivots = in_range(name, "the pivots", pivots, 1, factors._shape[-2], IndexError)
    return call(solving.lu_permutation, factors, converted(pivots, dtypes.int32))


@method
def lu_unpack(
    x: Tensor, y: Tensor, unpack_ludata: bool = True, unpack_pivots: bool = True, name: Name = None
) -> tuple[Tensor, ...]:
    """`P`, `L` and `U`, from the results of `lu`. Those that are not asked for are empty."""
    rows, columns = sides_of("lu_unpack", x)
    count = sizes.minimum(rows, columns)
    permutation = row_permutation("lu_unpack", x, y) if unpack_pivots else zeros([0], x.dtype)
    if not unpack_ludata:
        return permutation, zeros([0], x.dtype), zeros([0], x.dtype)
    return permutation, tril(x[..., :count], -1) + eye(rows, count, x.dtype), triu(x[..., :count, :])


def _reflected(name: str, x: Tensor, tau: Tensor, columns: Any) -> Any:
    """The first columns of the reflections' product, which is `I - V @ T @ V^H` for a triangular `T`."""
    rows, most = sides_of(name, x)
    fits = len(shape_of(name, tau)) == x.ndim - 1 and sizes.shapes_agree(tau._shape[:-1], x._shape[:-2])
    if not fits or not sizes.all_at_least([rows, most], tau._shape[-1]) or tau.dtype is not x.dtype:
        raise ValueError(f"{name}: tau must hold at most a factor for each column: {tau._type}, {x._type}")
    count, scales = tau._shape[-1], tau.unsqueeze(-1)
    v = tril(x[..., :count], -1) + eye(rows, count, x.dtype)
    dual = scales * adjoint(v)
    weights = call(solving.triangular_solve, dual @ v, dual[..., :columns], upper=True, unitriangular=True)
    return eye(rows, columns, x.dtype) - v @ weights


@method
def householder_product(x: Tensor, tau: Tensor, name: Name = None) -> Any:
    """The `Q` whose reflections have their vectors below the diagonal of `x`, and their factors in `tau`."""
    rows, columns = sides_of("householder_product", x)
    if not sizes.maybe_at_most(columns, rows):
        raise ValueError(f"householder_product: needs at least as many rows as columns, but x is {x._type}")
    return _reflected("householder_product", x, tau, columns)


@method
def ormqr(
    x: Tensor, tau: Tensor, y: Tensor, left: bool = True, transpose: bool = False, name: Name = None
) -> Any:
    """`Q @ y`, or `y @ Q` if not `left`, with the `Q` of `householder_product` or its adjoint.

    `Q` is completed to a square if `y` is too long for it.
    """
    (rows, columns), inner = sides_of("ormqr", x), sides_of("ormqr", y)[not left]
    complete = bool(left) != bool(transpose) and sizes.maybe_equal(inner, rows)
    q = _reflected("ormqr", x, tau, rows if complete else sizes.minimum(rows, columns))
    q = adjoint(q) if transpose else q
    return q @ y if left else y @ q


def _sketched_svd(name: str, x: Tensor, q: int | None, niter: int) -> tuple[Tensor, ...]:
    """Subspace iteration from random directions (Halko, Martinsson and Tropp, 2011)."""
    rows, columns = sides_of(name, x)
    most = min(rows, columns)
    q = min(6, most) if q is None else q
    if not 0 <= q <= most or niter < 0:
        raise ValueError(f"{name}: q must be from 0 to {most} and niter not negative, not {q} and {niter}")
    basis = qr(x @ converted(randn([columns, q], dtypes.real_of(x.dtype)), x.dtype))[0]
    for _ in range(niter):
        basis = qr(x @ qr(adjoint(x) @ basis)[0])[0]
    u, s, vh = svd(adjoint(basis) @ x)
    return basis @ u, s, adjoint(vh)


@method
def svd_lowrank(
    x: Tensor, q: int | None = None, niter: int = 2, M: Tensor | None = None, name: Name = None
) -> tuple[Tensor, ...]:
    """An estimate of `U`, `S` and `V` for the `q` greatest singular values of `x - M`, by default 6."""
    return _sketched_svd("svd_lowrank", x if M is None else x - M, q, niter)


@method
def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: Name = None
) -> tuple[Tensor, ...]:
    """`svd_lowrank` of samples in rows, less their mean. The columns of `V` are the principal directions."""
    sides_of("pca_lowrank", x)
    return _sketched_svd("pca_lowrank", x - x.mean(-2, True) if center else x, q, niter)
