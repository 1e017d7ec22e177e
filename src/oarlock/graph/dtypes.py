"""Element types."""

from __future__ import annotations

import functools
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

Kind = Literal["bool", "int", "float", "complex"]

BY_NAME: dict[str, DType] = {}


class DType:
    """An element type. There is one instance of each, so `is` compares them."""

    def __init__(self, name: str, kind: Kind, itemsize: int) -> None:
        self.name = name
        self.kind = kind
        self.itemsize = itemsize
        self.differentiable = kind in ("float", "complex")
        BY_NAME[name] = self

    @functools.cached_property
    def numpy(self) -> Any:
        if self in BEYOND_NUMPY:
            import ml_dtypes  # takes up to two seconds, so only programs that use it wait

            return np.dtype(getattr(ml_dtypes, self.name))
        return np.dtype(self.name)

    @property
    def limits(self) -> np.finfo[np.floating]:
        """The `finfo` of a floating-point type."""
        if self in BEYOND_NUMPY:
            import ml_dtypes

            return ml_dtypes.finfo(self.numpy)  # type: ignore[no-untyped-call]
        return np.finfo(self.numpy)

    def __repr__(self) -> str:
        return f"paddle.{self.name}"

    def __reduce__(self) -> tuple[object, ...]:
        return _named, (self.name,)

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value."""
        if self.kind == "int":
            info = np.iinfo(self.numpy)
            return info.min, info.max
        return (False, True) if self.kind == "bool" else (-np.inf, np.inf)


def _named(name: str) -> DType:
    return BY_NAME[name]


bool_ = DType("bool", "bool", 1)
uint8 = DType("uint8", "int", 1)
int8 = DType("int8", "int", 1)
int16 = DType("int16", "int", 2)
int32 = DType("int32", "int", 4)
int64 = DType("int64", "int", 8)
float8_e4m3fn = DType("float8_e4m3fn", "float", 1)
float8_e5m2 = DType("float8_e5m2", "float", 1)
float16 = DType("float16", "float", 2)
bfloat16 = DType("bfloat16", "float", 2)
float32 = DType("float32", "float", 4)
float64 = DType("float64", "float", 8)
complex64 = DType("complex64", "complex", 8)
complex128 = DType("complex128", "complex", 16)

INTEGERS = (uint8, int8, int16, int32, int64)
HALVES = (float16, bfloat16)
FLOATS = (*HALVES, float32, float64)
COMPLEX = (complex64, complex128)
BITS = (bool_, *INTEGERS)
REALS = (*INTEGERS, *FLOATS)
ORDERED = (bool_, *REALS)
NUMBERS = (*REALS, *COMPLEX)
ALL = (bool_, *NUMBERS)  # that have arithmetic
FLOAT8 = (float8_e4m3fn, float8_e5m2)  # only cast and moved
STORED = (*ALL, *FLOAT8)
# Those that NumPy lacks, and the types that hold their bits in Paddle's arrays and files.
BEYOND_NUMPY = {bfloat16: np.uint16, float8_e4m3fn: np.int8, float8_e5m2: np.int8}


def accumulator(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` is carried out in."""
    return float32 if dtype in HALVES else dtype


def real_of(dtype: DType) -> DType:
    """The type of a complex number's parts. Any other type is its own."""
    return {complex64: float32, complex128: float64}.get(dtype, dtype)


def complex_of(dtype: DType) -> DType:
    """The complex type that is as precise as `dtype`."""
    return complex128 if real_of(dtype) is float64 else complex64


@functools.lru_cache(maxsize=256)
def find(numpy: np.dtype[Any]) -> DType | None:
    """Our type for one of NumPy's, if we have it."""
    return BY_NAME.get(numpy.name) if numpy.isnative else None


def of(array: Array) -> DType:
    found = find(array.dtype)
    if found is None:
        raise TypeError(f"a tensor cannot hold elements of dtype {array.dtype}")
    return found


def from_bits(array: Array) -> Array:
    """In Paddle's arrays and files, uint16 holds the bits of bfloat16."""
    return array.view(bfloat16.numpy) if array.dtype == np.uint16 else array


def to_bits(array: Array) -> Array:
    return array.view(BEYOND_NUMPY[found]) if (found := find(array.dtype)) in BEYOND_NUMPY else array
