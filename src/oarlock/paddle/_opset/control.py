"""A model's branches and loops. Besides tensors and lists, they pass on `None` for what has no value yet.

A graph has no such value. So in a trace, zeros or an empty list stand for it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.graph import sizes
from oarlock.ops.control import assert_
from oarlock.paddle._core.call import call_sizing
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import zeros
from oarlock.runtime.capture import control_flow
from oarlock.runtime.capture.lists import TensorList
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.tracing import Trace, UntraceableError, traced

Body = Callable[..., list[Any]]


def copy_of(value: Any) -> Any:
    if isinstance(value, list | TensorList):
        return value.copy()
    return None if value is None else value.clone()


def _blank(like: Any) -> Any:
    if not isinstance(like, Tensor):
        return TensorList() if isinstance(like, TensorList) else None
    return zeros([0 if sizes.is_unknown(size) else size for size in like._shape], like.dtype)


def _filled_in(values: Sequence[Any], others: Sequence[Any] = ()) -> list[Any]:
    """`others` are what the values are on another path."""
    found = [*values]
    for n, other in enumerate(others[: len(found)]):
        found[n] = _blank(other) if found[n] is None else found[n]
    if not all(isinstance(x, Tensor | TensorList) for x in found):
        raise UntraceableError("only tensors and lists of them can pass through a recorded branch or loop")
    return found


def branch(condition: Tensor, then: Body, otherwise: Body) -> list[Any]:
    if state.current_trace() is None:
        return control_flow.branch(condition, then, otherwise)
    both: list[list[Any]] = []

    def begun(function: Body) -> Body:
        both.append(own := function())
        return lambda: _filled_in(*([x[n] for n in passed()] for x in (own, both[both[0] is own])))

    def passed() -> list[int]:
        return [n for n, (x, y) in enumerate(zip(*both, strict=True)) if x is not None or y is not None]

    results = control_flow.branch(condition, lambda: begun(then), lambda: begun(otherwise))
    found = dict(zip(passed(), results))
    return [found.get(n) for n in range(len(both[0]))]


def loop(body: Body, condition: Tensor, *first: Any) -> list[Any]:
    """`body` takes the state, and gives the next condition and then the next state."""
    if (trace := state.current_trace()) is None:
        return control_flow.loop(_going, lambda _, *now: body(*now), [condition, *first])[1:]
    # Only a first look reveals the types of what the loop itself makes.
    with (look := Trace(trace)).recording():
        stand_ins: list[Any] = [
            look.argument(x._type) if isinstance(x, Tensor) else copy_of(x) for x in first
        ]
        later = body(*stand_ins)[1:]
    start, read = [*first], look.graph.used()
    for n, (old, new) in enumerate(zip(stand_ins, later)):
        tensors = isinstance(old, Tensor) and isinstance(new, Tensor)
        if tensors and (old.dtype, old.ndim) != (new.dtype, new.ndim) and traced(old) not in read:
            # Paddle's exports start a variable that has no value yet as a tensor of any type.
            call_sizing(assert_, condition, message="a loop has not run, so a result of it has no value")
            start[n] = None

    def turn(_: Tensor, *now: Any) -> list[Any]:
        going, *moved = _filled_in(body(*now))
        return [going.reshape([]), *moved]

    return control_flow.loop(_going, turn, [condition.reshape([]), *_filled_in(start, later)])[1:]


def _going(condition: Tensor, *_: Any) -> Tensor:
    return condition
