"""Learning-rate schedules that go up as well as down."""

from __future__ import annotations

import bisect
from collections.abc import Callable

from oarlock.paddle.optimizer._scheduler import LRScheduler, _cosine, _line, _require, _require_choice


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls along a cosine towards `eta_min`, and then starts again from `learning_rate`.

        rate = eta_min + (learning_rate - eta_min) * (1 + cos(pi * t / period)) / 2

    `t` counts the calls of `step()` since the last restart. The first period is `T_0`, and each later one is
    `T_mult` times as long as the one before.
    """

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
    """Rises to `max_learning_rate` and falls to `end_learning_rate`, over `total_steps`.

    It starts at `max_learning_rate / divide_factor`, peaks at step `phase_pct * total_steps - 1`, and ends at
    step `total_steps - 1`. Each stretch is half a cosine, or a line with `anneal_strategy="linear"`. With
    `three_phase`, it first falls back to its start, in as many steps as it rose. Stepping past `total_steps`
    is an error.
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
    """Rises in a line for `step_size_up` steps and falls back for `step_size_down`, again and again.

        rate = base_learning_rate + (max_learning_rate - base_learning_rate) * height * scale

    `height` goes from 0 to 1 and back. `scale` is 1 in `mode` "triangular", halves with each cycle in
    "triangular2", and is `exp_gamma**step` in "exp_range". `scale_fn` replaces these: it gets the cycle's
    number from 1, or with `scale_mode="iterations"` the step's.
    """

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
