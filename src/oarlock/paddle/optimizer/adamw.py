"""Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from oarlock.graph import DType, dtypes
from oarlock.ops.optimizers import adamw
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.optimizer._types import Clip, Group, Parameters, Rule
from oarlock.paddle.optimizer.adam import Adam, _number
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.runtime.lazy.values import shared_scalar
from oarlock.runtime.tensor.dispatch import apply


class AdamW(Adam):
    """Adam, with a weight decay that does not pass through the moments.

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        direction = (m / (1 - beta1**t)) / (sqrt(v / (1 - beta2**t)) + epsilon)
        p = p - learning_rate * (direction + weight_decay * p)

    Here `p` is a parameter, `g` is its gradient after `grad_clip`, and `t` counts steps from 1. `Adam` and
    `Optimizer` explain the shared arguments.

    - `weight_decay` is a number. Biases and norms decay too, unless they are exempted.
    - `apply_decay_param_fun(name)` says whether a parameter decays. It gets the parameter's `name`, such as
      "linear_0.b_0", not its key in the state dict.
    - `lr_ratio(parameter)` multiplies a parameter's rate.
    - `use_lowprecision_moment` keeps the moments of bfloat16 parameters in bfloat16.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: float | Tensor = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            parameters,
            grad_clip=grad_clip,
            lazy_mode=lazy_mode,
            multi_precision=multi_precision,
            amsgrad=amsgrad,
            name=name,
        )
        for group in self._groups:
            if not isinstance(decay := group.get("weight_decay", weight_decay), numbers.Real | Tensor):
                raise TypeError(
                    f"AdamW: weight_decay must be a number or a Tensor, not {type(decay).__name__}"
                )
        self._weight_decay, self._use_lowprecision_moment = weight_decay, use_lowprecision_moment
        self._lr_ratio, self._apply_decay_param_fun = lr_ratio, apply_decay_param_fun

    def _penalty_of(self, group: Group) -> None:
        """A group's `weight_decay` is decoupled too, so it adds nothing to the gradient."""

    def _rate_factor(self, parameter: Tensor) -> float:
        factor = super()._rate_factor(parameter)
        return factor if self._lr_ratio is None else factor * self._lr_ratio(parameter)

    def _state_dtype(self, parameter: Tensor) -> DType:
        narrow = self._use_lowprecision_moment and parameter.dtype is dtypes.bfloat16
        return dtypes.bfloat16 if narrow else super()._state_dtype(parameter)

    def _rule(self, group: Group) -> Rule:
        settings, decays = self._settings(group), self._apply_decay_param_fun
        amount = _number(group.get("weight_decay", self._weight_decay))

        def update(parameter: Tensor, state: State, operands: tuple[Any, ...]) -> list[Tensor]:
            decay = None
            if decays is None or decays(parameter.name):
                decay = shared_scalar(amount, operands[2].type.dtype)  # that of the rate
            return apply(adamw, (*operands, decay, *self._state_operands(state)), settings)  # type: ignore[return-value]

        return self._lazily(group, update)
