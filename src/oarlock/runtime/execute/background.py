"""Hands compilations to a helper process. A thread would not do: the compiler is Python, and holds the GIL.

The helper is only ever a shortcut. If it cannot start, fails or dies, the caller does the job itself.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import queue
import subprocess
import threading
from typing import NamedTuple

from oarlock.devices import Compiled, observation
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.native.lock import compiling
from oarlock.process import cores, forking, interpreter
from oarlock.runtime.execute import shipping
from oarlock.runtime.execute.compilation import Job, Sources

_IDLE = 5.0  # seconds, after which the helper ends and gives its memory back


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
        self.finished = threading.Event()
        self._process = os.getpid()

    def is_done(self) -> bool:
        return self.finished.is_set() or self._process != os.getpid()  # a forked child has no helper

    def wait(self) -> Outcome | None:
        while not self.is_done():
            self.finished.wait(0.1)  # in pieces, so that Ctrl-C gets through on Windows too
        return self.outcome


class _Courier:
    """Its thread takes each order to the helper, and loads the code that comes back."""

    def __init__(self) -> None:
        self.orders: queue.SimpleQueue[tuple[Order, bytes]] = queue.SimpleQueue()
        self._helper: subprocess.Popen[bytes] | None = None
        self._closed = False
        threading.Thread(target=self._serve, name="oarlock-compiler", daemon=True).start()

    def _serve(self) -> None:
        while True:
            try:
                order, request = self.orders.get(timeout=_IDLE if self._helper else None)
            except queue.Empty:
                self._dismiss()
            else:
                self._deliver(order, request)
                del order  # it holds code, which must go when its plan does

    def _deliver(self, order: Order, request: bytes) -> None:
        try:
            order.outcome = self._outcome(order.job, request)
        except Exception:
            self._dismiss()
        finally:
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


def order(job: Job, reason: str) -> Order:
    made = Order(job, reason)
    try:
        request = shipping.packed_job(job)
        if not _couriers:
            _couriers.append(_Courier())
        _couriers[0].orders.put((made, request))
    except (pickle.PicklingError, AttributeError, TypeError, RuntimeError):
        made.finished.set()  # the graph has a program's own operator, or no thread can start
    return made


def _close() -> None:
    for courier in _couriers:
        courier.close()


def _abandon() -> None:
    while _couriers:
        _couriers.pop().abandon()


atexit.register(_close)
forking.in_child(_abandon)
