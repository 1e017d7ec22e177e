"""Subscripts that mean the same to NumPy, on tensors that are at hand. All others become operators.

So does one that NumPy refuses, and the operators then say what is wrong with it.
"""

from __future__ import annotations

import math
from typing import Any

from oarlock.graph import Array, TensorType, dtypes
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor import _subscripts
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import at_hand, strides, views
from oarlock.runtime.tensor.base import TensorBase, wrap

_BOUNDS = frozenset([int, type(None)])
_REFUSALS = (IndexError, ValueError, OverflowError)


def _is_plain(index: Any) -> bool:
    """Whether it is made of Python's integers, slices of those, None and an ellipsis."""
    for item in index if index.__class__ is tuple else (index,):
        if item.__class__ is slice:
            if not _BOUNDS.issuperset((item.start.__class__, item.stop.__class__, item.step.__class__)):
                return False
        elif item.__class__ is not int and item is not None and item is not Ellipsis:
            return False
    return True


class _Plain:
    """The link of a view that NumPy has read. Its steps are worked out only if they are needed."""

    __slots__ = ("_found", "_index", "_type")

    def __init__(self, type: TensorType, index: Any) -> None:
        self._type, self._index = type, index
        self._found: list[views.Step] | None = None

    def _steps(self) -> list[views.Step]:
        self._found = self._found or _subscripts.steps_of(self._type, self._index)
        return self._found

    def read(self, x: TensorBase) -> TensorBase:
        for step in self._steps():
            x = step.read(x)
        return x

    def put_back(self, x: TensorBase, part: TensorBase) -> TensorBase:
        first, *second = self._steps()
        return first.put_back(x, second[0].put_back(first.read(x), part) if second else part)

    def of_array(self, array: Array) -> Array:
        for step in self._steps():
            array = step.of_array(array)
        return array

    def move(self) -> strides.Move:
        return strides.chained, *[step.move() for step in self._steps()]


def _viewed(x: Tensor, whole: Lazy, index: Any) -> TensorBase | None:
    try:
        part = whole.read()[index]
    except _REFUSALS:
        return None
    if part.size > at_hand.LARGEST:
        return None
    return views.view(x, _Plain(whole.type, index), wrap(at_hand.copied(part, whole)))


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
    found = None
    if isinstance(index, Tensor):
        found = _masked(x, index) if index.dtype is dtypes.bool_ else None
    elif (whole := at_hand.value_of(x, math.inf)) and _is_plain(index):
        found = _viewed(x, whole, index)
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
    if whole and _is_plain(index) and (changed := _overwritten(whole, index, value)):
        x._cell.write(changed)
    else:
        _subscripts.set_item(x, index, value)
