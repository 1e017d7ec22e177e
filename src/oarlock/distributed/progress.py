"""Keeps communication moving. MPI moves data only while it is polled, and its own waits spin for ever.

Whoever waits for one operation advances them all. While nobody waits, a thread does.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Generator
from typing import Any, Generic, TypeVar

from oarlock.distributed import job
from oarlock.distributed.roster import Turn
from oarlock.process import interrupts

T = TypeVar("T")
Steps = Generator[None, None, T]  # it yields whenever it cannot go on

_NAP = 0.0002
_DEAF_SECONDS = 2.0  # of a wait, before the signals that a run holds back get through
_SUSPICIOUS_SECONDS = 10.0  # before the ranks compare what they are waiting for

_give_way = getattr(os, "sched_yield", lambda: time.sleep(0))
_running: dict[Operation[Any], None] = {}
_waiting: set[Operation[Any]] = set()
_abandoned: list[Any] = []  # MPI goes on using the memory of a request that was given up
_poller: threading.Thread | None = None


def finishing(request: Any, status: Any = None) -> Steps[None]:
    try:
        while not request.Test(status):
            yield
    finally:
        if request:
            _abandoned.append(request)


class Operation(Generic[T]):
    """It begins as it is made. About `nbytes` travel."""

    def __init__(self, steps: Steps[T], turn: Turn, nbytes: int = 0) -> None:
        self._steps, self._turn = steps, turn
        self._error: Exception | None = None
        self._expected = 0.002 + nbytes / 5e7  # seconds in which it should long have arrived
        self.is_over = False
        with job.polling:
            _running[self] = None
            self._advance(listens=False)

    def _advance(self, listens: bool) -> None:
        try:
            next(self._steps)
            if listens:
                job.roster().require_peers(self._turn)
        except StopIteration as end:
            self._result: T = end.value
            self._end(None)
        except Exception as error:
            self._end(error)
        except BaseException:
            self._end(RuntimeError(f"rank {job.rank()} was interrupted {self._turn.purpose}"))
            raise

    def _end(self, error: Exception | None) -> None:
        self._steps.close()
        self._error, self.is_over = error, True
        _running.pop(self, None)

    def go_on_alone(self) -> None:
        """Nobody will wait for it just now."""
        global _poller
        with job.polling:
            if not self.is_over and _poller is None:
                _poller = threading.Thread(target=_poll, name="oarlock-communication", daemon=True)
                _poller.start()

    def is_done(self) -> bool:
        _advance_all(listens=True)
        return self.is_over

    def wait(self) -> T:
        if not self.is_over:
            _waiting.add(self)
            try:
                self._wait()
            finally:
                _waiting.discard(self)
                self.go_on_alone()
        if self._error is not None:
            raise self._error
        return self._result

    def _wait(self) -> None:
        started, suspects = time.monotonic(), False
        while True:
            waited = time.monotonic() - started
            _advance_all(listens=waited > self._expected)
            if self.is_over:
                break
            _give_way() if waited < self._expected else time.sleep(_NAP)
            if waited > _DEAF_SECONDS:
                interrupts.let_through()
            if waited > _SUSPICIOUS_SECONDS and threading.current_thread() is threading.main_thread():
                suspects = True
                job.roster().require_no_deadlock(self._turn)
        if suspects:
            job.roster().announce_standstill(None)


def _advance_all(listens: bool) -> None:
    with job.polling:
        for operation in [*_running]:
            if not operation.is_over and not operation._steps.gi_running:  # type: ignore[attr-defined]
                operation._advance(listens)


def _poll() -> None:
    global _poller
    while True:
        time.sleep(10 * _NAP if _waiting else _NAP)
        with job.polling:
            if not _running or job.mpi().Is_finalized():
                _poller = None
                return
            if not _waiting:
                _advance_all(listens=True)
