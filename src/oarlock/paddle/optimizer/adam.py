"""Adam (Kingma and Ba, 2015), with the AMSGrad variant."""

from __future__ import annotations

import functools
from typing import Any

from oarlock.graph import DType, dtypes
from oarlock.ops.optimizers import adam
from oarlock.paddle._core.call import call_many
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.optimizer._types import Clip, Decay, Group, Parameters, Rule
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.paddle.optimizer.optimizer import Optimizer
from oarlock.runtime.lazy.values import shared_scalar


class Adam(Optimizer):
    """Steps by the running mean of the gradient over the root of the running mean of its square.

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        p = p - learning_rate * (m / (1 - beta1**t)) / (sqrt(v / (1 - beta2**t)) + epsilon)

    Here `p` is a parameter, and `g` is the gradient after `grad_clip`, plus `weight_decay * p`. `m` and `v`
    start at zero, and `t` counts steps from 1. `Optimizer` explains the shared arguments.

    - `AdamW` decays the parameter directly, not through the gradient.
    - `amsgrad` divides by the greatest `v` so far.
    - `lazy_mode` leaves alone the rows of a sparse embedding that got no gradient.
    - `use_multi_tensor` asks for the updates to run together, which they always do.
    """

    _corrects_bias = True
    _moment1_acc_str, _moment2_acc_str, _moment2_acc_max_str = "moment1", "moment2", "moment2_max"
    _beta1_pow_acc_str, _beta2_pow_acc_str = "beta1_pow_acc", "beta2_pow_acc"

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._lazy_mode, self._amsgrad = lazy_mode, amsgrad
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon
        self._multi_precision = multi_precision
        self._tensor_slots = ("moment1", "moment2", "moment2_max") if amsgrad else ("moment1", "moment2")
        for group in self._groups:
            self._settings(group)

    def _settings(self, group: Group) -> dict[str, float]:
        return self._numbers(group, "beta1", "beta2", "epsilon")

    def _first_numbers(self, group: Group, dtype: DType) -> dict[str, float]:
        settings = self._settings(group)
        return {f"{beta}_pow_acc": _product(1.0, settings[beta], dtype) for beta in ("beta1", "beta2")}

    def _rule(self, group: Group) -> Rule:
        settings = self._settings(group)
        return self._lazily(
            group,
            lambda _, state, operands: call_many(adam, *operands, *self._state_operands(state), **settings),
        )

    def _lazily(self, group: Group, rule: Rule) -> Rule:
        def update(parameter: Tensor, state: State, operands: tuple[Any, ...]) -> list[Tensor]:
            results = rule(parameter, state, operands)
            if not getattr(parameter, "_sparse_rows", False):
                return results
            used = (operands[1] != 0).any(-1, keepdim=True)
            return [used.where(new, old) for new, old in zip(results, (operands[0], *state.tensors.values()))]

        return update if group.get("lazy_mode", self._lazy_mode) else rule

    def _state_operands(self, state: State) -> tuple[Any, ...]:
        moments, powers = state.tensors, state.numbers
        dtype = dtypes.accumulator(moments["moment1"]._cell.value.type.dtype)
        return (
            shared_scalar(powers["beta1_pow_acc"] * self._corrects_bias, dtype),
            shared_scalar(powers["beta2_pow_acc"] * self._corrects_bias, dtype),
            moments["moment1"],
            moments["moment2"],
            moments.get("moment2_max"),
        )

    def _count_step(self, group: Group, states: list[State]) -> None:
        beta1, beta2, _ = self._settings(group).values()
        for state in states:
            powers, dtype = state.numbers, dtypes.accumulator(state.tensors["moment1"]._cell.value.type.dtype)
            powers["beta1_pow_acc"] = _product(powers["beta1_pow_acc"], beta1, dtype)
            powers["beta2_pow_acc"] = _product(powers["beta2_pow_acc"], beta2, dtype)


def _number(value: float | Tensor) -> float:
    return float(value.item() if isinstance(value, Tensor) else value)


@functools.lru_cache(maxsize=64)
def _product(power: float, beta: float, dtype: DType) -> float:
    """Rounded to the dtype that it is saved in, so that a resumed run repeats an unbroken one exactly."""
    return float(dtype.numpy.type(power) * dtype.numpy.type(beta))
