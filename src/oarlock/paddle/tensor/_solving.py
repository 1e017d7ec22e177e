"""Linear systems, inverses, determinants and ranks. Axes before the last two are a batch."""

from __future__ import annotations

from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.ops import elementwise, solving
from oarlock.paddle._core.arguments import Name, choice, shape_of
from oarlock.paddle._core.call import Scalar, call, call_many, converted, never_empty, widened
from oarlock.paddle._core.checks import unless
from oarlock.paddle._core.publish import api, method, public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._decompositions import (
    adjoint,
    eigh,
    lu,
    order_of,
    row_permutation,
    sides_of,
    svd,
)
from oarlock.paddle.tensor._pieces import stack
from oarlock.paddle.tensor.creation import eye, positions, zeros
from oarlock.paddle.tensor.manipulation import broadcast_shape


def solved(name: str, a: Tensor, b: Tensor) -> Tensor:
    """The `x` with `a @ x == b`."""
    if a.dtype not in solving.solve.dtypes:
        raise TypeError(f"{name}: needs float32, float64 or complex matrices, not {a._type}")
    solution, singular = call_many(solving.solve, a, b)
    return unless(singular, solution, f"{name}: matrix {{value}} is singular")


def inverted(name: str, x: Tensor) -> Tensor:
    inverses = solved(name, x, eye(order_of(name, x), dtype=x.dtype))
    return unless(x.isnan().any([-2, -1]), inverses, f"{name}: matrix {{value}} holds a NaN")


@method
def solve(x: Tensor, y: Tensor, left: bool = True, name: Name = None) -> Any:
    """The `s` with `x @ s == y`, or `s @ x == y` if not `left`. `y` may be a vector, or a batch of them."""
    order_of("solve", x)
    if len(shape_of("solve", y)) == 1 or (left and sizes.shapes_agree(y._shape, x._shape[:-1])):
        return solved("solve", x if left else x.mT, y.unsqueeze(-1)).squeeze(-1)
    sides_of("solve", y)
    return solved("solve", x, y) if left else solved("solve", x.mT, y.mT).mT.clone()


@api()
def inverse(x: Tensor, name: Name = None) -> Tensor:
    """The inverses of square matrices."""
    return inverted("inverse", x)


@public
def triangular_solve(
    x: Tensor, y: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False,
    name: Name = None,
) -> Tensor:  # fmt: skip
    """The `s` with `x @ s == y`, or `x.T @ s == y`. Reads one triangle.

    With `unitriangular`, the diagonal is taken for ones.
    """
    order_of("triangular_solve", x)
    attrs = {"upper": bool(upper) != bool(transpose), "unitriangular": bool(unitriangular)}
    return call(solving.triangular_solve, x.mT if transpose else x, y, **attrs)


@method
def cholesky_solve(x: Tensor, y: Tensor, upper: bool = False, name: Name = None) -> Tensor:
    """The `s` with `A @ s == x`, where `y` is the Cholesky factor of `A`."""
    order_of("cholesky_solve", y)
    lower = adjoint(y) if upper else y
    return triangular_solve(adjoint(lower), triangular_solve(lower, x, upper=False))


@method
def cholesky_inverse(x: Tensor, upper: bool = False, name: Name = None) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `x`."""
    inverses = cholesky_solve(eye(order_of("cholesky_inverse", x), dtype=x.dtype), x, upper)
    return unless(
        (x.diagonal(0, -2, -1) == 0).any(-1), inverses, "cholesky_inverse: matrix {value} is singular"
    )


@public
def lu_solve(b: Tensor, lu: Tensor, pivots: Tensor, trans: str = "N", name: Name = None) -> Any:
    """The `s` with `A @ s == b`, from the results of `lu(A)`. "T" transposes `A`, and "C" also conjugates."""
    choice("lu_solve", "trans", trans, ("N", "T", "C"))
    order = order_of("lu_solve", lu)
    batch = broadcast_shape(lu._shape[:-2], shape_of("lu_solve", pivots)[:-1])
    permutation = row_permutation("lu_solve", lu.expand([*batch, order, order]), pivots.expand([*batch, -1]))
    if trans == "N":
        return triangular_solve(lu, triangular_solve(lu, permutation.mT @ b, False, unitriangular=True))
    lu = lu.conj() if trans == "C" else lu
    return permutation @ triangular_solve(lu, triangular_solve(lu, b, True, True), False, True, True)


@public
def det(x: Tensor, name: Name = None) -> Tensor:
    """The determinants."""
    return converted(call(solving.det, widened(x)), x.dtype)


@method
def slogdet(x: Tensor, name: Name = None) -> Tensor:
    """The determinants' signs and the logarithms of their sizes, stacked along a new first axis."""
    order = order_of("slogdet", x)
    factors, pivots = lu(x)
    diagonal = factors.diagonal(0, -2, -1)
    kept = converted(pivots, dtypes.int64) == positions(order) + 1
    signs = call(elementwise.where, kept, diagonal, -diagonal).sign()
    return stack([signs.prod(-1), converted(diagonal.abs().log().sum(-1), x.dtype)])


