"""A loader's worker processes, from the training process. Each has its own pipe and answers in order."""

from __future__ import annotations

import contextlib
import itertools
import math
import multiprocessing
import os
import pickle
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from oarlock.paddle.io.dataloader._fetching import Fetcher
from oarlock.paddle.io.dataloader._randomness import shuffling_random
from oarlock.paddle.io.dataloader._serving import Assignment, Parcel, serve
from oarlock.paddle.io.dataloader.worker import WorkerInfo

_GRACE_SECONDS = 0.5
_POLL_SECONDS = 0.5

_Worker = tuple[BaseProcess, Connection]


def _process_class() -> Callable[..., BaseProcess]:
    """Programs for Paddle count on `fork`: they have no main guard, and their data sets do not pickle.

    Python 3.14 defaults to a fork server, and does not tell whether a program has asked for that.
    """
    default = multiprocessing.get_all_start_methods()[0]
    if default == "forkserver" and multiprocessing.get_start_method(allow_none=True) in (None, default):
        return multiprocessing.get_context("fork").Process
    return multiprocessing.Process


class Pool:
    def __init__(
        self, fetcher: Fetcher, count: int, init: Callable[[int], Any] | None, prefetch: int, timeout: float
    ) -> None:
        self._prefetch, self._timeout = prefetch, timeout
        self._workers: list[_Worker] = []
        # The one message on this pipe is never read, so every worker sees it, and sending it cannot block.
        stop_reader, stop_writer = multiprocessing.Pipe(duplex=False)
        self.close = weakref.finalize(self, _stop, self._workers, stop_reader, stop_writer, os.getpid())
        seed = int(shuffling_random().randint(0, 2**63 - 1, dtype="int64"))
        infos = (WorkerInfo(n, count, fetcher.dataset, (seed + n) % 2**32) for n in range(count))
        try:
            self._start([Parcel(Assignment(fetcher, info, init)) for info in infos], stop_reader)
        except BaseException:
            self.close()
            raise

    def _start(self, parcels: list[Parcel], stop: Connection) -> None:
        for parcel in parcels:
            ours, theirs = multiprocessing.Pipe()
            process = _process_class()(target=serve, args=(theirs, stop, parcel), daemon=True)
            with theirs:  # closed here, so that the worker's death ends a read or a write
                process.start()
            self._workers.append((process, ours))
        for n, parcel in enumerate(parcels):
            if parcel.packed is not None:
                self._receive(n)  # on Windows, a worker that dies before it is ready leaves its pipe open
                self._send_bytes(n, parcel.packed)

    def fetch(self, batches: Iterable[Any]) -> Iterator[Any]:
        """The batch for each list of indices, in order."""
        waiting: deque[int] = deque()
        for n, indices in zip(itertools.cycle(range(len(self._workers))), batches):
            self._send(n, "fetch", indices)
            waiting.append(n)
            if len(waiting) > self._prefetch * len(self._workers):
                yield self._receive(waiting.popleft())[1]
        for n in waiting:
            yield self._receive(n)[1]

    def stream(self, *batching: Any) -> Iterator[Any]:
        """A batch from each worker in turn, until all their streams have ended."""
        waiting: deque[int] = deque()
        for kind in ["start", *["next"] * (self._prefetch - 1)]:
            for n in range(len(self._workers)):
                self._send(n, kind, batching)
                waiting.append(n)
        while waiting:
            n = waiting.popleft()
            kind, batch = self._receive(n)
            if kind == "batch":
                self._send(n, "next", batching)
                waiting.append(n)
                yield batch

    def _send(self, n: int, kind: str, argument: Any) -> None:
        self._send_bytes(n, pickle.dumps((kind, argument)))

    def _send_bytes(self, n: int, message: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # a death is reported when that worker's batch is due
            self._workers[n][1].send_bytes(message)

    def _receive(self, n: int) -> tuple[str, Any]:
        process, connection = self._workers[n]
        deadline = time.monotonic() + (self._timeout or math.inf)
        # A child of the worker may hold the pipe open, so the process is watched too.
        while not connection.poll(max(0, min(_POLL_SECONDS, deadline - time.monotonic()))):
            if not process.is_alive():
                raise self._death(n)
            if time.monotonic() >= deadline:
                raise RuntimeError(
                    f"DataLoader: worker {n} gave no batch within the timeout of {self._timeout} s"
                )
        try:
            message = connection.recv_bytes()
        except (EOFError, OSError):
            raise self._death(n) from None
        kind, content = pickle.loads(message)
        if kind == "error":
            error = pickle.loads(content[0])
            error.add_note(f"It was raised in DataLoader worker {n}:\n{content[1]}")
            raise error
        return kind, content

    def _death(self, n: int) -> RuntimeError:
        process = self._workers[n][0]
        process.join(_GRACE_SECONDS)
        code = process.exitcode
        how = f"was killed by signal {-code}" if code and code < 0 else f"exited with status {code}"
        return RuntimeError(f"DataLoader: worker {n} (process {process.pid}) {how}")


def _stop(workers: list[_Worker], stop_reader: Connection, stop_writer: Connection, owner: int) -> None:
    if os.getpid() != owner:  # a forked process has a copy of the pool, but the workers are not its own
        return
    with stop_reader, stop_writer:
        stop_writer.send(None)
    deadline = time.monotonic() + _GRACE_SECONDS
    for process, connection in workers:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()
        connection.close()
