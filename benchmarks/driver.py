"""Starts a worker for each case and lets them take turns, so that noise falls on all alike."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from .workloads import Case, cores

ROUNDS = 5
# Intel's OpenMP, under Paddle, spins for 200 ms after its last job; the other pools stop sooner.
SETTLE_SECONDS = 0.25


@dataclass
class Measurement:
    case: Case
    version: str | None = None
    results: list = field(default_factory=list)
    late_compilations: int | None = None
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


def environment() -> dict[str, str]:
    # These two override OpenBLAS's own choice of kernels, which would handicap whoever uses it.
    handicaps = ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]
    handicaps.append("PYTHONDONTWRITEBYTECODE")  # pip writes bytecode for all but an editable install
    inherited = {k: v for k, v in os.environ.items() if k not in handicaps}
    # Paddle runs on one thread unless it is told otherwise.
    return inherited | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(cores()))


@contextlib.contextmanager
def _start(case: Case, python: str) -> Iterator[_Worker]:
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [python, "-m", "benchmarks.worker", *map(str, case)],
            cwd=Path(__file__).parent.parent,
            env=environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):
        try:
            yield _Worker(case, process, log)
        finally:
            process.kill()


def measure(cases: list[Case], seconds: float, paddle_python: str) -> list[Measurement]:
    """Time each case for about `seconds`, in interleaved rounds. A failure spoils only its own case."""
    with contextlib.ExitStack() as stack:
        workers = []
        for case in cases:  # one at a time, since some engines choose their kernels by timing them
            python = paddle_python if case.library == "paddle" else sys.executable
            workers.append(stack.enter_context(_start(case, python)))
            workers[-1].await_warm_up()
        for _ in range(ROUNDS):
            for worker in workers:
                worker.time_round(seconds / ROUNDS)
        return [worker.measurement for worker in workers]
