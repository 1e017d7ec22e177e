"""Shares large NumPy work among threads. NumPy lets go of the GIL inside each long call.

BLAS's own threads spin while they wait for each other. With a core taken, by a loader or by our compiler,
that makes a product ten times slower. Here the caller takes tasks too, and waits only for those under way.
"""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable

from oarlock.devices.cpu.direct.numbers import quietly
from oarlock.process import blas, cores, forking


class _Tasks:
    def __init__(self, task: Callable[[int], object], count: int) -> None:
        self._task: Callable[[int], object] | None = task
        self._waiting = list(range(count))[::-1]
        self._busy: list[threading.Lock] = []
        self._errors: list[BaseException] = []

    def _work(self) -> None:
        while True:
            try:
                number, task = self._waiting.pop(), self._task
            except IndexError:
                return
            assert task is not None
            task(number)

    def help(self) -> None:
        with (busy := threading.Lock()):
            self._busy.append(busy)
            _thread.is_inside = True
            try:
                quietly(self._work)
            except BaseException as error:
                self._errors.append(error)

    def lead(self) -> None:
        _thread.is_inside = True
        try:
            self._work()
        finally:
            _thread.is_inside = False
            self._waiting.clear()
            for busy in self._busy[:]:
                with busy:
                    pass
            self._task = None  # a worker that comes late must not keep the arrays alive
        if self._errors:
            raise self._errors[0]


class _Thread(threading.local):
    is_inside = False


_thread = _Thread()
_offers: queue.SimpleQueue[_Tasks | None] = queue.SimpleQueue()
_workers: list[threading.Thread] = []
_hiring = forking.new_lock()


def _serve(offers: queue.SimpleQueue[_Tasks | None]) -> None:
    while (tasks := offers.get()) is not None:
        tasks.help()


def share(task: Callable[[int], object], count: int) -> None:
    """Calls `task` with each number below `count`. One should take 0.2 ms or more, in few NumPy calls."""
    helpers = 0 if _thread.is_inside else min(count, cores.allowed()) - 1
    with blas.serial():
        if helpers <= 0:
            for number in range(count):
                task(number)
            return
        tasks = _Tasks(task, count)
        with _hiring, contextlib.suppress(RuntimeError):  # no more threads, as at exit: fewer will do
            while len(_workers) < helpers:
                worker = threading.Thread(target=_serve, args=[_offers], name="oarlock", daemon=True)
                worker.start()
                _workers.append(worker)
        for _ in _workers[:helpers]:
            _offers.put(tasks)
        tasks.lead()


def _dismiss() -> None:
    with _hiring:
        for _ in _workers:
            _offers.put(None)
        while _workers:
            _workers.pop().join()


def _forget() -> None:
    global _offers
    _offers = queue.SimpleQueue()
    _workers.clear()


forking.before(_dismiss)
forking.in_child(_forget)
