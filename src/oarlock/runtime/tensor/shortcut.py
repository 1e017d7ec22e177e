"""The commonest calls, recorded in one function, since each loop and layer of `apply` costs a microsecond.

It records exactly what `apply` would, and declines all that needs thought.
"""

from __future__ import annotations

import weakref
from typing import Any

from oarlock.graph import Op
from oarlock.runtime.execute import calls
from oarlock.runtime.lazy.recording import NUMBER
from oarlock.runtime.lazy.values import SCALAR_TYPES, Cell, Lazy
from oarlock.runtime.tensor.base import TensorBase
from oarlock.runtime.tensor.state import thread

_weak, _new, _known = weakref.ref, object.__new__, calls.known.get
_FLOAT_TYPES = {dtype: type for dtype, type in SCALAR_TYPES.items() if dtype.kind == "float"}
_ALONE: Any = object()


def try_apply(op: Op, x: Any, y: Any = _ALONE) -> Any:
    """The result of an operator without attributes, or None to decline.

    It takes a call that has been made before, off the tape, on values that the pending list already holds.
    `y` may be a Python number, if `x` holds floats.
    """
    if not isinstance(x, TensorBase) or x._view or (x._tracked and thread.grad_enabled):
        return None
    dispatch = thread.dispatch
    pending = dispatch.pending
    if dispatch.trace or dispatch.autocast or pending.may_fall_back:
        return None
    with pending.lock:
        a, records, slot = x._cell.value, pending.records, pending.slots
        first = a.slot if a.pending is pending else pending.inputs.get(a)
        second: int | None = None
        if y is _ALONE:
            call = _known((op, a.type))
        elif y.__class__ is float or (y.__class__ is int and y.bit_length() < 64):
            call, second = _known((op, a.type, _FLOAT_TYPES.get(a.type.dtype, float))), NUMBER
        elif isinstance(y, TensorBase) and not (y._view or (y._tracked and thread.grad_enabled)):
            b = y._cell.value
            second = b.slot if b.pending is pending else pending.inputs.get(b)
            call = None if second is None else _known((op, a.type, b.type))
        else:
            return None
        if call is None or first is None or not call.simple or slot + 1 >= pending.limit:
            return None
        value = Lazy()
        (value.type,) = call.outputs
        value.pending, value.slot, value.buffer = pending, slot, None
        value.device = pending.device
        reference = _weak(value)
        if records is not pending.records or slot != pending.slots:  # see `Pending`
            return None
        pending.slots = slot + 1
        if second == NUMBER:
            pending.numbers += (y * 1.0,)  # `float` would be a call
        pending.results += (reference,)
        records.append((call, slot, first) if second is None else (call, slot, first, second))
    result = _new(TensorBase._result_class)
    result._cell = cell = Cell()
    cell.value, cell.version = value, 0
    return result
