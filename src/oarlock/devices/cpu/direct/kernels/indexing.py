"""Reading at indices that must be checked first. Their bodies take six calls for what one does here."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.devices.cpu.direct.kernels.movement import by_result, take_rows
from oarlock.devices.cpu.direct.table import kernel
from oarlock.graph import Array
from oarlock.ops import indexing


def checked(index: Array, size: int, negative: bool = True) -> Array:
    """As `checked_index` does."""
    index = np.asarray(index, np.int64)
    unsigned = index.view(np.uint64)  # so a negative one is too large
    if not index.size or int(unsigned.flat[unsigned.argmax()]) < size:
        return index
    if (invalid := index[(index >= size) | (index < (-size if negative else 0))]).size:
        raise indexing.CheckFailedError(indexing.OUT_OF_RANGE, int(invalid.max()), size)
    return np.where(index < 0, index + size, index)


@kernel(
    indexing.gather,
    indexing.index_get,
    takes=lambda node: len(node.operands) == 2,
    halves="kept",
    work=by_result,
)
def _gather(x: Array, index: Array, *, axis: int) -> Any:
    return take_rows(x, checked(index, x.shape[axis]), axis=axis)


@kernel(
    indexing.embedding, takes=lambda node: node.attrs["padding_idx"] is None, halves="kept", work=by_result
)
def _embedding(x: Array, weight: Array, *, padding_idx: None) -> Any:
    return take_rows(weight, checked(x, len(weight), negative=False), axis=0)


@kernel(indexing.take_along_axis, halves="kept", work=lambda node: 30_000 + 5 * by_result(node))
def _take_along_axis(x: Array, index: Array, *, axis: int) -> Array:
    return np.take_along_axis(x, checked(index, x.shape[axis]), axis)
