"""Sequences whose length, or a position in which, may be known only when the graph runs."""

from __future__ import annotations

import collections
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from oarlock.graph import Dim, sizes
from oarlock.graph.location import user_line
from oarlock.paddle._core.arguments import integer
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.jit._rewrite import heap, regions
from oarlock.paddle.jit._rewrite.numbers import alone, is_unknown, kind_of, number, widest
from oarlock.paddle.jit._rewrite.operators import (
    ARITHMETIC,
    both,
    compare,
    current,
    is_unsettled_key,
    looked_up,
    truth,
    with_fixed_keys,
)
from oarlock.paddle.jit._rewrite.regions import Block, Truth, branch, export, not_
from oarlock.paddle.jit._rewrite.unusable import Unusable, followed, like
from oarlock.paddle.tensor._pieces import stack
from oarlock.runtime.capture.lists import TensorList
from oarlock.runtime.tensor.tracing import UntraceableError

Body = Callable[[Any], object]
_MOST_UNROLLED = 4096


class Counted:
    """A sequence, as its length and a function from positions to items. An endless one's length is None.

    Where the length is unknown, it may still be known to be at `most` so much.
    """

    def __init__(self, length: Any, at: Callable[[Any], Any], most: int | None = None) -> None:
        self.length, self.at = length, at
        self.most = length if isinstance(length, int) else most

    def __len__(self) -> int:
        raise UntraceableError(
            f"{user_line()}: Python needs the length of a sequence, which is unknown until run time"
        )

    def __iter__(self) -> Iterator[Any]:
        return map(self.at, range(len(self)))


class _Elements(Counted):
    """A traced tensor's `numpy()`. Programs index it or loop over it; NumPy's functions cannot have it."""

    def __init__(self, x: Tensor) -> None:
        super().__init__(x._shape[0], lambda position: elements(x[position]))
        self._tensor, self.shape, self.ndim = x, tuple(x._shape), x.ndim

    def __array__(self, *_: Any, **__: Any) -> Any:
        return self._tensor.numpy()  # which refuses it

    def item(self) -> Any:
        return number(self._tensor)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__array__() if hasattr(np.ndarray, name) else object(), name)


for _name in (
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
    "bool",
    *ARITHMETIC.values(),
    *(f"r{x}" for x in ARITHMETIC.values()),
):
    setattr(_Elements, f"__{_name}__", _Elements.__array__)


def elements(x: Tensor) -> Any:
    """With one element, the tensor itself does all that the array would."""
    return x if sizes.surely_equal(x._type.size, 1) else _Elements(x)


def require(holds: Truth, problem: str) -> None:
    regions.check(holds, f"{user_line()}: {problem}")


def extreme(comparison: str, a: Any, b: Any) -> Any:
    """`min(a, b)` for "Lt" and `max(a, b)` for "Gt", of sizes, numbers or tensors with one element."""
    if isinstance(a, int | Dim) and isinstance(b, int | Dim):
        return sizes.minimum(a, b) if comparison == "Lt" else sizes.maximum(a, b)
    return regions.select(number(compare(b, comparison, a)), b, a)


