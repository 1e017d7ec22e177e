"""Tensors from the arrays that files and datasets hold."""

from __future__ import annotations

from oarlock.graph import Array, dtypes
from oarlock.paddle._tensor import Tensor, tensor_from_array


def tensor_if_possible(array: Array) -> Tensor | Array:
    """As in Paddle, uint16 holds the bits of bfloat16. An array of strings, say, stays an array."""
    native = dtypes.from_bits(array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("=")))
    return array if dtypes.find(native.dtype) is None else tensor_from_array(native)


def tensor_of_array(name: str, array: Array) -> Tensor:
    tensor = tensor_if_possible(array)
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name}: a tensor cannot hold elements of dtype {array.dtype}")
    return tensor
