"""Adagrad (Duchi, Hazan and Singer, 2011)."""

from __future__ import annotations

from oarlock.ops import optimizers
from oarlock.paddle._core.call import call_many
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._state import full_like
from oarlock.paddle.optimizer._types import Clip, Decay, Group, Parameters, Rule
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.paddle.optimizer.optimizer import Optimizer


class Adagrad(Optimizer):
    """Steps by the gradient over the root of the sum of all its squares so far.

        total = total + g**2
        p = p - learning_rate * g / (sqrt(total) + epsilon)

    Here `p` is a parameter, and `g` is the gradient after `grad_clip`, plus `weight_decay * p`. `total`
    starts at `initial_accumulator_value`. `Optimizer` explains the shared arguments.
    """

    _tensor_slots = ("moment",)

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._epsilon, self.initial_accumulator_value = epsilon, initial_accumulator_value
        self._check_settings()

    def _first_tensor(self, slot: str, parameter: Tensor, group: Group) -> Tensor:
        first = float(group.get("initial_accumulator_value", self.initial_accumulator_value))
        return full_like(parameter, first, self._state_dtype(parameter))

    def _rule(self, group: Group) -> Rule:
        settings = self._numbers(group, "epsilon")
        return lambda _, state, operands: call_many(
            optimizers.adagrad, *operands, *state.tensors.values(), **settings
        )
