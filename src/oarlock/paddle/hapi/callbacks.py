"""Callbacks that save the model, steer its learning rate and stop its training."""

from __future__ import annotations

import math
import os
import warnings

from oarlock.distributed import job
from oarlock.paddle._core.arguments import choice
from oarlock.paddle.hapi._callback import Callback, Logs, first_number
from oarlock.paddle.hapi._progress import ProgBarLogger
from oarlock.paddle.hapi._trackers import VisualDL, WandbCallback
from oarlock.paddle.optimizer import lr

__all__ = [
    "Callback", "EarlyStopping", "LRScheduler", "ModelCheckpoint", "ProgBarLogger", "ReduceLROnPlateau",
    "VisualDL", "WandbCallback",
]  # fmt: skip


class ModelCheckpoint(Callback):
    """Saves into `save_dir` after every `save_freq`th epoch from 0, and as "final" at the end."""

    def __init__(self, save_freq: int = 1, save_dir: str | None = None) -> None:
        super().__init__()
        self.save_freq, self.save_dir = save_freq, save_dir

    def _save(self, name: str) -> None:
        if self.save_dir and job.rank() == 0:
            self.model.save(path := os.path.join(self.save_dir, name))
            print(f"save checkpoint at {os.path.abspath(path)}")

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if self.save_dir and epoch % self.save_freq == 0:
            self._save(str(epoch))

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._save("final")


class LRScheduler(Callback):
    """Steps the optimizer's schedule, if it has one, after each batch or else after each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        super().__init__()
        if by_step and by_epoch:
            raise ValueError("LRScheduler: choose by_step or by_epoch, not both")
        self.by_step, self.by_epoch = by_step, by_epoch

    def _step(self) -> None:
        if isinstance(schedule := self.model._optimizer._learning_rate, lr.LRScheduler):
            schedule.step()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if self.by_epoch:
            self._step()

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        if self.by_step:
            self._step()


class _Monitor(Callback):
    """Watches one number of the evaluations. In mode "auto", more is better if its name contains "acc"."""

    def __init__(self, monitor: str, mode: str, patience: int, verbose: int, min_delta: float) -> None:
        super().__init__()
        choice(type(self).__name__, "mode", mode, ("auto", "min", "max"))
        self.monitor, self.mode, self.patience, self.verbose = monitor, mode, patience, verbose
        self.min_delta = abs(min_delta)
        self._sign = 1 if mode == "max" or (mode == "auto" and "acc" in monitor) else -1
        self.on_train_begin()

    def _read(self, logs: Logs | None) -> float | None:
        if logs is None or self.monitor not in logs:
            warnings.warn(
                f"{type(self).__name__}: {self.monitor!r} is not in {list(logs or ())}", stacklevel=2
            )
            return None
        return float(first_number(logs[self.monitor]))

    def _beats(self, value: float, best: float) -> bool:
        return self._sign * (value - best) > self.min_delta

    def _say(self, text: str) -> None:
        if self.verbose and job.rank() == 0:
            print(text)


class EarlyStopping(_Monitor):
    """Stops once `patience` evaluations in a row have not beaten the best, or `baseline`, by `min_delta`.

    With `save_best_model`, the best is saved as "best_model" in the `save_dir` of `fit`.
    """

    save_dir: str | None = None

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        self.baseline, self.save_best_model = baseline, save_best_model
        super().__init__(monitor, mode, patience, verbose, min_delta)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.wait_epoch = self.stopped_epoch = 0
        self.best_value = -self._sign * math.inf if self.baseline is None else self.baseline

    def on_eval_end(self, logs: Logs | None = None) -> None:
        if (value := self._read(logs)) is None:
            return
        self.stopped_epoch += 1
        self.wait_epoch += 1
        if self._beats(value, self.best_value):
            self.best_value, self.wait_epoch = value, 0
            if self.save_best_model and self.save_dir is not None:
                self.model.save(os.path.join(self.save_dir, "best_model"))
        if self.wait_epoch >= self.patience:
            self.model.stop_training = True
            self._say(f"Epoch {self.stopped_epoch}: Early stopping.")


class ReduceLROnPlateau(_Monitor):
    """Multiplies a plain rate by `factor` once `patience` evaluations in a row have not beaten the best."""

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be below 1, not {factor}")
        self.factor, self.cooldown, self.min_lr = factor, cooldown, min_lr
        super().__init__(monitor, mode, patience, verbose, min_delta)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.wait = self.cooldown_counter = self.epoch = 0
        self.best = -self._sign * math.inf

    def in_cooldown(self) -> bool:
        """Whether the last reduction is too recent for evaluations to count."""
        return self.cooldown_counter > 0

    def on_eval_end(self, logs: Logs | None = None) -> None:
        optimizer = self.model._optimizer
        if isinstance(optimizer._learning_rate, lr.LRScheduler):
            return warnings.warn(
                "ReduceLROnPlateau: it cannot change a rate that has a schedule", stacklevel=2
            )
        if (value := self._read(logs)) is None:
            return
        self.epoch += 1
        self.cooldown_counter = max(0, self.cooldown_counter - 1)
        if self._beats(value, self.best):
            self.best, self.wait = value, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and optimizer.get_lr() > self.min_lr:
                optimizer.set_lr(rate := max(optimizer.get_lr() * self.factor, self.min_lr))
                self.cooldown_counter, self.wait = self.cooldown, 0
                self._say(f"Epoch {self.epoch}: ReduceLROnPlateau reducing learning rate to {rate}.")
