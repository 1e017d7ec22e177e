"""Follows which values share memory, to tell when one may be overwritten."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from oarlock.devices.cpu.direct.table import Memory


class Ownership:
    """A value's *roots* are the values whose memory it may lie in."""

    def __init__(self) -> None:
        self.roots: dict[Hashable, set[Hashable]] = {}
        self._holders: Counter[Hashable] = Counter()  # the live values in each root
        self._writable: set[Hashable] = set()

    def add_input(self, value: Hashable, writable: bool) -> None:
        self._add(value, {value}, writable)

    def add_results(self, results: Sequence[Hashable], memory: Memory, operands: Sequence[Hashable]) -> None:
        for result in results:
            if memory == "new":
                self._add(result, {result}, True)
            elif memory == "reshaped":
                self._add(result, self.roots[operands[0]], operands[0] in self._writable)
            else:
                self._add(result, {results[0]}.union(*(self.roots[x] for x in operands)), False)

    def _add(self, value: Hashable, roots: set[Hashable], writable: bool) -> None:
        self.roots[value] = roots
        for root in roots:
            self._holders[root] += 1
        if writable:
            self._writable.add(value)

    def release(self, value: Hashable) -> None:
        for root in self.roots[value]:
            self._holders[root] -= 1

    def is_alone(self, value: Hashable) -> bool:
        """Whether a write to it is allowed, and would change no other live value."""
        return value in self._writable and all(self._holders[root] == 1 for root in self.roots[value])
