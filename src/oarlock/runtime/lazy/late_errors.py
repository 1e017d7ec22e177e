"""Sees to it that each error which is found while a plan runs reaches the program, once.

It is raised in the thread that made the call or, if that has ended, in the main one. Whatever is left when
the process ends is printed, and makes it fail.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import io
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from oarlock.devices import streams
from oarlock.process import forking

if TYPE_CHECKING:
    from oarlock.runtime.lazy.pending import Pending

# The lists with calls that can fail, and the errors that are yet to be raised, each with its thread.
unchecked: dict[Pending, threading.Thread] = {}
waiting: dict[BaseException, threading.Thread] = {}


class _Thread(threading.local):
    postponing = 0


_thread = _Thread()


def _postpone(change: int) -> None:
    _thread.postponing += change


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """In the block, only the use of a value that has failed raises. Other errors wait for the next run."""
    _postpone(1)
    try:
        yield
    finally:
        _postpone(-1)


def together(errors: Sequence[BaseException]) -> BaseException:
    """The first error, with a note for each of the others."""
    first, *others = errors
    for error in others:
        for line in (f"Also, {type(error).__name__}: {error}", *getattr(error, "__notes__", ())):
            first.add_note(line)
    return first


def raise_if_waiting(error: BaseException) -> None:
    if waiting.pop(error, None) is not None:
        raise error


def raise_due() -> None:
    """Raises the errors that wait for this thread."""
    if not (waiting or unchecked) or _thread.postponing:
        return
    me = threading.current_thread()
    with postponed():
        for pending, thread in unchecked.copy().items():
            if not thread.is_alive() and thread is not me:
                pending.flush()
    inherits = me is threading.main_thread()
    due = [x for x, thread in waiting.copy().items() if thread is me or (inherits and not thread.is_alive())]
    if taken := [error for error in due if waiting.pop(error, None) is not None]:
        raise together(taken)


def report_the_rest() -> bool:
    """Runs the checks that nobody has asked for, and prints the errors. Says whether there were any."""
    errors: list[BaseException] = []
    with postponed():
        for finish in (*[pending.flush for pending in unchecked.copy()], streams.finish_all):
            try:
                finish()
            except Exception as error:
                errors.append(error)
    errors += waiting
    waiting.clear()
    if errors:
        last = together(errors)
        last.add_note("This was found as the program ended, since nothing had read the result.")
        sys.excepthook(type(last), last, None)
    return bool(errors)


class _FailingStream(io.TextIOWrapper):
    """A failed last flush is all that changes Python's exit status, to 120, and lets it finish tidying up."""

    def flush(self) -> None:
        super().flush()
        if sys.is_finalizing():
            raise OSError("a tensor operation failed")


def _at_exit() -> None:
    fatal = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    if not isinstance(fatal, KeyboardInterrupt) and report_the_rest() and fatal is None:
        sys.stderr = _FailingStream(io.FileIO(2, "w", closefd=False), errors="replace", write_through=True)


def _at_exit_of_child() -> None:
    import multiprocessing

    if multiprocessing.parent_process() is not None and report_the_rest():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)


def _watch_child() -> None:
    """A child of `multiprocessing` leaves without `atexit`. Only such a child is sure to have the module."""
    if (util := sys.modules.get("multiprocessing.util")) is not None:
        last = functools.partial(util.Finalize, callback=_at_exit_of_child, exitpriority=-sys.maxsize)
        last(None)
        util.register_after_fork(_thread, lambda _: last(None))  # a child drops its finalizers first


atexit.register(_at_exit)
_watch_child()
for _repair in unchecked.clear, waiting.clear, _watch_child:
    forking.in_child(_repair)
if hasattr(os, "register_at_fork"):  # Python ignores what is raised on the way to a fork
    _resume = functools.partial(_postpone, -1)
    os.register_at_fork(before=lambda: _postpone(1), after_in_parent=_resume, after_in_child=_resume)
