"""A program's own events."""

from __future__ import annotations

import contextlib
import time
from typing import Self

from oarlock.devices import observation
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.profiler._results import TracerEventType, load_profiler_result
from oarlock.paddle.profiler._timeline import Timeline

__all__ = ["RecordEvent", "TracerEventType", "in_profiler_mode", "load_profiler_result"]

_is_profiler_used = False


def in_profiler_mode() -> bool:
    """Whether a profiler that does more than time steps has been started and not stopped."""
    return _is_profiler_used


class RecordEvent(contextlib.ContextDecorator):
    """Names a span: a `with` block, a decorated function, or from `begin` to `end`.

    Work that the span records may run after it. To keep that inside, end with `paddle.device.synchronize()`.
    """

    def __init__(self, name: str, event_type: TracerEventType = TracerEventType.PythonUserDefined) -> None:
        self.name, self.event_type = name, event_type
        self._starts: list[float] = []

    def begin(self) -> None:
        """Starts the span."""
        self._starts.append(time.perf_counter())

    def end(self) -> None:
        """Ends the span, which is kept if a profiler is recording."""
        if self._starts:
            started = self._starts.pop()
            for observer in observation.watching:
                if isinstance(observer, Timeline):
                    observer.span(self.event_type.name, self.name, started)

    def _recreate_cm(self) -> RecordEvent:
        return RecordEvent(self.name, self.event_type)  # threads may share a decorated function

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, *error: object) -> None:
        self.end()


__getattr__ = attribute_reader(__name__)
