"""The base of the learning-rate schedules, and the curves that they share."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Mapping
from typing import Any


class LRScheduler:
    """The base of the schedules. Give one to an optimizer as its `learning_rate`.

    Calling a schedule gives its current rate, and `step()` moves it on. The optimizer's `step()` does not, so
    an "epoch" is however often the program steps the schedule. `last_epoch` is that count, and is 0 in a new
    schedule. The argument of that name resumes at `last_epoch + 1`.

    A subclass defines `get_lr` from `base_lr` and `last_epoch`. `__init__` calls it, so set what it needs
    first.

    >>> schedule, rates = paddle.optimizer.lr.StepDecay(1.0, step_size=2, gamma=0.5), []
    >>> for _ in range(5):
    ...     rates.append(round(schedule(), 3))
    ...     schedule.step()
    >>> rates
    [1.0, 1.0, 0.5, 0.5, 0.25]
    """

    base_lr: float
    last_lr: float
    last_epoch: int
    verbose: bool

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        self._start(learning_rate, last_epoch, verbose)
        self.step()

    def _start(self, rate: float, last_epoch: int, verbose: bool) -> None:
        if not isinstance(rate, numbers.Real):
            raise TypeError(
                f"{type(self).__name__}: learning_rate must be a number, not {type(rate).__name__}"
            )
        _require(self, rate >= 0, f"learning_rate must not be negative, but is {rate}")
        self.base_lr = self.last_lr = float(rate)
        self.last_epoch, self.verbose = last_epoch, verbose

    def __call__(self) -> float:
        return self.last_lr

    def get_lr(self) -> float:
        """The rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def step(self, epoch: int | None = None) -> None:
        """Moves on by one epoch, or to the one given."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set(self.get_lr())

    def _set(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {rate}.")

    def state_keys(self) -> None:
        """Sets `keys` to the attributes that make up the state."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        """Where the schedule has got to."""
        self.state_keys()
        return {key: getattr(self, key) for key in self.keys if hasattr(self, key)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continues from a `state_dict`."""
        expected = self.state_dict()
        if expected.keys() != state_dict.keys():
            problem = f"set_state_dict: {type(self).__name__} keeps {list(expected)}, not {list(state_dict)}"
            if expected.keys() - state_dict.keys():
                raise RuntimeError(problem)
            warnings.warn(problem, stacklevel=2)
        for key in self.keys:
            if key in expected:
                setattr(self, key, state_dict[key])

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """An older name for `set_state_dict`."""
        self.set_state_dict(state_dict)


def _require(schedule: LRScheduler, condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(f"{type(schedule).__name__}: {problem}")


def _require_choice(schedule: LRScheduler, name: str, value: str, *options: str) -> None:
    _require(schedule, value in options, f"{name} must be one of {', '.join(options)}, not {value!r}")


def _line(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2
