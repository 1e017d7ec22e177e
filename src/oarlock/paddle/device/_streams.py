"""Streams and events. A device without streams of its own has one queue, which all of these name."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from oarlock.devices import streams
from oarlock.devices.graph_device import streams_of
from oarlock.paddle._place import place_of
from oarlock.paddle.device._choosing import card_or_device, synchronize
from oarlock.runtime.tensor import state


class Event:
    """A point in a stream. On a device with one queue, recording it waits for the work."""

    def __init__(
        self,
        device: Any = None,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
    ) -> None:
        if interprocess:
            raise NotImplementedError("Event: Oarlock does not share events between processes")
        self.device = None if isinstance(device, bool) else device  # `cuda.Event` starts with `enable_timing`
        self._mark: streams.Event | float | None = None  # the card's own, or the time

    def record(self, stream: Stream | None = None) -> None:
        """Marks the end of all the stream's work so far."""
        stream = stream or current_stream(self.device)
        if (queue := stream._launched()) is None:
            synchronize(stream.device)
        self._mark = time.perf_counter() if queue is None else queue.record()

    def query(self) -> bool:
        """Whether the marked work is done."""
        return not isinstance(self._mark, streams.Event) or self._mark.done()

    def synchronize(self) -> None:
        """Waits for the marked work."""
        if isinstance(self._mark, streams.Event):
            self._mark.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to that one. It waits for both."""
        start, end = self._mark, end_event._mark
        if isinstance(start, float) and isinstance(end, float):
            return 1000 * (end - start)
        if not isinstance(start, streams.Event) or not isinstance(end, type(start)):
            raise RuntimeError("elapsed_time: record both events first, on one kind of device")
        start.synchronize()
        end.synchronize()
        return 1000 * end.seconds_since(start)


class Stream:
    """A queue of a card's work. A tensor that another stream makes is waited for, even if nothing says so."""

    def __init__(self, device: Any = None, priority: int = 2) -> None:
        card: Any = card_or_device(device)
        self.device, self._card = place_of(card), card
        self._queue: streams.Stream | None = card.open_stream() if streams_of(card) else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self._card is other._card and self._queue is other._queue

    def __hash__(self) -> int:
        return hash((self._card, self._queue))

    def _launched(self) -> streams.Stream | None:
        """The card's own stream, once this thread's recorded work has been queued."""
        if self._queue is not None:
            state.thread.dispatch.list_for(self._card).flush()
        return self._queue

    def synchronize(self) -> None:
        """Waits for all its work so far."""
        self.record_event().synchronize()

    def query(self) -> bool:
        """Whether all its work so far is done."""
        if (queue := self._launched()) is None:
            synchronize(self.device)
        return queue is None or streams.is_idle(queue)

    def record_event(self, event: Event | None = None) -> Event:
        """Records the event, or a new one."""
        (event := event or Event(self.device)).record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Puts its later work after the event."""
        if (queue := self._launched()) is not None and isinstance(event._mark, streams.Event):
            queue.wait(event._mark)
        else:
            event.synchronize()

    def wait_stream(self, stream: Stream) -> None:
        """Puts its later work after all that the other stream has so far."""
        if stream._queue is not None:
            self.wait_event(stream.record_event())


def current_stream(device: Any = None) -> Stream:
    """The one that this thread's work on the device goes to."""
    stream, card = Stream.__new__(Stream), card_or_device(device)
    stream.device, stream._card = place_of(card), card
    stream._queue = found.current if (found := streams_of(card)) else None
    return stream


def set_stream(stream: Stream) -> Stream:
    """Sends this thread's later work on the stream's card to that stream, and gives the former one."""
    former = current_stream(stream.device)
    if (found := streams_of(stream._card)) and (queue := stream._queue):
        try:
            stream._launched()
        finally:
            found.choose(queue)
    return former


@contextlib.contextmanager
def stream_guard(stream: Stream | None = None) -> Iterator[None]:
    """Sends the block's work on the stream's card to that stream."""
    former = stream and current_stream(stream.device)
    try:
        if stream:
            set_stream(stream)
        yield
    finally:
        if former:
            set_stream(former)
