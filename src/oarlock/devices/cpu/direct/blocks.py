"""Runs a long formula on large arrays a block at a time, so that its temporaries stay in the cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from oarlock.devices.cpu.native.memory import aligned_empty, memory_order
from oarlock.graph import Array, DType

BLOCK = 1 << 15  # elements
SMALL = 1 << 10  # up to this many, the way with the fewest calls of NumPy is the quickest

# Fresh pages cost more than most kernels do. Once glibc has freed a block of this size, it keeps the smaller
# ones for use again, as after any program's first large array. This one is never touched.
np.empty(31 << 20, np.uint8)


def is_dense(array: Array) -> bool:
    return bool(array.flags.c_contiguous or array.transpose(memory_order(array)).flags.c_contiguous)


def boxes(shape: Sequence[int], points: int) -> Iterator[tuple[slice, ...]]:
    """Cuts a shape into even parts of at most so many points, or one. Each is a run in row-major order."""
    ranges = []
    for axis, size in enumerate(shape):
        longest = max(points // (math.prod(shape[axis + 1 :]) or 1), 1)
        step = -(-size // -(-size // longest)) if size else 1
        ranges.append([slice(start, min(start + step, size)) for start in range(0, size, step)])
    return itertools.product(*ranges)


class Blockwise:
    """Each operand has the results' shape, or no axes."""

    def __init__(self, formula: Callable[..., Sequence[Array]], dtypes: Sequence[DType]) -> None:
        self._formula, self.dtypes = formula, dtypes

    def __call__(self, *operands: Array, reused: Sequence[Array | None] = ()) -> list[Array]:
        """`reused` offers each result an operand to overwrite."""
        whole = [x for x in operands if x.ndim]
        # As in compiled code, an order that some kernel chose beats row-major.
        leader = next((x for x in whole if not x.flags.c_contiguous and is_dense(x)), None)
        order = list(range(whole[0].ndim)) if leader is None else memory_order(leader)
        shape = [whole[0].shape[axis] for axis in order]
        flat: list[Any] = [x.transpose(order).reshape(-1) if x.ndim else x for x in operands]
        offered = [x if x is None else x.transpose(order) for x in reused or [None] * len(self.dtypes)]
        results = [
            x.reshape(-1) if x is not None and x.flags.c_contiguous else aligned_empty(whole[0].size, dtype)
            for x, dtype in zip(offered, self.dtypes)
        ]
        for start in range(0, whole[0].size, BLOCK):
            block = slice(start, start + BLOCK)
            for result, part in zip(results, self._formula(*[x[block] if x.ndim else x for x in flat])):
                result[block] = part
        return [x.reshape(shape).transpose(np.argsort(order)) for x in results]
