"""Terms that several distributions share."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.call import converted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._special import lgamma
from oarlock.paddle.tensor.creation import arange
from oarlock.paddle.tensor.math import log
from oarlock.paddle.tensor.search import where
from oarlock.runtime.tensor.placement import follows_inputs


def either(condition: Tensor, x: Any, y: Any) -> Tensor:
    chosen: Tensor = where(condition, x, y)
    return chosen


def xlogy(x: Tensor, y: Tensor) -> Tensor:
    """`x * log(y)`, and 0 where both are 0."""
    return x * log(either((x == 0) & (y == 0), 1, y))


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def log_choose(n: Tensor, k: Tensor) -> Tensor:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


@follows_inputs
def steps(like: Tensor, count: int, extra_axes: int = 0) -> Tensor:
    """0, 1, 2 and so on along the first axis, in the dtype of `like`."""
    return converted(arange(count).reshape([count, *[1] * extra_axes]), like.dtype)


def sum_last(x: Tensor, axes: int = 1) -> Tensor:
    """The sum over that many of the last axes."""
    total: Tensor = x.sum(list(range(-axes, 0))) if axes else x
    return total
