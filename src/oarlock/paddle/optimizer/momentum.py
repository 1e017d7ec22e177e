"""Gradient descent with momentum."""

from __future__ import annotations

from typing import Any

from oarlock.ops import optimizers
from oarlock.paddle._core.call import call_many
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.optimizer._types import Clip, Decay, Group, Parameters, Rule
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.paddle.optimizer.optimizer import Optimizer
from oarlock.runtime.lazy.values import shared_scalar


class Momentum(Optimizer):
    """Gradient descent with momentum.

        g = rescale_grad * gradient + weight_decay * p
        velocity = momentum * velocity + g
        p = p - learning_rate * velocity
        p = p - learning_rate * (g + momentum * velocity)        instead, with `use_nesterov`

    Here `p` is a parameter, and `velocity` starts at zero. `use_multi_tensor` asks for the updates to run
    together, which they always do. `Optimizer` explains the shared arguments.
    """

    _tensor_slots = ("velocity",)
    _velocity_acc_str = "velocity"

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        if momentum is None:
            raise ValueError("Momentum: momentum must be a number, not None")
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._momentum, self._use_nesterov, self._rescale_grad = momentum, use_nesterov, rescale_grad
        self._multi_precision = multi_precision

    def _rule(self, group: Group) -> Rule:
        momentum = float(group.get("momentum", self._momentum))
        nesterov = bool(group.get("use_nesterov", self._use_nesterov))
        rescale = float(group.get("rescale_grad", self._rescale_grad))

        def update(parameter: Tensor, state: State, operands: tuple[Any, ...]) -> list[Tensor]:
            dtype = operands[2].type.dtype  # that of the rate
            factors = shared_scalar(momentum, dtype), None if rescale == 1 else shared_scalar(rescale, dtype)
            velocity = state.tensors["velocity"]
            return call_many(optimizers.momentum, *operands, *factors, velocity, use_nesterov=nesterov)

        return update
