"""Plain gradient descent."""

from __future__ import annotations

from oarlock.ops.optimizers import sgd
from oarlock.paddle._core.call import call_many
from oarlock.paddle.optimizer._types import Clip, Decay, Group, Parameters, Rule
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.paddle.optimizer.optimizer import Optimizer


class SGD(Optimizer):
    """Plain gradient descent: `p = p - learning_rate * g`.

    Here `p` is a parameter, and `g` is the gradient after `grad_clip`, plus `weight_decay * p`. For momentum,
    use `Momentum`. `Optimizer` explains the shared arguments.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision = multi_precision

    def _rule(self, group: Group) -> Rule:
        return lambda parameter, state, operands: call_many(sgd, *operands)