def counted_range(start: Any, stop: Any, step: Any) -> Counted:
    length = stop - start if isinstance(step, int) and step == 1 else -((start - stop) // step)
    return Counted(extreme("Gt", length, 0), lambda position: start + position * step)


def has_unknown_length(items: Any) -> bool:
    if isinstance(items, Tensor):
        return items.ndim > 0 and isinstance(items._shape[0], Dim)
    return isinstance(items, Counted) or (isinstance(items, TensorList) and not items.is_plain)


def counted(items: Any) -> Counted:
    if isinstance(items, Counted):
        return items
    if isinstance(items, range):
        return counted_range(items.start, items.stop, items.step)
    if isinstance(items, Tensor | TensorList):
        length = items._shape[0] if isinstance(items, Tensor) else items.length()
        return Counted(length, lambda position: item(items, position))
    iterator = iter(items)
    for thing in heap.Snapshot(iterator).things.values():
        if not isinstance(thing, Unusable) and isinstance(thing, Iterator):
            export.aliases.forbid(thing, "this is an iterator that a loop advances as far as the data says")
    if isinstance(iterator, itertools.count):
        first, second = itertools.islice(iterator, 2)
        return Counted(None, lambda position: first + position * (second - first))
    listed = list(itertools.islice(iterator, _MOST_UNROLLED + 1))
    if len(listed) > _MOST_UNROLLED:
        raise UntraceableError(f"{user_line()}: only the data ends this loop; write it over a `range`")
    return Counted(len(listed), lambda position: item(listed, position))


def item(container: Any, key: Any) -> Any:
    """`container[key]`."""
    if isinstance(container, TensorList):
        if isinstance(key, slice):
            return like(type(container), _slice(container, key))
        export.aliases.add_part(container, found := container[key])
        return found
    if isinstance(container, list | tuple) and container and is_unknown(key):
        if all(map(kind_of, container)):
            kind = widest(*(kind_of(x) or "" for x in container))
            return number(stack([number(x, kind) for x in container])[key])
        if all(isinstance(x, Tensor) for x in container):
            export.aliases.add_copy(found := TensorList(container)[key], container)
            return found
    if isinstance(container, _Elements):
        return elements(container._tensor[key])
    if isinstance(container, range | Counted) and (is_unknown(key) or has_unknown_length(container)):
        container = counted(container)
        place = key + container.length * compare(key, "Lt", 0)
        require(compare(0, "LtE", place, "Lt", lambda: container.length), "an index is out of range")
        return container.at(place)
    if isinstance(container, dict) and is_unsettled_key(container, key):
        found = looked_up(container, key, functools.partial(_missing, container, key))
        if isinstance(container, collections.defaultdict):
            container[key] = found
        return current(found)
    return current(container[key])


def _missing(mapping: Any, key: Any) -> Any:
    if isinstance(mapping, collections.defaultdict) and mapping.default_factory:
        return mapping.default_factory()  # its `__missing__` may find the entry that other paths made
    if hasattr(mapping, "__missing__"):
        return mapping.__missing__(key)
    raise regions.exception(lambda: KeyError("a dict does not have the key"))


class Items:
    """The target of `container[key] = value`."""

    def __init__(self, container: Any) -> None:
        self._container = container

    def __setitem__(self, key: Any, value: Any) -> None:
        items = self._container
        if type(items) is not list or not is_unknown(key):
            items[key] = value
            return
        place = item(range(len(items)), key)
        for position in range(len(items)):
            branch(
                truth(compare(place, "Eq", position)),
                functools.partial(items.__setitem__, position, value),
                lambda: None,
            )


def unpacked(items: Any, pattern: tuple[Any, ...] | None) -> Any:
    """For `a, (b, c) = items`, which says how long the sequences are."""
    if pattern and has_unknown_length(items):
        items = counted(items)
        require(compare(items.length, "Eq", len(pattern)), f"there are not {len(pattern)} values to unpack")
        items = [items.at(position) for position in range(len(pattern))]
    is_nested = pattern and any(pattern) and type(items) in (list, tuple) and len(items) == len(pattern)
    return list(map(unpacked, map(followed, items), pattern or ())) if is_nested else items


def _slice(items: TensorList, key: slice) -> TensorList:
    if items.is_plain and not any(map(is_unknown, (key.start, key.stop, key.step))):
        return items[key]  # type: ignore[no-any-return]
    length, step = counted(items).length, 1 if key.step is None else operator.index(key.step)
    least, greatest = (0, length) if step > 0 else (-1, length - 1)

    def clamped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        bound = integer("slice", "a bound", bound)
        return sizes.minimum(sizes.maximum(bound + sizes.negative(bound) * length, least), greatest)

    ends = (least, greatest) if step > 0 else (greatest, least)
    positions = counted_range(clamped(key.start, ends[0]), clamped(key.stop, ends[1]), step)
    return comprehension(positions, lambda chosen: [items[position] for position in chosen])  # type: ignore[no-any-return]


def extend(target: Any, items: Iterable[Any]) -> None:
    for_(
        items.copy() if items is target else items, lambda x: append(followed(target), x), lambda: False, None
    )


def joined(*parts: Any) -> TensorList:
    made = TensorList()
    for part in parts:
        extend(made, part)
    return made


def append(target: TensorList | list[Any], x: Any) -> None:
    if isinstance(target, list):
        return target.append(x)
    target.append(alone(x))
    if isinstance(x, Tensor):
        export.aliases.add_part(target, x)


def _insert(target: TensorList, position: Any, x: Any) -> None:
    target.assign(joined(item(target, slice(position)), [x], item(target, slice(position, None))))


# The rest of a list's methods that change it, in terms of those that a graph has.
for _name, _method in {
    "insert": _insert,
    "clear": lambda target: target.assign(TensorList()),
    "reverse": lambda target: target.assign(item(target, slice(None, None, -1))),
}.items():
    setattr(TensorList, _name, _method)


def comprehension(items: Any, of: Callable[[Any], Any]) -> Any:
    """`of` is a list comprehension or a generator expression, as a function of its first iterable."""
    if not has_unknown_length(items):
        return of(with_fixed_keys(items))
    made = TensorList()
    for_(items, lambda x: extend(made, of([x])), lambda: False, None)
    return made


def filtered(items: Any, of: Callable[[Any, list[Any]], object]) -> Any:
    """`of` is a list comprehension whose condition and element have become a call of `keep_if`."""
    kept: list[Any] = []
    if has_unknown_length(items):
        for_(items, lambda x: of([x], kept), lambda: False, None)
    else:
        of(with_fixed_keys(items), kept)
    return followed(kept)


def keep_if(condition: Truth, kept: list[Any], element: Block) -> None:
    branch(condition, lambda: append(followed(kept), element()), lambda: None)


def for_(items: Any, body: Body, stop: Callable[[], Truth], dead: Block | None) -> None:
    """Python runs the iterations until their number comes to depend on the data."""
    if has_unknown_length(items):
        return _rest(counted(items), 0, body, stop, dead)
    iterator = iter(with_fixed_keys(items))
    for done, x in enumerate(iterator, 1):
        body(x)
        if stop() is True:
            return None
        if stop() is False:
            continue
        if isinstance(items, range | Tensor):
            return _rest(counted(items), done, body, stop, dead)
        rest = counted(iterator)
        return (_rest if rest.length is None else _unrolled)(rest, 0, body, stop, dead)
    return None


def _rest(items: Counted, position: Any, body: Body, stop: Callable[[], Truth], dead: Block | None) -> None:
    at, length = items.at, items.length

    def going() -> Truth:
        inside = length is None or compare(position, "Lt", length)
        return inside is not False and not_(stop()) & inside  # type: ignore[return-value]

    def turn() -> Truth:
        nonlocal position
        body(at(position))
        position += 1
        return going()

    try:
        return regions.loop(going(), turn, dead)
    except Exception:
        # The body may need Python's integers, as for a layer in a list. A real mistake will show again.
        if items.most is None or items.most > _MOST_UNROLLED:
            raise
    export.failure = None
    _unrolled(items, position, body, stop, dead)


def _unrolled(items: Counted, first: int, body: Body, stop: Callable[[], Truth], dead: Block | None) -> None:
    """A branch for each iteration that may run."""
    at, length = items.at, items.length
    positions = range(first, items.most or 0)

    def if_it_runs(position: int, block: Block) -> None:
        branch(both(compare(position, "Lt", length), lambda: not_(stop())), block, lambda: None, dead)

    def iterations() -> None:
        body(at(first))
        for position in positions[1:]:
            if_it_runs(position, functools.partial(lambda n: body(at(n)), position))

    if positions:  # the later ones lie inside the first one's branch, and can rely on what that sets up
        if_it_runs(first, iterations)
