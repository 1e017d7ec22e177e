"""Products of matrices and vectors, and norms."""

from __future__ import annotations

import math
from typing import Any

from oarlock.graph import sizes
from oarlock.ops import elementwise, linear, reduction
from oarlock.paddle._arguments import Axes, Name, axes_of, integers, shape_of
from oarlock.paddle._dispatch import Scalar, call, converted, reshaped
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._registry import api


@api()
def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, name: Name = None
) -> Tensor:
    """The matrix product over the last two axes. The others broadcast, and a vector is a row or a column."""
    row, column = len(x._shape) == 1, len(y._shape) == 1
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
    """The products of two equally long batches of matrices."""
    if not sizes.maybe_equal(shape_of("bmm", x, 3)[0], shape_of("bmm", y, 3)[0]):
        raise ValueError(f"bmm: batch sizes differ: x is {x._type}, y is {y._type}")
    return matmul(x, y)


@api()
def mv(x: Tensor, vec: Tensor, name: Name = None) -> Tensor:
    """A matrix times a vector."""
    shape_of("mv", x, 2), shape_of("mv", vec, 1)
    return matmul(x, vec)


@api(in_place=True)
def addmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: Name = None
) -> Tensor:
    """`beta * input + alpha * (x @ y)`."""
    return input * beta + matmul(x, y) * alpha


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


def vector_norm(
    x: Tensor, p: float = 2.0, axis: Axes = None, keepdim: bool = False, name: Name = None
) -> Tensor:
    """The p-norm of the elements along the axes. Where the norm is zero, so is its gradient."""
    along = {"axis": axes_of("norm", x, axis), "keepdim": bool(keepdim)}
    if math.isinf(p):
        return call(reduction.max_ if p > 0 else reduction.min_, x.abs(), **along)
    if p == 0:
        return call(reduction.sum_, converted(x != 0, x.dtype), **along)
    total = call(reduction.sum_, x.square() if p == 2 else x.abs() ** p, **along)
    zero = total == 0
    root = call(elementwise.where, zero, Scalar(1, x.dtype), total) ** (1 / p)
    return call(elementwise.where, zero, Scalar(0, x.dtype), root)


@api()
def norm(x: Tensor, p: Any = None, axis: Axes = None, keepdim: bool = False, name: Name = None) -> Any:
    """A vector norm along one axis or all of them, or a matrix norm over two. The default is Euclidean."""
    axes = () if axis is None else integers("norm", "axis", axis)
    if p is None or p == "fro":
        return vector_norm(x, 2, axis, keepdim)
    if len(axes) != 2 and not isinstance(p, str):
        return vector_norm(x, p, axis, keepdim)
    if p not in (1, -1, math.inf, -math.inf):
        raise NotImplementedError(f"norm: Oarlock does not have the matrix norm {p!r}")
    totals = x.abs().sum(axes[math.isinf(p)], keepdim=True)
    return (totals.max if p > 0 else totals.min)(axes, keepdim)
