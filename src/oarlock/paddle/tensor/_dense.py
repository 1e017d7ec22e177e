"""A tensor's memory, as Paddle's older interfaces show it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.graph import TensorType
from oarlock.graph.dtypes import float32
from oarlock.paddle._core.dtypes import DTypeLike, VarType, as_dtype, var_type_of
from oarlock.paddle._core.publish import method
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._storage import (
    _clear_data,
    _is_initialized,
    _numel,
    _take_on,
    _without_elements,
    unset,
)
from oarlock.paddle.tensor.creation import asarray, zeros
from oarlock.runtime.tensor import placement, sharing, state, views


class DenseTensor:
    """A tensor's memory, as `get_tensor` gives it."""

    _offsets: Sequence[Sequence[int]] = ()

    def __init__(self, tensor: Tensor | None = None) -> None:
        with state.isolated():
            self._held = unset() if tensor is None else tensor

    @property
    def _tensor(self) -> Tensor:
        return self._held

    def _hold(self, source: Tensor) -> None:
        _take_on(self._tensor, source)

    def set(self, array: Any, place: Any = None, zero_copy: bool = False) -> None:
        """Replaces the elements with the array's, of any shape and dtype. `zero_copy` shares its memory."""
        if zero_copy and state.current_trace() is not None:
            raise ValueError("set: a recorded graph cannot share the memory of an array; leave out zero_copy")
        tensor = self._tensor
        with state.isolated():
            new = asarray(array if zero_copy else np.asarray(array), device=place, copy=not zero_copy)
        if new._type is not tensor._type or not _is_initialized(tensor):
            _take_on(tensor, new)
        elif not zero_copy:
            views.reset(tensor, new, "set")
        elif tensor._view is None and placement.device_of(tensor) is placement.device_of(new):
            sharing.keep_in(tensor._cell, new._cell.array)
        else:
            _take_on(tensor, new)

    def shape(self) -> list[int]:
        """The sizes."""
        return list(self._tensor.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self._tensor, dtype)

    def _dtype(self) -> VarType:
        return var_type_of(self._tensor.dtype)

    def _place(self) -> Any:
        return self._tensor.place

    def _numel(self) -> int:
        return _numel(self._tensor)

    def _is_initialized(self) -> bool:
        return _is_initialized(self._tensor)

    def _clear(self) -> None:
        _clear_data(self._tensor)

    def _share_data_with(self, other: DenseTensor) -> DenseTensor:
        self._hold(other._tensor)
        return self

    _get_dims = shape

    def _copy_from(self, tensor: DenseTensor, place: Any, batch_size: int = -1) -> None:
        """With a `batch_size`, only so many rows."""
        self.set(tensor if batch_size < 0 else tensor[:batch_size], place)

    def _set_dims(self, dims: Sequence[int]) -> None:
        """It then has that shape, and no elements."""
        dtype = self._tensor.dtype if self._is_initialized() else float32
        self._hold(_without_elements(TensorType(dtype, tuple(dims))))

    def _mutable_data(self, place: Any, dtype: DTypeLike) -> int:
        """Gives it zeros if it has no elements of that dtype, and returns their address."""
        if not self._is_initialized() or self._tensor.dtype is not as_dtype(dtype):
            self.set(np.zeros(self.shape(), as_dtype(dtype).numpy), place)
        return self._ptr()

    def _alloc_int(self, place: Any) -> None:
        self._mutable_data(place, "int32")

    def _alloc_float(self, place: Any) -> None:
        self._mutable_data(place, "float32")

    def _alloc_double(self, place: Any) -> None:
        self._mutable_data(place, "float64")

    def _ptr(self) -> int:
        with state.isolated():
            return int(self._tensor.data_ptr())

    def _get_element(self, position: int) -> Any:
        return self._tensor.item(position)

    def _set_element(self, position: int, value: complex) -> None:
        elements = np.array(self)
        elements.flat[position] = value
        self.set(elements, self._place())

    _get_float_element = _get_double_element = _get_complex64_element = _get_complex128_element = _get_element
    _set_float_element = _set_double_element = _set_complex64_element = _set_complex128_element = _set_element

    def _slice(self, begin: int, end: int) -> DenseTensor:
        return self[begin:end]

    def __getitem__(self, index: Any) -> DenseTensor:
        with state.isolated():
            return DenseTensor(self._tensor.detach()[index])

    def lod(self) -> list[list[int]]:
        """For each level, where its sequences start, and where the last ends."""
        return [list(level) for level in self._offsets]

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        """Only notes them: operators see just the rows."""
        self._offsets = [list(level) for level in lod]

    def recursive_sequence_lengths(self) -> list[list[int]]:
        """For each level, the lengths of its sequences."""
        return [[end - start for start, end in itertools.pairwise(level)] for level in self._offsets]

    def set_recursive_sequence_lengths(self, lengths: Sequence[Sequence[int]]) -> None:
        """`set_lod`, from lengths."""
        self.set_lod([[0, *itertools.accumulate(level)] for level in lengths])


class SelectedRows:
    """Some rows of a tensor whose others are zeros. Rows with the same number add up."""

    def __init__(self, rows: Sequence[int] = (), height: int = 0) -> None:
        self._rows, self._height, self._elements = list(rows), height, DenseTensor()

    def get_tensor(self) -> DenseTensor:
        """The elements of those rows."""
        return self._elements

    def rows(self) -> list[int]:
        """Their numbers."""
        return list(self._rows)

    def set_rows(self, rows: Sequence[int]) -> None:
        self._rows = [*map(int, rows)]

    def height(self) -> int:
        """How many rows the whole tensor has."""
        return self._height

    def set_height(self, height: int) -> None:
        self._height = height

    def sync_index(self) -> None:
        """Has nothing to do: no index is kept."""

    def among(self, height: int) -> Any:
        """The whole tensor, with that many rows."""
        own = self._elements._tensor[: len(self._rows)]
        return zeros([height, *own.shape[1:]], own.dtype).index_add(
            asarray(self._rows, dtype="int64"), 0, own
        )


@method
def get_tensor(x: Tensor) -> DenseTensor:
    """The memory of `x`."""
    return DenseTensor(x)
