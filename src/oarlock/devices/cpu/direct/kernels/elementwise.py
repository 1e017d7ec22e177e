"""Elementwise operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.devices.cpu.direct.table import kernel
from oarlock.graph import Array, DType, Node, dtypes
from oarlock.ops import elementwise, indexing

for _op in elementwise.ELEMENTWISE:
    if isinstance(_op.reference, np.ufunc):
        kernel(_op, halves="widened", pointwise=True, takes_out=True)(_op.reference)

kernel(elementwise.where, halves="kept", pointwise=True)(np.where)


def _is_plain_cast(node: Node) -> bool:
    """Whether NumPy's own conversion gives what the reference does."""
    source, target = node.operands[0].dtype, node.outputs[0].dtype
    if target in dtypes.HALVES or source in dtypes.HALVES:
        return dtypes.float32 in (source, target)
    return source.kind != "complex" and (source.kind, target.kind) != ("float", "int")


@kernel(elementwise.cast, takes=_is_plain_cast, halves="kept", pointwise=True)
def _cast(x: Array, *, dtype: DType) -> Array:
    return x.astype(dtype.numpy)


@kernel(elementwise.detach, memory="reshaped", halves="kept", pointwise=True, work=lambda node: 0)
def _same(x: Array) -> Array:
    return x


@kernel(indexing.check, memory="reshaped")
def _check(x: Array, valid: Array, limit: Array, **attrs: Any) -> Any:
    if np.count_nonzero(valid) == valid.size:
        return x
    return indexing.check.reference(np.asarray(x), np.asarray(valid), limit, **attrs)
