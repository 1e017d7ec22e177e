"""Refuses what would go wrong because a graph hands out copies.

After `y = x if c else z`, a write to `y` should reach `x` on one path. In a graph it does not. That is
harmless unless `x` is read again, so that is what is refused.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from oarlock.graph.location import user_line
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.jit._rewrite import heap
from oarlock.runtime.capture.lists import TensorList
from oarlock.runtime.tensor import views
from oarlock.runtime.tensor.tracing import UntraceableError


class _Link(NamedTuple):
    """`thing` is out of date once `other` no longer has the `stamp`, and at once if that is None."""

    thing: Any
    other: Any
    stamp: heap.Contents | None
    problem: str


def _identity(thing: Any) -> int:
    return id(views.base_of(thing)._cell if isinstance(thing, Tensor) else thing)


def _stamp(thing: Any) -> heap.Contents:
    if isinstance(thing, TensorList):
        thing = thing._items if thing._value is None else thing._value
    if isinstance(thing, Tensor):
        return {heap.CELL: views.base_of(thing)._cell.value}
    return heap.contents(thing)


class Aliases:
    """For each tensor or container, the others whose changes it should show on some path."""

    def __init__(self, *sources: Aliases) -> None:
        self._links: dict[int, dict[int, _Link]] = {}
        for source in sources:
            for key, links in source._links.items():
                self._links[key] = links | self._links.get(key, {})

    def add_copy(self, copy: Any, originals: Iterable[Any]) -> None:
        for original in originals:
            known = [link.other for link in self._links.get(_identity(original), {}).values()]
            for other in original, *known:
                self.add_part(copy, other)
                self.add_part(other, copy)

    def add_part(self, whole: Any, part: Any) -> None:
        if _identity(whole) != _identity(part):
            links = self._links.setdefault(_identity(whole), {})
            problem = (
                f"since {user_line()}, this value may share memory with another, which has then been changed"
                " in place. A graph holds the two apart, so change a copy"
            )
            links.setdefault(_identity(part), _Link(whole, part, _stamp(part), problem))

    def forbid(self, thing: Any, problem: str) -> None:
        self._links[id(thing)] = {id(thing): _Link(thing, thing, None, problem)}

    def may_be(self, a: Any, b: Any) -> bool:
        return type(a) is type(b) and _identity(b) in self._links.get(_identity(a), ())

    def check(self, thing: Any) -> None:
        for link in self._links.get(_identity(thing), {}).values() if self._links else ():
            if link.stamp is None or not heap.are_identical(_stamp(link.other), link.stamp):
                raise UntraceableError(f"{user_line()}: {link.problem}")
