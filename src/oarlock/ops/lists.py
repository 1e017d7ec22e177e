"""Lists of tensors, as values of a graph. Like any value, a list never changes: a write gives another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.graph import OPEN, ListType, Size, TensorType, sizes
from oarlock.graph.dtypes import int64
from oarlock.ops.define import replaced, require, require_axes, sizing

LONGEST_GAP = 1 << 20  # places that a write may pass over


class Items(NamedTuple):
    """A list while its graph runs. It shares its `store` with those that it grew from."""

    store: list[Any]  # None is a place that was passed over
    length: int


def is_open(size: Size) -> bool:
    return isinstance(size, int) and size == OPEN


def covering(*types: TensorType) -> ListType:
    """The type of a list that holds such tensors, or the items of such lists.

    It takes no data symbols from a tensor, since those may be defined anew while the list lives.
    """
    first = types[0]
    if other := next((x for x in types if (x.dtype, x.ndim) != (first.dtype, first.ndim)), None):
        raise ValueError(f"the tensors of a list must agree in dtype and rank, unlike {first} and {other}")

    def common(size: Size, *others: Size) -> Size:
        lasting = isinstance(first, ListType) or not sizes.data_symbols([size])
        return size if lasting and all(sizes.alike(size, n) for n in others) else OPEN

    return ListType(first.dtype, tuple(map(common, *(x.shape for x in types))))


def item_at(store: Sequence[Any], length: int, position: int) -> Any:
    if not -length <= position < length or store[position % length] is None:
        raise IndexError(f"the list of {length} tensors has none at {position}")
    return store[position % length]


def put(store: list[Any], position: int, item: Any) -> None:
    if not -len(store) <= position <= len(store) + LONGEST_GAP:
        raise IndexError(f"the list of {len(store)} tensors has no place {position}")
    store += [None] * (position + 1 - len(store))
    store[position] = item


def _require_position(position: TensorType) -> None:
    require(position is TensorType(int64, ()), "a position is one int64")


def _numbered(shape: Sequence[Size]) -> tuple[Size, ...]:
    """Each open size is independent of the others."""
    numbers = iter(range(OPEN, OPEN - len(shape) - 1, -1))
    return tuple(next(numbers) if is_open(size) else size for size in shape)


@sizing(lambda *items, type: Items([*items], len(items)))
def new_list(*items: TensorType, type: ListType) -> TensorType:
    return type


def _write(items: Items, x: Any, position: Any) -> Items:
    store, length = items
    if int(position) < length or len(store) > length:
        store = store[:length]
    put(store, int(position), x)
    return Items(store, len(store))


@sizing(_write)
def list_write(items: TensorType, x: TensorType, position: TensorType) -> TensorType:
    """The list with `x` at that place, which may lie past its end."""
    _require_position(position)
    return covering(items, x)


def _pop(items: Items, *, position: int) -> Items:
    store, length = items
    item_at(store, length, position)
    place = position % length
    return Items(store if place == length - 1 else store[:place] + store[place + 1 : length], length - 1)


@sizing(_pop)
def list_pop(items: TensorType, *, position: int) -> TensorType:
    """The list without that place."""
    return items


@sizing(lambda items: np.array(items.length, np.int64))
def list_length(items: TensorType) -> TensorType:
    return TensorType(int64, ())


@sizing(lambda items, position: item_at(items.store, items.length, int(position)))
def list_read(items: TensorType, position: TensorType) -> TensorType:
    _require_position(position)
    return TensorType(items.dtype, _numbered(items.shape))


def _join(items: Items, *, axis: int, stack: bool) -> Any:
    require(items.length > 0, "an empty list of tensors cannot be joined")
    return (np.stack if stack else np.concatenate)(
        [item_at(items.store, items.length, n) for n in range(items.length)], axis
    )


@sizing(_join)
def list_join(items: TensorType, *, axis: int, stack: bool) -> TensorType:
    """Its tensors, side by side along an axis. With `stack`, that is a new one."""
    require_axes([axis], items.ndim + stack)
    shape = (*items.shape[:axis], OPEN, *items.shape[axis:]) if stack else replaced(items.shape, axis, OPEN)
    return TensorType(items.dtype, _numbered(shape))