def _spectrum(name: str, x: Tensor, hermitian: bool) -> tuple[Tensor, ...]:
    """The `u`, `s` and `v^H` of `x`. A Hermitian matrix gives eigenvalues for `s`, which have signs."""
    if not hermitian:
        sides_of(name, x)
        return svd(x)
    order_of(name, x)
    values, vectors = eigh(x)
    return vectors, values, adjoint(vectors)


def _above(s: Tensor, relative: Any, absolute: Any = 0.0) -> Any:
    """Which values exceed both tolerances. A tensor of tolerances holds one for each matrix."""
    size = s.detach().abs()
    relative, absolute = (
        converted(n, s.dtype).unsqueeze(-1) if isinstance(n, Tensor) else n for n in (relative, absolute)
    )
    greatest = never_empty(size, size.ndim - 1, 0).max(-1, True)
    return (size > greatest * relative) & (size > absolute)


def _rounding_of(x: Tensor) -> Any:
    """The relative size of a singular value that may be nothing but rounding."""
    return float(dtypes.real_of(x.dtype).limits.eps) * sizes.maximum(*x._shape[-2:])  # type: ignore[operator]


def _reciprocals(s: Tensor, kept: Tensor) -> Any:
    """A column of `1 / s`, with 0 for those that are not kept."""
    return (converted(kept, s.dtype) / call(elementwise.where, kept, s, Scalar(1, s.dtype))).unsqueeze(-1)


@method
def pinv(x: Tensor, rcond: Any = 1e-15, hermitian: bool = False, name: Name = None) -> Any:
    """The Moore-Penrose inverse. Singular values up to `rcond` times the greatest count as 0."""
    u, s, vh = _spectrum("pinv", x, hermitian)
    return adjoint(vh) @ (_reciprocals(s, _above(s, rcond)) * adjoint(u))


@public
def matrix_rank(
    x: Tensor, tol: Any = None, hermitian: bool = False, atol: Any = None, rtol: Any = None, name: Name = None
) -> Any:
    """How many singular values exceed `tol`, or else `atol` and `rtol` times the greatest.

    Without a positive absolute tolerance, `rtol` defaults to the dtype's epsilon times the longer side.
    """
    if tol is not None and (atol is not None or rtol is not None):
        raise ValueError("matrix_rank: give either tol, or atol and rtol")
    s = _spectrum("matrix_rank", x, hermitian)[1]
    if tol is not None:
        return _above(s, 0.0, tol).sum(-1)
    atol = 0.0 if atol is None else atol
    if rtol is None:
        unset = atol <= 0
        rtol = (converted(unset, s.dtype) if isinstance(unset, Tensor) else unset) * _rounding_of(x)
    return _above(s, rtol, atol).sum(-1)


@method
def lstsq(
    x: Tensor, y: Tensor, rcond: float | None = None, driver: str | None = None, name: Name = None
) -> tuple[Tensor, ...]:
    """The shortest `s` that brings `x @ s` nearest to `y`, its squared errors, and the rank and singular
    values of `x`.

    Each is empty if LAPACK's `driver` would not give it. Errors need more rows than columns, and full rank.
    """
    driver = "gelsy" if driver is None else driver
    choice("lstsq", "driver", driver, ("gels", "gelsy", "gelsd", "gelss"))
    rows, columns = sides_of("lstsq", x)
    if not sizes.maybe_equal(sides_of("lstsq", y)[0], rows) or x.dtype is not y.dtype:
        raise ValueError(f"lstsq: the dtypes and the numbers of rows must agree: {x._type} and {y._type}")
    u, s, vh = svd(x)
    kept = _above(s, 0.0 if driver == "gels" else _rounding_of(x) if rcond is None else rcond)
    solution = adjoint(vh) @ (_reciprocals(s, kept) * (adjoint(u) @ y))
    has_errors = driver != "gelsy" and rows > columns and (driver == "gels" or bool(kept.all()))
    return (
        solution,
        (x @ solution - y).abs().square().sum(-2) if has_errors else zeros([0], s.dtype),
        zeros([0], dtypes.int64) if driver == "gels" else converted(kept.sum(-1), dtypes.int32),
        s if driver in ("gelsd", "gelss") else zeros([0], s.dtype),
    )
