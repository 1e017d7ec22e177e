"""Paddle's rules for operands of different types."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.graph import Dim, DType, dtypes
from oarlock.paddle._core.call import Scalar, converted
from oarlock.paddle._core.dtypes import dtype_or_default
from oarlock.paddle._core.host_arrays import tensor_of_array
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor.placement import follows_inputs

Operand = Tensor | Scalar

_RANKS = {"bool": 0, "int": 1, "float": 2, "complex": 3}
_NUMBER_KINDS: dict[type, str] = {bool: "bool", int: "int", Dim: "int", float: "float", complex: "complex"}
# The numbers that take on the dtype of a tensor of each kind.
_ABSORBED = {
    kind: {number for number, own in _NUMBER_KINDS.items() if _RANKS[own] <= rank}
    for kind, rank in _RANKS.items()
}


def dtype_of(operand: Operand) -> DType:
    return operand.type.dtype if isinstance(operand, Scalar) else operand._cell.value.type.dtype


def dtype_of_kind(kind: str) -> DType:
    """What a Python number of that kind becomes on its own."""
    default = dtype_or_default(None)
    as_complex = dtypes.complex128 if default is dtypes.float64 else dtypes.complex64
    return {"bool": dtypes.bool_, "int": dtypes.int64, "float": default, "complex": as_complex}[kind]


def common(a: DType, b: DType) -> DType:
    """The least type that holds both."""
    if a is b:
        return a
    if a in dtypes.FLOAT8 or b in dtypes.FLOAT8:
        raise TypeError(f"{a.name} and {b.name} have no common dtype; cast the float8 first")
    low, high = sorted((a, b), key=lambda dtype: _RANKS[dtype.kind])
    if not low.differentiable and low.kind != high.kind:
        return high
    return dtypes.BY_NAME[np.promote_types(*(dtypes.accumulator(dtype).numpy for dtype in (a, b))).name]


def _of_tensors(x: Tensor, y: Tensor) -> DType:
    """Paddle 3 refuses to mix integers with other dtypes, but model zoos still do, as Paddle 2 let them."""
    if (x.ndim == 0) != (y.ndim == 0) and x.dtype.kind == y.dtype.kind:
        return y.dtype if x.ndim == 0 else x.dtype
    return common(x.dtype, y.dtype)


def _with_number(dtype: DType, kind: str) -> DType:
    return dtype if _RANKS[kind] <= _RANKS[dtype.kind] else common(dtype, dtype_of_kind(kind))


@follows_inputs
def _array_beside(name: str, array: Any, beside: Any) -> Tensor:
    return tensor_of_array(name, array)


def _read(name: str, value: Any, beside: Any) -> Any:
    """A tensor or a Python number."""
    if isinstance(value, Tensor) or value.__class__ in _NUMBER_KINDS:
        return value
    if isinstance(value, np.ndarray | list | tuple):
        tensor = _array_beside(name, np.asarray(value), beside)
        weak = not isinstance(value, np.ndarray) or not tensor.dtype.differentiable
        if weak and isinstance(beside, Tensor):
            return converted(tensor, _with_number(beside.dtype, tensor.dtype.kind))
        return tensor
    if isinstance(value, np.generic):
        return _read(name, value.item(), beside)
    if isinstance(value, int | float):  # of a subclass
        return int(value) if isinstance(value, int) else float(value)
    raise TypeError(f"{name}: needs tensors or numbers, not {type(value).__name__}")


def promoted(name: str, x: Any, y: Any) -> tuple[Operand, Operand]:
    """Both operands in one dtype."""
    if isinstance(x, Tensor):
        dtype = x._cell.value.type.dtype
        if isinstance(y, Tensor):
            if y._cell.value.type.dtype is dtype:
                return x, y
        elif y.__class__ in _ABSORBED[dtype.kind]:
            return x, Scalar(y, dtype)
    elif isinstance(y, Tensor) and x.__class__ in _ABSORBED[(dtype := y._cell.value.type.dtype).kind]:
        return Scalar(x, dtype), y
    x, y = _read(name, x, y), _read(name, y, x)
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        dtype = x.dtype if x.dtype is y.dtype else _of_tensors(x, y)
    else:
        other, number = (y, x) if isinstance(y, Tensor) else (x, y)
        dtype = other.dtype if isinstance(other, Tensor) else dtype_of_kind(_NUMBER_KINDS[other.__class__])
        dtype = _with_number(dtype, _NUMBER_KINDS[number.__class__])
    return operand_in(name, x, dtype), operand_in(name, y, dtype)


def operand_in(name: str, value: Any, dtype: DType) -> Operand:
    """A tensor, an array or a number, converted to `dtype`."""
    if isinstance(value, Scalar):
        return Scalar(value.number, dtype)
    value = _read(name, value, None)
    return converted(value, dtype) if isinstance(value, Tensor) else Scalar(value, dtype)


def floating(x: Tensor) -> Tensor:
    """`x`, with integers and bools converted to float32."""
    return x if x._cell.value.type.dtype.differentiable else converted(x, dtypes.float32)
