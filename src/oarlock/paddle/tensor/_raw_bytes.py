"""Tensors from the bytes of a file or of a buffer, which is how `safetensors` reads."""

from __future__ import annotations

import os
import weakref
from typing import Any

import numpy as np

from oarlock.graph import Array, DType, dtypes
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor import host_memory, views
from oarlock.runtime.tensor.dispatch import value_of


class _FileBytes(Tensor):
    """Seen in another dtype, they make a tensor of its own.

    A view would send each write back through the bytes, which is slow and passes no gradient.
    """

    def view(self, *args: Any, **keywords: Any) -> Any:
        if len(args) == 1 and not keywords and isinstance(args[0], DType):
            retyped = host_memory.retyped(value_of(self), args[0])
            if retyped is not None:
                return retyped
        return Tensor.view(self, *args, **keywords)  # type: ignore[attr-defined]


class MmapStorage:
    """The first `nbytes` of a file, or all of it if that is 0, to take tensors from.

    Each tensor is read into memory, and not mapped. So it outlasts changes to the file, and never changes it.
    """

    def __init__(self, filename: str | os.PathLike[str], nbytes: int) -> None:
        self._name = os.fspath(filename)
        self._descriptor = os.open(self._name, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._opened_as = size, _ = self._stamp()
        if not 0 <= nbytes <= size:
            raise ValueError(f"MmapStorage: {self._name} has {size} bytes, not {nbytes}")
        self._nbytes = nbytes or size
        # `safetensors` asks for a whole tensor for each slice of it. Those share one reading.
        self._in_use: weakref.WeakValueDictionary[tuple[int, int], Array] = weakref.WeakValueDictionary()
        self._latest: Array | None = None

    def _stamp(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def _read(self, offset: int, count: int) -> Array:
        memory = host_memory.new_bytes(count)
        rest = memory.data
        while rest and (done := os.preadv(self._descriptor, [rest], offset)):
            rest, offset = rest[done:], offset + done
        if rest or self._stamp() != self._opened_as:
            raise RuntimeError(f"MmapStorage: {self._name} has changed since it was opened; open it again")
        return memory

    def _bytes(self, offset: int, count: int) -> Array:
        if (memory := self._in_use.get((offset, count))) is None:
            self._latest = None  # to make room first
            memory = self._in_use[offset, count] = self._read(offset, count)
        self._latest = memory
        return memory

    def get_slice(self, dtype: DTypeLike = "uint8", start: int = 0, stop: int = -1, step: int = 1) -> Tensor:
        """A vector on the CPU of `stop - start` elements, which begin at byte `start`.

        It ends with the storage at the latest, and there if `stop` is -1.
        """
        if start < 0 or stop < -1 or step != 1:
            raise ValueError(f"get_slice: needs a range from 0 up in steps of 1, not {start}:{stop}:{step}")
        wanted = dtypes.uint8 if dtype is None else as_dtype(dtype)
        available = (self._nbytes - start) // wanted.itemsize
        count = max(available if stop == -1 else min(stop - start, available), 0)
        elements = host_memory.holding(self._bytes(start, count * wanted.itemsize), wanted)
        result = object.__new__(_FileBytes if wanted is dtypes.uint8 else Tensor)
        views.become(result, elements)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return MmapStorage, (self._name, self._nbytes)  # a descriptor means nothing to a copy


def frombuffer(buffer: Any, dtype: DTypeLike, count: int = -1, offset: int = 0) -> Any:
    """A vector on the CPU with a copy of `count` elements, or of all, from byte `offset` of a buffer."""
    wanted = as_dtype(dtype)
    given = np.frombuffer(buffer, wanted.numpy, count, offset)
    np.copyto(memory := host_memory.new_bytes(given.nbytes), given.view(np.uint8))
    return host_memory.holding(memory, wanted)
