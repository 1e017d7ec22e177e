"""Which ranks have ended, and whether a wait for them can still succeed.

A rank counts what it begins on each channel: a group's collectives, or its messages to or from one peer. At
its end it tells the others those counts, and stays to finish what it began. So a wait is in vain exactly
when a rank that it needs has ended with a lower count, and nothing has to be guessed from a clock.
A rank that has waited long tells its counts too, so ranks that wait for each other find that out.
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


class _Standstill(NamedTuple):
    turn: Turn
    begun: Counter[Hashable]

    def holds_up(self, turn: Turn) -> bool:
        return self.begun[turn.channel] < turn.number


class Roster:
    def __init__(self, line: MPI.Comm) -> None:
        """Nothing else may be sent on the `line`."""
        self._line, self._lock = line, threading.RLock()  # a signal's handler may communicate
        self._begun: Counter[Hashable] = Counter()
        self._ended: dict[int, _Farewell] = {}
        self._standstills: dict[int, _Standstill] = {}  # this rank's too, once it has told of it
        self._announcements: list[MPI.Request] = []
        self._has_ended = False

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
            self._note(*message.recv())

    def _note(self, rank: int, news: _Farewell | _Standstill | None) -> None:
        if isinstance(news, _Standstill):
            self._standstills[rank] = news
        elif news is None:
            self._standstills.pop(rank, None)
        else:
            self._ended[rank] = news

    def _announce(self, news: _Farewell | _Standstill | None) -> None:
        me, unsent = self._line.rank, [x for x in self._announcements if not x.Test()]
        others = (rank for rank in range(self._line.size) if rank != me)
        self._announcements = unsent + [self._line.isend((me, news), rank) for rank in others]

    def announce_standstill(self, turn: Turn | None) -> None:
        """With None, that it is over."""
        with self._lock:
            self._note(self._line.rank, news := turn and _Standstill(turn, self._begun))
            self._announce(news)

    def require_no_deadlock(self, turn: Turn) -> None:
        """For the main thread, which can begin nothing while it waits for that turn."""
        with self._lock:
            me, still = self._line.rank, self._standstills
            if me not in still or still[me].turn != turn:
                self.announce_standstill(turn)
            self._listen()
            stuck = [me]  # and the ranks that cannot go on before this one does
            for rank in stuck:
                needing = (
                    other
                    for other, (own, _) in still.items()
                    if rank in own.peers and still[rank].holds_up(own)
                )
                stuck += [other for other in needing if other not in stuck]
            for rank in stuck[1:]:
                if rank in turn.peers and still[rank].holds_up(turn):
                    theirs, self._standstills = still[rank].turn, {}
                    raise RuntimeError(
                        f"the ranks wait for each other: rank {me} needs {list(turn.peers)} {turn.purpose},"
                        f" but rank {rank} needs {list(theirs.peers)} {theirs.purpose}"
                    )

    def announce_end(self, status: int) -> None:
        with self._lock:
            if not self._has_ended:
                self._has_ended = True
                self._announce(_Farewell(status, self._begun))

    def all_have_ended(self) -> bool:
        """And have been told that this rank has."""
        with self._lock:
            self._listen()
            told = self._has_ended and all(x.Test() for x in self._announcements)
            return told and len(self._ended) == self._line.size - 1

    def first_failure(self) -> int:
        """The status of the first other rank that was heard to fail, or 0."""
        with self._lock:
            return next((status for status, _ in self._ended.values() if status), 0)
