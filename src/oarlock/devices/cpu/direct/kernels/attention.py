"""Attention and its gradient on their fixed kernel. A small call runs its body, and waits for no code."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.devices.cpu.direct import estimates
from oarlock.devices.cpu.direct.fixed import Fixed
from oarlock.devices.cpu.direct.kernels.products import MULTIPLY_ADDS
from oarlock.devices.cpu.direct.table import has_halves, kernel, touched
from oarlock.devices.cpu.ir import attention
from oarlock.devices.cpu.native.memory import aligned_empty
from oarlock.graph import Array, DType, Node, Size, TensorType, dtypes, sizes

_KERNEL = Fixed("attention.attention")
_HALF_COST = 8  # the body is slow in half precision, and loads code of its own


def _bulk(node: Node) -> Size:
    """The scores, and the keys that the body would repeat or widen."""
    batch, heads, queries, keys, _ = attention.multiply_adds(node)
    each = _HALF_COST if has_halves(node) else 1
    return batch * heads * keys * (queries + node.operands[1].shape[3]) * each


def _work(node: Node) -> Size:
    return touched(node) + sizes.product(attention.multiply_adds(node)) // MULTIPLY_ADDS


def _in_rows(x: Array, length: int) -> Array:
    """With four axes, and `length` neighbouring elements along the last."""
    x = x.reshape((1,) * (4 - x.ndim) + x.shape)
    if length == 1 or (x.shape[3] == length and x.strides[3] == x.itemsize):
        return x
    unrepeated = x[*(slice(None) if stride else slice(1) for stride in x.strides[:3])]
    return np.ascontiguousarray(np.broadcast_to(unrepeated, (*unrepeated.shape[:3], length)))


def _empty(dtype: DType, shape: Any) -> Array:
    order = attention.HEADS_INSIDE  # it is its own inverse
    return aligned_empty(math.prod(shape), dtype).reshape([shape[n] for n in order]).transpose(order)


@kernel(*attention.OPERATORS, takes=attention.fits, bulk=_bulk, work=_work, halves="kept")
def _attention(*operands: Any, **attrs: Any) -> Any:
    given = [x if x is None else np.asarray(x) for x in operands]
    types = [x if x is None else TensorType(dtypes.of(x), x.shape) for x in given]
    call, (query, key, *_) = attention.describe(types, attrs), operands
    arrays = [
        _in_rows(x, key.shape[2] if n == attention.MASK else x.shape[-1] if x.ndim else 1)
        for n, x in enumerate(given)
        if x is not None
    ]
    results = [_empty(*type) for type in call.results]
    arrays += results
    strides = [step // x.itemsize * (size > 1) for x in arrays for step, size in zip(x.strides[:3], x.shape)]
    seconds = query.size * key.shape[2] * 2 / MULTIPLY_ADDS * estimates.WORK + key.size * estimates.WORK
    _KERNEL((call.variant,), arrays, [*map(int, call.integers), *strides], (), int(call.tasks), seconds)
    if not call.variant.backward:
        return results
    if call.parts > 1:
        results[1:] = [y.reshape(call.parts, -1, *y.shape[1:]).sum(0) for y in results[1:]]
    wanted = [y.astype(query.dtype, copy=False) for y, want in zip(results, attrs["wanted"]) if want]
    return wanted if len(wanted) > 1 else wanted[0]
