"""A cache that forgets what has not been used for longest."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_MOST_OFFERS = 1 << 14


class BoundedCache(Generic[T]):
    """A hit hashes its key only once, which matters for keys as long as a graph."""

    def __init__(self, capacity: int) -> None:
        """The capacity is a total of the entries' weights."""
        self._capacity, self._weight = capacity, 0
        self._entries: dict[Hashable, list[Any]] = {}
        self._offered: set[int] = set()  # the keys' hashes
        self._clock = itertools.count()

    def get(self, key: Hashable) -> T | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry[0] = next(self._clock)
        found: T = entry[1]
        return found

    def put(self, key: Hashable, value: T, weight: int = 1) -> T:
        if self._weight + weight > self._capacity:
            self._make_room()
        self._entries[key] = [next(self._clock), value, weight]
        self._weight += weight
        return value

    def offer(self, key: Hashable, value: T, weight: int) -> T:
        """Keeps it if the key has come before. Work that never recurs then leaves nothing behind."""
        if (digest := hash(key)) in self._offered:
            return self.put(key, value, weight)
        if len(self._offered) >= _MOST_OFFERS:
            self._offered = set()
        self._offered.add(digest)
        return value

    def _make_room(self) -> None:
        """Keeps the newest entries, up to three quarters of the capacity."""
        kept, weight = self._entries.copy(), 0
        for key, entry in self._newest_first():
            weight += entry[2]
            if 4 * weight > 3 * self._capacity:
                kept.pop(key, None)
        self._entries, self._weight = kept, sum(entry[2] for entry in kept.values())

    def clear(self) -> None:
        self._entries, self._weight, self._offered = {}, 0, set()

    def keys(self) -> list[Any]:
        """The most recently used first."""
        return [key for key, _ in self._newest_first()]

    def _newest_first(self) -> list[tuple[Hashable, list[Any]]]:
        return sorted(self._entries.copy().items(), key=lambda item: -item[1][0])
