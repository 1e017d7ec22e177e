"""Operators that make values from nothing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.graph import Array, DType, Shape, TensorType, Value, sizes
from oarlock.graph.dtypes import FLOAT8, accumulator, int32, int64
from oarlock.ops.define import primitive, require


def saturated(x: Array, dtype: DType) -> Array:
    """In float32, and inside the range of a float8. As in Paddle, even an infinity becomes its limit."""
    greatest = np.float32(dtype.limits.max)
    return np.asarray(np.clip(x.astype(np.float32, copy=False), -greatest, greatest))


def number_array(value: Any, dtype: DType) -> Array:
    """A Python number as a 0-d array. An integer that is too wide wraps."""
    with np.errstate(all="ignore"):
        if dtype in FLOAT8:
            value = saturated(np.asarray(value), dtype)
        return np.asarray(value).astype(accumulator(dtype).numpy).astype(dtype.numpy)


@primitive(lambda *, value, dtype: number_array(value, dtype))
def constant(*, value: Any, dtype: DType) -> TensorType:
    """A number that is part of the graph, or a `Dim`. Numbers that change between runs are operands."""
    return TensorType(dtype, ())


@primitive(lambda *, shape, dtype: np.arange(math.prod(shape)).reshape(shape))
def iota(*, shape: Shape, dtype: DType) -> TensorType:
    """Each element's position in row-major order."""
    require(dtype in (int32, int64), f"positions are int32 or int64, not {dtype.name}")
    require(not any(sizes.surely_less(size, 0) for size in shape), f"shape {list(shape)} is negative")
    return TensorType(dtype, shape)


def positions(like: Value, axis: int, dtype: DType = int64) -> Value:
    """Each element's index along `axis`, shaped to broadcast against `like`."""
    return iota(shape=(like.shape[axis], *[1] * (like.ndim - axis - 1)), dtype=dtype)
