"""Dropping what the tape saves, and computing it again in the backward pass."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable
from typing import Any

from oarlock.paddle._core.nests import map_leaves
from oarlock.paddle._core.random_streams import RandomPosition
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.autograd.py_layer import snapshot
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import state


class _Segment:
    """A call whose saved values are dropped. They all come back when the first is asked for."""

    def __init__(self, call: Callable[[], Any], same_numbers: bool) -> None:
        self._call, self._casting = call, state.thread.dispatch.autocast
        self._numbers = RandomPosition().revisited if same_numbers else contextlib.nullcontext
        self._types: list[Any] = []
        self._values: dict[int, Lazy] = {}

    def drop(self, value: Lazy) -> Callable[[], Lazy]:
        self._types.append(value.type)
        return functools.partial(self._take, len(self._types) - 1)

    def _take(self, position: int) -> Lazy:
        if position not in self._values:
            self._run_again()
        return self._values.pop(position)

    def _run_again(self) -> None:
        # In one graph with the first run, the compiler would merge the two and keep every value after all.
        state.synchronize()
        found: list[Lazy] = []

        def collect(value: Lazy) -> Callable[[], Lazy]:
            found.append(value)
            return lambda: value

        with (
            self._numbers(),
            state.grad_mode(True),
            state.autocast(self._casting),
            state.saved_tensor_hook(collect),
        ):
            self._call()
        if [value.type for value in found] != self._types:
            raise RuntimeError("recompute: the function did other work when it was called again")
        self._values = dict(enumerate(found))


def recompute(
    function: Callable[..., Any], *args: Any, preserve_rng_state: bool = True, use_reentrant: bool = True,
    **kwargs: Any,
) -> Any:  # fmt: skip
    """`function(*args, **kwargs)`, keeping only its arguments for the backward pass, which calls it again.

    Both values of `use_reentrant` get the general method, which also serves `paddle.grad`.
    """
    if state.current_trace() is not None or not state.thread.grad_enabled:
        return function(*args, **kwargs)
    kept = map_leaves(_as_it_is, (args, kwargs))

    def again() -> None:
        args, kwargs = map_leaves(_as_it_is, kept)
        function(*args, **kwargs)

    with state.saved_tensor_hook(_Segment(again, preserve_rng_state).drop):
        return function(*args, **kwargs)


def _as_it_is(argument: Any) -> Any:
    return snapshot(argument) if isinstance(argument, Tensor) else argument


def recompute_sequential(ctx: dict[str, Any], functions: Any, *args: Any, **kwargs: Any) -> Any:
    """Runs a chain of layers as `ctx["segments"]` parts, and recomputes all but the last."""
    steps, count = list(functions), ctx.get("segments", 1)
    if not 0 < count <= len(steps):
        raise ValueError(f"recompute_sequential: {len(steps)} functions do not make {count} segments")

    def run(part: list[Any], *inputs: Any, **keywords: Any) -> Any:
        return functools.reduce(lambda x, step: step(x), part[1:], part[0](*inputs, **keywords))

    starts, same_numbers = (
        range(0, count * (len(steps) // count), len(steps) // count),
        ctx.get("preserve_rng_state", True),
    )
    for start, end in itertools.pairwise(starts):
        args, kwargs = (
            (recompute(run, steps[start:end], *args, preserve_rng_state=same_numbers, **kwargs),),
            {},
        )
    return run(steps[starts[-1] :], *args, **kwargs)
