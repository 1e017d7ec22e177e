"""Products of matrices and vectors, norms and distances."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.graph import dtypes, sizes
from oarlock.ops import elementwise, linear, reduction
from oarlock.paddle._core.arguments import Axes, Name, axes_of, axis_of, choice, integers, shape_of
from oarlock.paddle._core.call import Scalar, call, converted, never_empty, reshaped, widened
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._core.promotion import common, floating
from oarlock.paddle._core.publish import api, method, overwrite, public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._decompositions import sides_of, svdvals
from oarlock.paddle.tensor._solving import inverted
from oarlock.paddle.tensor.creation import to_tensor


@api()
def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, name: Name = None
) -> Tensor:
    """The matrix product: `[..., m, k]` and `[..., k, n]` give `[..., m, n]`. The leading axes broadcast.

    `transpose_x` and `transpose_y` first swap an operand's last two axes. A vector is a row on the left and a
    column on the right, is never transposed, and leaves no axis in the result.

    >>> paddle.matmul(paddle.ones([8, 2, 3]), paddle.ones([5, 3]), transpose_y=True).shape
    paddle.Size([8, 2, 5])
    """
    left, right = x._cell.value.type, y._cell.value.type
    if left.dtype is not right.dtype and (x.is_complex() or y.is_complex()):
        x, y = (converted(side, common(x.dtype, y.dtype)) for side in (x, y))
    row, column = len(left.shape) == 1, len(right.shape) == 1
    product = call(
        linear.matmul,
        reshaped(x, 1, *x._shape) if row else x,
        reshaped(y, *y._shape, 1) if column else y,
        transpose_x=bool(transpose_x) and not row,
        transpose_y=bool(transpose_y) and not column,
    )
    if not (row or column):
        return product
    *batch, rows, columns = product._shape
    return reshaped(product, *batch, *[rows] * (not row), *[columns] * (not column))


@api()
def mm(input: Tensor, mat2: Tensor, name: Name = None) -> Tensor:
    """`matmul`."""
    return matmul(input, mat2)


@api()
def bmm(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    """Matrix products of `[batch, m, k]` and `[batch, k, n]`. Unlike in `matmul`, nothing broadcasts."""
    if not sizes.maybe_equal(shape_of("bmm", x, 3)[0], shape_of("bmm", y, 3)[0]):
        raise ValueError(f"bmm: batch sizes differ: x is {x._type}, y is {y._type}")
    return matmul(x, y)


@api()
def mv(x: Tensor, vec: Tensor, name: Name = None) -> Tensor:
    """A matrix times a vector."""
    shape_of("mv", x, 2), shape_of("mv", vec, 1)
    return matmul(x, vec)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor != 0:
        return x * factor
    return call(elementwise.where, Scalar(False, dtypes.bool_), x, Scalar(0, x.dtype))


@api(in_place=True)
def addmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: Name = None
) -> Tensor:
    """`beta * input + alpha * (x @ y)`. A `beta` of 0 also clears NaN."""
    return _scaled(input, beta) + matmul(x, y) * alpha


@api(in_place=True)
def baddbmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: Name = None
) -> Tensor:
    """`addmm` for two equally long batches of matrices."""
    return _scaled(input, beta) + bmm(x, y) * alpha


@api()
def dot(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    """The inner product of two vectors, or of each pair of rows of two matrices."""
    if not sizes.shapes_agree(shape_of("dot", x, 1, 2), y._shape):
        raise ValueError(f"dot: shapes differ: x is {x._type}, y is {y._type}")
    return call(reduction.sum_, call(elementwise.multiply, x, y), axis=(x.ndim - 1,), keepdim=False)


@api("ger")
def outer(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    """The matrix of each element of `x` times each element of `y`."""
    return reshaped(x, x.size, 1) * reshaped(y, y.size)


@api()
def trace(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: Name = None) -> Any:
    """The sum of a diagonal."""
    return x.diagonal(offset, axis1, axis2).sum(-1, x.dtype)


def _root(total: Tensor, p: float) -> Tensor:
    """The p-th root, with a gradient of 0 at 0."""
    zero = total == 0
    root = call(elementwise.where, zero, Scalar(1, total.dtype), total) ** (1 / p)
    return call(elementwise.where, zero, Scalar(0, root.dtype), root)


@public
def vector_norm(
    x: Tensor, p: float = 2.0, axis: Axes = None, keepdim: bool = False, name: Name = None, *,
    dtype: DTypeLike = None,
) -> Tensor:  # fmt: skip
    """The p-norm of the elements along the axes. Where the norm is zero, so is its gradient."""
    axes = axes_of("norm", x, axis)
    along = {"axis": axes, "keepdim": bool(keepdim)}
    x = x if dtype is None else converted(x, as_dtype(dtype))
    size = x if p == 2 and x.dtype.kind != "complex" else x.abs()
    if p == 2 and size.dtype.differentiable:
        return call(reduction.euclidean_norm, size, **along)
    if p == 1 or any(sizes.surely_equal(x._shape[n], 0) for n in axes):
        return call(reduction.sum_, size, **along)
    if math.isinf(p):
        for axis in axes:
            size = never_empty(size, axis, 0)
        return call(reduction.max_ if p > 0 else reduction.min_, size, **along)
    if p == 0:
        return call(reduction.sum_, size.sign().masked_fill(size.isnan(), 1), **along)
    norms = _root(call(reduction.sum_, widened(size) ** p, **along), p)
    return converted(norms, size.dtype) if size.dtype in dtypes.HALVES else norms


@public
def matrix_norm(
    x: Tensor, p: Any = "fro", axis: Axes = (-2, -1), keepdim: bool = False, name: Name = None
) -> Any:
    """The Frobenius or nuclear norm, or the greatest column sum (1), singular value (2) or row sum (inf).

    A negative `p` takes the least instead.
    """
    choice("matrix_norm", "p", p, ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf))
    axes = [axis_of("matrix_norm", x, n) for n in integers("matrix_norm", "axis", axis)]
    if len(axes) != 2 or axes[0] == axes[1]:
        raise ValueError(f"matrix_norm: needs two distinct axes, not {axis}")
    if p == "fro":
        return vector_norm(x, 2, axes, keepdim)
    matrices = x.moveaxis(axes, [-2, -1])
    values = svdvals(matrices) if p in ("nuc", 2, -2) else matrices.abs().sum(-1 if math.isinf(p) else -2)
    norms = vector_norm(values, 1 if p == "nuc" else math.inf * p, -1)
    return reshaped(norms, *reduction.reduced_shape(x._shape, axes, bool(keepdim)))  # type: ignore[arg-type]


@api()
def norm(
    x: Tensor, p: Any = None, axis: Axes = None, keepdim: bool = False, out: Tensor | None = None,
    dtype: DTypeLike = None, name: Name = None,
) -> Any:  # fmt: skip
    """A matrix norm if two axes are given, and otherwise the vector norm `sum(abs(x)**p) ** (1 / p)`.

    With no axis, `x` is flattened. A `p` of infinity gives the greatest magnitude, and 0 counts the nonzero
    elements.

    `p` defaults to 2, so as in Paddle, two axes give the greatest singular value. For a matrix, "fro" is the
    root of the sum of the squares, and "nuc" the sum of the singular values.
    """
    x, p = x if dtype is None else converted(x, as_dtype(dtype)), 2 if p is None else p
    if p == "nuc" or (axis is not None and len(integers("norm", "axis", axis)) == 2):
        result = matrix_norm(x, p, list(range(x.ndim)) if axis is None else axis, keepdim)
    elif isinstance(p, str) and p != "fro":
        raise ValueError(f"norm: p must be a number, 'fro' or 'nuc', not {p!r}")
    else:
        result = vector_norm(x, 2 if p == "fro" else p, axis, keepdim)
    return result if out is None else overwrite(out, result, "norm")


@api(in_place=True)
def renorm(x: Tensor, p: float, axis: int, max_norm: float) -> Any:
    """Scales down each slice along `axis` whose `p`-norm exceeds `max_norm`, to that norm."""
    if p <= 0 or max_norm < 0:
        raise ValueError(f"renorm: p must be positive and max_norm not negative, but got {p} and {max_norm}")
    x = floating(x)
    axis, wide = axis_of("renorm", x, axis), widened(x)
    others = [n for n in range(x.ndim) if n != axis]
    norms = vector_norm(wide, p, others, keepdim=True) if others else wide.abs()
    within = norms <= max_norm
    return converted(wide * (max_norm / norms.masked_fill(within, 1)).masked_fill(within, 1), x.dtype)


@method
def cond(x: Tensor, p: Any = None, name: Name = None) -> Any:
    """The norm of each matrix times that of its inverse. For the default of 2, it need not be square."""
    if p not in (None, 2, -2):
        return matrix_norm(x, p) * matrix_norm(inverted("cond", x), p)
    if sizes.surely_equal(sizes.minimum(*sides_of("cond", x)), 0):
        return x.real().sum([-2, -1])
    values = svdvals(x)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]


@api()
def dist(x: Tensor, y: Tensor, p: float = 2, name: Name = None) -> Tensor:
    """The p-norm of all of `x - y`."""
    return vector_norm(x - y, p)


@api()
def cdist(
    x: Tensor, y: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
    name: Name = None,
) -> Tensor:  # fmt: skip
    """The distance of each row of `x` from each row of `y`.

    A matrix product finds Euclidean distances faster but less exactly. By default, it does beyond 25 rows.
    """
    (rows, width), (others, other_width) = sides_of("cdist", x), sides_of("cdist", y)
    if p < 0 or not sizes.maybe_equal(width, other_width):
        raise ValueError(f"cdist: needs p >= 0 and rows of one length, but got {p}, {x._type} and {y._type}")
    by_product = {
        "use_mm_for_euclid_dist_if_necessary": sizes.surely_less(25, rows) or sizes.surely_less(25, others),
        "use_mm_for_euclid_dist": True,
        "donot_use_mm_for_euclid_dist": False,
    }
    choice("cdist", "compute_mode", compute_mode, list(by_product))
    if p != 2 or not by_product[compute_mode]:
        return vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)
    squares = x.square().sum(-1, keepdim=True) + y.square().sum(-1).unsqueeze(-2)
    return _root((squares - 2 * matmul(x, y, transpose_y=True)).clip(0), 2)


@api(method=False)
def pdist(x: Tensor, p: float = 2.0, name: Name = None) -> Tensor:
    """The distance of each row from each later row."""
    first, second = map(to_tensor, np.triu_indices(int(shape_of("pdist", x, 2)[0]), 1))
    return vector_norm(x.index_select(first) - x.index_select(second), p, -1)
