"""Matrix products, on NumPy's BLAS."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.devices.cpu.direct.table import kernel, touched
from oarlock.graph import Array, Node, Size
from oarlock.ops import linear
from oarlock.process import blas

_SERIAL = 1 << 12  # elements, below which BLAS keeps to one thread
_MULTIPLY_ADDS = 8  # in a unit of work


def product(x: Array, y: Array) -> Any:
    if x.size + y.size <= _SERIAL:
        return np.matmul(x, y)
    with blas.limited():
        return np.matmul(x, y)


def _work(node: Node) -> Size:
    depth = node.operands[0].shape[-2 if node.attrs["transpose_x"] else -1]
    return touched(node) + node.outputs[0].type.size * depth // _MULTIPLY_ADDS


@kernel(linear.matmul, halves="widened", work=_work)
def _matmul(x: Array, y: Array, *, transpose_x: bool, transpose_y: bool) -> Any:
    x, y = x.swapaxes(-1, -2) if transpose_x else x, y.swapaxes(-1, -2) if transpose_y else y
    if x.ndim > 2 == y.ndim and x.size:  # one long product, not one for each batch
        return product(x.reshape(-1, x.shape[-1]), y).reshape(*x.shape[:-1], y.shape[1])
    return product(x, y)
