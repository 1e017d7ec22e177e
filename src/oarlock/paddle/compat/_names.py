"""Top-level names that spell, as PyTorch does, what Paddle has elsewhere."""

from __future__ import annotations

import functools
from typing import Any

from oarlock.graph import dtypes
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor import generator

FloatTensor = functools.partial(Tensor, dtype=dtypes.float32)
DoubleTensor = functools.partial(Tensor, dtype=dtypes.float64)
HalfTensor = functools.partial(Tensor, dtype=dtypes.float16)
BFloat16Tensor = functools.partial(Tensor, dtype=dtypes.bfloat16)
ByteTensor = functools.partial(Tensor, dtype=dtypes.uint8)
CharTensor = functools.partial(Tensor, dtype=dtypes.int8)
ShortTensor = functools.partial(Tensor, dtype=dtypes.int16)
IntTensor = functools.partial(Tensor, dtype=dtypes.int32)
LongTensor = functools.partial(Tensor, dtype=dtypes.int64)
BoolTensor = functools.partial(Tensor, dtype=dtypes.bool_)


def Generator(device: Any = None) -> generator.Generator:
    """The one source of random numbers, which all devices share."""
    return generator.default
