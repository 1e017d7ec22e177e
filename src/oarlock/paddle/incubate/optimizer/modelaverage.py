"""The mean of the recent weights."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from oarlock.graph import DType, TensorType, dtypes
from oarlock.paddle._core.call import converted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.optimizer._types import Group, Parameters, Rule
from oarlock.paddle.optimizer.optimizer import Optimizer
from oarlock.paddle.tensor.creation import zeros_like
from oarlock.runtime.tensor import state as runtime

_RUN = 16384  # a longer sum would lose its small terms


class ModelAverage(Optimizer):
    """Averages the weights over the last full window and the one in progress. Step it after the optimizer.

    A window is `average_window_rate` of the steps so far, within the two limits.
    """

    # The window in progress is the sum of the first two, and the last full window is the third.
    _tensor_slots = ("sum_1", "sum_2", "sum_3", "restore")

    def __init__(
        self,
        average_window_rate: float,
        parameters: Parameters = None,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        name: str | None = None,
    ) -> None:
        if runtime.current_program() is not None:
            raise NotImplementedError("ModelAverage: it works only in dynamic mode")
        if min_average_window > max_average_window:
            raise ValueError("ModelAverage: min_average_window is above max_average_window")
        super().__init__(0.0, parameters, name=name)
        self._applied: list[tuple[Tensor, State]] = []
        self.average_window = average_window_rate
        self.min_average_window, self.max_average_window = min_average_window, max_average_window

    def _first_numbers(self, group: Group, dtype: DType) -> dict[str, float]:
        return dict.fromkeys(("num_accumulates", "old_num_accumulates", "num_updates"), 0)

    def _number_type(self, slot: str, parameter: Tensor) -> TensorType:
        return TensorType(dtypes.int64, (1,))

    def _fills_window(self, state: State) -> bool:
        wanted = min(self.max_average_window, int((state.numbers["num_updates"] + 1) * self.average_window))
        return state.numbers["num_accumulates"] + 1 >= max(self.min_average_window, wanted)

    def _rule(self, group: Group) -> Rule:
        def update(parameter: Tensor, state: State, operands: tuple[Any, ...]) -> list[Tensor]:
            recent, earlier, *_ = state.tensors.values()
            recent = recent + converted(parameter, recent.dtype)
            if self._fills_window(state):
                return [parameter, zeros_like(recent), zeros_like(recent), earlier + recent]
            if (state.numbers["num_updates"] + 1) % _RUN == 0:
                return [parameter, zeros_like(recent), earlier + recent]
            return [parameter, recent]

        return update

    def _count_step(self, group: Group, states: list[State]) -> None:
        for state in states:
            counts, length = state.numbers, state.numbers["num_accumulates"] + 1
            if self._fills_window(state):
                counts["old_num_accumulates"], length = length, 0
            counts.update(num_accumulates=length, num_updates=counts["num_updates"] + 1)

    @contextlib.contextmanager
    def apply(self, executor: Any = None, need_restore: bool = True) -> Iterator[None]:
        """Gives the parameters their averages, and with `need_restore` their own values again afterwards."""
        self._applied = [(x, state) for x, state in self._states.items() if state.numbers["num_updates"]]
        for parameter, state in self._applied:
            *sums, kept = state.tensors.values()
            count = state.numbers["num_accumulates"] + state.numbers["old_num_accumulates"]
            kept.set_value(converted(parameter.detach(), kept.dtype))
            parameter.set_value(converted(sum(sums[1:], sums[0]) / count, parameter.dtype))
        try:
            yield
        finally:
            if need_restore:
                self.restore()

    def restore(self, executor: Any = None) -> None:
        """Gives the parameters the values that they had before `apply`."""
        applied, self._applied = self._applied, []
        for parameter, state in applied:
            parameter.set_value(converted(state.tensors["restore"], parameter.dtype))
