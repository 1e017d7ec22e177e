"""Arrays of which only a few words depend on sizes, so that binding need not go through them in Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

LIMIT = 1 << 62  # beyond any memory; greater numbers are cut to it, so that they fit in a word


def as_words(numbers: Sequence[int]) -> NDArray[np.int64]:
    if numbers and max(numbers) > LIMIT:
        numbers = [min(n, LIMIT) for n in numbers]
    return np.fromiter(numbers, np.int64, len(numbers))


class Template:
    """Each word is a number, or the name of a value. `names` has the position of each value."""

    def __init__(self, words: Sequence[int | str], names: Mapping[str, int]) -> None:
        named = {place: names[word] for place, word in enumerate(words) if isinstance(word, str)}
        self._fixed = as_words([0 if isinstance(word, str) else word for word in words])
        self.varying, self._sources = np.array([*named], np.intp), np.array([*named.values()], np.intp)

    def filled(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        words = self._fixed.copy()
        words[self.varying] = values[self._sources]
        return words
