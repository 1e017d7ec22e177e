"""Learning-rate schedules that go up as well as down."""

from __future__ import annotations

import bisect
from collections.abc import Callable

from oarlock.paddle.optimizer._scheduler import LRScheduler, _cosine, _line, _require, _require_choice


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosine falls to `eta_min`: the first takes `T_0` epochs, and each later one `T_mult` times as many."""

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require(self, T_0 > 0, f"T_0 must be positive, not {T_0}")
        _require(self, T_mult >= 1, f"T_mult must be at least 1, not {T_mult}")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        position, period = self.last_epoch, self.T_0
        while self.T_mult > 1 and position >= period:
            position, period = position - period, period * self.T_mult
        return _cosine(self.base_lr, self.eta_min, position % period / period)


class OneCycleLR(LRScheduler):
    """Rises to `max_learning_rate` and falls to `end_learning_rate`.

    With `three_phase`, it goes by way of its start.
    """

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require(self, total_steps > 0, f"total_steps must be positive, not {total_steps}")
        most = 0.5 if three_phase else 1
        _require(self, 0 <= phase_pct <= most, f"phase_pct must be in [0, {most}], not {phase_pct}")
        _require_choice(self, "anneal_strategy", anneal_strategy, "cos", "linear")
        start, peak = max_learning_rate / divide_factor, phase_pct * total_steps - 1
        self._steps = [0, peak, *[2 * peak] * three_phase, total_steps - 1]
        self._rates = [start, max_learning_rate, *[start] * three_phase, end_learning_rate]
        self._curve = _cosine if anneal_strategy == "cos" else _line
        self.total_steps = total_steps
        super().__init__(start, last_epoch, verbose)

    def get_lr(self) -> float:
        step = self.last_epoch
        _require(self, step <= self.total_steps, f"step {step} is past total_steps ({self.total_steps})")
        phase = bisect.bisect_left(self._steps, step, 1, len(self._steps) - 1)
        first, last = self._steps[phase - 1 : phase + 1]
        progress = min(1, (step - first) / (last - first)) if last > first else 1
        return self._curve(self._rates[phase - 1], self._rates[phase], progress)


class CyclicLR(LRScheduler):
    """Goes up and down between two rates, with a height that `mode` or `scale_fn` scales."""

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._up, self._down = step_size_up, step_size_up if step_size_down is None else step_size_down
        _require(self, min(self._up, self._down) > 0, f"step sizes {self._up}, {self._down} must be positive")
        if scale_fn is None:
            _require_choice(self, "mode", mode, "triangular", "triangular2", "exp_range")
        _require_choice(self, "scale_mode", scale_mode, "cycle", "iterations")
        self.max_lr, self.gamma = max_learning_rate, exp_gamma
        self.mode, self.scale_fn, self.scale_mode = mode, scale_fn, scale_mode
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        cycles, position = divmod(self.last_epoch, self._up + self._down)
        height = min(position / self._up, 1 - (position - self._up) / self._down)
        if self.scale_fn is not None:
            height *= self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode != "triangular":
            height *= 0.5**cycles if self.mode == "triangular2" else self.gamma**self.last_epoch
        return _line(self.base_lr, self.max_lr, height)
