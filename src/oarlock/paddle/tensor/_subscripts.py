"""`x[...]` and `x[...] = value`. Integers and slices give views; tensors and lists then pick from those.

A 0-d integer tensor counts as an integer. Unlike in NumPy, integers never decide where the picked axes go.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.graph import Dim, Size, dtypes, sizes
from oarlock.ops import elementwise, indexing, movement, reduction
from oarlock.paddle._core.arguments import Ints, integer
from oarlock.paddle._core.call import Scalar, call, converted, expanded, reshaped
from oarlock.paddle._core.promotion import Operand, operand_in
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import positions, to_tensor
from oarlock.runtime.tensor import host_constants, state, views
from oarlock.runtime.tensor.base import TensorBase
from oarlock.runtime.tensor.dispatch import value_of

_NEVER_REACHED = 2**31 - 1  # model files write "to the end" as a bound this large


def relabelled(x: Tensor, shape: Ints) -> Tensor:
    """A view with the same elements in another shape."""
    return views.view(x, views.Step(movement.reshape, (), {"shape": shape}))  # type: ignore[return-value]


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


def _region(x: Tensor, shape: Ints, cuts: list[tuple[int, Any, int]]) -> Tensor:
    axes, starts, steps = zip(*cuts)
    operands: Any = [n if isinstance(n, Tensor) else Scalar(n, dtypes.int64) for n in starts]
    step = _Cut(movement.strided_slice, operands, {"axes": axes, "shape": shape, "steps": steps})
    if trace := state.current_trace():
        step.assumptions = trace.sizes.assumptions.copy()
    return views.view(x, step)  # type: ignore[return-value]


def narrowed(x: Tensor, axis: int, start: int, count: int, step: int = 1) -> Tensor:
    """A view of `count` slices along one axis."""
    return _region(x, (*x._shape[:axis], count, *x._shape[axis + 1 :]), [(axis, start, step)])


def coordinates(mask: Tensor) -> Tensor:
    """A row for each nonzero element. Counting them runs the pending work."""
    mask = converted(mask, dtypes.bool_)
    return call(reduction.nonzero, mask, shape=(int(mask.sum()), mask.ndim))


def _span(item: slice, size: Any) -> Ints:
    """A slice's start, count and step."""
    start, stop, step = (
        None if n is None else integer("slice", "a bound", n) for n in (item.start, item.stop, item.step)
    )
    if step == 0:
        raise ValueError("slice: the step is 0")
    if Dim not in (size.__class__, start.__class__, stop.__class__):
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


def _items(x: Tensor, index: Any) -> list[Any]:
    """The index as None, integers, slices and tensors, with the ellipsis written out."""
    items: list[Any] = []
    gap, used = None, 0
    for item in index if isinstance(index, tuple) else (index,):
        if item is Ellipsis:
            if gap is not None:
                raise IndexError("an index may hold only one ellipsis")
            gap = len(items)
            continue
        if item is not None and item.__class__ not in (int, slice, Dim):
            item = _picker(item)
        used += item.ndim if isinstance(item, Tensor) and item.dtype is dtypes.bool_ else item is not None
        items.append(item)
    if used > x.ndim:
        raise IndexError(f"{used} indices are too many for {x._type}")
    gap = len(items) if gap is None else gap
    items[gap:gap] = [slice(None)] * (x.ndim - used)
    return items


def _picker(item: Any) -> Any:
    if isinstance(item, np.integer) or (isinstance(item, int) and not isinstance(item, bool)):
        return int(item)
    if not isinstance(item, Tensor | list | tuple | range | np.ndarray | np.bool_ | bool):
        raise IndexError(f"a {type(item).__name__} cannot index a tensor")
    tensor = item if isinstance(item, Tensor) else to_tensor(item)
    if tensor.dtype.differentiable:
        if tensor._type.size != 0:
            raise IndexError(f"indices must be integers or bools, not {tensor._type}")
        return converted(tensor, dtypes.int64)
    if tensor.ndim == 0 and isinstance(value := value_of(tensor), host_constants.HostConstant):
        return value.elements.item()
    return tensor


