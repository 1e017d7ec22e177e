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

    Each tensor is read into memory of its own. So it outlasts any change to the file, and never changes it.
    """

    def __init__(self, filename: str | os.PathLike[str], nbytes: int) -> None:
        self._name = os.fspath(filename)
        self._descriptor = os.open(self._name, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._opened_as = size, _ = self._stamp()
        if not 0 <= nbytes <= size:
            raise ValueError(f"MmapStorage: {self._name} has {size} bytes, not {nbytes}")
        self._nbytes = nbytes or size

    def _stamp(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def _read_into(self, memory: Array, offset: int) -> None:
        rest = memory.data
        while rest and (count := os.preadv(self._descriptor, [rest], offset)):
            rest, offset = rest[count:], offset + count
        if rest or self._stamp() != self._opened_as:
            raise RuntimeError(f"MmapStorage: {self._name} has changed since it was opened; open it again")

    def get_slice(self, dtype: DTypeLike = "uint8", start: int = 0, stop: int = -1, step: int = 1) -> Tensor:
        """A vector on the CPU of `stop - start` elements, which begin at byte `start`.

        It ends with the storage at the latest, and there if `stop` is -1.
        """
        if start < 0 or stop < -1 or step != 1:
            raise ValueError(f"get_slice: needs a range from 0 up in steps of 1, not {start}:{stop}:{step}")
        wanted = dtypes.uint8 if dtype is None else as_dtype(dtype)
        available = (self._nbytes - start) // wanted.itemsize
        count = max(available if stop == -1 else min(stop - start, available), 0)
        elements = host_memory.vector(count, wanted, lambda memory: self._read_into(memory, start))
        result = object.__new__(_FileBytes if wanted is dtypes.uint8 else Tensor)
        views.become(result, elements)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return MmapStorage, (self._name, self._nbytes)  # a descriptor means nothing to a copy


def frombuffer(buffer: Any, dtype: DTypeLike, count: int = -1, offset: int = 0) -> Any:
    """A vector on the CPU with a copy of `count` elements, or of all, from byte `offset` of a buffer."""
    wanted = as_dtype(dtype)
    given = np.frombuffer(buffer, wanted.numpy, count, offset)
    return host_memory.vector(given.size, wanted, lambda memory: np.copyto(memory, given.view(np.uint8)))
