"""Conditions on values. They are judged when a result is computed, so they do not stop the recording."""

from __future__ import annotations

from oarlock.graph.dtypes import int32
from oarlock.ops.indexing import check
from oarlock.paddle._dispatch import Scalar, call, converted
from oarlock.paddle._tensor import Tensor


def ensured(x: Tensor, valid: Tensor, problem: str) -> Tensor:
    """`x`, which raises a `ValueError` unless `valid` holds throughout."""
    zero = call(check, converted(~valid, int32), valid, Scalar(0, int32), error=ValueError, problem=problem)
    return x + converted(zero, x.dtype)  # reading the check keeps it in the graph
