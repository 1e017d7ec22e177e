"""Small integer tensors whose elements the host knows, such as shapes.

Arithmetic on them is done at the call. So using one as a size does not cut the pending graph, and while a
program is traced, its elements may be sizes that are not known yet.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.devices import Buffer, Device
from oarlock.graph import Array, Attrs, Dim, DType, Op, Size, TensorType, dtypes, sizes
from oarlock.ops import elementwise, indexing, movement, reduction
from oarlock.ops.creation import number_array
from oarlock.runtime.lazy.values import ELSEWHERE, Lazy, Scalar
from oarlock.runtime.tensor import state

DTYPES = (dtypes.int32, dtypes.int64)
LARGEST = 16

_OWN_RULES: dict[Op, Any] = {
    elementwise.cast: lambda x, dtype: x,
    elementwise.maximum: np.frompyfunc(sizes.maximum, 2, 1),
    elementwise.minimum: np.frompyfunc(sizes.minimum, 2, 1),
    indexing.checked_divisor: lambda y: 1 // y * 0 + y,
    indexing.gather: lambda x, index, axis: np.take(x, index.astype(np.int64), axis),
    movement.set_value: lambda x, *rest, **attrs: movement.set_value.reference(x.copy(), *rest, **attrs),
}
_RULES = _OWN_RULES | {
    op: op.reference
    for op in (
        *(movement.reshape, movement.strided_slice, movement.concat, movement.expand, movement.transpose),
        *(elementwise.add, elementwise.subtract, elementwise.multiply, elementwise.neg),
        *(elementwise.floor_divide, elementwise.remainder, reduction.sum_, reduction.prod),
    )
}


class HostConstant(Lazy):
    __slots__ = ("elements",)

    def __init__(
        self, elements: Sequence[Size] | Array | Size, dtype: DType, device: Device | None = None
    ) -> None:
        self.elements, self.device = np.array(elements, object), device or state.current_device()
        self.type, self.pending, self.buffer = TensorType(dtype, self.elements.shape), ELSEWHERE, None

    @property
    def symbolic(self) -> bool:
        return any(isinstance(element, Dim) for element in self.elements.flat)

    def computed(self) -> Buffer:
        if self.buffer is None:
            self.buffer = self.device.write(self.to_numpy())
        return self.buffer

    def to_numpy(self) -> Array:
        numbers = [operator.index(element) for element in self.elements.flat]
        return np.array(numbers, self.type.dtype.numpy).reshape(self.elements.shape)


def holds(type: TensorType) -> bool:
    return type.dtype in DTYPES and isinstance(type.size, int) and type.size <= LARGEST


def elements_of(value: Lazy) -> Array:
    """The elements as Python numbers or sizes."""
    return value.elements if isinstance(value, HostConstant) else value.to_numpy().astype(object)


def folds(op: Op) -> bool:
    return op in _RULES


def fold(op: Op, operands: Sequence[Lazy | Scalar | None], attrs: Attrs) -> HostConstant | None:
    """The call's result, if it is such a tensor too and no operand has to be computed first."""
    if op not in _RULES:
        return None
    arrays = []
    for operand in operands:
        if isinstance(operand, Scalar):
            arrays.append(np.array(operand.number, object))
        elif isinstance(operand, HostConstant) or (operand and operand.buffer and holds(operand.type)):
            arrays.append(elements_of(operand))
        else:
            return None
    if op is movement.reshape and not any(map(sizes.is_unknown, attrs["shape"])):
        attrs = {"shape": (*map(operator.index, attrs["shape"]),)}  # guards pin sizes that must fit anyway
    (type,) = op.infer([operand.type for operand in operands if operand is not None], attrs)
    if not holds(type):
        return None
    try:
        result = HostConstant(_RULES[op](*arrays, **attrs), type.dtype)
    except (ArithmeticError, IndexError, sizes.UnknownSizeError):
        return None  # the operator itself will deal with it
    if not result.symbolic:
        wrapped = [number_array(element % 2**64, type.dtype).item() for element in result.elements.flat]
        result.elements.flat[:] = wrapped
    return result
