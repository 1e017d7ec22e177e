"""Filling a parameter with given values."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.graph import DType, dtypes
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.nn.initializer.initializer import (
    Initializer,
    Shape,
)


class Assign(Initializer):
    """The given array, list or tensor."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        if not isinstance(value, np.ndarray | list | tuple | Tensor):
            raise TypeError(f"Assign: value must be an array, a list or a Tensor, not {type(value).__name__}")
        array = value.numpy() if isinstance(value, Tensor) else np.array(value)
        self._value = dtypes.from_bits(array)

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        if [n for n in self._value.shape if n != 1] != [n for n in shape if n != 1]:
            raise ValueError(f"Assign: values of shape {list(self._value.shape)} do not fit {list(shape)}")
        return tensor_from_array(self._value.reshape(shape))