def _position(x: Tensor, axis: int, index: Size) -> Size:
    """An integer subscript, checked and counted from the start."""
    size: Size = x._shape[axis]
    if isinstance(index, int) and isinstance(size, int) and -size <= index < size:
        return index + size if index < 0 else index
    problem = f"index {sizes.source(index)} is out of range for axis {axis} of {x._type}"
    if not all(
        sizes.maybe_at_most(a, b, problem, IndexError) for a, b in ((-size, index), (index, size - 1))
    ):
        raise IndexError(problem)
    return index + sizes.negative(index) * size


class _Selection(NamedTuple):
    view: Tensor
    pickers: dict[int, Tensor]  # by the first axis of the view that each one indexes


def _select(x: Tensor, index: Any) -> _Selection:
    sizes_left = iter(enumerate(x._shape))
    region, pickers = [], {}
    cuts: list[tuple[int, Any, int]] = []
    shape: list[int] = []
    for item in _items(x, index):
        if item is None:
            shape.append(1)
        elif isinstance(item, Tensor) and item.ndim == 0 and item.dtype is not dtypes.bool_:
            axis, size = next(sizes_left)
            start = call(indexing.index_get, positions(size), item, axis=0)  # checked, and not negative
            cuts.append((axis, start, 1))
            region.append(1)
        elif isinstance(item, Tensor):
            pickers[len(shape)] = item
            covered = [next(sizes_left)[1] for _ in range(item.ndim if item.dtype is dtypes.bool_ else 1)]
            if item.dtype is dtypes.bool_ and not sizes.shapes_agree(covered, item._shape):
                raise IndexError(f"a mask of shape {list(item._shape)} does not fit axes of sizes {covered}")
            region += covered
            shape += covered or [1]
        elif item.__class__ is slice:
            axis, count = next(sizes_left)
            if not (item.start is None and item.stop is None and item.step is None):
                start, count, step = _span(item, count)
                cuts.append((axis, start, step))
            region.append(count)
            shape.append(count)
        else:
            axis, _ = next(sizes_left)
            cuts.append((axis, _position(x, axis, item), 1))
            region.append(1)
    view = _region(x, tuple(region), cuts) if cuts else x
    if len(shape) != len(region) or list(map(id, shape)) != list(map(id, region)) or not (cuts or pickers):
        view = relabelled(view, tuple(shape))
    return _Selection(view, pickers)


def _gathering(selection: _Selection) -> tuple[Tensor, list[Tensor], int]:
    """A view whose picked axes are neighbours, an index for each, and the first of those axes."""
    indices: dict[int, Tensor] = {}
    for axis, picker in selection.pickers.items():
        if picker.dtype is dtypes.bool_:
            indices.update(enumerate(coordinates(picker if picker.ndim else picker[None]).unbind(1), axis))
        else:
            indices[axis] = picker
    axes = list(indices)
    if axes[-1] - axes[0] == len(axes) - 1:
        return selection.view, list(indices.values()), axes[0]
    return selection.view.moveaxis(axes, list(range(len(axes)))), list(indices.values()), 0


def get_item(x: Tensor, index: Any) -> Tensor:
    selection = _select(x, index)
    if not selection.pickers:
        return selection.view
    view, indices, axis = _gathering(selection)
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


def set_item(x: Tensor, index: Any, value: Any) -> None:
    selection = _select(x, index)
    source = to_tensor(value, x.dtype) if isinstance(value, list | tuple) else value
    view, pickers = selection
    new = _without_leading_ones(
        operand_in("__setitem__", source, x.dtype), math.inf if pickers else view.ndim
    )
    first, mask = next(iter(pickers.items()), (0, None))
    if mask is None:
        result = expanded(new, view._shape)
    elif len(pickers) == 1 and mask.dtype is dtypes.bool_ and (isinstance(new, Scalar) or new.ndim == 0):
        # No count of the true elements is needed, so nothing has to run yet.
        spread = reshaped(mask, *mask._shape, *[1] * (view.ndim - first - mask.ndim))
        result = call(elementwise.where, spread, new, view)
    else:
        view, indices, axis = _gathering(selection)
        result = call(indexing.index_put, view, new, *indices, axis=axis, accumulate=False)
    views.write(view, result, "__setitem__")
