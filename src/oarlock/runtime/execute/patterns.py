"""Which of a call's or a graph's sizes vary. A size becomes a symbol once it has been seen to change."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from oarlock.graph import Size, SizeScope

Sizes = tuple[int, ...]


class SizePattern:
    """`symbols` has, for each of the `sizes`, the number of the symbol that stands for it, if one does."""

    def __init__(self, sizes: Sizes, symbols: Sequence[int | None] | None = None) -> None:
        self.sizes = sizes
        self.symbols = (None,) * len(sizes) if symbols is None else symbols
        firsts: dict[int, int] = {}
        # Each size must equal the first that has its symbol, or else itself as it was.
        twins = [
            len(sizes) + n if symbol is None else firsts.setdefault(symbol, n)
            for n, symbol in enumerate(self.symbols)
        ]
        self._firsts = list(firsts.values())
        self._expected = operator.itemgetter(*twins) if len(twins) > 1 and firsts else None

    def values(self, sizes: Sizes) -> list[int] | None:
        """The symbols' values, or None if the sizes do not follow the pattern."""
        if self._expected is None:
            return [*sizes] if self._firsts else [] if sizes == self.sizes else None
        return [sizes[n] for n in self._firsts] if self._expected(sizes + self.sizes) == sizes else None

    def widened(self, sizes: Sizes) -> SizePattern:
        """Sizes that have always changed together share a symbol. Once parted, they never do again."""
        numbers: dict[tuple[int | None, int, int], int] = {}
        symbols = [
            None if symbol is None and old == new else numbers.setdefault((symbol, old, new), len(numbers))
            for symbol, old, new in zip(self.symbols, self.sizes, sizes)
        ]
        return SizePattern(sizes, symbols)

    def general(self, scope: SizeScope) -> list[Size]:
        """The sizes, with new symbols of the scope in the place of those that vary."""
        dims = [scope.symbol(self.sizes[n]) for n in self._firsts]
        return [size if symbol is None else dims[symbol] for symbol, size in zip(self.symbols, self.sizes)]
