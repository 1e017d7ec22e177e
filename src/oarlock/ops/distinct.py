"""Finding the distinct slices of a tensor."""

from __future__ import annotations

import numpy as np

from oarlock.graph import OPEN, Array, TensorType
from oarlock.graph.dtypes import int64
from oarlock.ops.define import require, sizing


def _unique_rows(x: Array) -> list[Array]:
    _, first, inverse, counts = np.unique(
        x, True, True, True, axis=0 if x.ndim > 1 else None, equal_nan=False
    )
    return [first, inverse.ravel(), counts]


@sizing(_unique_rows)
def unique_rows(x: TensorType) -> tuple[TensorType, ...]:
    """Of the distinct slices along the first axis, in order: where each first occurs, which of them each
    slice is, and how often each occurs.
    """
    require(x.ndim > 0, "needs an axis")
    return TensorType(int64, (OPEN,)), TensorType(int64, x.shape[:1]), TensorType(int64, (OPEN,))
