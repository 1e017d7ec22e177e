"""The callback that prints."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from oarlock.distributed import job
from oarlock.paddle.hapi._callback import Callback, Logs

_BAR = 30


def _text(value: Any) -> str:
    return " ".join(f"{x:.4f}" if abs(x) > 1e-3 else f"{x:.4e}" for x in np.asarray(value, float).ravel())


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.0f}{unit}"


class _Progress:
    """One pass over some data."""

    def __init__(self, total: int | None, names: list[str], every: int, verbose: int) -> None:
        self._total, self._names, self._every, self._verbose = total, names, every, verbose
        self._started = self._last = time.perf_counter()
        self._steps = self._shown = self._width = self.samples = 0
        self._reading = 0.0

    def begin_batch(self) -> None:
        self._reading += time.perf_counter() - self._last

    def end_batch(self, logs: Logs | None) -> None:
        self._steps += 1
        self.samples += (logs or {}).get("batch_size", 1)
        if self._steps % self._every == 0:
            self._show(logs or {})
        self._last = time.perf_counter()

    def end(self, logs: Logs | None) -> None:
        if self._shown < self._steps:
            self._show(logs or {})
        if self._width:
            print()

    def _show(self, logs: Logs) -> None:
        steps = self._shown = self._steps
        if not self._verbose:
            return
        total, each = self._total, (time.perf_counter() - self._started) / steps
        parts = [f"step {steps:{len(str(total))}}/{total}" if total else f"step {steps:3}"]
        parts += [f"{name}: {_text(logs[name])}" for name in self._names if name in logs]
        if self._verbose == 1 and total:
            parts[0] += f" [{('=' * (_BAR * steps // total - (steps < total)) + '>')[:_BAR]:.<{_BAR}}]"
            parts += [f"ETA: {each * (total - steps):.0f}s"] * (steps < total)
        elif self._verbose == 3:
            parts.append(f"avg_reader_cost: {self._reading / steps:.5f} sec")
            parts.append(f"avg_batch_cost: {each - self._reading / steps:.5f} sec")
            parts.append(f"ips: {self.samples / steps / each:.5f} samples/sec")
        line = " - ".join([*parts, f"{_duration(each)}/step"])
        if self._verbose == 1:
            self._width = max(self._width, len(line))
            print(f"\r{line:{self._width}}", end="", flush=True)
        else:
            print(line, flush=True)


class ProgBarLogger(Callback):
    """Prints the loss and the metrics every `log_freq` steps, on the first rank.

    `verbose` is 0 for nothing, 1 for a bar, 2 for lines, and 3 for lines with the time spent on reading.
    """

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        super().__init__()
        if log_freq < 1:
            raise ValueError(f"ProgBarLogger: log_freq must be positive, not {log_freq}")
        self.log_freq, self.verbose = log_freq, verbose
        self._passes: dict[str, _Progress] = {}

    def _say(self, text: str) -> None:
        if self.verbose and job.rank() == 0:
            print(text, flush=True)

    def _begin(self, mode: str, title: str, run: Logs | None) -> None:
        self._say(title)
        verbose = self.verbose if job.rank() == 0 else 0
        steps, names = (run or {}).get("steps"), (run or {}).get("metrics", [])
        self._passes[mode] = _Progress(steps, names, self.log_freq, verbose)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._say("Each line has the loss of its own step, and the metrics of the epoch so far.")

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._begin("train", f"Epoch {epoch + 1}/{self.params.get('epochs')}", self.params)

    def on_train_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        self._passes["train"].begin_batch()

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        self._passes["train"].end_batch(logs)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._passes["train"].end(logs)

    def on_eval_begin(self, logs: Logs | None = None) -> None:
        self._begin("test", "Eval begin...", logs)

    def on_predict_begin(self, logs: Logs | None = None) -> None:
        self._begin("test", "Predict begin...", logs)

    def on_eval_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        self._passes["test"].begin_batch()

    def on_eval_batch_end(self, step: int, logs: Logs | None = None) -> None:
        self._passes["test"].end_batch(logs)

    on_predict_batch_begin, on_predict_batch_end = on_eval_batch_begin, on_eval_batch_end

    def on_eval_end(self, logs: Logs | None = None) -> None:
        self._passes["test"].end(logs)
        self._say(f"Eval samples: {self._passes['test'].samples}")

    def on_predict_end(self, logs: Logs | None = None) -> None:
        self._passes["test"].end(logs)
        self._say(f"Predict samples: {self._passes['test'].samples}")
