"""Another home of `reduce`."""

from __future__ import annotations

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.communication._collectives import ReduceOp, reduce

__all__ = ["ReduceOp", "reduce"]


def _get_reduce_op(reduce_op: int) -> int:
    """The back end's name for a `ReduceOp`, which in Oarlock is the same."""
    if reduce_op not in range(ReduceOp.AVG + 1):
        raise ValueError(f"{reduce_op!r} is not a ReduceOp")
    return reduce_op


__getattr__ = attribute_reader(__name__)
