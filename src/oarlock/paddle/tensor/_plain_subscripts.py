"""Short cuts for subscripts that mean the same to NumPy, which serves them if the tensor is at hand.

Otherwise they become operators, as does one that NumPy refuses: the operators say what is wrong with it.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from oarlock.graph import Array, TensorType, dtypes
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor import _subscripts
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import at_hand, state, strides, views
from oarlock.runtime.tensor.base import TensorBase, wrap

_Key = tuple[Any, ...]  # an index with a tuple for each slice, which can be hashed

_BOUNDS = frozenset([int, type(None)])
_REFUSALS = (IndexError, OverflowError, TypeError, ValueError)


def _key(index: Any) -> _Key | None:
    """For an index of Python's integers, slices of those, None and an ellipsis, and for no other."""
    key: list[Any] = []
    for item in index if index.__class__ is tuple else (index,):
        if item.__class__ is slice:
            item = start, stop, step = item.start, item.stop, item.step
            if (
                start.__class__ not in _BOUNDS
                or stop.__class__ not in _BOUNDS
                or step.__class__ not in _BOUNDS
            ):
                return None
        elif item.__class__ is not int and item is not None and item is not Ellipsis:
            return None
        key.append(item)
    return tuple(key) or None


@functools.lru_cache(maxsize=1024)
def _steps(type: TensorType, key: _Key) -> list[views.Step]:
    return _subscripts.steps_of(type, tuple([slice(*x) if x.__class__ is tuple else x for x in key]))


class _Plain:
    """The link of a view that NumPy has read. Its steps are worked out only if they are needed."""

    __slots__ = ("_key", "_type")

    def __init__(self, type: TensorType, key: _Key) -> None:
        self._type, self._key = type, key

    def read(self, x: TensorBase) -> TensorBase:
        for step in _steps(self._type, self._key):
            x = step.read(x)
        return x

    def put_back(self, x: TensorBase, part: TensorBase) -> TensorBase:
        first, *second = _steps(self._type, self._key)
        return first.put_back(x, second[0].put_back(first.read(x), part) if second else part)

    def of_array(self, array: Array) -> Array:
        for step in _steps(self._type, self._key):
            array = step.of_array(array)
        return array

    def move(self) -> strides.Move:
        return strides.chained, *[step.move() for step in _steps(self._type, self._key)]


def _viewed(x: TensorBase, index: Any, key: _Key) -> TensorBase:
    if whole := at_hand.value_of(x, math.inf):
        try:
            part = whole.read()[index]
        except _REFUSALS:
            part = None
        if part is not None and part.size <= at_hand.LARGEST:
            return views.view(x, _Plain(whole.type, key), wrap(at_hand.copied(part, whole)))
    for step in _steps(x._cell.value.type, key):
        x = views.view(x, step)
    return x


def _masked(x: Tensor, mask: Tensor) -> TensorBase | None:
    shape = mask._shape
    if (
        (whole := at_hand.value_of(x))
        and (chosen := at_hand.value_of(mask))
        and shape == x._shape[: len(shape)]
    ):
        return wrap(at_hand.copied(whole.read()[chosen.read()], whole))
    return None


def get_item(x: Tensor, index: Any) -> TensorBase:
    if not state.thread.dispatch.trace and (key := _key(index)):
        return _viewed(x, index, key)
    found = _masked(x, index) if isinstance(index, Tensor) and index.dtype is dtypes.bool_ else None
    return _subscripts.get_item(x, index) if found is None else found


def _overwritten(whole: Lazy, index: Any, value: Any) -> Lazy | None:
    dtype = whole.type.dtype
    if value.__class__ is float or value.__class__ is int:
        new = at_hand.number(value, dtype)
    elif isinstance(value, Tensor) and (source := at_hand.value_of(value)) and source.type.dtype is dtype:
        new = source.read().reshape(()) if source.type.size == 1 else source.read()
    else:
        return None
    changed = at_hand.copied(whole.read(), whole)
    try:
        changed.read()[index] = new
    except _REFUSALS:
        return None
    return changed


def set_item(x: Tensor, index: Any, value: Any) -> None:
    whole = None if x._view or x._tracked else at_hand.value_of(x)
    if whole and _key(index) and (changed := _overwritten(whole, index, value)):
        x._cell.write(changed)
    else:
        _subscripts.set_item(x, index, value)
