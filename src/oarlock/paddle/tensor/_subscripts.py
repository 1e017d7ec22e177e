"""`x[...]` and `x[...] = value`. Integers and slices give views; tensors and lists then pick from those.

A 0-d integer tensor counts as an integer. Unlike in NumPy, integers never decide where the picked axes go.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.graph import Dim, Size, TensorType, dtypes, sizes
from oarlock.ops import elementwise, indexing, movement, reduction
from oarlock.paddle._core.arguments import Ints, integer
from oarlock.paddle._core.call import Scalar, call, converted, expanded, reshaped
from oarlock.paddle._core.promotion import Operand, operand_in
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.tensor.creation import positions, to_tensor
from oarlock.runtime.tensor import at_hand, data_sizes, host_constants, placement, state, views
from oarlock.runtime.tensor.base import TensorBase
from oarlock.runtime.tensor.dispatch import value_of

_Pickers = dict[int, Tensor]  # by the first axis that each one indexes

_NEVER_REACHED = 2**31 - 1  # model files write "to the end" as a bound this large


def _reshaping(shape: Ints) -> views.Step:
    return views.Step(movement.reshape, (), {"shape": shape})


def relabelled(x: Tensor, shape: Ints) -> Tensor:
    """A view with the same elements in another shape."""
    return views.view(x, _reshaping(shape))  # type: ignore[return-value]


class _Cut(views.Step):
    """A `strided_slice` whose starts may be tensors that are still to be computed."""

    assumptions: Sequence[sizes.Assumption] = ()  # that it lies inside; a write needs them as a read does

    def put_back(self, x: TensorBase, part: TensorBase) -> TensorBase:
        if self.assumptions and (trace := state.current_trace()):
            trace.sizes.assumptions += self.assumptions
        return super().put_back(x, part)

    def of_array(self, array: Any) -> Any:
        starts = [n if isinstance(n, Scalar) else Scalar(int(n), dtypes.int64) for n in self.starts]
        return views.Step(self.op, starts, self.attrs).of_array(array)


def _cut(shape: Ints, axes: Ints, starts: Sequence[Any], steps: Ints) -> _Cut:
    step = _Cut(movement.strided_slice, starts, {"axes": axes, "shape": shape, "steps": steps})
    if trace := state.thread.dispatch.trace:
        step.assumptions = trace.sizes.assumptions.copy()
    return step


def narrowed(x: Tensor, axis: int, start: int, count: int, step: int = 1) -> Tensor:
    """A view of `count` slices along one axis."""
    shape = list(x._shape)
    shape[axis] = count
    first = start if isinstance(start, Tensor) else Scalar(start, dtypes.int64)
    return views.view(x, _cut(tuple(shape), (axis,), [first], (step,)))  # type: ignore[return-value]


def coordinates(mask: Tensor) -> Tensor:
    """A row for each nonzero element. In eager mode, counting them runs the pending work."""
    mask = converted(mask, dtypes.bool_)
    if mask.ndim and (value := at_hand.value_of(mask)):
        return tensor_from_array(np.argwhere(value.read()).astype(np.int64, copy=False))
    return call(reduction.nonzero, mask, shape=(data_sizes.count_of(mask.sum()), mask.ndim))


def _span(item: slice, size: Any) -> Ints:
    """A slice's start, count and step."""
    start = None if item.start is None else integer("slice", "a bound", item.start)
    stop = None if item.stop is None else integer("slice", "a bound", item.stop)
    step = None if item.step is None else integer("slice", "a bound", item.step)
    if step == 0:
        raise ValueError("slice: the step is 0")
    if size.__class__ is not Dim and start.__class__ is not Dim and stop.__class__ is not Dim:
        picked = range(size)[start:stop:step]
        return picked.start, len(picked), picked.step
    step = step or 1
    least, greatest = (0, size) if step > 0 else (-1, size - 1)

    def clamped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        if isinstance(bound, int) and (abs(bound) >= _NEVER_REACHED or bound == 0):
            return greatest if bound > 0 else least if bound else 0
        from_end = sizes.negative(bound)
        if isinstance(from_end, int):
            return sizes.maximum(bound + size, least) if from_end else sizes.minimum(bound, greatest)
        return sizes.minimum(sizes.maximum(bound + from_end * size, least), greatest)

    first, last = (
        clamped(start, least if step > 0 else greatest),
        clamped(stop, greatest if step > 0 else least),
    )
    count: Any = -((first - last) // step)
    reaches_an_end = start is None or stop is None or sizes.surely_equal(start, 0)
    return first, count if reaches_an_end else sizes.maximum(count, 0), step


def _items(type: TensorType, index: Any) -> tuple[list[Any], int]:
    """The index as None, integers, slices, tensors and an ellipsis, and how many axes it does not name."""
    items: list[Any] = []
    has_ellipsis, unnamed = False, len(type.shape)
    for item in index if isinstance(index, tuple) else (index,):
        if item.__class__ is slice or item.__class__ is int or item.__class__ is Dim:
            unnamed -= 1
        elif item is Ellipsis:
            if has_ellipsis:
                raise IndexError("an index may hold only one ellipsis")
            has_ellipsis = True
        elif item is not None:
            item = _picker(item)
            unnamed -= item.ndim if isinstance(item, Tensor) and item.dtype is dtypes.bool_ else 1
        items.append(item)
    if unnamed < 0:
        raise IndexError(f"{type.ndim - unnamed} indices are too many for {type}")
    return items, unnamed


def _picker(item: Any) -> Any:
    if isinstance(item, (int, np.integer)) and not isinstance(item, bool):
        return int(item)
    if not isinstance(item, (Tensor, list, tuple, range, np.ndarray, np.bool_, bool)):
        raise IndexError(f"a {type(item).__name__} cannot index a tensor")
    tensor = item if isinstance(item, Tensor) else to_tensor(item)
    if tensor.dtype.differentiable:
        if tensor._type.size != 0:
            raise IndexError(f"indices must be integers or bools, not {tensor._type}")
        return converted(tensor, dtypes.int64)
    if tensor.ndim == 0 and isinstance(value := value_of(tensor), host_constants.HostConstant):
        return value.elements.item()
    return tensor


def _position(type: TensorType, axis: int, index: Size | Tensor) -> Operand:
    """An integer subscript, checked and counted from the start."""
    size = type.shape[axis]
    if isinstance(index, Tensor):
        return call(indexing.index_get, positions(size), index, axis=0)
    if isinstance(index, int) and isinstance(size, int) and -size <= index < size:
        return Scalar(index % size, dtypes.int64)
    problem = f"index {sizes.source(index)} is out of range for axis {axis} of {type}"
    if not all(
        sizes.maybe_at_most(a, b, problem, IndexError) for a, b in ((-size, index), (index, size - 1))
    ):
        raise IndexError(problem)
    return Scalar(index + sizes.negative(index) * size, dtypes.int64)


def _select(type: TensorType, index: Any) -> tuple[_Cut | None, Ints | None, _Pickers]:
    """The region to cut out and the shape to give it, if any, and the tensors that then pick from it."""
    whole = type.shape
    items, unnamed = _items(type, index)
    region, pickers, axis = list(whole), {}, 0
    shape: list[Size] = []
    starts: list[Operand] = []
    axes: Ints = ()
    steps: Ints = ()
    for item in items:
        if item is None:
            shape.append(1)
        elif item is Ellipsis:
            shape += whole[axis : axis + unnamed]
            axis += unnamed
        elif item.__class__ is slice:
            if not (item.start is None and item.stop is None and item.step is None):
                start, region[axis], step = _span(item, whole[axis])
                starts.append(Scalar(start, dtypes.int64))
                axes, steps = (*axes, axis), (*steps, step)
            shape.append(region[axis])
            axis += 1
        elif isinstance(item, Tensor) and (item.ndim or item.dtype is dtypes.bool_):
            pickers[len(shape)] = item
            covered = list(whole[axis : axis + (item.ndim if item.dtype is dtypes.bool_ else 1)])
            if item.dtype is dtypes.bool_ and not sizes.shapes_agree(covered, item._shape):
                raise IndexError(f"a mask of shape {list(item._shape)} does not fit axes of sizes {covered}")
            shape += covered or [1]
            axis += len(covered)
        else:
            starts.append(_position(type, axis, item))
            region[axis], axes, steps = 1, (*axes, axis), (*steps, 1)
            axis += 1
    shape += whole[axis:]
    cut = _cut(tuple(region), axes, starts, steps) if axes else None
    keeps_shape = (axes or pickers) and len(shape) == len(region) and all(map(operator.is_, shape, region))
    return cut, None if keeps_shape else tuple(shape), pickers


def steps_of(type: TensorType, index: Any) -> list[views.Step]:
    """The one or two steps of the view that an index without tensors gives."""
    cut, shape, _ = _select(type, index)
    if cut:
        cut.assumptions = ()  # its sizes are known, and it may outlive a trace
    return [step for step in (cut, None if shape is None else _reshaping(shape)) if step]


def _viewed(x: Any, cut: _Cut | None, shape: Ints | None) -> Tensor:
    x = x if cut is None else views.view(x, cut)
    return x if shape is None else relabelled(x, shape)


def _gathering(view: Tensor, pickers: _Pickers) -> tuple[Tensor, list[Tensor], int]:
    """A view whose picked axes are neighbours, an index for each, and the first of those axes."""
    indices: dict[int, Tensor] = {}
    for axis, picker in pickers.items():
        if picker.dtype is dtypes.bool_:
            indices.update(enumerate(coordinates(picker if picker.ndim else picker[None]).unbind(1), axis))
        else:
            indices[axis] = picker
    axes = list(indices)
    if axes[-1] - axes[0] == len(axes) - 1:
        return view, list(indices.values()), axes[0]
    return view.moveaxis(axes, list(range(len(axes)))), list(indices.values()), 0


def get_item(x: Tensor, index: Any) -> Tensor:
    cut, shape, pickers = _select(x._cell.value.type, index)
    view = _viewed(x, cut, shape)
    if not pickers:
        return view
    view, indices, axis = _gathering(view, pickers)
    return call(indexing.index_get, view, *indices, axis=axis)


def _without_leading_ones(value: Operand, rank: float) -> Operand:
    """Unknown sizes go too, where the value would otherwise exceed the `rank` of its place."""
    if isinstance(value, Scalar):
        return value
    shape = value._shape
    while shape:
        is_one = sizes.maybe_equal if len(shape) > rank else sizes.surely_equal
        if not is_one(shape[0], 1):
            break
        shape = shape[1:]
    return reshaped(value, *shape)


def _operand(x: Tensor, value: Any, rank: float) -> Operand:
    source = to_tensor(value, x.dtype) if isinstance(value, (list, tuple)) else value
    return _without_leading_ones(operand_in("__setitem__", source, x.dtype), rank)


def _set_region(x: Tensor, cut: _Cut, shape: Ints, value: Any) -> None:
    """It reads no view, which only a tensor that has a history or is a view itself would need."""
    new, region = _operand(x, value, len(shape)), cut.attrs["shape"]
    part = expanded(new, region) if isinstance(new, Scalar) else reshaped(expanded(new, shape), *region)
    if state.several_devices:
        part = placement.moved(part, placement.device_of(x))
    views.write(x, cut.put_back(x, part), "__setitem__")


def set_item(x: Tensor, index: Any, value: Any) -> None:
    cut, shape, pickers = _select(x._cell.value.type, index)
    if cut and not (pickers or x._tracked or x._view or state.thread.dispatch.trace):
        return _set_region(x, cut, cut.attrs["shape"] if shape is None else shape, value)
    view = _viewed(x, cut, shape)
    new = _operand(x, value, math.inf if pickers else view.ndim)
    first, mask = next(iter(pickers.items()), (0, None))
    if mask is None:
        result = expanded(new, view._shape)
    elif len(pickers) == 1 and mask.dtype is dtypes.bool_ and (isinstance(new, Scalar) or new.ndim == 0):
        # No count of the true elements is needed, so nothing has to run yet.
        spread = reshaped(mask, *mask._shape, *[1] * (view.ndim - first - mask.ndim))
        result = call(elementwise.where, spread, new, view)
    else:
        view, indices, axis = _gathering(view, pickers)
        result = call(indexing.index_put, view, new, *indices, axis=axis, accumulate=False)
    views.write(view, result, "__setitem__")
