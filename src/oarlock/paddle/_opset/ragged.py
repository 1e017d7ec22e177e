"""Which image each region belongs to, in a detector of Paddle 1.

Later files pass each image's count of rows as an operand. In these, the counts go along with the tensor.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from oarlock.graph import sizes
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import zeros


def counted(x: Tensor, counts: Tensor | None) -> Tensor:
    vars(x)["_counts"] = counts
    return x


def counts_of(x: Tensor, given: Tensor | None = None) -> Tensor | None:
    return vars(x).get("_counts") if given is None else given


def inherit(result: Tensor, operands: Iterable[Any]) -> None:
    """A result with a row for each row of an operand has that operand's counts, unless it has its own."""
    for x in operands:
        if isinstance(x, list):
            inherit(result, x)
        counts = counts_of(x) if isinstance(x, Tensor) else None
        if counts is not None and result.ndim and sizes.surely_equal(result._shape[0], x._shape[0]):
            vars(result).setdefault("_counts", counts)


def with_counts(outputs: list[Tensor]) -> list[Tensor]:
    """The outputs, and if any has counts, then the counts of each: an empty tensor if it has none."""
    found = [counts_of(x) for x in outputs]
    if all(counts is None for counts in found):
        return outputs
    return [*outputs, *(zeros([0], "int32") if counts is None else counts for counts in found)]
