"""Which ranks have ended, and whether a wait for them can still succeed.

A rank counts what it begins on each channel: a group's collectives, or its messages to or from one peer. At
its end it tells the others those counts, and stays to finish what it began. So a wait is in vain exactly
when a rank that it needs has ended with a lower count, and nothing has to be guessed from a clock.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mpi4py import MPI


class RankEndedError(RuntimeError):
    pass


class Turn(NamedTuple):
    """One operation, which both ends of its channel count alike."""

    channel: Hashable
    number: int
    peers: Sequence[int]
    purpose: str  # what the peers are waited for, as in "to send"


class _Farewell(NamedTuple):
    status: int
    begun: Counter[Hashable]


class Roster:
    def __init__(self, line: MPI.Comm) -> None:
        """Nothing else may be sent on the `line`."""
        self._line, self._lock = line, threading.RLock()  # a signal's handler may communicate
        self._begun: Counter[Hashable] = Counter()
        self._ended: dict[int, _Farewell] = {}
        self._announcements: list[MPI.Request] | None = None

    def begin(self, channel: Hashable, peers: Sequence[int], purpose: str) -> Turn:
        """Counts an operation that is about to start, unless it is already known to be in vain."""
        with self._lock:
            turn = Turn(channel, self._begun[channel] + 1, peers, purpose)
            self._require_peers(turn)
            self._begun[channel] = turn.number
        return turn

    def require_peers(self, turn: Turn) -> None:
        with self._lock:
            self._listen()
            self._require_peers(turn)

    def _require_peers(self, turn: Turn) -> None:
        for rank, (status, begun) in self._ended.items():
            if begun[turn.channel] < turn.number and rank in turn.peers:
                how = f"has failed with status {status}" if status else "has ended"
                raise RankEndedError(f"rank {rank} {how}, but rank {self._line.rank} needs it {turn.purpose}")

    def _listen(self) -> None:
        while message := self._line.improbe():
            rank, farewell = message.recv()
            self._ended[rank] = farewell

    def announce_end(self, status: int) -> None:
        with self._lock:
            if self._announcements is None:
                me, farewell = self._line.rank, _Farewell(status, self._begun)
                others = (rank for rank in range(self._line.size) if rank != me)
                self._announcements = [self._line.isend((me, farewell), rank) for rank in others]

    def all_have_ended(self) -> bool:
        """And have been told that this rank has."""
        with self._lock:
            self._listen()
            told = self._announcements is not None and all(x.Test() for x in self._announcements)
            return told and len(self._ended) == self._line.size - 1

    def first_failure(self) -> int:
        """The status of the first other rank that was heard to fail, or 0."""
        with self._lock:
            return next((status for status, _ in self._ended.values() if status), 0)
