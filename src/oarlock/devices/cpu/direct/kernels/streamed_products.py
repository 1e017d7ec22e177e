"""Products that BLAS serves badly. Their matrix is read once, and is never copied or widened whole.

BLAS has no half precision. And a few float32 rows times a large matrix are over too soon for Python's threads
to share the reading, while BLAS spends most of its time on some hundred rows in copying the matrix.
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
from oarlock.devices.cpu.ir import target
from oarlock.devices.cpu.native.lock import compiling
from oarlock.graph import Array, DType, Node, dtypes
from oarlock.ops import linear
from oarlock.process import cores

if TYPE_CHECKING:
    from oarlock.devices.cpu.codegen.many_rows import ManyRows
    from oarlock.devices.cpu.ir.dots import Dot
    from oarlock.devices.cpu.native.jit import Code
    from oarlock.devices.cpu.run.threads import StepTable

_FEW_ROWS = 4
_WIDEST_PANEL = 8  # vectors
_AMPLE_ROWS = 512  # with more, BLAS's copy costs little beside the product


@functools.cache
def _code(dtype: DType, by_rows: bool, height: int) -> Code:
    with compiling:
        from oarlock.devices.cpu.codegen import few_rows
        from oarlock.devices.cpu.native import jit
        from oarlock.devices.cpu.run import threads  # noqa: F401  (it loads code too)

        variant = dtype, by_rows, height, target.select()
        return jit.load(f"few rows {variant[:3]}", variant[3], lambda: few_rows.generate(*variant))


@functools.lru_cache(maxsize=256)
def _table(code: Code, work: int, tasks: int, *arguments: int) -> StepTable:
    from oarlock.devices.cpu.run.steps import Entry, Step, StepTemplate

    step = Step([Entry(code.address, tasks, work, arguments)], 1)
    return StepTemplate([step], {}).bind(np.zeros(0, np.int64))[0]


def _few_rows(x: Array, y: Array, result: Array) -> None:
    by_rows, height = y.strides[1] == y.itemsize, _FEW_ROWS if len(x) > 1 else 1
    matrix, rows = y if by_rows else y.T, -(-len(x) // height) * height
    tasks = min(y.size // blocks.BLOCK, 2 * cores.allowed()) or 1
    sizes = rows, *matrix.shape, matrix.strides[0] // y.itemsize, -(-len(matrix) // tasks)
    # The widened rows, and then the result, of which each task may have its own copy.
    copies, start = tasks if by_rows else 1, rows * len(y)
    scratch = np.zeros(start + copies * rows * y.shape[1], np.float32)
    scratch[: x.size] = x.reshape(-1)
    address = ctypes.addressof(ctypes.c_char.from_buffer(scratch.data))
    frame = struct.pack("3P", address, y.ctypes.data, address + start * scratch.itemsize)
    _table(_code(dtypes.of(y), by_rows, height), rows * y.size, tasks, *sizes).run(0, 1, frame)
    result[...] = np.add.reduce(scratch[start:].reshape(copies, rows, -1)[:, : len(x)])


@functools.cache
def _tiled(dtype: DType, by_rows: bool, dot: Dot | None) -> ManyRows:
    with compiling:
        from oarlock.devices.cpu.codegen.many_rows import ManyRows
        from oarlock.devices.cpu.run import threads  # noqa: F401  (it loads code too)

        return ManyRows(dtype, by_rows, dot, target.select())


def _many_rows(x: Array, y: Array) -> Array | None:
    """None unless the matrix fills a panel, and, if it is transposed on the way, whole squares."""
    dtype, by_rows, chosen = dtypes.of(y), y.strides[1] == y.itemsize, target.select()
    whole = 1 if by_rows else chosen.lanes
    dot = chosen.dot(dtype) if len(y) % (2 * whole) == 0 else None
    if len(y) % whole or not len(y) or y.shape[1] < _WIDEST_PANEL * chosen.lanes:
        return None
    kernel, result = _tiled(dtype, by_rows, dot), np.empty((len(x), y.shape[1]), y.dtype)
    x = np.ascontiguousarray(x, y.dtype if dot else np.float32)
    steps, pitch = len(y) // (dot.steps if dot else 1), y.strides[not by_rows] // y.itemsize
    table = _table(kernel.code, len(x) * y.size, *kernel.launch(len(x), steps, y.shape[1], pitch))
    table.run(0, 1, struct.pack("3P", x.ctypes.data, y.ctypes.data, result.ctypes.data))
    return result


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
    if not len(x) or y.itemsize not in y.strides:
        _in_blocks(x, y, result)
    elif len(x) <= _FEW_ROWS:
        _few_rows(x, y, result)
    elif (found := _many_rows(x, y)) is None:
        _in_blocks(x, y, result)
    else:
        result[...] = found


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
    rows = math.prod(x.shape[:-1])
    if y.size >= 8 * blocks.BLOCK and not transpose_x and 0 < rows <= _AMPLE_ROWS and 4 in y.strides:
        matrix = y.T if transpose_y else y
        flat, shape = x.reshape(rows, -1), (*x.shape[:-1], matrix.shape[1])
        if rows <= _FEW_ROWS:
            result = np.empty(shape, np.float32)
            _few_rows(flat, matrix, result.reshape(rows, -1))
            return result
        # A matrix that is smaller than the result costs BLAS little to copy.
        if rows < len(matrix) and (found := _many_rows(flat, matrix)) is not None:
            return found.reshape(shape)
    return matmul(x, y, transpose_x=transpose_x, transpose_y=transpose_y)
