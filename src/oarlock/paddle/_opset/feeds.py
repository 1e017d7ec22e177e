"""Checks what is fed to a model or a program against what it declares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.formats.model import Declared
from oarlock.graph import sizes
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._dense import DenseTensor
from oarlock.paddle.tensor.creation import to_tensor


def fed_tensor(declared: Declared, given: Any, exact: bool = False, any_rank: bool = False) -> Tensor:
    """Unless `exact`, sizes may differ: many models work at other sizes than they were saved with."""
    given = given._tensor if isinstance(given, DenseTensor) else given
    try:
        wanted = None if hasattr(given, "__array__") else declared.dtype
        tensor: Tensor = given if isinstance(given, Tensor) else to_tensor(given, wanted)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the input {declared.name!r} must be {declared.type_text}: {error}") from None
    if any_rank and tensor.ndim != len(declared.shape):
        tensor = _in_declared_rank(tensor, declared.shape)
    type = tensor._type
    fits = type.dtype is declared.dtype and len(type.shape) == len(declared.shape)
    if fits and exact:
        fits = all(n < 0 or sizes.maybe_equal(n, size) for n, size in zip(declared.shape, tensor._shape))
    if not fits:
        raise ValueError(
            f"the input {declared.name!r} must be {declared.type_text}, but it is {type_text(tensor)}"
        )
    return tensor


def _in_declared_rank(x: Tensor, declared: Sequence[int]) -> Tensor:
    """`x` with axes of size 1 added or taken away, if that gives it the declared shape in just one way."""
    if sum(n < 0 for n in declared) > 1 or not all(isinstance(n, int) for n in x._shape):
        return x
    free = x._type.size // max(math.prod(n for n in declared if n >= 0), 1)
    shape = [free if n < 0 else n for n in declared]
    return x.reshape(shape) if [n for n in shape if n != 1] == [n for n in x._shape if n != 1] else x


def type_text(x: Tensor) -> str:
    return f"{x.dtype.name}{[size if isinstance(size, int) else size.example or -1 for size in x._shape]}"
