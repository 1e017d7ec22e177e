"""Adadelta (Zeiler, 2012)."""

from __future__ import annotations

from oarlock.ops import optimizers
from oarlock.paddle._core.call import call_many
from oarlock.paddle.optimizer._types import Clip, Decay, Group, Parameters, Rule
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.paddle.optimizer.optimizer import Optimizer


class Adadelta(Optimizer):
    """Scales the gradient by the running root mean square of the updates over that of the gradients.

        v = rho * v + (1 - rho) * g**2
        update = sqrt((u + epsilon) / (v + epsilon)) * g
        u = rho * u + (1 - rho) * update**2
        p = p - learning_rate * update

    Here `p` is a parameter, and `g` is the gradient after `grad_clip`, plus `weight_decay * p`. `u` and `v`
    start at zero. `Optimizer` explains the shared arguments.
    """

    _tensor_slots = ("_avg_squared_grad", "_avg_squared_update")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._epsilon, self._rho = epsilon, rho
        self._check_settings()

    def _rule(self, group: Group) -> Rule:
        settings = self._numbers(group, "rho", "epsilon")
        return lambda _, state, operands: call_many(
            optimizers.adadelta, *operands, *state.tensors.values(), **settings
        )
