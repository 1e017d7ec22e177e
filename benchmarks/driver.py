"""Starts a worker for each case and lets them take turns, so that noise falls on all alike."""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from .processes import SETTLE_SECONDS, start
from .workloads import Case

ROUNDS = 5


@dataclass
class Measurement:
    case: Case
    version: str | None = None
    results: list = field(default_factory=list)
    warm_up_seconds: float | None = None
    kernels: dict[str, dict[str, float]] | None = None
    peak_mib: int | None = None
    rounds: list[list[float]] = field(default_factory=list)
    processor_seconds: float = 0.0
    failure: str | None = None

    @property
    def median(self) -> float:
        """Seconds for a step: the median of the rounds' medians, so that each round counts once."""
        return statistics.median(map(statistics.median, self.rounds))

    @property
    def busy_cores(self) -> float:
        """Processor time over wall time, spinning included."""
        return self.processor_seconds / sum(map(sum, self.rounds))


class _Worker:
    def __init__(self, case: Case, process: subprocess.Popen[str], log: IO[str]) -> None:
        self.measurement = Measurement(case)
        self._process = process
        self._log = log

    def await_warm_up(self) -> None:
        if reply := self._reply():
            self.measurement = Measurement(self.measurement.case, **reply)

    def time_round(self, seconds: float) -> None:
        if self.measurement.failure:
            return
        time.sleep(SETTLE_SECONDS)
        print(seconds, file=self._process.stdin, flush=True)
        if reply := self._reply():
            self.measurement.rounds.append(reply["durations"])
            self.measurement.processor_seconds += reply["processor_seconds"]

    def _reply(self) -> dict | None:
        if line := self._process.stdout.readline():
            return json.loads(line)
        status = self._process.wait()
        self._log.seek(0)
        self.measurement.failure = f"the worker ended with status {status}\n{self._log.read()}"
        return None


@contextlib.contextmanager
def _start(case: Case, python: str, module: str) -> Iterator[_Worker]:
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        start(python, module, *case, log=log) as process,
    ):
        try:
            yield _Worker(case, process, log)
        finally:
            process.kill()


def measure(
    cases: list[Case], seconds: float, paddle_python: str, module: str = "worker"
) -> list[Measurement]:
    """Time each case for about `seconds`, in interleaved rounds. A failure spoils only its own case."""
    with contextlib.ExitStack() as stack:
        workers = []
        for case in cases:  # one at a time, since some engines choose their kernels by timing them
            python = paddle_python if case.library == "paddle" else sys.executable
            workers.append(stack.enter_context(_start(case, python, module)))
            workers[-1].await_warm_up()
        for _ in range(ROUNDS):
            for worker in workers:
                worker.time_round(seconds / ROUNDS)
        return [worker.measurement for worker in workers]
