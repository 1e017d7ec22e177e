"""Time how much of an eager step is Python's, and how much of that no kernel overlaps."""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable
from unittest import mock

import numpy as np

from oarlock.devices.cpu.run import threads
from oarlock.runtime.lazy.pending import Pending

from . import markdown, warming
from .processes import import_on
from .workloads import MODES, WORKLOADS, Case

_PROMPT, _TOKENS = 11, 256


class _Clock:
    """Sums the caller's time in native code, and its time in Python while the workers have a run.

    It looks for the end of such a run at each recorded call.
    """

    def __init__(self) -> None:
        self.native = self.overlapped = 0.0
        self._since: float | None = None
        self._enter, self._record = threads._enter, Pending.record

    def _note(self, now: float) -> None:
        if self._since is not None:
            self.overlapped += now - self._since
        self._since = now if threads._common.is_going() else None

    def enter(self, *arguments: object) -> None:
        self._note(before := time.perf_counter())
        self._enter(*arguments)
        self.native += (after := time.perf_counter()) - before
        self._since = after if threads._common.is_going() else None

    def record(self, *arguments: object) -> object:
        if self._since is not None:
            self._note(time.perf_counter())
        return self._record(*arguments)


def milliseconds(step: Callable[[], object], seconds: float) -> list[float]:
    """The medians of a step, of Python's part in it, and of the serial part of that."""
    warming.warm("oarlock", step)
    clock, rows = _Clock(), []
    with (
        mock.patch.object(threads, "_enter", clock.enter),
        mock.patch.object(Pending, "record", lambda *arguments: clock.record(*arguments)),
    ):
        deadline = time.perf_counter() + seconds
        while (started := time.perf_counter()) < deadline:
            clock.native = clock.overlapped = 0.0
            step()
            whole = time.perf_counter() - started
            rows.append([whole, whole - clock.native, whole - clock.native - clock.overlapped])
    return [1e3 * statistics.median(column) for column in zip(*rows)]


def _model_step(model: str, mode: str) -> Callable[[], object]:
    step, numbers = (
        import_on("oarlock", ".paddle_engine").prepare(Case("oarlock", model, mode)),
        itertools.count(),
    )
    return lambda: step(next(numbers))


def _token_step(layers: int) -> Callable[[], object]:
    decode = import_on("oarlock", ".paddle_decoder").prepare("float32", layers, _PROMPT + _TOKENS)
    prompted: dict = {}
    decode(np.ones((1, _PROMPT), np.int64), prompted)
    cache, numbers = {}, itertools.count()

    def step() -> object:
        if next(numbers) % _TOKENS == 0:
            cache.update(prompted)
        return decode(np.ones((1, 1), np.int64), cache)

    return step


def main() -> None:
    statuses = "The exit status is 0, or 2 for wrong usage."
    parser = argparse.ArgumentParser("python -m benchmarks.overlap", description=__doc__, epilog=statuses)
    parser.add_argument(
        "--models", nargs="*", choices=WORKLOADS, default=["mobilenetv2"], help="what to time"
    )
    parser.add_argument("--modes", nargs="+", choices=MODES, default=["train"], help="how to run each")
    parser.add_argument("--layers", type=int, default=0, help="also time a token of a decoder with so many")
    parser.add_argument("--seconds", type=float, default=2, help="for each row")
    options = parser.parse_args()
    rows = [
        [f"`{model}`", mode, *milliseconds(_model_step(model, mode), options.seconds)]
        for model, mode in itertools.product(options.models, options.modes)
    ]
    if options.layers:
        rows.append(["decoding", "a token", *milliseconds(_token_step(options.layers), options.seconds)])
    print(markdown.table(["Model", "Mode", "Step, ms", "Python, ms", "Serial Python, ms"], rows, labels=2))


if __name__ == "__main__":
    main()
