"""Eager and static mode, under their older names."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from oarlock.paddle._place import at
from oarlock.paddle.static._program import disable_static, enable_static, static_mode
from oarlock.runtime.tensor import state

enable_dygraph, disable_dygraph, _dygraph_place_guard = disable_static, enable_static, at


def enabled() -> bool:
    """Whether the process is in eager mode."""
    return state.current_program() is None


@contextlib.contextmanager
def guard(place: Any = None) -> Iterator[None]:
    """Runs the block in eager mode, with its new tensors on that place."""
    with static_mode(False), at(place):
        yield


def switch_to_static_graph(func: Callable[..., Any]) -> Callable[..., Any]:
    """Makes the function run in static mode."""
    return static_mode(True)(func)


def static_only(func: Callable[..., Any]) -> Callable[..., Any]:
    """Makes the function refuse to be called in eager mode."""

    @functools.wraps(func)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if enabled():
            raise AssertionError(f"{func.__name__} works in static mode only: call paddle.enable_static()")
        return func(*args, **kwargs)

    return checked


dygraph_not_support = static_only
