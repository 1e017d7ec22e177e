"""Matrix products, on NumPy's BLAS."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.devices.cpu.direct import blocks
from oarlock.devices.cpu.direct.sharing import share
from oarlock.devices.cpu.direct.table import kernel, touched
from oarlock.graph import Array, Node, Size
from oarlock.ops import linear
from oarlock.process import blas, cores

MULTIPLY_ADDS = 8  # in a unit of work
# In multiply-adds: what BLAS does on one thread of its own accord, and the least that makes a task.
_SERIAL, _TASK = 1 << 18, 1 << 23
_READ = 16  # multiply-adds that take as long as reading an element from memory
_SHORTEST_PART = 64  # rows or columns, since each part reads all of the other operand


def _for_blas(x: Array) -> Array:
    """For matrices with other strides, NumPy may fall back on a plain loop."""
    (rows, columns), (down, across), item = x.shape[-2:], x.strides[-2:], x.itemsize
    if (across == item and down >= columns * item) or (down == item and across >= rows * item):
        return x
    return np.ascontiguousarray(x)


def product(x: Array, y: Array, out: Array | None = None) -> Any:
    """Its threads are ours and not BLAS's: `sharing.py` says why."""
    work = max(x.size * y.shape[-1], y.size * x.shape[-2])
    if work <= 16 * blocks.SMALL:
        return np.matmul(x, y, out=out)
    if x.shape[-1] == 1:  # NumPy keeps these from BLAS. Adding zero turns -0.0 into the 0.0 that a sum gives.
        out = np.multiply(x, y, out=out)
        return np.add(out, out.dtype.type(0), out=out)
    x, y = _for_blas(x), _for_blas(y)
    if work <= _SERIAL:
        return np.matmul(x, y, out=out)
    count = min((work + _READ * (x.size + y.size)) // _TASK, 2 * cores.allowed())
    if count < 2 or cores.allowed() == 1:
        with blas.serial():
            return np.matmul(x, y, out=out)
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    result = np.empty((*batch, x.shape[-2], y.shape[-1]), x.dtype) if out is None else out
    # The longest batch axis, or else the longer side, is cut into parts.
    lengths = [*batch, *(side / _SHORTEST_PART for side in result.shape[-2:])]
    axis = lengths.index(max(lengths)) - result.ndim
    step = -(-result.shape[axis] // max(min(count, int(max(lengths))), 1))

    def part(array: Array, number: int, is_cut: bool = True) -> Any:
        if not is_cut or array.ndim < -axis or array.shape[axis] == 1:
            return array
        place: Any = (..., slice(number * step, (number + 1) * step), *[slice(None)] * (-axis - 1))
        return array[place]

    def task(n: int) -> None:
        np.matmul(part(x, n, axis != -1), part(y, n, axis != -2), out=part(result, n))

    share(task, -(-result.shape[axis] // step))
    return result


def matmul_work(node: Node) -> Size:
    depth = node.operands[0].shape[-2 if node.attrs["transpose_x"] else -1]
    return touched(node) + node.outputs[0].type.size * depth // MULTIPLY_ADDS


@kernel(linear.matmul, work=matmul_work)
def matmul(x: Array, y: Array, *, transpose_x: bool, transpose_y: bool) -> Any:
    x, y = x.swapaxes(-1, -2) if transpose_x else x, y.swapaxes(-1, -2) if transpose_y else y
    if x.ndim > 2 == y.ndim and x.size:  # one long product, not one for each batch
        return product(x.reshape(-1, x.shape[-1]), y).reshape(*x.shape[:-1], y.shape[1])
    return product(x, y)
