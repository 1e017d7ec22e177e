"""One run of compiled code may go on in the workers while Python does something else.

A run that has been started cannot fail, and its results have their memory already. So all that others need
to know is when to `finish` it: before they read one of those results, and before they run work of their own.
"""

from __future__ import annotations

import threading
from typing import Protocol

from oarlock.process import forking, interrupts


class Run(Protocol):
    def start(self) -> None: ...

    def join(self) -> bool:
        """Takes part for a moment, and says whether the run has ended."""


class _Caller(threading.local):
    goes_on = False  # it has more to do before it needs the results of what it runs now


caller = _Caller()
lock = forking.new_lock()  # held to start a run, and to take part in one
started = 0  # how many runs have been
running: list[Run] = []  # the one that has not been seen to end


def start(run: Run) -> int:
    """Gives the run's number. Signal handlers wait from now on, as they do when memory is overwritten."""
    global started
    with lock:
        finish()
        interrupts.hold()
        started += 1
        running.append(run)
        run.start()
        return started


def finish() -> None:
    """If Ctrl-C ends the wait, the run goes on."""
    if running:
        with lock:
            while running:
                run = running[0]
                if run.join() and running == [run]:  # a signal's handler may have started another
                    del running[0]


def _finish_for_fork() -> None:
    """Python would ignore a Ctrl-C here, and the child has no workers to go on."""
    if running:
        interrupts.hold()
        finish()
        interrupts.release()


forking.once_locked(_finish_for_fork)
