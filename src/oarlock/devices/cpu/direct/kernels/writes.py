"""Operators that write into their first operand. Given a log, they first note there what they overwrite."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.devices.cpu.direct import blocks
from oarlock.devices.cpu.direct.kernels.movement import Ints, region_finder
from oarlock.devices.cpu.direct.table import kernel
from oarlock.devices.cpu.native.memory import memory_order
from oarlock.graph import Array, Node, Size
from oarlock.ops import indexing, movement

Log = list[tuple[Array, Any, Array]]  # an array, a subscript, and what lay there


def copy(x: Array) -> Array:
    """In the same layout, unless it repeats elements."""
    return np.array(x, order="C" if 0 in x.strides else "K")


def _by_value(node: Node) -> Size:
    return 4 * sum(x.type.size for x in node.operands[1:])


@kernel(movement.set_value, halves="kept", work=_by_value, binds=True)
def _set_value(whole: Ints, shape: Ints, *_: Ints, axes: Ints, steps: Ints) -> Callable[..., Array]:
    region = region_finder(whole, axes, shape, steps)

    def write(x: Array, value: Array, *starts: Array, log: Log | None) -> Array:
        place = region(starts)
        if log is not None:
            log.append((x, place, x[place].copy()))
        x[place] = value
        return x

    return write


def _add_rows(x: Array, index: Array, rows: Array, axis: int) -> None:
    """`np.add.at` is quick only on vectors. `x` is row-major."""
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    rows = rows.reshape(outer, len(index), inner)
    for box in blocks.boxes(rows.shape, blocks.BLOCK):
        planes, cells = (np.arange(part.start, part.stop) for part in box[::2])
        places = (planes[:, None] * x.shape[axis] + index[box[1]])[..., None] * inner + cells
        np.add.at(x.reshape(-1), places.ravel(), rows[box].ravel())


@kernel(indexing.put_rows, halves="kept", work=lambda node: 20_000 + 4 * _by_value(node))
def _put_rows(x: Array, index: Array, rows: Array, *, axis: int, accumulate: bool, log: Log | None) -> Array:
    place: Any = (*[slice(None)] * axis, np.minimum(np.maximum(index, 0), x.shape[axis] - 1))
    if log is not None:
        log.append((x, place, x[place]))
    if not accumulate:
        x[place] = rows
    elif rows.size > blocks.SMALL and x.ndim > 1 and blocks.is_dense(x):
        order = memory_order(x)
        _add_rows(x.transpose(order), place[-1], rows.transpose(order), order.index(axis))
    else:
        np.add.at(x, place, rows)
    return x
