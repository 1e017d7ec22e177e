"""The state of the random generator, as a value that the real Paddle can take from a file."""

from __future__ import annotations

import hashlib
import struct
from typing import NamedTuple

# A device, a seed, an offset, and the characters of a 64-bit Mersenne Twister's state.
Saved = tuple[int, int, int, list[int]]

_TWISTER_WORDS = 312


class _Position(NamedTuple):
    seed: int
    drawn: int


class GeneratorState(_Position):
    """A seed, and how many keys have been drawn since."""

    _origin: Saved | None = None  # what Paddle wrote, for Paddle to get back

    def current_seed(self) -> int:
        """The seed."""
        return self.seed

    def _saved(self) -> Saved:
        noise = hashlib.shake_128(f"{self.seed} {self.drawn}".encode()).digest(8 * _TWISTER_WORDS)
        words = *struct.unpack(f"<{_TWISTER_WORDS}Q", noise), _TWISTER_WORDS
        return self._origin or (-1, self.seed, self.drawn, list(" ".join(map(str, words)).encode()))


def state_from(saved: Saved) -> GeneratorState:
    """Paddle's twister cannot be followed here, so each state of it stands for a stretch of our own."""
    device, seed, offset, twister = saved
    if {type(device), type(seed), type(offset), *map(type, twister)} != {int}:
        raise TypeError("a generator's state is made of integers")
    if (state := GeneratorState(seed, offset))._saved() != saved:
        state = GeneratorState(seed, offset + int.from_bytes(hashlib.shake_128(bytes(twister)).digest(7)))
        state._origin = saved
    return state
