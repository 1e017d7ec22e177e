"""Small tensors whose elements the CPU holds already, and on which nothing needs to see a call.

A subscript is several operators. On such a tensor NumPy's own takes less time than one of them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.devices import observation
from oarlock.devices.cpu.direct.numbers import to_scalar
from oarlock.devices.cpu.native.memory import ArrayBuffer
from oarlock.graph import DType, TensorType
from oarlock.runtime.execute import calls, tiers
from oarlock.runtime.lazy import immediate
from oarlock.runtime.lazy.values import Lazy, Scalar
from oarlock.runtime.tensor.base import TensorBase
from oarlock.runtime.tensor.state import thread

LARGEST = calls.SLIGHT_RESULTS  # elements; larger work may gain from fusion, or from writing in place


def value_of(x: TensorBase, largest: float = LARGEST) -> Lazy | None:
    """None if calls on the tensor must be dispatched."""
    dispatch = thread.dispatch
    pending = dispatch.pending
    if pending.records or pending.continues or x._is_parameter or dispatch.trace or dispatch.autocast:
        return None
    if tiers.mode == "always" or not pending.has_direct_tier:
        return None
    if x._view is not None:
        x._view.refresh(x)
    value: Any = x._cell.value
    if value.pending or not value.buffer or value.device is not pending.device or value.type.size > largest:
        return None
    return None if x._tracked and thread.grad_enabled else value


def number(given: float, dtype: DType) -> Any:
    return to_scalar[dtype](Scalar(given, dtype).number)


def copied(array: Any, like: Lazy) -> Lazy:
    """A value with a copy of the array, which has the dtype of `like`."""
    if observation.watching:  # to dispatch instead would change what is recorded, and so how it rounds
        observation.note_tier("direct", immediate.REASON)
    array = np.array(array, order="C")
    return Lazy.of(ArrayBuffer(like.device, array, TensorType(like.type.dtype, array.shape)))
