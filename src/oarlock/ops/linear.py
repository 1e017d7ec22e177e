"""Matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.graph import Array, Gradients, Shape, TensorType, Value, sizes
from oarlock.graph.dtypes import FLOATS, NUMBERS
from oarlock.ops.define import broadcast, common_dtype, composite, primitive, require
from oarlock.ops.movement import reshape


def _matmul(x: Array, y: Array, *, transpose_x: bool, transpose_y: bool) -> Any:
    return np.matmul(x.swapaxes(-1, -2) if transpose_x else x, y.swapaxes(-1, -2) if transpose_y else y)


def _last_two(shape: Shape, transposed: bool) -> Shape:
    return shape[:-3:-1] if transposed else shape[-2:]


@primitive(_matmul, NUMBERS)
def matmul(x: TensorType, y: TensorType, *, transpose_x: bool, transpose_y: bool) -> TensorType:
    """Products of the matrices in the last two axes; the axes before them broadcast."""
    require(x.ndim >= 2 and y.ndim >= 2, "operands need at least two axes")
    (rows, inner), (other, columns) = _last_two(x.shape, transpose_x), _last_two(y.shape, transpose_y)
    require(sizes.maybe_equal(inner, other), "inner sizes differ")
    return TensorType(common_dtype(x, y), (*broadcast(x.shape[:-2], y.shape[:-2]), rows, columns))


def dot(x: Value, y: Value, transpose_x: bool = False, transpose_y: bool = False) -> Value:
    return matmul(x, y, transpose_x=transpose_x, transpose_y=transpose_y)


def _rows(x: Value) -> Value:
    return reshape(x, shape=(sizes.product(x.shape[:-1]), x.shape[-1]))


@matmul.gradient
def _matmul_grad(
    g: Value, out: Value, x: Value, y: Value, *, transpose_x: bool, transpose_y: bool
) -> Gradients:
    by_x = dot(y, g, transpose_y, True) if transpose_x else dot(g, y, False, not transpose_y)
    if y.ndim == 2 and not transpose_x:
        x, g = _rows(x), _rows(g)  # one long product, not a product for each batch and then a sum
    return by_x, dot(g, x, True, transpose_x) if transpose_y else dot(x, g, not transpose_x)


@composite(FLOATS)
def linear(x: Value, weight: Value, bias: Value | None) -> Value:
    """`x @ weight + bias`."""
    require(x.ndim >= 1 and weight.ndim == 2, "needs at least a vector, and a matrix of weights")
    y = dot(x, weight) if x.ndim > 1 else reshape(dot(_rows(x), weight), shape=weight.shape[1:])
    return y if bias is None else y + bias
