"""Reading dtype arguments, and the default floating-point type."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.graph import DType, dtypes

DTypeLike = Any

_default = dtypes.float32


def as_dtype(dtype: DTypeLike) -> DType:
    """Accepts a dtype, its name, or anything that NumPy takes for one.

    As in Paddle, uint16 means bfloat16.
    """
    if isinstance(dtype, DType):
        return dtype
    found = dtypes.BY_NAME.get(dtype) if isinstance(dtype, str) else None
    if found is None and dtype is not None:
        numpy = np.dtype(dtype)
        found = dtypes.bfloat16 if numpy == np.uint16 else dtypes.find(numpy.newbyteorder("="))
    if found is None:
        raise TypeError(f"dtype must be one of {', '.join(dtypes.BY_NAME)}, not {dtype!r}")
    return found


def dtype_or_default(dtype: DTypeLike | None) -> DType:
    return _default if dtype is None else as_dtype(dtype)


def get_default_dtype() -> str:
    """The name of the dtype that Python floats and new parameters get."""
    return _default.name


def set_default_dtype(d: DTypeLike) -> None:
    """Sets the dtype that Python floats and new parameters get."""
    global _default
    if as_dtype(d).kind != "float":
        raise TypeError(f"set_default_dtype: the dtype must be floating-point, not {as_dtype(d).name}")
    _default = as_dtype(d)


class finfo:
    """The limits of a floating-point dtype."""

    def __init__(self, dtype: DTypeLike) -> None:
        info = as_dtype(dtype).limits
        self.dtype, self.bits = str(info.dtype), 8 * as_dtype(dtype).itemsize
        self.min, self.max, self.eps = float(info.min), float(info.max), float(info.eps)
        self.resolution = float(info.resolution)
        self.tiny = self.smallest_normal = float(info.tiny)


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, dtype: DTypeLike) -> None:
        info = np.iinfo(as_dtype(dtype).numpy)
        self.dtype, self.bits, self.min, self.max = str(info.dtype), info.bits, info.min, info.max
