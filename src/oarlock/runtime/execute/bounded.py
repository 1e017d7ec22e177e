"""A cache that forgets what has not been used for longest."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class BoundedCache(Generic[T]):
    """A hit hashes its key only once, which matters for keys as long as a graph."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: dict[Hashable, list[Any]] = {}
        self._clock = itertools.count()

    def get(self, key: Hashable) -> T | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry[0] = next(self._clock)
        found: T = entry[1]
        return found

    def put(self, key: Hashable, value: T) -> T:
        if len(self._entries) >= self._capacity:
            self._entries = dict(self._by_age()[self._capacity // 4 :])
        self._entries[key] = [next(self._clock), value]
        return value

    def keys(self) -> list[Any]:
        """The most recently used first."""
        return [key for key, _ in reversed(self._by_age())]

    def _by_age(self) -> list[tuple[Hashable, list[Any]]]:
        return sorted(self._entries.copy().items(), key=lambda item: item[1][0])
