"""The steps of a view that lay windows, strides or another dtype over its base's memory."""

from __future__ import annotations

import operator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from oarlock.graph import Array, DType, Op, Shape, Size, dtypes, sizes
from oarlock.ops import creation, elementwise, indexing, movement
from oarlock.runtime.lazy.values import Scalar
from oarlock.runtime.tensor import state, strides
from oarlock.runtime.tensor.base import TensorBase, wrap
from oarlock.runtime.tensor.dispatch import Operand, apply, value_of
from oarlock.runtime.tensor.placement import device_of
from oarlock.runtime.tensor.views import Link


def _call(op: Op, *operands: Operand, **attrs: object) -> TensorBase:
    return apply(op, operands, attrs)[0]


def _shape(x: TensorBase) -> Shape:
    return x._cell.value.type.shape


def _cells(first: Size, shape: Shape, steps: Shape) -> TensorBase:
    """For each index of that shape, `first` plus its products with the steps."""
    cells = _call(movement.expand, Scalar(first, dtypes.int64), shape=shape)
    for axis, (count, step) in enumerate(zip(shape, steps)):
        along = _call(creation.iota, shape=(count, *[1] * (len(shape) - axis - 1)), dtype=dtypes.int64)
        cells = _call(elementwise.add, cells, _call(elementwise.multiply, along, Scalar(step, dtypes.int64)))
    return cells


def _put(x: TensorBase, cells: TensorBase, rows: TensorBase, axis: int) -> TensorBase:
    """`x` with `rows` where `take_rows` would read them."""
    count, shape = sizes.product(_shape(cells)), _shape(x)
    rows = _call(movement.reshape, rows, shape=(*shape[:axis], count, *shape[axis + 1 :]))
    cells = _call(movement.reshape, cells, shape=(count,))
    return _call(indexing.put_rows, x, cells, rows, axis=axis, accumulate=False)


def _overlap_error(name: str) -> ValueError:
    return ValueError(f"cannot write through a view from {name} whose windows overlap; write to its clone()")


class Windows(NamedTuple):
    """Windows at every `step` along an axis. Each lies along the last axis of `shape`."""

    axis: int
    shape: Shape
    step: int

    def _cells(self) -> TensorBase:
        return _cells(0, (self.shape[self.axis], self.shape[-1]), (self.step, 1))

    def _order(self) -> tuple[int, ...]:
        inside = self.axis + 1
        return (*range(inside), *range(inside + 1, len(self.shape)), inside)

    def read(self, x: TensorBase) -> TensorBase:
        rows = _call(indexing.take_rows, x, self._cells(), axis=self.axis)
        return _call(movement.transpose, rows, perm=self._order())

    def put_back(self, x: TensorBase, part: TensorBase) -> TensorBase:
        if self.step < self.shape[-1] and not sizes.surely_equal(self.shape[self.axis], 1):
            raise _overlap_error("unfold")
        rows = _call(movement.transpose, part, perm=movement.inverse(self._order()))
        return _put(x, self._cells(), rows, self.axis)

    def of_array(self, array: Array) -> Array:
        layout = strides.windowed(strides.Layout(array.shape, array.strides), *self)
        return as_strided(array, *layout)

    def move(self) -> strides.Move:
        return strides.windowed, *self


class Pattern(NamedTuple):
    """Elements of a vector, at any strides from the `first`."""

    first: int
    shape: Shape
    steps: Shape

    def _numbers(self) -> tuple[list[int], list[int]]:
        return list(map(operator.index, self.shape)), list(map(operator.index, self.steps))

    def read(self, x: TensorBase) -> TensorBase:
        return _call(indexing.take_rows, x, _cells(*self), axis=0)

    def put_back(self, x: TensorBase, part: TensorBase) -> TensorBase:
        if strides.overlaps(*self._numbers()):
            raise _overlap_error("as_strided")
        return _put(x, _cells(*self), part, 0)

    def of_array(self, array: Array) -> Array:
        shape, steps = self._numbers()
        return as_strided(array[self.first :], shape, [step * array.strides[0] for step in steps])

    def move(self) -> strides.Move:
        return strides.given, self.shape, self.steps


