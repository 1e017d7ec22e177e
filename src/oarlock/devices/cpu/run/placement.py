"""Where a program's temporaries lie. A placement serves other sizes too, for as long as they fit in it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oarlock.devices.cpu.run.words import as_words

Packing = Callable[[Sequence[int], Sequence[Sequence[int]]], tuple[list[int], int]]

_MOST_HEADROOM = 256 << 10  # for one block; beside work on larger ones, placing them again costs little


class Placement(NamedTuple):
    room: NDArray[np.int64]  # the bytes that each block may take
    offsets: NDArray[np.int64]  # each from the start of its own area
    totals: list[int]  # of each area


class Placer:
    """Each area, such as the arena, is given by the lives of its blocks."""

    def __init__(self, areas: Sequence[Sequence[Sequence[int]]], pack: Packing) -> None:
        self._areas, self._pack = areas, pack
        self._last: Placement | None = None

    def place(self, sizes: NDArray[np.int64], varying: NDArray[np.intp]) -> Placement:
        """Once the sizes have changed, the `varying` blocks get room to grow."""
        room = sizes
        if (last := self._last) is not None:
            if (sizes <= last.room).all() and last.room.sum(dtype=float) <= 2 * sizes.sum(dtype=float):
                return last
            room = sizes.copy()
            room[varying] += np.minimum(sizes[varying] // 2, _MOST_HEADROOM)
        remaining = iter(room.tolist())
        packed = [self._pack([*itertools.islice(remaining, len(lives))], lives) for lives in self._areas]
        offsets = as_words([offset for own, _ in packed for offset in own])
        self._last = placement = Placement(room, offsets, [total for _, total in packed])
        return placement
