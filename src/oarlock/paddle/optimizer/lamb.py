"""LAMB (You and others, 2020)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.graph import dtypes
from oarlock.ops import optimizers
from oarlock.paddle._core.call import Scalar, call_many
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.optimizer._types import Clip, Group, Parameters, Rule
from oarlock.paddle.optimizer.adam import Adam
from oarlock.paddle.optimizer.lr import LRScheduler


class Lamb(Adam):
    """Takes AdamW's direction, scaled to the length of the parameter.

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        direction = (m / (1 - beta1**t)) / (sqrt(v / (1 - beta2**t)) + epsilon) + lamb_weight_decay * p
        p = p - learning_rate * direction * norm(p) / norm(direction)

    Here `p` is a parameter, `g` is its gradient after `grad_clip`, and `t` counts steps from 1. Where either
    norm is zero, their ratio counts as 1.

    `exclude_from_weight_decay_fn(parameter)` exempts a parameter from decay. One that does not decay is not
    scaled either, unless `always_adapt`.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-6,
        parameters: Parameters = None,
        grad_clip: Clip = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            parameters,
            None,
            grad_clip,
            False,
            multi_precision,
            name=name,
        )
        self._lamb_weight_decay, self.always_adapt = lamb_weight_decay, always_adapt
        self._exclude_from_weight_decay_fn = exclude_from_weight_decay_fn
        self._check_settings()

    def _rule(self, group: Group) -> Rule:
        settings, excluded = self._settings(group), self._exclude_from_weight_decay_fn
        (amount,) = self._numbers(group, "lamb_weight_decay").values()

        def update(parameter: Tensor, state: State, operands: tuple[Any, ...]) -> list[Tensor]:
            decay = 0.0 if excluded is not None and excluded(parameter) else amount
            own = Scalar(decay, dtypes.accumulator(parameter.dtype)), *self._state_operands(state)[:4]
            return call_many(
                optimizers.lamb, *operands, *own, adapt=bool(decay or self.always_adapt), **settings
            )

        return update
