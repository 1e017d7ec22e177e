"""Learning-rate schedules."""

from __future__ import annotations

import bisect
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oarlock.paddle.optimizer._cyclic_schedulers import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from oarlock.paddle.optimizer._scheduler import LRScheduler, _cosine, _line, _require, _require_choice

__all__ = [
    "CosineAnnealingDecay",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialDecay",
    "InverseTimeDecay",
    "LRScheduler",
    "LambdaDecay",
    "LinearLR",
    "LinearWarmup",
    "MultiStepDecay",
    "MultiplicativeDecay",
    "NaturalExpDecay",
    "NoamDecay",
    "OneCycleLR",
    "PiecewiseDecay",
    "PolynomialDecay",
    "ReduceOnPlateau",
    "StepDecay",
]


class NoamDecay(LRScheduler):
    """Rises linearly from 0 for `warmup_steps`, then falls as the inverse square root of the step.

        rate = learning_rate / sqrt(d_model) * min(1 / sqrt(t), t / warmup_steps**1.5)

    `t` counts the calls of `step()`, from 0.
    """

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        learning_rate: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require(self, d_model > 0, f"d_model must be positive, not {d_model}")
        _require(self, warmup_steps > 0, f"warmup_steps must be positive, not {warmup_steps}")
        self.d_model, self.warmup_steps = d_model, warmup_steps
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        step = self.last_epoch
        shape = min(1 / math.sqrt(step), step / math.pow(self.warmup_steps, 1.5)) if step else 0.0
        return self.base_lr * shape / math.sqrt(self.d_model)


class PiecewiseDecay(LRScheduler):
    """`values[n]` once `n` of the `boundaries` have been reached. It needs one more value than boundaries.

    >>> schedule, rates = paddle.optimizer.lr.PiecewiseDecay([1, 3], [1.0, 0.5, 0.1]), []
    >>> for _ in range(5):
    ...     rates.append(round(schedule(), 3))
    ...     schedule.step()
    >>> rates
    [1.0, 0.5, 0.5, 0.1, 0.1]
    """

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        _require(self, len(values) > len(boundaries), f"{len(boundaries)} boundaries need one more value")
        self.boundaries, self.values = boundaries, values
        super().__init__(0.1, last_epoch, verbose)

    def get_lr(self) -> float:
        ahead = (n for n, boundary in enumerate(self.boundaries) if self.last_epoch < boundary)
        return self.values[next(ahead, -1)]


class _Exponential(LRScheduler):
    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        _require(self, gamma > 0, f"gamma must be positive, not {gamma}")
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)


class NaturalExpDecay(_Exponential):
    """`learning_rate * exp(-gamma * t)`, after `t` calls of `step()`."""

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(LRScheduler):
    """`learning_rate / (1 + gamma * t)`, after `t` calls of `step()`."""

    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class ExponentialDecay(_Exponential):
    """`learning_rate * gamma**t`, after `t` calls of `step()`."""

    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class PolynomialDecay(LRScheduler):
    """Falls to `end_lr` over `decay_steps`, and stays there.

        rate = end_lr + (learning_rate - end_lr) * max(1 - t / decay_steps, 0) ** power

    `t` counts the calls of `step()`, from 0. With `cycle`, `decay_steps` grows by its first value whenever
    `t` passes it, so the rate jumps up and falls again.
    """

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require(self, decay_steps > 0, f"decay_steps must be positive, not {decay_steps}")
        _require(self, power > 0, f"power must be positive, not {power}")
        self.decay_steps, self.end_lr, self.power, self.cycle = decay_steps, end_lr, power, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        spans = max(1, math.ceil(self.last_epoch / self.decay_steps)) if self.cycle else 1
        left = max(0.0, 1 - self.last_epoch / (spans * self.decay_steps))
        return _line(self.end_lr, self.base_lr, left**self.power)


