"""RMSProp (Tieleman and Hinton, 2012)."""

from __future__ import annotations

from typing import Any

from oarlock.graph import dtypes
from oarlock.ops import optimizers
from oarlock.paddle._core.call import Scalar, call_many
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.optimizer._types import Clip, Decay, Group, Parameters, Rule
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.paddle.optimizer.optimizer import Optimizer


class RMSProp(Optimizer):
    """Steps by the gradient over its running root mean square.

        v = rho * v + (1 - rho) * g**2
        velocity = momentum * velocity + learning_rate * g / sqrt(v + epsilon)
        p = p - velocity

    Here `p` is a parameter, and `g` is the gradient after `grad_clip`, plus `weight_decay * p`. `v` and
    `velocity` start at zero. `Optimizer` explains the shared arguments.

    `epsilon` is inside the root, unlike PyTorch's. `centered` divides by `sqrt(v - m**2 + epsilon)`, where
    `m = rho * m + (1 - rho) * g`.
    """

    _tensor_slots = ("momentum", "mean_square", "mean_grad")

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._rho, self._epsilon, self._momentum, self._centered = rho, epsilon, momentum, centered
        self._check_settings()

    def _rule(self, group: Group) -> Rule:
        settings = self._numbers(group, "rho", "epsilon", "momentum")
        momentum, centered = settings.pop("momentum"), group.get("centered", self._centered)

        def update(parameter: Tensor, state: State, operands: tuple[Any, ...]) -> list[Tensor]:
            *kept, mean = state.tensors.values()
            mu = Scalar(momentum, dtypes.accumulator(parameter.dtype))
            return call_many(optimizers.rmsprop, *operands, mu, *kept, mean if centered else None, **settings)

        return update
