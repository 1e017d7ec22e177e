"""What each step costs."""

from __future__ import annotations

import time
from typing import NamedTuple

from oarlock.paddle.hapi.static_flops import Table

_WARM_UP = 10  # steps that the last report leaves out


class _Step(NamedTuple):
    reading: float
    seconds: float
    samples: int | None


def _averages(steps: list[_Step]) -> tuple[float, float, float]:
    seconds, samples = sum(x.seconds for x in steps), sum(x.samples or 1 for x in steps)
    return sum(x.reading for x in steps) / len(steps), seconds / len(steps), samples / seconds


class Timer:
    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._reported, self._reading, self._unit = 0, 0.0, "samples"
        self.restart()

    def restart(self) -> None:
        self.started = time.perf_counter()

    def note_read(self, _: object, started: float) -> None:
        self._reading += time.perf_counter() - started

    def end_step(self, samples: int | None) -> None:
        self._steps.append(_Step(self._reading, time.perf_counter() - self.started, samples))
        self._reading = 0.0

    def _rate_unit(self) -> str:
        return f"{'steps' if self._steps[-1].samples is None else self._unit}/s"

    def since_last_asked(self, unit: str | None) -> str:
        steps, self._reported, self._unit = self._steps[self._reported :], len(self._steps), unit or "samples"
        if not steps:
            return ""
        reading, seconds, rate = _averages(steps)
        reader = f" reader_cost: {reading:.5f} s" if reading else ""
        return f"{reader} batch_cost: {seconds:.5f} s ips: {rate:.3f} {self._rate_unit()}"

    def report(self) -> None:
        if steps := self._steps[_WARM_UP:]:
            table = Table([f"From step {_WARM_UP}", "avg", "max", "min"])
            names = "reader_cost (s)", "batch_cost (s)", f"ips ({self._rate_unit()})"
            for name, mean, each in zip(names, _averages(steps), zip(*(_averages([x]) for x in steps))):
                table.add_row([name, *(f"{x:.5f}" for x in (mean, max(each), min(each)))])
            table.print_table()
