"""Element types."""

from __future__ import annotations

from typing import Any, Literal

import ml_dtypes
import numpy as np

Kind = Literal["bool", "int", "float", "complex"]

BY_NAME: dict[str, DType] = {}
BY_NUMPY: dict[np.dtype[Any], DType] = {}


class DType:
    """An element type. There is one instance of each, so `is` compares them."""

    __slots__ = ("itemsize", "kind", "name", "numpy")

    def __init__(self, name: str, kind: Kind, numpy: Any) -> None:
        self.name = name
        self.kind = kind
        self.numpy: np.dtype[Any] = np.dtype(numpy)
        self.itemsize: int = self.numpy.itemsize
        BY_NAME[name] = BY_NUMPY[self.numpy] = self

    def __repr__(self) -> str:
        return f"paddle.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    @property
    def differentiable(self) -> bool:
        return self.kind in ("float", "complex")

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value."""
        if self.kind == "int":
            info = np.iinfo(self.numpy)
            return info.min, info.max
        return (False, True) if self.kind == "bool" else (-np.inf, np.inf)


def _named(name: str) -> DType:
    return BY_NAME[name]


bool_ = DType("bool", "bool", np.bool_)
uint8 = DType("uint8", "int", np.uint8)
int8 = DType("int8", "int", np.int8)
int16 = DType("int16", "int", np.int16)
int32 = DType("int32", "int", np.int32)
int64 = DType("int64", "int", np.int64)
float16 = DType("float16", "float", np.float16)
bfloat16 = DType("bfloat16", "float", ml_dtypes.bfloat16)
float32 = DType("float32", "float", np.float32)
float64 = DType("float64", "float", np.float64)
complex64 = DType("complex64", "complex", np.complex64)
complex128 = DType("complex128", "complex", np.complex128)

INTEGERS = (uint8, int8, int16, int32, int64)
HALVES = (float16, bfloat16)
FLOATS = (*HALVES, float32, float64)
COMPLEX = (complex64, complex128)
BITS = (bool_, *INTEGERS)
REALS = (*INTEGERS, *FLOATS)
ORDERED = (bool_, *REALS)
NUMBERS = (*REALS, *COMPLEX)
ALL = (bool_, *NUMBERS)


def accumulator(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` is carried out in."""
    return float32 if dtype in HALVES else dtype
