"""What NAdam and RAdam share."""

from __future__ import annotations

from typing import Any, ClassVar

from oarlock.graph import DType, Op, TensorType, dtypes
from oarlock.paddle._core.call import Scalar, call_many
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.optimizer._types import Group, Rule
from oarlock.paddle.optimizer.optimizer import Optimizer

Numbers = dict[str, Any]


class AdamVariant(Optimizer):
    """Keeps Adam's moments. Its step weighs them by factors that are worked out on the host."""

    _tensor_slots = ("moment1", "moment2")
    _number_slots: ClassVar[tuple[str, ...]]
    _settings: ClassVar[tuple[str, ...]] = ("beta1", "beta2", "epsilon")
    _operator: ClassVar[Op]

    def _refuse_negative(self, kind: str, **settings: float) -> None:
        for name, number in {"learning_rate": self.get_lr(), **settings}.items():
            if number < 0:
                raise ValueError(f"{kind}: {name} must not be negative, but it is {number}")

    def _advanced(self, numbers: Numbers, settings: Numbers) -> tuple[Numbers, list[Any]]:
        """The numbers after one more step, and that step's factors."""
        raise NotImplementedError

    def _next(self, state: State, settings: Numbers) -> tuple[Numbers, list[Any]]:
        # In the dtype that they are saved in, so that a resumed run repeats an unbroken one exactly.
        rounded = state.tensors["moment1"].dtype.numpy.type
        return self._advanced(
            *({key: rounded(x) for key, x in part.items()} for part in (state.numbers, settings))
        )

    def _first_numbers(self, group: Group, dtype: DType) -> dict[str, float]:
        return dict.fromkeys(self._number_slots, 1.0)

    def _number_type(self, slot: str, parameter: Tensor) -> TensorType:
        """Paddle keeps a copy for each element."""
        return TensorType(dtypes.accumulator(parameter.dtype), parameter._shape)

    def _rule(self, group: Group) -> Rule:
        settings = self._numbers(group, *self._settings)
        attrs = {key: settings[key] for key in AdamVariant._settings}

        def update(parameter: Tensor, state: State, operands: tuple[Any, ...]) -> list[Tensor]:
            dtype = dtypes.accumulator(parameter.dtype)
            factors = [Scalar(float(x), dtype) for x in self._next(state, settings)[1]]
            return call_many(self._operator, *operands, *factors, *state.tensors.values(), **attrs)

        return update

    def _count_step(self, group: Group, states: list[State]) -> None:
        settings = self._numbers(group, *self._settings)
        for state in states:
            state.numbers = {slot: float(x) for slot, x in self._next(state, settings)[0].items()}
