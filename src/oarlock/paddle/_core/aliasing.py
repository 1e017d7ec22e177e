"""What a static `Program` changes about memory: as in Paddle, its values are no views of one another, and
most functions named `f_` are just `f`. Exports and predictors keep the behaviour of eager code.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from oarlock.paddle._core.call import written
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor import placement, state

F = TypeVar("F", bound=Callable[..., Any])


class _Thread(threading.local):
    as_eager = False


_thread = _Thread()


@contextlib.contextmanager
def as_in_eager_mode() -> Iterator[None]:
    """For our own functions, which may compute their results by writing through views."""
    outer, _thread.as_eager = _thread.as_eager, True
    try:
        yield
    finally:
        _thread.as_eager = outer


def _in_program() -> bool:
    if not state.static_mode or _thread.as_eager:
        return False
    trace = state.current_trace()
    while trace is not None and trace.parent is not None:
        trace = trace.parent
    return trace is state.current_program()


def call_public(function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Calls on the arguments' device. In a program, the results are no views."""
    if not _in_program():
        return placement.call_on_device(function, args, keywords)
    with as_in_eager_mode():
        result = placement.call_on_device(function, args, keywords)
    for item in result if isinstance(result, list | tuple) else (result,):
        if isinstance(item, Tensor) and not any(item is given for given in (*args, *keywords.values())):
            item._view = None
            if item is result and isinstance(stem := keywords.get("name"), str) and item._name is None:
                _name_after(stem, item)
    return result


def _name_after(stem: str, result: Tensor) -> None:
    trace = state.current_program()
    if trace is not None and trace.computes(result):
        result.name = next(x for n in itertools.count() if (x := f"{stem}.tmp_{n}") not in trace.names)


def public_operator(function: F) -> F:
    """`call_public`, for one of Python's operators."""

    @functools.wraps(function)
    def operator(*args: Any) -> Any:
        return (
            call_public(function, args, {}) if state.several_devices or state.static_mode else function(*args)
        )

    return operator  # type: ignore[return-value]


def _warn(name: str) -> None:
    warnings.warn(f"in static mode, {name} gives a new value and leaves its operand alone", stacklevel=4)


def leaves_operand(name: str) -> bool:
    """Whether the in-place function of that name only gives a new value here. If so, it warns."""
    if in_program := _in_program():
        _warn(name)
    return in_program


def updated(x: Tensor, result: Tensor, name: str) -> Tensor:
    """What the in-place function of that name returns, given the result of its plain form."""
    if not _in_program():
        return written(x, result, name)
    _warn(name)
    return result
