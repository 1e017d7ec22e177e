"""Tensors whose bytes a reader puts straight into their memory."""

from __future__ import annotations

from oarlock.devices import find
from oarlock.devices.cpu.native.memory import ArrayBuffer, CpuBuffer, aligned_empty
from oarlock.graph import Array, DType, TensorType, dtypes
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import TensorBase, wrap


def new_bytes(count: int) -> Array:
    """Aligned, and the `base` of every view of it."""
    return aligned_empty(count, dtypes.uint8).base  # type: ignore[return-value]


def holding(memory: Array, dtype: DType) -> TensorBase:
    """A vector on the CPU in those bytes, which nothing changes from now on. Several may hold them."""
    array, cpu = memory.view(dtype.numpy), find("cpu")
    buffer = ArrayBuffer(cpu, array, TensorType(dtype, array.shape))
    buffer.shared = True
    state.thread.dispatch.list_for(cpu)
    return wrap(Lazy.of(buffer))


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
