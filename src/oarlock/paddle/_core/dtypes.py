"""Reading dtype arguments, and the default floating-point type."""

from __future__ import annotations

import contextlib
import enum
from typing import Any

import numpy as np

from oarlock.graph import DType, dtypes

DTypeLike = Any

_default = dtypes.float32

PYTORCH_NAMES = {
    "byte": dtypes.uint8, "char": dtypes.int8, "short": dtypes.int16, "int": dtypes.int32,
    "long": dtypes.int64, "half": dtypes.float16, "float": dtypes.float32, "double": dtypes.float64,
    "cfloat": dtypes.complex64, "cdouble": dtypes.complex128,
}  # fmt: skip


class VarType(enum.Enum):
    """Paddle's older dtypes. They never equal the newer ones, but any function takes them."""

    BOOL, INT16, INT32, INT64, FP16, FP32, FP64 = range(7)
    UINT8, INT8, BF16, COMPLEX64, COMPLEX128 = range(20, 25)
    FP8_E4M3FN, FP8_E5M2 = 32, 33

    def __int__(self) -> int:
        return int(self.value)


class VarKind(enum.Enum):
    """Kinds of variable, which Paddle lists among its `VarType`s."""

    DENSE_TENSOR = LOD_TENSOR = 7
    SELECTED_ROWS = 8


for _name, _kind in VarKind.__members__.items():
    setattr(VarType, _name, _kind)
_OF_VAR_TYPE = {
    kind: dtypes.BY_NAME[kind.name.lower().replace("fp", "float").replace("bf", "bfloat")] for kind in VarType
}
_NUMBERS = {
    "bool": 1, "uint8": 2, "int8": 3, "int16": 5, "int32": 7, "int64": 9, "float32": 10, "float64": 11,
    "complex64": 12, "complex128": 13, "float16": 15, "bfloat16": 16, "float8_e4m3fn": 17, "float8_e5m2": 18,
}  # fmt: skip
for _dtype in dtypes.STORED:  # as members of Paddle's `DataType`
    setattr(DType, _dtype.name.upper(), _dtype)
    vars(_dtype)["value"] = _NUMBERS[_dtype.name]
DType.__int__ = lambda dtype: _NUMBERS[dtype.name]  # type: ignore[attr-defined]


def var_type_of(dtype: DType) -> VarType:
    return next(kind for kind, other in _OF_VAR_TYPE.items() if other is dtype)


def as_dtype(dtype: DTypeLike) -> DType:
    """Accepts a dtype, its name, or anything that NumPy takes for one.

    As in Paddle, uint16 means bfloat16.
    """
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, str) and dtype in dtypes.BY_NAME:
        return dtypes.BY_NAME[dtype]
    found = _OF_VAR_TYPE[dtype] if isinstance(dtype, VarType) else None
    if found is None and dtype is not None:
        with contextlib.suppress(TypeError):
            numpy = np.dtype(dtype)
            found = dtypes.bfloat16 if numpy == np.uint16 else dtypes.find(numpy.newbyteorder("="))
    if found is None:
        raise TypeError(f"dtype must be one of {', '.join(dtypes.BY_NAME)}, not {dtype!r}")
    return found


def convert_np_dtype_to_proto_type(np_dtype: DTypeLike) -> VarType:
    """The older form of any dtype."""
    return var_type_of(as_dtype(np_dtype))


def dtype_attribute(number: int) -> int | str:
    """A dtype's number as a legacy model would hold it. It is of `VarType`, or failing that `DataType`."""
    return (
        number
        if number in map(int, _OF_VAR_TYPE)
        else {n: name for name, n in _NUMBERS.items()}.get(number, number)
    )


def dtype_or_default(dtype: DTypeLike | None) -> DType:
    return _default if dtype is None else as_dtype(dtype)


def get_default_dtype() -> str:
    """The name of the dtype that Python floats and new parameters get."""
    return _default.name


def set_default_dtype(d: DTypeLike) -> None:
    """Sets the dtype that Python floats and new parameters get."""
    global _default
    if as_dtype(d) not in dtypes.FLOATS:
        raise TypeError(f"set_default_dtype: needs a float of 16 bits or more, not {as_dtype(d).name}")
    _default = as_dtype(d)


class _Limits:
    def __repr__(self) -> str:
        shown = (f"{key}={x:g}" if isinstance(x, float) else f"{key}={x}" for key, x in vars(self).items())
        return f"paddle.{type(self).__name__}({', '.join(shown)})"


class finfo(_Limits):
    """The limits of a floating-point dtype, or of the parts of a complex one."""

    def __init__(self, dtype: DTypeLike) -> None:
        real = dtypes.real_of(as_dtype(dtype))
        if real.kind != "float":
            raise ValueError(f"finfo: needs a floating-point dtype, not {real.name}")
        info = real.limits
        self.min, self.max, self.eps = float(info.min), float(info.max), float(info.eps)
        self.resolution = 1.0 if real in dtypes.FLOAT8 else 10.0**-info.precision
        self.smallest_normal = self.tiny = float(info.tiny)
        self.bits, self.dtype = 8 * real.itemsize, real.name


class iinfo(_Limits):
    """The limits of an integer dtype."""

    def __init__(self, dtype: DTypeLike) -> None:
        found = as_dtype(dtype)
        if found.kind != "int":
            raise ValueError(f"iinfo: needs an integer dtype, not {found.name}")
        self.min, self.max = found.bounds
        self.bits, self.dtype = 8 * found.itemsize, found.name
