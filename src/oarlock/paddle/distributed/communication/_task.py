"""What a call that communicates returns."""

from __future__ import annotations

from collections.abc import Callable

from oarlock.distributed.flights import Flight
from oarlock.runtime.lazy import outstanding
from oarlock.runtime.tensor import state


class Task:
    """Communication that may still be on its way."""

    def __init__(self, flight: Flight | None = None, store: Callable[[], None] | None = None) -> None:
        self._flight, self._store = flight, store

    def wait(self) -> bool:
        """Returns once the result is in its tensor. In a program, it records the wait."""
        flight, store, self._flight, self._store = self._flight, self._store, None, None
        if flight is not None:
            flight.results()
            if store is not None:
                store()
            if state.current_trace() is None:
                outstanding.run()
        return True

    synchronize = cpu_wait = wait

    def is_completed(self) -> bool:
        """Whether the result is in its tensor."""
        return (self._flight is None or self._flight.has_landed()) and self.wait()
