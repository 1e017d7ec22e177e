"""Functions that recommendation models use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.nests import listed
from oarlock.paddle._opset.operators import drawing, movement
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = ["partial_concat", "partial_sum", "shuffle_batch"]


def partial_concat(input: Tensor | Sequence[Tensor], start_index: int = 0, length: int = -1) -> Any:
    """`length` columns of each matrix, from `start_index` on, side by side. -1 takes all the rest."""
    return movement.partial_concat(listed(input), start_index=start_index, length=length)


def partial_sum(input: Sequence[Tensor], start_index: int = 0, length: int = -1) -> Any:
    """The sum of the columns that `partial_concat` would join."""
    return movement.partial_sum(listed(input), start_index=start_index, length=length)


@follows_inputs
def shuffle_batch(x: Tensor, seed: int | Tensor | None = None) -> Any:
    """`x` with its rows along the last axis in a random order. A seed other than 0 fixes that order."""
    given, number = (seed, 0) if isinstance(seed, Tensor) else (None, seed or 0)
    return drawing.shuffle_batch(x, given, startup_seed=number)[0]


__getattr__ = attribute_reader(__name__)
