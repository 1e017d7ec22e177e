"""Python's numbers as NumPy's, and NumPy without its warnings. Both are on the path of every call."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.graph import dtypes
from oarlock.ops.creation import number_array

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def scalar(dtype: dtypes.DType, number: Any) -> Any:
    return number_array(number, dtype)[()]


def _float32(number: Any) -> Any:
    fits = -_LARGEST_FLOAT32 <= number <= _LARGEST_FLOAT32
    return np.float32(number) if fits else scalar(dtypes.float32, number)


def _int64(number: Any) -> Any:
    return np.int64(number) if number.__class__ is int and number < 1 << 63 else scalar(dtypes.int64, number)


to_scalar: dict[dtypes.DType, Callable[[Any], Any]] = {x: functools.partial(scalar, x) for x in dtypes.STORED}
to_scalar |= {dtypes.float32: _float32, dtypes.float64: np.float64, dtypes.int64: _int64}

if np.lib.NumpyVersion(np.__version__) >= "2.0.0":
    # Its error state is a context variable, and entering a context costs a tenth of what `errstate` does.
    _quiet = contextvars.Context()
    _quiet.run(np.seterr, all="ignore")
    _quiet.run(np.setbufsize, 1024)  # NumPy copies shorter rows than this before it broadcasts along them

    def quietly(function: Callable[..., Any], *arguments: Any) -> Any:
        return _quiet.copy().run(function, *arguments)

else:

    def quietly(function: Callable[..., Any], *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments)
