"""A card's queues of work, and the waits that keep work on different queues in order."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable
from typing import Any

from oarlock.process import forking

_MOST_HELD = 256 << 20  # bytes, past which the host stops running further ahead of a stream


class Event(ABC):
    """A point in a stream."""

    @abstractmethod
    def done(self) -> bool:
        """Whether the stream has passed it. It does not block."""

    @abstractmethod
    def synchronize(self) -> None:
        """Blocks until the stream has passed it. It may raise the error of work before it."""

    @abstractmethod
    def seconds_since(self, earlier: Event) -> float:
        """By the card's clock. Both events are done."""


class Stream(ABC):
    """A queue that a card works through in order. None of these methods blocks."""

    @abstractmethod
    def record(self) -> Event:
        """Marks the end of what has been queued so far."""

    @abstractmethod
    def wait(self, event: Event) -> None:
        """Holds later work back until the event is done. It may be another card's."""

    @abstractmethod
    def call(self, function: Callable[[], object]) -> None:
        """Queues a function of the host. Later work waits until it has returned."""


class Work:
    """What one call has queued. It holds the memory that the card needs meanwhile."""

    __slots__ = ("bytes", "event", "held", "stream")

    def __init__(self, stream: Stream, held: list[Any], bytes: int) -> None:
        self.stream: Stream | None = stream  # None once it is known to be done
        self.event, self.held, self.bytes = stream.record(), held, bytes

    def finish(self) -> None:
        try:
            self.event.synchronize()
        finally:
            _retire()


_unfinished: dict[Stream, deque[Work]] = {}  # of every card, since a copy joins two
_held_bytes: dict[Stream, int] = {}
_owners: dict[Stream, Streams] = {}
_lock = forking.new_lock()


def _retire() -> None:
    with _lock:
        for stream, queue in [*_unfinished.items()]:
            while queue and queue[0].event.done():
                work = queue.popleft()
                work.stream, work.held = None, []
                _held_bytes[stream] -= work.bytes
            if not queue:
                del _unfinished[stream], _held_bytes[stream], _owners[stream]


def _latest(owner: Streams | None = None) -> list[Work]:
    with _lock:
        return [queue[-1] for stream, queue in _unfinished.items() if owner in (None, _owners[stream])]


def is_idle(stream: Stream) -> bool:
    _retire()
    return stream not in _unfinished


def _users(memories: Collection[Any], but: Stream) -> list[Work]:
    """The unfinished work of other streams that holds one of the memories."""
    wanted = set(map(id, memories))
    with _lock:
        others = [work for stream, queue in _unfinished.items() if stream is not but for work in queue]
    return [work for work in others if not wanted.isdisjoint(map(id, work.held))]


class Streams:
    """Those of one card. Copies have two of their own, so they overlap its kernels."""

    def __init__(self, default: Stream, uploads: Stream, downloads: Stream) -> None:
        self.default, self.uploads, self.downloads = default, uploads, downloads
        self._thread = threading.local()

    @property
    def current(self) -> Stream:
        return getattr(self._thread, "stream", self.default)

    def choose(self, stream: Stream) -> Stream:
        """Makes it this thread's current one, and gives the former."""
        former, self._thread.stream = self.current, stream
        return former

    def submit(
        self, stream: Stream, launch: Callable[[], Any], after: Iterable[Work | None] = (),
        held: Iterable[Any] = (), overwritten: Collection[Any] = (), bytes: int = 0,
    ) -> tuple[Any, Work]:  # fmt: skip
        """Calls `launch` with that stream current, behind the work that it reads or overwrites."""
        for earlier in dict.fromkeys([*after, *(_users(overwritten, stream) if overwritten else ())]):
            if earlier is not None and earlier.stream is not None and earlier.stream is not stream:
                stream.wait(earlier.event)
        former, kept = self.choose(stream), [*held]
        try:
            found = launch()
            kept += found if isinstance(found, list | tuple) else [found]
        finally:
            self.choose(former)
            work = self._entered(stream, kept, bytes)
        return found, work

    def _entered(self, stream: Stream, held: list[Any], bytes: int) -> Work:
        _retire()
        with _lock:
            (queue := _unfinished.setdefault(stream, deque())).append(work := Work(stream, held, bytes))
            _held_bytes[stream], _owners[stream] = _held_bytes.get(stream, 0) + bytes, self
            oldest = queue[0] if len(queue) > 2 and _held_bytes[stream] > _MOST_HELD else None
        if oldest is not None:
            oldest.finish()
        return work

    def synchronize(self) -> None:
        for work in _latest(self):
            work.finish()


def finish_all() -> None:
    """For a fork, whose child would wait for ever, and for the end, when other ranks may need the work."""
    for work in _latest():
        work.finish()


forking.once_locked(finish_all)
