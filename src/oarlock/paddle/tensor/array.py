"""Tensor arrays: lists of tensors that a recorded branch or loop may change. In eager mode they are lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.graph import dtypes
from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import clone
from oarlock.runtime.capture.lists import TensorList
from oarlock.runtime.tensor import state

__all__ = ["array_length", "array_read", "array_write", "create_array"]


def create_array(dtype: DTypeLike, initialized_list: Sequence[Tensor] | None = None) -> Any:
    """An array of those tensors. It takes its dtype from the first tensor that it holds."""
    items = [*(initialized_list or ())]
    if not all(isinstance(x, Tensor) for x in items):
        raise TypeError("create_array: initialized_list must hold only tensors")
    return items if state.current_trace() is None else TensorList(map(clone, items))


def _position(name: str, array: Any, i: Any) -> Any:
    if not isinstance(array, list | TensorList):
        raise TypeError(f"{name}: needs a tensor array, not {type(array).__name__}")
    if isinstance(i, Tensor) and i.dtype not in dtypes.INTEGERS:
        raise TypeError(f"{name}: a position is an integer, not {i._type}")
    return i if isinstance(array, TensorList) else int(i)


def array_length(array: Any) -> Any:
    """A number in eager mode, and a vector of one element in a graph."""
    return array.length_tensor().reshape([1]) if isinstance(array, TensorList) else len(array)


def array_read(array: Any, i: Any) -> Any:
    """The tensor at position `i`."""
    position = _position("array_read", array, i)
    return clone(array[position]) if isinstance(array, TensorList) else array[position]


def array_write(x: Tensor, i: Any, array: Any = None) -> Any:
    """Puts `x` at position `i`, which may be just past the end. It gives the array, by default a new one."""
    array = create_array(x.dtype) if array is None else array
    position = _position("array_write", array, i)
    if isinstance(array, list) and position == len(array):
        array.append(x)
    else:
        array[position] = clone(x) if isinstance(array, TensorList) else x
    return array
