"""The pending lists that hold communication, which other ranks may be waiting for.

Ranks flush at different points, and still cannot deadlock: a thread keeps its communication on one list at a
time, and runs that before it communicates in any other way. A list that is left lying runs by itself, since
the program may be waiting for another rank by some means of its own.
"""

from __future__ import annotations

import threading
import time
from typing import TYPE_CHECKING

from oarlock.process import forking
from oarlock.runtime.lazy import late_errors

if TYPE_CHECKING:
    from oarlock.runtime.lazy.pending import Pending

_IDLE_SECONDS = 2.0

lists: dict[Pending, threading.Thread] = {}
_watcher: threading.Thread | None = None
_lock = forking.new_lock()


def run(but: Pending | None = None) -> None:
    """Runs the communication that this thread has recorded."""
    me = threading.current_thread()
    for pending, thread in lists.copy().items():
        if thread is me and pending is not but:
            pending.flush()


def add(pending: Pending) -> None:
    global _watcher
    lists[pending] = threading.current_thread()
    with _lock:
        if _watcher is None:
            _watcher = threading.Thread(target=_watch, name="oarlock-outstanding", daemon=True)
            _watcher.start()


def _watch() -> None:
    seen: dict[Pending, tuple[object, int]] = {}
    while True:
        time.sleep(_IDLE_SECONDS)
        earlier, seen = seen, {pending: (pending.calls, pending.slots) for pending in lists.copy()}
        for pending, (calls, slots) in earlier.items():
            with pending.lock:
                if pending.calls is calls and pending.slots == slots and (thread := lists.get(pending)):
                    _run_for(thread, pending)


def _run_for(thread: threading.Thread, pending: Pending) -> None:
    try:
        with late_errors.postponed():
            pending.flush()
    except Exception as error:
        late_errors.waiting[error] = thread


def _forget() -> None:
    global _watcher
    _watcher = None
    lists.clear()


forking.in_child(_forget)
