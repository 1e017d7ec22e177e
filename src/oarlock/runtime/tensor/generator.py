"""The source of keys for the random operators."""

from __future__ import annotations

import contextlib
import hashlib
import secrets
import struct
from collections.abc import Callable, Iterator

from oarlock.graph.dtypes import int32
from oarlock.process import forking
from oarlock.runtime.execute import histories
from oarlock.runtime.lazy.values import Scalar


class Generator:
    """A seed and a count of the keys given out. Each key is a hash of the two."""

    def __init__(self, seed: int | None = None) -> None:
        self._lock = forking.new_lock()
        self.state = (secrets.randbits(63) if seed is None else seed, 0)
        self._previewed = self.state

    def manual_seed(self, seed: int) -> Generator:
        """Starts again from this seed."""
        self.state = self._previewed = (int(seed), 0)
        histories.note_seed()
        return self

    def initial_seed(self) -> int:
        """The seed that it last started from."""
        return self.state[0]

    def get_state(self) -> tuple[int, int]:
        """What `set_state` goes back to."""
        return self.state

    def set_state(self, state: tuple[int, int]) -> None:
        """Goes back to a state from `get_state`."""
        seed, count = state
        self.state = self._previewed = (int(seed), int(count))

    @contextlib.contextmanager
    def borrowed(self, state: tuple[int, int]) -> Iterator[None]:
        """The block's keys start from that state, and the generator then goes on from where it was."""
        own, self.state = self.state, state
        try:
            yield
        finally:
            self.state = own

    @contextlib.contextmanager
    def previewing(self) -> Iterator[Callable[[], int]]:
        """The block gets keys that are yet to come, after those of earlier previews, and uses none up.

        It is given a function that counts them.
        """
        start = max(self.state, self._previewed) if self.state[0] == self._previewed[0] else self.state
        with self.borrowed(start):
            yield lambda: self.state[1] - start[1]
            self._previewed = self.state

    def next_key(self) -> tuple[Scalar, Scalar]:
        with self._lock:
            seed, count = self.state
            self.state = (seed, count + 1)
        low, high = struct.unpack("<ii", hashlib.blake2b(f"{seed} {count}".encode(), digest_size=8).digest())
        return Scalar(low, int32), Scalar(high, int32)


default = Generator()
