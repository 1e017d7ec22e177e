"""Thread pools: Python daemon threads parked in the native loop of `codegen/runner.py`."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from oarlock.devices.cpu.codegen import runner
from oarlock.devices.cpu.ir import target
from oarlock.devices.cpu.native import jit
from oarlock.devices.cpu.native.memory import aligned_empty
from oarlock.graph import dtypes
from oarlock.process import cores, forking, overlap

_STEP_BYTES = 8 * runner.STEP_WORDS

_Word, _Nothing = ctypes.c_void_p, ctypes.c_char * 0
_allocate_lock = ctypes.PYFUNCTYPE(_Word)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, _Word, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_release_lock = ctypes.PYFUNCTYPE(None, _Word)(("PyThread_release_lock", ctypes.pythonapi))
_yield = ctypes.CDLL("kernel32").SwitchToThread if sys.platform == "win32" else ctypes.CDLL(None).sched_yield


def _address_of(function: ctypes._CData) -> int:
    return ctypes.cast(function, _Word).value or 0


def _address_in(words: NDArray[np.int64]) -> int:
    """Several times quicker than NumPy's own way, which matters where sizes change in every run."""
    return ctypes.addressof(_Nothing.from_buffer(words))  # type: ignore[arg-type]


_host = target.select(target.available()[0])
_runner = jit.load("runner", _host, lambda: runner.generate(_host))
_enter = ctypes.CFUNCTYPE(None, _Word, _Word, _Word, _Word, ctypes.c_char_p)(_runner.address)


class _Pool:
    """A caller takes part in its run and can finish alone, so workers may be stopped in the middle of it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.reset()
        _pools.append(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._workers: list[threading.Thread] = []
        self.started = False
        self._state = aligned_empty(runner.state_words(self.size), dtypes.int64)
        self._state[:] = 0
        self.address = self._state.ctypes.data
        self._state[runner.THREADS] = self.size
        self._state[runner.ACQUIRE] = _address_of(_acquire_lock)
        self._state[runner.RELEASE] = _address_of(_release_lock)
        self._state[runner.YIELD] = _address_of(_yield)
        for number in range(1, self.size):
            self._state[runner.thread_word(number, runner.LOCK)] = lock = _allocate_lock()
            _acquire_lock(lock, 1)

    def start(self) -> None:
        with self._lock, contextlib.suppress(RuntimeError):  # no more threads, as at exit: fewer will do
            if not self.started:
                self.started = True
                self._state[runner.QUIT] = 0
                for number in range(1, self.size):
                    arguments = (self.address, runner.SERVE, number, None, None)
                    worker = threading.Thread(target=_enter, args=arguments, name="oarlock", daemon=True)
                    worker.start()
                    self._workers.append(worker)

    def run(self, table: int, count: int, frame: bytes, shares: bool) -> None:
        if shares and not self.started:
            self.start()
        _enter(self.address, runner.RUN, table, count, frame)

    def hand_over(self, table: int, count: int, frame: bytes) -> None:
        """The workers begin the run, if there are any and the process is not about to free its memory."""
        if not self.started:
            self.start()
        _enter(
            self.address, runner.START if self._workers and not _exiting else runner.RUN, table, count, frame
        )

    def join(self) -> bool:
        """Takes part for a moment in the run that was handed over, and says whether it has ended."""
        _enter(self.address, runner.JOIN, None, None, None)
        return not self._state[runner.STARTED]

    def is_going(self) -> bool:
        """Whether the workers are still at the run that was handed over."""
        return bool(self._state[runner.STARTED] == runner.GOING)

    def stop(self) -> None:
        with overlap.lock, self._lock:
            overlap.finish()
            _enter(self.address, runner.DISMISS, None, None, None)
            while self._workers:
                self._workers.pop().join()
            self.started = False


_exiting = False
_pools: list[_Pool] = []
_common = _Pool(cores.thread_count())
# A caller with a lower limit borrows a pool of that size, so it keeps nobody from the common one.
_spare: defaultdict[int, list[_Pool]] = defaultdict(list)


def _stop_pools() -> None:
    for pool in _pools:
        pool.stop()


def _at_exit() -> None:
    global _exiting
    _exiting = True
    _stop_pools()


def _reset_pools() -> None:
    for pool in _pools:
        pool.reset()


atexit.register(_at_exit)
forking.before(_stop_pools)
forking.in_child(_reset_pools)


def count() -> int:
    return _common.size


def may_overlap() -> bool:
    """Whether the calling thread would gain from leaving a run to the workers."""
    return overlap.caller.goes_on and 1 < _common.size <= cores.allowed()


class _StartedRun:
    def __init__(self, arguments: tuple[int, int, bytes], held: object, ended: Callable[[], None]) -> None:
        self._arguments, self._held, self._ended = arguments, held, [ended]

    def start(self) -> None:
        _common.hand_over(*self._arguments)

    def join(self) -> bool:
        if (has_ended := _common.join()) and self._ended:
            self._ended.pop()()
        return has_ended


class StepTable:
    """Kernels with their arguments, laid out for the native runner."""

    def __init__(self, words: NDArray[np.int64], starts: Sequence[int], shares: bool) -> None:
        """`starts` has each step's first entry. `shares` says whether threads share the tasks of any."""
        self._words, self._starts, self._shares = words, starts, shares
        self._address = _address_in(words)

    def start(self, first: int, frame: bytes, held: object, ended: Callable[[], None]) -> int:
        """Leaves the steps from `first` on to the workers, and gives the run's number.

        `held` is kept until the run is seen to have ended. Then `ended` is called, at most once.
        """
        start = self._starts[first]
        arguments = self._address + start * _STEP_BYTES, self._starts[-1] - start, frame
        return overlap.start(_StartedRun(arguments, held, ended))

    def run(self, first: int, last: int, frame: bytes, place: int | None = None) -> None:
        """The steps from `first` up to `last`, or only the entry at that place in the first of them."""
        start = self._starts[first] + (place or 0)
        count = self._starts[last] - start if place is None else 1
        table = self._address + start * _STEP_BYTES
        if not (allowed := cores.caller.limit) or allowed >= _common.size:
            return _common.run(table, count, frame, self._shares)
        try:
            pool = _spare[allowed].pop()
        except IndexError:
            pool = _Pool(allowed)
        try:
            pool.run(table, count, frame, self._shares)
        finally:
            _spare[allowed].append(pool)
