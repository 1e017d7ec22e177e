"""The stochastic average gradient (Schmidt, Le Roux and Bach, 2013)."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.graph import DType, TensorType, dtypes
from oarlock.ops import optimizers
from oarlock.paddle._core.call import Scalar, call_many
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.optimizer._types import Clip, Decay, Group, Parameters, Rule
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.paddle.optimizer.optimizer import Optimizer


class ASGD(Optimizer):
    """Steps by the mean of the last `batch_num` gradients, all of which it keeps."""

    _tensor_slots = ("d", "y")  # their sum, and the gradients themselves

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        batch_num: int = 1,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        if not (isinstance(batch_num, int) and batch_num > 0):
            raise ValueError(f"ASGD: batch_num must be a positive integer, not {batch_num!r}")
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._n, self._multi_precision = batch_num, multi_precision

    def _first_tensor(self, slot: str, parameter: Tensor, group: Group) -> Tensor:
        if slot == "d":
            return super()._first_tensor(slot, parameter, group)
        return tensor_from_array(np.zeros((self._n, *parameter._shape), self._state_dtype(parameter).numpy))

    def _first_numbers(self, group: Group, dtype: DType) -> dict[str, float]:
        return {"m": 0}

    def _number_type(self, slot: str, parameter: Tensor) -> TensorType:
        return TensorType(dtypes.int64, (1,))

    def _rule(self, group: Group) -> Rule:
        def update(parameter: Tensor, state: State, operands: tuple[Any, ...]) -> list[Tensor]:
            (total, kept), steps = state.tensors.values(), int(state.numbers["m"])
            count, oldest = Scalar(min(steps + 1, self._n), total.dtype), steps % self._n
            *results, kept[oldest] = call_many(optimizers.asgd, *operands, count, total, kept[oldest])
            return results

        return update

    def _count_step(self, group: Group, states: list[State]) -> None:
        for state in states:
            state.numbers["m"] += 1