class LinearWarmup(LRScheduler):
    """Goes from `start_lr` towards `end_lr` for `warmup_steps`, then follows `learning_rate`.

        rate = start_lr + (end_lr - start_lr) * t / warmup_steps        while t < warmup_steps

    `t` counts the calls of `step()`, from 0. `learning_rate` is a number or another schedule, which starts
    from its own step 0 when the warm-up ends. Step only the outer one.

    >>> schedule, rates = paddle.optimizer.lr.LinearWarmup(1.0, 4, start_lr=0.0, end_lr=1.0), []
    >>> for _ in range(6):
    ...     rates.append(round(schedule(), 3))
    ...     schedule.step()
    >>> rates
    [0.0, 0.25, 0.5, 0.75, 1.0, 1.0]
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not isinstance(learning_rate, numbers.Real | LRScheduler):
            raise TypeError(
                f"LinearWarmup: learning_rate must be a number or a schedule, not {learning_rate!r}"
            )
        _require(self, warmup_steps > 0, f"warmup_steps must be positive, not {warmup_steps}")
        self.learning_rate: float | LRScheduler = learning_rate
        self.warmup_steps, self.start_lr, self.end_lr = warmup_steps, start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return _line(self.start_lr, self.end_lr, self.last_epoch / self.warmup_steps)
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            state["LinearWarmup_LR"] = self.learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().set_state_dict(state_dict)
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict["LinearWarmup_LR"])


class MultiStepDecay(LRScheduler):
    """`learning_rate * gamma**n`, once the count of `step()` calls has reached `n` of the `milestones`."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require(self, list(milestones) == sorted(set(milestones)), f"milestones {milestones} must rise")
        _require(self, gamma < 1, f"gamma must be below 1, not {gamma}")
        self.milestones, self.gamma = milestones, gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect.bisect_right(self.milestones, self.last_epoch)


class StepDecay(LRScheduler):
    """`learning_rate * gamma ** (t // step_size)`, after `t` calls of `step()`."""

    def __init__(
        self,
        learning_rate: float,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require(self, step_size > 0, f"step_size must be positive, not {step_size}")
        _require(self, gamma < 1, f"gamma must be below 1, not {gamma}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class _ByFunction(LRScheduler):
    def __init__(
        self,
        learning_rate: float,
        lr_lambda: Callable[[int], float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)


class LambdaDecay(_ByFunction):
    """`learning_rate * lr_lambda(t)`, after `t` calls of `step()`."""

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(_ByFunction):
    """Multiplies the rate by `lr_lambda(epoch)` at each epoch after the first."""

    def get_lr(self) -> float:
        return math.prod(map(self.lr_lambda, range(1, self.last_epoch + 1)), start=self.base_lr)


class LinearLR(LRScheduler):
    """The rate times a factor that goes from `start_factor` to `end_factor`, and stays there.

        rate = learning_rate * (start_factor + (end_factor - start_factor) * min(t / total_steps, 1))

    `t` counts the calls of `step()`, from 0.
    """

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require(self, total_steps > 0, f"total_steps must be positive, not {total_steps}")
        _require(self, 0 < start_factor <= 1, f"start_factor must be in (0, 1], not {start_factor}")
        _require(self, 0 <= end_factor <= 1, f"end_factor must be in [0, 1], not {end_factor}")
        self.total_steps, self.start_factor, self.end_factor = total_steps, start_factor, end_factor
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        progress = min(1, self.last_epoch / self.total_steps)
        return self.base_lr * _line(self.start_factor, self.end_factor, progress)


class CosineAnnealingDecay(LRScheduler):
    """Follows a cosine down to `eta_min` at step `T_max`. Past that, it rises again.

        rate = eta_min + (learning_rate - eta_min) * (1 + cos(pi * t / T_max)) / 2

    `t` counts the calls of `step()`, from 0.
    """

    def __init__(
        self,
        learning_rate: float,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        _require(self, T_max > 0, f"T_max must be positive, not {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for more than `patience` epochs.

    Call `step(metric)` after each epoch. In `mode` "min", a metric improves if it is below
    `best - threshold * best`, or with `threshold_mode="abs"` below `best - threshold`. "max" is the mirror
    image.

    After a cut, `cooldown` epochs are passed over. The rate never goes below `min_lr`, and a cut of `epsilon`
    or less is not made.
    """

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        _require_choice(self, "mode", self.mode, "min", "max")
        _require_choice(self, "threshold_mode", self.threshold_mode, "rel", "abs")
        _require(self, factor < 1, f"factor must be below 1, not {factor}")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.epsilon = cooldown, min_lr, epsilon
        self.cooldown_counter = self.num_bad_epochs = 0
        self.best: float | None = None
        self._start(learning_rate, 0, verbose)

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Takes this epoch's metric: a number, or a tensor or array of one element."""
        metric = float(metrics if isinstance(metrics, numbers.Real) else metrics.item())
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self._improves(metric):
            self.best, self.num_bad_epochs = metric, 0
        elif self.num_bad_epochs < self.patience:
            self.num_bad_epochs += 1
        else:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lower > self.epsilon:
                self._set(lower)

    def _improves(self, metric: float) -> bool:
        if self.best is None:
            return True
        margin = self.threshold * (self.best if self.threshold_mode == "rel" else 1)
        return metric < self.best - margin if self.mode == "min" else metric > self.best + margin
