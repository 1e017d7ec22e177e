"""The sequences of Paddle 1, such as each image's regions in a detector, which lie end to end as rows.

Later files pass each one's count of rows as an operand. In these, the counts go along with the tensor.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from oarlock.graph import sizes
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat, stack
from oarlock.paddle.tensor.creation import full, to_tensor, zeros


def counted(x: Tensor, counts: Tensor | None) -> Tensor:
    vars(x)["_counts"] = counts
    return x


def counts_of(x: Tensor, given: Tensor | None = None) -> Tensor | None:
    return vars(x).get("_counts") if given is None else given


def lengths_of(x: Tensor) -> list[int]:
    if (counts := counts_of(x)) is None:
        raise NotImplementedError("its operand has no sequence lengths, and Oarlock cannot feed a model any")
    return [*counts.tolist()]


def sequences_of(x: Tensor, lengths: Tensor | None = None) -> list[Tensor]:
    """With `lengths`, `x` is a padded batch instead."""
    if lengths is not None:
        return [x[n, :length] for n, length in enumerate(lengths.flatten().tolist())]
    return [x[start:end] for start, end in itertools.pairwise([0, *itertools.accumulate(lengths_of(x))])]


def joined(sequences: list[Tensor]) -> Tensor:
    return counted(concat(sequences), to_tensor([x._shape[0] for x in sequences], "int32"))


def padded(sequences: list[Tensor], length: int = 0, value: int = 0) -> Tensor:
    """A batch, which is as long as the longest or as `length`."""
    length = max(length, *(x._shape[0] for x in sequences))
    return stack(
        [concat([x, full([length - x._shape[0], *x._shape[1:]], value, x.dtype)]) for x in sequences]
    )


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
