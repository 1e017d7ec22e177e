"""Lookahead (Zhang and others, 2019)."""

from __future__ import annotations

from collections import Counter
from typing import Any

from oarlock.paddle._core.call import converted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.optimizer._types import Group, Pairs, Rule
from oarlock.paddle.optimizer.optimizer import Optimizer
from oarlock.runtime.tensor import state as runtime


class LookAhead(Optimizer):
    """Every `k` steps of the inner optimizer, goes back to `alpha` of the way that those steps have come.

    Its state holds only the slow weights, so save the inner optimizer's too.
    """

    _tensor_slots = ("slow",)

    def __init__(
        self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5, name: str | None = None
    ) -> None:
        if not 0 <= alpha <= 1:
            raise ValueError(f"LookAhead: alpha must be in [0, 1], not {alpha}")
        if not (isinstance(k, int) and k > 0):
            raise ValueError(f"LookAhead: k must be a positive integer, not {k!r}")
        super().__init__(alpha, inner_optimizer._parameter_list, name=name)
        self.inner_optimizer, self.alpha, self.k = inner_optimizer, alpha, k
        self._steps: Counter[str] = Counter()

    def step(self) -> None:
        """Takes the inner optimizer's step, and then its own."""
        self.inner_optimizer.step()
        super().step()

    def _apply_optimize(
        self, loss: Tensor | None, startup_program: Any, params_grads: Pairs, param_group_idx: int = 0
    ) -> None:
        self.inner_optimizer._apply_optimize(loss, startup_program, params_grads)
        super()._apply_optimize(loss, startup_program, params_grads)

    def _first_tensor(self, slot: str, parameter: Tensor, group: Group) -> Tensor:
        with runtime.grad_mode(False):
            return parameter.cast(self._state_dtype(parameter))  # type: ignore[no-any-return]

    def _rule(self, group: Group) -> Rule:
        def update(parameter: Tensor, state: State, operands: tuple[Any, ...]) -> list[Tensor]:
            self._steps[parameter.name] += 1
            if self._steps[parameter.name] % self.k:
                return [parameter]
            slow = state.tensors["slow"]
            slow = slow + self.alpha * (converted(parameter, slow.dtype) - slow)
            inner = self.inner_optimizer._states.get(parameter)
            if inner is not None and inner.master is not None:
                inner.master.set_value(slow)
            return [converted(slow, parameter.dtype), slow]

        return update
