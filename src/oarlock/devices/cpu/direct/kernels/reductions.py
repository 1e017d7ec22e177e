"""Reductions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.devices.cpu.direct.table import kernel
from oarlock.graph import Array, Node, Size
from oarlock.ops import reduction


def _work(node: Node) -> Size:
    return 3 * node.operands[0].type.size


def _reducing(ufunc: Any, widens: bool) -> Callable[..., Any]:
    def reduce(x: Array, *, axis: tuple[int, ...], keepdim: bool) -> Any:
        if widens and x.dtype == np.float32:  # along any axis but the last, NumPy adds one term at a time
            return ufunc.reduce(x, axis, np.float64, None, keepdim).astype(np.float32)
        return ufunc.reduce(x, axis, x.dtype, None, keepdim)

    return reduce


kernel(reduction.sum_, halves="widened", work=_work)(_reducing(np.add, widens=True))
kernel(reduction.prod, halves="widened", work=_work)(_reducing(np.multiply, widens=True))
kernel(reduction.max_, halves="widened", work=_work)(_reducing(np.maximum, widens=False))
kernel(reduction.min_, halves="widened", work=_work)(_reducing(np.minimum, widens=False))
