"""Sets of values. Calling one tells which values lie in it."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import sum_last
from oarlock.paddle.tensor.logic import logical_and
from oarlock.paddle.tensor.math import abs


class Constraint:
    """A subclass defines `__call__`."""

    def __call__(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__}: has no __call__")

    def check(self, value: Tensor) -> Tensor:
        """Which values lie in the set."""
        return self(value)


class Real(Constraint):
    """All but NaN."""

    def __call__(self, value: Tensor) -> Tensor:
        return value == value


class Range(Constraint):
    """From `lower` to `upper`, with both."""

    def __init__(self, lower: Any, upper: Any) -> None:
        self._lower, self._upper = lower, upper

    def __call__(self, value: Tensor) -> Tensor:
        return logical_and(value >= self._lower, value <= self._upper)


class Positive(Constraint):
    """From 0 up, with 0."""

    def __call__(self, value: Tensor) -> Tensor:
        return value >= 0


class Simplex(Constraint):
    """Proportions along the last axis."""

    def __call__(self, value: Tensor) -> Tensor:
        return logical_and(abs(sum_last(value) - 1) < 1e-6, (value >= 0).all(-1))


real, positive, simplex = Real(), Positive(), Simplex()
