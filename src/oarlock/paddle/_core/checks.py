"""Conditions on values. Most are judged when the work runs, so that they do not stop the recording."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.graph import dtypes
from oarlock.ops import elementwise, indexing, solving
from oarlock.paddle._core.call import Scalar, call, converted
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.lazy import late_errors
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.dispatch import value_of


def checked(x: Tensor, valid: Tensor, limit: Any, problem: str, error: type = ValueError) -> Tensor:
    """Integers that raise as the work runs, unless valid. `problem` may quote `{value}` and `{limit}`."""
    return call(indexing.check, x, valid, Scalar(limit, x.dtype), error=error, problem=problem)


def in_range(name: str, what: str, x: Tensor, least: int, greatest: Any, error: type = ValueError) -> Tensor:
    """`x` as int64, which raises unless every element is from `least` through `greatest`."""
    if x.dtype.kind != "int":
        raise TypeError(f"{name}: {what} must be integers, not {x.dtype.name}")
    x, problem = (
        converted(x, dtypes.int64),
        f"{name}: {what} must be from {least} to {{limit}}, not {{value}}",
    )
    return checked(x, (x >= least) & (x <= greatest), greatest, problem, error)


def ids_below(name: str, what: str, x: Tensor, count: Any) -> Tensor:
    """Indices into `count` things, where a negative one is an error and does not count from the end."""
    return in_range(name, what, x, 0, count - 1, IndexError)


def ensured(x: Tensor, valid: Tensor, problem: str) -> Tensor:
    """`x`, which raises a `ValueError` unless `valid` holds throughout."""
    zero = checked(converted(~valid, dtypes.int32), valid, 0, problem)
    return x + converted(zero, x.dtype)  # reading the check keeps it in the graph


def unless(failed: Tensor, x: Tensor, problem: str, error: type = ValueError) -> Tensor:
    """`x`, but it raises at the call if a flag is set, so that `try` works.

    A graph raises a `ValueError` when it runs. `problem` may quote the flag's position, as `{value}`.
    """
    if state.current_trace() is not None:
        zeros = call(solving.unless_failed, Scalar(0, dtypes.int32), failed, problem=problem)
        return call(elementwise.where, (zeros == 0).all(), x, Scalar(0, x.dtype))  # exports need this use
    with late_errors.postponed():  # or a handler around this call would take an earlier call's error for ours
        flagged = np.flatnonzero(value_of(failed).to_numpy())
    if flagged.size:
        raise error(problem.replace("{value}", str(flagged[-1])))
    return x
