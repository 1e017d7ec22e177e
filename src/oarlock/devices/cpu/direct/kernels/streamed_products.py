"""Products that BLAS serves badly. Their matrix is read once, and is never copied or widened whole.

BLAS has no half precision. And a few float32 rows times a large matrix are over too soon for Python's threads
to share the reading.
"""

from __future__ import annotations

import ctypes
import functools
import math
import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.devices.cpu.direct import blocks
from oarlock.devices.cpu.direct.kernels.products import matmul, matmul_work, product
from oarlock.devices.cpu.direct.sharing import share
from oarlock.devices.cpu.direct.table import has_halves, kernel
from oarlock.devices.cpu.native.lock import compiling
from oarlock.graph import Array, DType, Node, dtypes
from oarlock.ops import linear
from oarlock.process import cores

if TYPE_CHECKING:
    from oarlock.devices.cpu.native.jit import Code
    from oarlock.devices.cpu.run.threads import StepTable

_FEW_ROWS = 64  # with more, widening costs little beside the product
_TILE = 4  # rows


@functools.cache
def _code(dtype: DType, by_rows: bool, height: int) -> Code:
    with compiling:
        from oarlock.devices.cpu.codegen import few_rows
        from oarlock.devices.cpu.ir import target
        from oarlock.devices.cpu.native import jit
        from oarlock.devices.cpu.run import threads  # noqa: F401  (it loads code too)

        variant = dtype, by_rows, height, target.select()
        return jit.load(f"few rows {variant[:3]}", variant[3], lambda: few_rows.generate(*variant))


@functools.lru_cache(maxsize=256)
def _table(code: Code, tasks: int, *arguments: int) -> StepTable:
    from oarlock.devices.cpu.run.steps import Entry, Step, StepTemplate

    step = Step([Entry(code.address, tasks, math.prod(arguments[:3]), arguments)], 1)
    return StepTemplate([step], {}).bind(np.zeros(0, np.int64))[0]


def _natively(x: Array, y: Array, result: Array) -> None:
    by_rows, height = y.strides[1] == y.itemsize, _TILE if len(x) > 1 else 1
    matrix, rows = y if by_rows else y.T, -(-len(x) // height) * height
    tasks = min(y.size // blocks.BLOCK, 2 * cores.allowed()) or 1
    sizes = rows, *matrix.shape, matrix.strides[0] // y.itemsize, -(-len(matrix) // tasks)
    # The widened rows, and then the result, of which each task may have its own copy.
    copies, start = tasks if by_rows else 1, rows * len(y)
    scratch = np.zeros(start + copies * rows * y.shape[1], np.float32)
    scratch[: x.size] = x.reshape(-1)
    address = ctypes.addressof(ctypes.c_char.from_buffer(scratch.data))
    frame = struct.pack("3P", address, y.ctypes.data, address + start * scratch.itemsize)
    _table(_code(dtypes.of(y), by_rows, height), tasks, *sizes).run(0, 1, frame)
    result[...] = np.add.reduce(scratch[start:].reshape(copies, rows, -1)[:, : len(x)])


def _widened(x: Array) -> Any:
    if dtypes.of(x) is not dtypes.bfloat16:
        return x.astype(np.float32)
    return np.left_shift(x.view(np.uint16), 16, dtype=np.uint32).view(np.float32)  # `astype` is slower


def _in_blocks(x: Array, y: Array, result: Array) -> None:
    wide = x.astype(np.float32)
    parts = list(blocks.boxes(y.shape[1:], max(16 * blocks.BLOCK // (len(y) or 1), blocks.BLOCK >> 8)))

    def task(n: int) -> None:
        result[:, *parts[n]] = product(wide, _widened(y[:, *parts[n]]))

    share(task, len(parts))


def _half_product(x: Array, y: Array, result: Array) -> None:
    if x.size > y.size:
        x, y, result = y.T, x.T, result.T
    (_natively if 0 < len(x) <= _FEW_ROWS and y.itemsize in y.strides else _in_blocks)(x, y, result)


@kernel(linear.matmul, takes=has_halves, halves="kept", work=matmul_work)
def _matmul(x: Array, y: Array, *, transpose_x: bool, transpose_y: bool) -> Any:
    x, y = x.swapaxes(-1, -2) if transpose_x else x, y.swapaxes(-1, -2) if transpose_y else y
    largest = max(x.shape[-2], y.shape[-1]) * x.shape[-1]
    if largest < 2 * blocks.BLOCK:  # too small a matrix to repay loading native code
        wide = matmul(x.astype(np.float32), y.astype(np.float32), transpose_x=False, transpose_y=False)
        return wide.astype(x.dtype)
    batch = x.shape[:-2] if y.ndim == 2 else np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    result = np.empty((*batch, x.shape[-2], y.shape[-1]), x.dtype)
    if y.ndim == 2:
        rows = math.prod(x.shape[:-1])
        _half_product(x.reshape(rows, len(y)), y, result.reshape(rows, y.shape[1]))
    else:
        x, y = (np.broadcast_to(z, batch + z.shape[-2:]) for z in (x, y))
        for place in np.ndindex(batch):
            _half_product(x[place], y[place], result[place])
    return result


def _has_float32_matrix(node: Node) -> bool:
    return node.operands[1].ndim == 2 and node.operands[1].dtype is dtypes.float32


@kernel(linear.matmul, takes=_has_float32_matrix, work=matmul_work)
def _by_matrix(x: Array, y: Array, *, transpose_x: bool, transpose_y: bool) -> Any:
    if (
        y.size < 8 * blocks.BLOCK
        or transpose_x
        or not 0 < x.size <= _TILE * x.shape[-1]
        or 4 not in y.strides
    ):
        return matmul(x, y, transpose_x=transpose_x, transpose_y=transpose_y)
    y = y.T if transpose_y else y
    result = np.empty((*x.shape[:-1], y.shape[1]), np.float32)
    _natively(x.reshape(-1, len(y)), y, result.reshape(-1, y.shape[1]))
    return result
