"""Adamax (Kingma and Ba, 2015)."""

from __future__ import annotations

from typing import Any

from oarlock.graph import DType, dtypes
from oarlock.ops import optimizers
from oarlock.paddle._core.call import Scalar, call_many
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.optimizer._types import Clip, Decay, Group, Parameters, Rule
from oarlock.paddle.optimizer.adam import _product
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.paddle.optimizer.optimizer import Optimizer


class Adamax(Optimizer):
    """Steps by the running mean of the gradient over a decaying maximum of its size.

        m = beta1 * m + (1 - beta1) * g
        peak = max(abs(g), beta2 * peak + epsilon)
        p = p - learning_rate * (m / (1 - beta1**t)) / peak

    Here `p` is a parameter, and `g` is the gradient after `grad_clip`, plus `weight_decay * p`. `m` and
    `peak` start at zero, and `t` counts steps from 1. `Optimizer` explains the shared arguments.
    """

    _tensor_slots = ("moment", "inf_norm")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon
        self._check_settings()

    def _first_numbers(self, group: Group, dtype: DType) -> dict[str, float]:
        return {"beta1_pow_acc": _product(1.0, self._numbers(group, "beta1")["beta1"], dtype)}

    def _rule(self, group: Group) -> Rule:
        settings = self._numbers(group, "beta1", "beta2", "epsilon")

        def update(parameter: Tensor, state: State, operands: tuple[Any, ...]) -> list[Tensor]:
            power = Scalar(state.numbers["beta1_pow_acc"], dtypes.accumulator(parameter.dtype))
            return call_many(optimizers.adamax, *operands, power, *state.tensors.values(), **settings)

        return update

    def _count_step(self, group: Group, states: list[State]) -> None:
        beta1 = self._numbers(group, "beta1")["beta1"]
        for state in states:
            powers = state.numbers
            powers["beta1_pow_acc"] = _product(powers["beta1_pow_acc"], beta1, state.tensors["moment"].dtype)
