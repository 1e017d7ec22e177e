"""Calls functions on tensors through the paths that a user's program takes: eager mode, and a `Program`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from oarlock.conformance import running
from oarlock.devices import Device
from oarlock.paddle import static
from oarlock.paddle._place import place_of
from oarlock.runtime.tensor import state, tape
from oarlock.runtime.tensor.dispatch import filled
from oarlock.runtime.tensor.tracing import traced


@contextlib.contextmanager
def running_on(device: Device, tier: running.Tier = "compiled") -> Iterator[None]:
    """Calls in the block run on that device, apart from any pending work, and in that tier."""
    with state.isolated(), state.on(device), state.grad_mode(True), running.in_tier(tier):
        yield


def as_program(function: Callable[[dict[str, Any]], list[Any]], feed: Mapping[str, Any]) -> list[Any]:
    """Records `function` on stand-ins for the feed, and has an executor on the current device run that."""
    program = static.Program()
    with program._trace.recording():
        stand_ins = {name: program._trace.argument(tensor._type) for name, tensor in feed.items()}
        program._feeds = {name: traced(x) for name, x in stand_ins.items()}
        fetches = function(stand_ins)
    executor = static.Executor(place_of(state.current_device()))
    return executor.run(program, feed, fetches, scope=static.Scope(), return_numpy=False)


def gradients(results: Sequence[Any], seeds: Sequence[Any], sources: Sequence[Any]) -> list[Any]:
    """A source that no gradient reaches gets zeros."""
    found = tape.gradients(results, seeds, sources, retain=False, create_graph=False)
    return [filled(0, x._type) if by is None else by for x, by in zip(sources, found)]
