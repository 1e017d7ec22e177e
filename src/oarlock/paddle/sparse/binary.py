"""Functions of two tensors, at least one of them sparse."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from oarlock.paddle._core.arguments import Name
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.sparse._tensor import SparseTensor, from_dense, raveled, sparse, summed, unraveled
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor.creation import arange

__all__ = [
    "add", "addmm", "divide", "is_same_shape", "mask_as", "masked_matmul", "matmul", "multiply", "mv",
    "subtract",
]  # fmt: skip

_Either = SparseTensor | Tensor


def _where_either_stores(
    name: str, function: Callable[[Any, Any], Any], x: SparseTensor, y: Any
) -> SparseTensor:
    if sparse(name, x).shape != sparse(name, y).shape or x._sparse_axes != y._sparse_axes:
        raise ValueError(f"{name}: {list(x.shape)} and {list(y.shape)} differ in shape or sparse axes")
    keys, groups = concat([x._keys(), y._keys()]).unique(return_inverse=True)
    count = keys._shape[0]
    values = function(
        summed(x._values, groups[: x.nnz()], count), summed(y._values, groups[x.nnz() :], count)
    )
    return SparseTensor(
        unraveled(keys, x._sparse_shape).astype(x._indices.dtype), values, x.shape, x._csr, True
    )


def add(x: SparseTensor, y: _Either, name: Name = None) -> SparseTensor:
    """The sum. A dense `y` is a bias, which is added to each stored block."""
    if isinstance(y, Tensor):
        if y.shape != sparse("add", x).shape[x._sparse_axes :]:
            raise ValueError(f"add: a dense y must have the shape of a stored block, but it is {y._type}")
        return x._with(x._values + y)
    return _where_either_stores("add", lambda a, b: a + b, x, y)


def subtract(x: SparseTensor, y: SparseTensor, name: Name = None) -> SparseTensor:
    """The difference."""
    return _where_either_stores("subtract", lambda a, b: a - b, x, y)


def multiply(x: SparseTensor, y: SparseTensor | float, name: Name = None) -> SparseTensor:
    """The elementwise product."""
    if isinstance(y, int | float):
        return sparse("multiply", x)._with(x._values * y)
    return _where_either_stores("multiply", lambda a, b: a * b, x, y)


def divide(x: SparseTensor, y: SparseTensor | float, name: Name = None) -> SparseTensor:
    """The elementwise quotient. By a sparse `y` it stores every element, since 0 / 0 is NaN."""
    if isinstance(y, int | float):
        return sparse("divide", x)._with(x._values / y)
    everywhere = unraveled(arange(math.prod(x._sparse_shape)), x._sparse_shape).astype(x._indices.dtype)
    full = SparseTensor(everywhere, x._values, x.shape, x._csr, True)
    return _where_either_stores("divide", lambda a, b: a / b, mask_as(x.to_dense(), full), y)


def is_same_shape(x: _Either, y: _Either) -> bool:
    """Whether the shapes are equal."""
    return x.shape == y.shape


def mask_as(x: Tensor, mask: SparseTensor, name: Name = None) -> SparseTensor:
    """The elements of `x` where `mask` stores some."""
    return sparse("mask_as", mask)._with(mask._picked_from(x))


def _require_matrices(name: str, x: _Either, y: _Either) -> None:
    if min(x.ndim, y.ndim) < 2 or x.shape[:-2] != y.shape[:-2] or x.shape[-1] != y.shape[-2]:
        raise ValueError(f"{name}: cannot multiply shapes {list(x.shape)} and {list(y.shape)}")


def _rows_of(x: Tensor, coordinates: list[Tensor]) -> Any:
    return x.flatten(0, -2).index_select(raveled(coordinates, x._shape[:-1]))


def matmul(x: SparseTensor, y: _Either, name: Name = None) -> Any:
    """The matrix product, which is dense if `y` is. A sparse `y` is made dense on the way."""
    _require_matrices("matmul", sparse("matmul", x), y)
    if isinstance(y, SparseTensor):
        product = from_dense(matmul(x, y.to_dense()), x.ndim)
        return product.to_sparse_csr() if x._csr else product
    *batch, rows, columns = (x := x.to_sparse_coo(x.ndim))._indices.unbind()
    terms = x._values.unsqueeze(1) * _rows_of(y, [*batch, columns])
    sums = summed(terms, raveled([*batch, rows], x.shape[:-1]), math.prod(x.shape[:-1]))
    return sums.reshape([*x.shape[:-1], y.shape[-1]])


def mv(x: SparseTensor, vec: Tensor, name: Name = None) -> Any:
    """The product of a matrix and a dense vector."""
    return matmul(x, vec.unsqueeze(-1)).squeeze(-1)


def masked_matmul(x: Tensor, y: Tensor, mask: SparseTensor, name: Name = None) -> SparseTensor:
    """The product of dense matrices, computed only where `mask` stores elements."""
    _require_matrices("masked_matmul", x, y)
    if sparse("masked_matmul", mask).shape != [*x.shape[:-1], y.shape[-1]] or mask.dense_dim():
        raise ValueError(f"masked_matmul: the mask's shape {list(mask.shape)} is not that of the product")
    *batch, rows, columns = mask._indices.unbind()
    return mask._with((_rows_of(x, [*batch, rows]) * _rows_of(y.mT, [*batch, columns])).sum(1))


def addmm(
    input: _Either, x: SparseTensor, y: _Either, beta: float = 1.0, alpha: float = 1.0, name: Name = None
) -> Any:
    """`beta * input + alpha * matmul(x, y)`. `input` and `y` are both dense or both sparse."""
    if isinstance(input, Tensor):
        return beta * input + alpha * matmul(x, y)
    return add(multiply(input, beta), multiply(matmul(x, y), alpha))