def _real(x: TensorBase) -> TensorBase:
    return _call(elementwise.cast, x, dtype=dtypes.real_of(x._cell.value.type.dtype))


def _pairs(numbers: TensorBase) -> TensorBase:
    shape = _shape(numbers)
    parts = (_real(numbers), _call(elementwise.imag, numbers))
    columns = [_call(movement.reshape, part, shape=(*shape, 1)) for part in parts]
    return _call(movement.concat, *columns, axis=len(shape))


def _numbers(pairs: TensorBase) -> TensorBase:
    shape = _shape(pairs)[:-1]
    column = {"axes": (len(shape),), "shape": (*shape, 1), "steps": (1,)}
    parts = [_call(movement.strided_slice, pairs, Scalar(n, dtypes.int64), **column) for n in (0, 1)]
    return _call(movement.reshape, _call(elementwise.complex_, *parts), shape=shape)


def _part_layout(layout: strides.Layout) -> strides.Layout:
    return strides.Layout(layout.shape, tuple(2 * stride for stride in layout.strides))


class Part(NamedTuple):
    """The real or the imaginary parts of complex numbers."""

    imaginary: bool

    def read(self, x: TensorBase) -> TensorBase:
        return _call(elementwise.imag, x) if self.imaginary else _real(x)

    def put_back(self, x: TensorBase, part: TensorBase) -> TensorBase:
        other = Part(not self.imaginary).read(x)
        return _call(elementwise.complex_, *((other, part) if self.imaginary else (part, other)))

    def of_array(self, array: Array) -> Array:
        return array.imag if self.imaginary else array.real

    def move(self) -> strides.Move:
        return (_part_layout,)


def _beside(x: TensorBase, array: Array) -> TensorBase:
    return wrap(state.thread.dispatch.list_for(device_of(x)).copy_in(array))


def _recast(step: Link, x: TensorBase) -> TensorBase:
    """No operator reads bits, so the host does, and no gradient passes."""
    return _beside(x, step.of_array(value_of(x).to_numpy()))


def _recast_back(step: Link, x: TensorBase, part: TensorBase) -> TensorBase:
    whole, new = value_of(x).to_numpy(), value_of(part).to_numpy()
    old, dtype = step.of_array(whole), value_of(part).type.dtype
    # Kernels do not keep the bits of a true flag or of a half-precision NaN, even where they only copy it.
    if dtype is dtypes.bool_:
        unchanged = (old.view(np.uint8) != 0) & (new.view(np.uint8) != 0)
    else:
        with np.errstate(invalid="ignore"):
            unchanged = dtype in dtypes.HALVES and np.isnan(old) & np.isnan(new)
    np.copyto(old, new, where=np.logical_not(unchanged))
    return _beside(x, whole)


def _are_parts(small: DType, large: DType) -> bool:
    return large.kind == "complex" and small is dtypes.real_of(large)


class Split(NamedTuple):
    """The bytes of each `large` element as `small` ones, along a new last axis."""

    large: DType
    small: DType

    def read(self, x: TensorBase) -> TensorBase:
        return _pairs(x) if _are_parts(self.small, self.large) else _recast(self, x)

    def put_back(self, x: TensorBase, part: TensorBase) -> TensorBase:
        return _numbers(part) if _are_parts(self.small, self.large) else _recast_back(self, x, part)

    def of_array(self, array: Array) -> Array:
        return np.asarray(array[..., np.newaxis].view(self.small.numpy))

    def move(self) -> strides.Move:
        return strides.split, self.large.itemsize // self.small.itemsize


class Joined(NamedTuple):
    """The bytes of the `small` elements along the last axis, as one `large` element."""

    small: DType
    large: DType

    def read(self, x: TensorBase) -> TensorBase:
        return _numbers(x) if _are_parts(self.small, self.large) else _recast(self, x)

    def put_back(self, x: TensorBase, part: TensorBase) -> TensorBase:
        return _pairs(part) if _are_parts(self.small, self.large) else _recast_back(self, x, part)

    def of_array(self, array: Array) -> Array:
        whole = array if array.strides[-1] == array.itemsize else array.copy()
        return np.asarray(whole.view(self.large.numpy)[..., 0])

    def move(self) -> strides.Move:
        return (strides.joined,)
