"""Starts the ranks of a job as `multiprocessing` children, so that they can be given its queues and locks.

MPI's launcher starts a stand-in for each rank. A child takes over that one's variables and its connection to
the launcher, and is then a rank like any other.
"""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import operator
import os
import pickle
import queue
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import DupFd
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.distributed import job, launching
from oarlock.distributed.roster import RankEndedError

_POLL_SECONDS, _SECONDS_TO_END = 0.05, 5


class _Descriptor(int):
    """An open file, which a child gets under the same number."""

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("detach"), (DupFd(int(self)),)


class _Place(NamedTuple):
    """A rank's place in the job. The lines stay open for as long as the rank lives."""

    variables: dict[str, str]
    lines: list[int]


class _Outcome(NamedTuple):
    result: Any = None
    failure: str | None = None


class Ranks:
    """A running job. If a rank fails, or this process ends in any way, the other ranks end too."""

    def __init__(
        self, work: Callable[[], Any], variables: Sequence[Mapping[str, str]], method: str, daemon: bool
    ) -> None:
        """There is a rank for each set of `variables`. `method` is one of `multiprocessing`'s."""
        count, context = len(variables), multiprocessing.get_context(method)
        self.processes: list[Any] = []
        self.results: list[queue.SimpleQueue[Any]] = [queue.SimpleQueue() for _ in variables]
        self.failures: list[queue.SimpleQueue[str]] = [queue.SimpleQueue() for _ in variables]
        self.first_failure: str | None = None
        self._reports: dict[Any, int] = {}
        self._launcher: subprocess.Popen[bytes] | None = None
        started: dict[int, Any] = {}
        try:
            for rank, place in self._places(count):
                reader, writer = context.Pipe(duplex=False)
                process = context.Process(target=_live, args=(work, place, writer), daemon=daemon)  # type: ignore[attr-defined]
                # A child reads these as it imports the program, which is before it calls anything.
                own = job.paddle_variables(rank, count, rank, count, 1) | {**variables[rank]}
                with _environment(place.variables | own):
                    process.start()
                writer.close()
                for line in place.lines:
                    os.close(line)
                started[rank], self._reports[reader] = process, rank
                self.processes = [started[rank] for rank in sorted(started)]
        except BaseException:
            self.end()
            raise
        self._supervisor = threading.Thread(target=self._supervise, name="oarlock spawn", daemon=True)
        self._supervisor.start()

    def _places(self, count: int) -> Iterator[tuple[int, _Place]]:
        """One at a time, so that a forked rank inherits no other's lines."""
        outside = job.without_launcher(os.environ)
        if count == 1:
            yield 0, _Place(outside, [])
            return
        with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as door:
            door.bind(address := os.path.join(folder, "ranks"))
            door.listen(count)
            stand_in = [sys.executable, "-I", "-S", str(Path(__file__).with_name("stand_in.py")), address]
            with open(os.path.join(folder, "output"), "w+") as output:
                self._launcher = subprocess.Popen(
                    [launching.mpiexec(outside), "-n", str(count), *stand_in], env=outside,
                    stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True,
                )  # fmt: skip
                for _ in range(count):
                    while not wait([door], _POLL_SECONDS):
                        if self._launcher.poll() is not None:
                            output.seek(0)
                            raise RuntimeError(f"mpiexec could not start {count} ranks: {output.read()}")
                    place = _taken_over(door.accept()[0])
                    yield job.rank_in(place.variables), place

    def _supervise(self) -> None:
        """Reads what the ranks report as it comes, since a large result would fill its pipe."""
        while True:
            statuses = [process.exitcode for process in self.processes]
            self._read_reports(0)
            if any(statuses) or None not in statuses:
                break
            self._read_reports(_POLL_SECONDS)
        for rank, status in enumerate(statuses):
            if status and self.first_failure is None:
                how = f"was killed by signal {-status}" if status < 0 else f"ended with exit code {status}"
                self._note_failure(rank, how)
        self.end()

    def _read_reports(self, seconds: float) -> None:
        reader: Any
        for reader in wait(list(self._reports), seconds):
            rank = self._reports.pop(reader)
            try:
                with reader:
                    data = reader.recv_bytes()
            except (EOFError, OSError):
                continue  # its exit status will tell
            try:
                outcome = pickle.loads(data)
            except Exception as error:
                outcome = _Outcome(failure=f"returned what cannot be read here: {error!r}")
            if outcome.failure is None:
                self.results[rank].put(outcome.result)
            else:
                self._note_failure(rank, outcome.failure)

    def _note_failure(self, rank: int, how: str) -> None:
        self.failures[rank].put(message := f"rank {rank} of {len(self.processes)} {how}")
        self.first_failure = self.first_failure or message

    def have_ended(self, seconds: float | None) -> bool:
        """Waits for that, for at most so long."""
        self._supervisor.join(seconds)
        return not self._supervisor.is_alive()

    def end(self) -> None:
        """Returns once no process of the job is left."""
        for stop in "terminate", "kill":
            for process in self.processes:
                getattr(process, stop)()
            for process in self.processes:
                process.join(_SECONDS_TO_END)
        if self._launcher is not None:
            self._launcher.terminate()
            self._launcher.wait()


def _taken_over(line: socket.socket) -> _Place:
    _, descriptors, _, _ = socket.recv_fds(line, 1, 1)
    with line.makefile("rb") as stream:
        variables = json.load(stream) | ({"PMI_FD": str(descriptors[0])} if descriptors else {})
    return _Place(variables, [_Descriptor(number) for number in (line.detach(), *descriptors)])


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    def become(wanted: Mapping[str, str]) -> None:
        for name in os.environ.keys() - wanted.keys():
            del os.environ[name]
        os.environ.update(wanted)

    before = dict(os.environ)
    become(variables)
    try:
        yield
    finally:
        become(before)


def _end_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def _live(work: Callable[[], Any], place: _Place, report: Connection) -> None:
    """The life of a rank."""
    for line in place.lines:
        os.set_inheritable(line, False)
    threading.Thread(target=_end_with_parent, name="oarlock spawn", daemon=True).start()
    try:
        job.join_if_launched()
        try:
            result = work()
        except SystemExit as exit:
            if exit.code not in (None, 0):
                raise
            result = None
        report.send_bytes(pickle.dumps(_Outcome(result)))
    except BaseException as error:
        status, how = 1, f"failed:\n\n{traceback.format_exc()}"
        if isinstance(error, SystemExit) and isinstance(error.code, int):
            status, how = error.code, f"ended with exit code {error.code}"
        if not (
            isinstance(error, RankEndedError) and job.roster().first_failure()
        ):  # it would bury the cause
            report.send_bytes(pickle.dumps(_Outcome(failure=how)))
        if job.is_member():
            job.abort(status)
        sys.exit(status)
