"""Lists of tensors that a recorded branch or loop may change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from oarlock.graph import ListType, Sizing, TensorType, dtypes
from oarlock.graph.location import user_line
from oarlock.ops import elementwise, lists, movement
from oarlock.runtime.tensor import data_sizes, state, views
from oarlock.runtime.tensor.base import TensorBase, wrap
from oarlock.runtime.tensor.dispatch import apply, value_of
from oarlock.runtime.tensor.host_constants import HostConstant
from oarlock.runtime.tensor.tracing import UntraceableError


def _call(op: Sizing, *operands: TensorBase, **attrs: Any) -> Any:
    return data_sizes.apply_sizing(op, operands, attrs)[0]


def _position(given: Any) -> TensorBase:
    if not isinstance(given, TensorBase):
        return wrap(HostConstant(given, dtypes.int64))
    (single,) = apply(movement.reshape, [given], {"shape": ()})
    return apply(elementwise.cast, [single], {"dtype": dtypes.int64})[0]


def _known(position: Any) -> int | None:
    """None if only the graph will know."""
    found = data_sizes.elements_of(position).item() if isinstance(position, TensorBase) else position
    return found if isinstance(found, int) else None


def _covering(*types: TensorType) -> ListType:
    try:
        return lists.covering(*types)
    except ValueError as error:
        raise UntraceableError(f"{user_line()}: in a recorded graph, {error}") from None


class TensorList:
    """It is a Python list for as long as that gives the right result, and then becomes a value of the graph.

    A change to a Python list would happen once, however often a recorded branch or loop runs.
    """

    def __init__(self, items: Iterable[Any] = ()) -> None:
        self._home = state.current_trace()
        self._items = list(items)  # None is a place that was passed over
        self._value: TensorBase | None = None

    @property
    def is_plain(self) -> bool:
        return self._value is None

    @property
    def item_type(self) -> TensorType | None:
        """None while it has never held a tensor."""
        held = [x for x in (self._value, *self._items) if isinstance(x, TensorBase)]
        return value_of(held[0]).type if held else None

    def _is_at_home(self) -> bool:
        trace = state.current_trace()
        return trace is None or trace.parent is None or trace is self._home

    def _recorded(self, *coming: TensorType) -> TensorBase:
        """The graph's value. It is made where the list was, so that a region carries its changes out."""
        if self._value is None:
            trace: Any = state.current_trace()
            while trace is not self._home and trace.parent is not None:
                trace = trace.parent
            if not (self._items or coming) or not all(isinstance(x, TensorBase) for x in self._items):
                raise UntraceableError(f"{user_line()}: a recorded list must be known to hold only tensors")
            type = _covering(*[value_of(x).type for x in self._items] or coming)
            assumptions = trace.sizes.take_assumptions()  # they belong to the region
            with state.isolated(trace):
                self._value = _call(lists.new_list, *self._items, type=type)
            trace.sizes.assumptions += assumptions
        return self._value

    def _become(self, value: TensorBase) -> None:
        views.write(self._recorded(value_of(value).type), value, "a list")

    def __len__(self) -> int:
        return len(self._plain())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._plain())

    def _plain(self) -> list[Any]:
        if self._value is not None:
            raise UntraceableError(
                f"{user_line()}: Python needs a list's length, which is unknown until run time"
            )
        return self._items

    def length(self) -> Any:
        return len(self._items) if self._value is None else data_sizes.count_of(self.length_tensor())

    def length_tensor(self) -> Any:
        return _position(len(self._items)) if self._value is None else _call(lists.list_length, self._value)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return TensorList(self._plain()[position])
        if self._value is None and (place := _known(position)) is not None:
            return lists.item_at(self._items, len(self._items), place)
        return _call(lists.list_read, self._recorded(), _position(position))

    def __setitem__(self, position: Any, x: Any) -> None:
        if self._value is None and self._is_at_home() and (place := _known(position)) is not None:
            return lists.put(self._items, place, x)
        if not isinstance(x, TensorBase):
            raise UntraceableError(f"{user_line()}: a recorded list holds tensors, not a {type(x).__name__}")
        old = self._recorded(value_of(x).type)
        _covering(value_of(old).type, value_of(x).type)
        self._become(_call(lists.list_write, old, x, _position(position)))

    def append(self, x: Any) -> None:
        if self._value is None and not self._is_at_home() and isinstance(x, TensorBase):
            self._recorded(value_of(x).type)
        self[len(self._items) if self._value is None else self.length_tensor()] = x

    def extend(self, items: Iterable[Any]) -> None:
        for x in [*items]:
            self.append(x)

    def pop(self, position: Any = -1) -> Any:
        if (place := _known(position)) is None:
            raise UntraceableError(
                f"{user_line()}: a recorded list can only lose an item at a fixed position"
            )
        item = self[place]
        if self._value is None and self._is_at_home():
            del self._items[place]
        else:
            self._become(_call(lists.list_pop, self._recorded(), position=place))
        return item

    def copy(self) -> TensorList:
        twin = TensorList(self._items)
        twin._value = self._value if self._value is None else views.alias(self._value)
        if twin._value is not None:
            views.unshare(twin._value)
        return twin

    def assign(self, other: TensorList) -> None:
        """Takes on the contents of another list."""
        if other._value is not None:
            self._become(other._value)
        elif self._value is None and (self._is_at_home() or not (self._items or other._items)):
            self._items = [*other._items]
        else:
            types = [value_of(x).type for x in other._items] or [value_of(self._recorded()).type]
            self._become(_call(lists.new_list, *other._items, type=_covering(*types)))

    def joined(self, axis: int, stack: bool) -> Any:
        """The tensors side by side along an axis. With `stack`, that is a new one."""
        value = self._recorded()
        stack = stack or not value_of(value).type.ndim  # scalars count as vectors of one element
        rank = value_of(value).type.ndim + stack
        return _call(lists.list_join, value, axis=axis + rank if axis < 0 else axis, stack=stack)
