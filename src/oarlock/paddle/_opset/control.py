"""A model's branches and loops. Besides tensors, they pass on lists, and `None` for what has no value yet.

A graph holds only tensors. So in a trace, zeros stand for `None`, and a list cannot pass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.graph import TensorType
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import zeros
from oarlock.runtime.capture import control_flow
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.tracing import Trace, UntraceableError

Body = Callable[..., list[Any]]


def copy_of(value: Any) -> Any:
    if isinstance(value, list):
        return list(value)
    return None if value is None else value.clone()


def require_changeable() -> None:
    """A list is Python's, so a change to it would happen once, however often a recorded block runs."""
    if (trace := state.current_trace()) is not None and trace.parent is not None:
        raise UntraceableError("a list of tensors cannot change in a recorded branch or loop")


def _tensors(values: Sequence[Any], types: Sequence[TensorType | None] = ()) -> list[Any]:
    """`types` are those of the zeros."""
    found = list(values)
    for n, type in enumerate(types[: len(found)]):
        if found[n] is None and type is not None:
            found[n] = zeros(type.shape, type.dtype)
    if not all(isinstance(x, Tensor) for x in found):
        raise UntraceableError("only tensors can pass through a recorded branch or loop")
    return found


def branch(condition: Tensor, then: Body, otherwise: Body) -> list[Any]:
    if state.current_trace() is None:
        return control_flow.branch(condition, then, otherwise)
    types: list[TensorType] = []

    def first() -> list[Any]:
        results = _tensors(then())
        types.extend(x._type for x in results)
        return results

    return control_flow.branch(condition, first, lambda: _tensors(otherwise(), types))


def loop(body: Body, condition: Tensor, *first: Any) -> list[Any]:
    """`body` takes the state, and gives the next condition and then the next state."""
    if (trace := state.current_trace()) is None:
        return control_flow.loop(_going, lambda _, *now: body(*now), [condition, *first])[1:]
    types: list[TensorType | None] = []
    if any(x is None for x in first):  # only a first look reveals their types
        with (look := Trace(trace)).recording():
            stand_ins = [look.argument(x._type) if isinstance(x, Tensor) else x for x in first]
            types = [x._type if isinstance(x, Tensor) else None for x in body(*stand_ins)[1:]]
    start = [condition, *_tensors(first, types)]
    return control_flow.loop(_going, lambda _, *now: _tensors(body(*now)), start)[1:]


def _going(condition: Tensor, *_: Any) -> Tensor:
    return condition
