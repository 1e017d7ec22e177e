"""Resilient backpropagation (Riedmiller and Braun, 1993)."""

from __future__ import annotations

from typing import Any

from oarlock.ops import optimizers
from oarlock.paddle._core.call import call_many
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._state import State, full_like
from oarlock.paddle.optimizer._types import Clip, Group, Parameters, Rule
from oarlock.paddle.optimizer.optimizer import Optimizer


class Rprop(Optimizer):
    """Steps by the gradient's sign, with a length for each element that starts at `learning_rate`.

    The length is multiplied by the first of `etas` when the sign turns, and by the second when it stays.
    """

    _tensor_slots = ("prevs", "learning_rates")

    def __init__(
        self,
        learning_rate: float = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Parameters = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        if callable(learning_rate):
            raise TypeError("Rprop: it adapts its own rates, so learning_rate cannot be a schedule")
        if not 0 < learning_rate_range[0] <= learning_rate <= learning_rate_range[1]:
            raise ValueError(f"Rprop: learning_rate must lie in the positive range {learning_rate_range}")
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Rprop: etas must be a factor below 1 and one above, not {etas}")
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._learning_rate_range, self._etas = tuple(learning_rate_range), tuple(etas)
        self._multi_precision = multi_precision

    def _first_tensor(self, slot: str, parameter: Tensor, group: Group) -> Tensor:
        first = 0.0 if slot == "prevs" else self.get_lr() * self._rate_factor(parameter)
        return full_like(parameter, first, self._state_dtype(parameter))

    def _rule(self, group: Group) -> Rule:
        settings = {"etas": self._etas, "limits": self._learning_rate_range}

        def update(parameter: Tensor, state: State, operands: tuple[Any, ...]) -> list[Tensor]:
            target, gradient, _, *penalties = operands
            return call_many(
                optimizers.rprop, target, gradient, *penalties, *state.tensors.values(), **settings
            )

        return update
