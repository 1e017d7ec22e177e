"""Named stopwatches."""

from __future__ import annotations

import time

from oarlock.paddle._core.missing import attribute_reader
from oarlock.runtime.tensor import state

__all__ = ["Timers", "get_timers", "is_timer_initialized", "set_timers"]


class _Timer:
    """Adds up the seconds from each `start` to its `stop`, with the work that was asked for in between."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.reset()

    def reset(self) -> None:
        self._seconds = 0.0
        self._since: float | None = None

    def start(self) -> None:
        if self._since is not None:
            raise AssertionError(f"the timer {self.name} is already running")
        self._since = _now()

    def stop(self) -> None:
        if self._since is None:
            raise AssertionError(f"the timer {self.name} is not running")
        self._seconds, self._since = self._seconds + _now() - self._since, None

    def elapsed(self, reset: bool = True) -> float:
        if running := self._since is not None:
            self.stop()
        seconds = self._seconds
        if reset:
            self.reset()
        if running:
            self.start()
        return seconds


_GPUEventTimer = _Timer  # which waits for any device


def _now() -> float:
    state.synchronize()
    return time.perf_counter()


class Timers:
    """`timers(name)` gives that timer, and makes it on first use."""

    def __init__(self) -> None:
        self.timers: dict[str, _Timer] = {}

    def __call__(self, name: str, use_event: bool = False) -> _Timer:
        return self.timers.setdefault(name, _Timer(name))


_shared: list[Timers] = []


def set_timers() -> None:
    """Makes the process's timers."""
    _shared[:] = [Timers()]


def is_timer_initialized() -> bool:
    """Whether `set_timers` has been called."""
    return bool(_shared)


def get_timers() -> Timers:
    """The process's timers. Before `set_timers` it raises `AssertionError`, which programs catch."""
    if not _shared:
        raise AssertionError("there are no timers yet: call set_timers first")
    return _shared[0]


__getattr__ = attribute_reader(__name__)
