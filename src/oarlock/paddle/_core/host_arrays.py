"""Tensors from the arrays that files, datasets and programs hold."""

from __future__ import annotations

import numpy as np

from oarlock.devices import Device
from oarlock.graph import Array, DType, dtypes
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


def shareable(name: str, data: object, dtype: DType | None, device: Device | None) -> Array:
    """`data` as the memory of a tensor in that dtype and on that device, if that takes no copy."""
    if not isinstance(data, np.ndarray):
        raise ValueError(f"{name}: a tensor can share the memory of an array, not of a {type(data).__name__}")
    array = dtypes.from_bits(data)
    own = dtypes.find(array.dtype) if array.dtype.isnative else None
    if own is None or dtype not in (None, own):
        kind = f"{dtype.name} tensor" if dtype else "tensor"
        raise ValueError(f"{name}: a {kind} cannot share the memory of an array of {data.dtype}")
    if device is not None and not device.host:
        raise ValueError(f"{name}: a tensor on {device.name} cannot share the memory of an array")
    return array
