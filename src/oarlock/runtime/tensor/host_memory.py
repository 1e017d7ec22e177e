"""The bytes behind tensors: filled in place by a reader, and lent by address to code that reads them."""

from __future__ import annotations

import weakref
from collections.abc import Callable

import numpy as np

from oarlock.devices import find
from oarlock.devices.cpu.native.memory import ArrayBuffer, CpuBuffer, aligned_empty
from oarlock.graph import Array, DType, TensorType
from oarlock.runtime.lazy.values import Cell, Lazy
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import TensorBase, wrap
from oarlock.runtime.tensor.sharing import SharedCell

# What each cell has lent of a value. It goes with the value, so lending never keeps a write from its place.
_lent: weakref.WeakKeyDictionary[Lazy, weakref.WeakKeyDictionary[Cell, Array]] = weakref.WeakKeyDictionary()
_by_address: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def vector(count: int, dtype: DType, fill: Callable[[Array], None]) -> TensorBase:
    """A tensor on the CPU. `fill` writes its bytes."""
    array, cpu = aligned_empty(count, dtype), find("cpu")
    fill(array.view(np.uint8))
    state.thread.dispatch.list_for(cpu)
    return wrap(Lazy.of(ArrayBuffer(cpu, array, TensorType(dtype, (count,)))))


def retyped(value: Lazy, dtype: DType) -> TensorBase | None:
    """The bytes of a computed vector on the CPU in another dtype, without a copy. None if they do not fit."""
    holder = value.buffer
    if not isinstance(holder, CpuBuffer) or value.type.ndim != 1 or value.type.nbytes % dtype.itemsize:
        return None
    array = holder.array().view(dtype.numpy)
    if (buffer := ArrayBuffer.over(holder.device, array, TensorType(dtype, array.shape), holder)) is None:
        return None
    holder.shared = buffer.shared = True
    return wrap(Lazy.of(buffer))


def _lend(cell: Cell, value: Lazy) -> Array:
    """Copies share a value until one is written to, but programs take equal addresses for tied weights."""
    arrays = _lent.setdefault(value, weakref.WeakKeyDictionary())
    if cell not in arrays:
        array = value.read()
        taken = array.ctypes.data in _by_address
        arrays[cell] = array = value.to_numpy() if taken or not array.flags.c_contiguous else array[...]
        _by_address[array.ctypes.data] = array
    return arrays[cell]


def address_of(tensor: TensorBase) -> int:
    """Where the elements can be read in row-major order, until the tensor is written to or dropped."""
    view = tensor._view
    cell, steps = (tensor._cell, ()) if view is None else (view.cell, view.steps)
    value = None if isinstance(cell, SharedCell) else cell.value
    array = cell.array if value is None else _lend(cell, value)
    for step in steps:
        array = step.of_array(array)
    if view is not None or not array.flags.c_contiguous:
        # A write to another part of the base must leave this memory alone.
        tensor._lent = value, (array := np.asarray(array, order="C"))
    return int(array.ctypes.data)
