"""What a transform takes and gives: a set of values, and how many axes make one event."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution import constraint
from oarlock.paddle.distribution._formulas import sum_last
from oarlock.paddle.tensor._pieces import stack


class Variable:
    """Values that pass `constraint`, in events of `event_rank` axes."""

    def __init__(
        self,
        is_discrete: bool = False,
        event_rank: int = 0,
        constraint: Callable[[Tensor], Any] | None = None,
    ) -> None:
        self.is_discrete, self.event_rank, self._constraint = is_discrete, event_rank, constraint

    def constraint(self, value: Tensor) -> Any:
        """Which values are allowed."""
        if self._constraint is None:
            raise NotImplementedError("Variable: it was given no constraint")
        return self._constraint(value)


class Real(Variable):
    """Any number."""

    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraint.real)


class Positive(Variable):
    """A number from 0 up."""

    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraint.positive)


class Independent(Variable):
    """`base`, with that many more axes in an event."""

    def __init__(self, base: Variable, reinterpreted_batch_rank: int) -> None:
        super().__init__(base.is_discrete, base.event_rank + reinterpreted_batch_rank)
        self._base, self._reinterpreted_batch_rank = base, reinterpreted_batch_rank

    def constraint(self, value: Tensor) -> Any:
        return sum_last(~self._base.constraint(value), self._reinterpreted_batch_rank) == 0


class Stack(Variable):
    """One variable for each slice along `axis`."""

    def __init__(self, vars: Sequence[Variable], axis: int = 0) -> None:
        rank = max(var.event_rank for var in vars)
        super().__init__(any(var.is_discrete for var in vars), rank + (-rank <= axis < 0))
        self._vars, self._axis = vars, axis

    def constraint(self, value: Tensor) -> Any:
        pairs = zip(self._vars, value.unstack(self._axis), strict=True)
        return stack([var.constraint(x) for var, x in pairs], self._axis)


real, positive = Real(), Positive()
