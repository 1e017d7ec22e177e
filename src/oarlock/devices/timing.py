"""Times a card's kernels for whoever is watching: by events if it has streams, and else by waiting."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

from oarlock.devices import observation
from oarlock.devices.protocol import Device
from oarlock.devices.streams import Event, Stream


class _Thread(threading.local):
    def __init__(self) -> None:
        self.marks: list[tuple[str, Event, Event]] = []
        self.depth = self.blocks = 0


_thread = _Thread()


@contextlib.contextmanager
def timed(card: Device, stream: Stream | None, name: str) -> Iterator[None]:
    """A block that has timed ones inside it is not counted too. Events are read as the outermost ends."""
    _thread.blocks += 1
    number, started, first = _thread.blocks, time.perf_counter(), stream and stream.record()
    _thread.depth += 1
    try:
        yield
        if number == _thread.blocks and stream and first:
            _thread.marks.append((name, first, stream.record()))
        elif number == _thread.blocks:
            card.synchronize()
            observation.note_kernel(name, time.perf_counter() - started)
    finally:
        _thread.depth -= 1
        if not _thread.depth and _thread.marks:
            _report()


def _report() -> None:
    marks, _thread.marks = _thread.marks, []
    (last := marks[-1][2]).synchronize()
    now = time.perf_counter()
    for name, start, end in marks:
        observation.note_kernel(name, end.seconds_since(start), ended=now - last.seconds_since(end))
