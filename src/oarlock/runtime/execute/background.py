"""Hands compilations to a helper process. A thread would not do: the compiler is Python, and holds the GIL.

The helper is only ever a shortcut. If it cannot start, fails or dies, the caller does the job itself.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import queue
import signal
import subprocess
import threading
import time
from typing import NamedTuple

from oarlock.devices import Compiled, observation
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.native.lock import compiling
from oarlock.process import cores, forking, interpreter
from oarlock.runtime.execute import shipping
from oarlock.runtime.execute.compilation import Job, Sources

_IDLE = 5.0  # seconds, after which the helper ends and gives its memory back
_PAUSE, _BETWEEN_PAUSES = 50e-6, 1e-3
_PATIENCE = 0.5  # seconds that a fork waits for that, as another thread may place an order meanwhile


class Outcome(NamedTuple):
    sources: Sources  # as they were compiled for
    compiled: Compiled
    recorded: str
    optimized: str
    seconds: float

    def record(self, reason: str) -> observation.Compilation:
        return observation.Compilation(
            reason, self.recorded, self.optimized, self.compiled.listing(), self.seconds
        )


class Order:
    def __init__(self, job: Job, reason: str) -> None:
        self.job, self.reason = job, reason
        self.outcome: Outcome | None = None
        self._next_pause = 0.0
        self._place()

    def _place(self) -> None:
        self.finished, self._process = threading.Event(), os.getpid()
        try:
            request = shipping.packed_job(self.job)
            if not _couriers:
                _couriers.append(_Courier())
            _couriers[0].take(self, request)
        except (pickle.PicklingError, AttributeError, TypeError, RuntimeError):
            self.finished.set()  # the graph has a program's own operator, or no thread can start

    def is_done(self) -> bool:
        if self._process != os.getpid() and not self.finished.is_set():
            self._place()  # a forked child needs a helper of its own
        return self.finished.is_set()

    def give_way(self) -> None:
        """A thread that lets go of the GIL only for moments would keep the courier from it for ever."""
        if not self.finished.is_set() and time.monotonic() > self._next_pause:
            time.sleep(_PAUSE)
            self._next_pause = time.monotonic() + _BETWEEN_PAUSES

    def wait(self) -> Outcome | None:
        while not self.is_done():
            self.finished.wait(0.1)  # in pieces, so that Ctrl-C gets through on Windows too
        return self.outcome


class _Courier:
    """Its thread takes each order to the helper, and loads the code that comes back."""

    def __init__(self) -> None:
        self._orders: queue.SimpleQueue[tuple[Order, bytes] | None] = queue.SimpleQueue()
        self._helper: subprocess.Popen[bytes] | None = None
        self._thread: threading.Thread | None = None  # it ends with the helper
        self._outstanding, self._closed = 0, False
        self._lock = forking.new_lock()

    def take(self, order: Order, request: bytes) -> None:
        with self._lock:
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="oarlock-compiler", daemon=True)
                thread.start()
                self._thread = thread
            self._outstanding += 1
            self._orders.put((order, request))

    def _serve(self) -> None:
        if hasattr(signal, "pthread_sigmask"):  # a write to a dead helper must not end the program
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        while True:
            with contextlib.suppress(queue.Empty):
                while (placed := self._orders.get(timeout=_IDLE)) is not None:
                    self._deliver(*placed)
                    del placed  # it holds code, which must go when its plan does
            self._dismiss()
            with self._lock:
                if self._orders.empty():
                    self._thread = None
                    return

    def rest(self) -> None:
        """Ends the thread if it is idle, since Python warns of a fork in a process that has threads."""
        with self._lock:
            if (thread := self._thread) is None or self._outstanding:
                return
            self._orders.put(None)
        thread.join(_PATIENCE)

    def _deliver(self, order: Order, request: bytes) -> None:
        try:
            order.outcome = self._outcome(order.job, request)
        except Exception:
            self._dismiss()
        finally:
            with self._lock:
                self._outstanding -= 1
                order.finished.set()

    def _outcome(self, job: Job, request: bytes) -> Outcome | None:
        with compiling:  # so that no fork or exit comes in between
            if self._closed:
                return None
            helper = self._helper = self._helper or _start_helper()
        assert helper.stdin and helper.stdout and isinstance(job.device, Cpu)
        shipping.send(helper.stdin, request)
        reply = shipping.receive(helper.stdout)
        with compiling:
            if self._closed:
                return None
            sources, parts, *rest = pickle.loads(reply)
            return Outcome(sources, job.device.assemble(parts), *rest)

    def _dismiss(self) -> None:
        helper, self._helper = self._helper, None
        if helper is not None:
            with contextlib.suppress(OSError), helper:
                helper.kill()

    def close(self) -> None:
        with compiling:
            self._closed = True
            if (helper := self._helper) is not None:
                helper.kill()
                helper.wait()

    def abandon(self) -> None:
        """In a forked child, whose copies of the pipes would keep the helper waiting."""
        if (helper := self._helper) is not None:
            helper.returncode = 0
            for pipe in helper.stdin, helper.stdout:
                if pipe is not None:
                    pipe.close()


def _start_helper() -> subprocess.Popen[bytes]:
    settings = {"OARLOCK_NUM_THREADS": str(cores.thread_count()), "OPENBLAS_NUM_THREADS": "1"}
    return interpreter.start(f"{__package__}.helper", settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


_couriers: list[_Courier] = []  # the first is the one in use


def _rest() -> None:
    for courier in _couriers:
        courier.rest()


def _close() -> None:
    for courier in _couriers:
        courier.close()


def _abandon() -> None:
    while _couriers:
        _couriers.pop().abandon()


atexit.register(_close)
forking.before(_rest)
forking.in_child(_abandon)
