"""Memory that another library can see: to change it, as DLPack requires, or to read it by its address."""

from __future__ import annotations

import itertools
import weakref

import numpy as np

from oarlock.devices import Device, find
from oarlock.graph import Array
from oarlock.runtime.lazy.values import Cell, Lazy
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import TensorBase

_versions = itertools.count(-1, -1)
# What each cell has lent of a value. It goes with the value, so lending never keeps a write from its place.
_lent: weakref.WeakKeyDictionary[Lazy, weakref.WeakKeyDictionary[Cell, Array]] = weakref.WeakKeyDictionary()
_by_address: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
_outlived: weakref.WeakKeyDictionary[Cell, Lazy] = weakref.WeakKeyDictionary()  # lent, and then shared


class SharedCell(Cell):
    """The array is the truth: each use takes a snapshot of it, and each write lands in it at once."""

    __slots__ = ()

    @property
    def value(self) -> Lazy:  # type: ignore[override]
        return state.thread.dispatch.list_for(self.place).copy_in(self.array)

    @property
    def version(self) -> int:  # type: ignore[override]
        return next(_versions)

    def device(self) -> Device:
        return self.place

    def write(self, value: Lazy) -> None:
        self.array[...] = value.to_numpy()


def keep_in(cell: Cell, array: Array) -> None:
    """From now on the array is the memory of all the tensors that share the cell."""
    cell.array, cell.place = array, cell.device()
    if not isinstance(cell, SharedCell):
        if cell in _lent.get(cell.value, ()):
            _outlived[cell] = cell.value
        del cell.value
        cell.__class__ = SharedCell


def share(tensor: TensorBase) -> Array:
    """An array that from now on is the tensor's memory."""
    cell, steps = (tensor._cell, ()) if tensor._view is None else (tensor._view.cell, tensor._view.steps)
    if not isinstance(cell, SharedCell):
        keep_in(cell, cell.value.to_numpy())
    array = cell.array
    for step in steps:
        array = step.of_array(array)
    if array.size and not np.may_share_memory(array, cell.array):
        raise BufferError("no strides describe this view, so its memory cannot be shared; share its clone()")
    return array


def adopt(array: Array) -> TensorBase:
    """A tensor whose memory is the array."""
    tensor = object.__new__(TensorBase._result_class)
    tensor._cell = SharedCell()
    tensor._cell.array, tensor._cell.place = array, find("cpu")
    state.thread.dispatch.list_for(tensor._cell.place)
    return tensor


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
