"""Gathers events while a profiler records."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from oarlock.devices import Device
from oarlock.devices.observation import Compilation, Observation, watched_by
from oarlock.graph import Graph, Node
from oarlock.paddle.io.dataloader.dataloader_iter import _DataLoaderIterBase
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.optimizer import LBFGS, Optimizer
from oarlock.paddle.profiler._results import Event
from oarlock.runtime.tensor import tape

# A span without a name of its own is named after the class of the object that was called.
_TIMED = [
    (_DataLoaderIterBase, "__next__", "Dataloader", "DataLoader"),
    (Layer, "__call__", "Forward", None),
    (tape, "backward", "Backward", "backward"),
    (tape, "gradients", "Backward", "grad"),
    (Optimizer, "_apply", "Optimization", None),
    (LBFGS, "step", "Optimization", None),
]


@contextlib.contextmanager
def timed(owner: Any, name: str, note: Callable[[Any, float], None]) -> Iterator[None]:
    """Within the block, `note` gets the first argument and the starting time of each finished call.

    The function is replaced, so that it has nothing to check while no profiler runs.
    """
    function = getattr(owner, name)

    @functools.wraps(function)
    def wrapper(first: Any, /, *args: Any, **keywords: Any) -> Any:
        started = time.perf_counter()
        result = function(first, *args, **keywords)
        note(first, started)
        return result

    setattr(owner, name, wrapper)
    try:
        yield
    finally:
        setattr(owner, name, function)


class Timeline(Observation):
    """While it watches, a plan's kernels are waited for one by one, unless a card times them by events."""

    def __init__(self, shapes: bool, memory: bool) -> None:
        super().__init__()
        self.events: list[Event] = []
        self._shapes, self._memory, self._origin = shapes, memory, time.perf_counter()
        self._operators: dict[Graph, dict[str, int]] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        with watched_by(self), contextlib.ExitStack() as stack:
            for owner, function, category, name in _TIMED:
                stack.enter_context(
                    timed(owner, function, functools.partial(self._note_call, category, name))
                )
            yield

    def _add(self, phase: str, name: str, moment: float, **fields: Any) -> None:
        where = {"pid": os.getpid(), "tid": threading.get_native_id()}
        self.events.append(
            {"ph": phase, "name": name, "ts": (moment - self._origin) * 1e6, **where, **fields}
        )

    def span(
        self, category: str, name: str, started: float, seconds: float | None = None, **args: Any
    ) -> None:
        """By default it ends now. What came before the recording began is cut off."""
        ended = time.perf_counter() if seconds is None else started + seconds
        started = max(started, self._origin)
        self._add("X", name, started, dur=(ended - started) * 1e6, cat=category, args=args)

    def _note_call(self, category: str, name: str | None, called: Any, started: float) -> None:
        self.span(category, name or type(called).__name__, started)

    def note_compilation(self, compilation: Compilation, started: float) -> None:
        self.span("Compilation", "Compile", started, compilation.seconds, reason=compilation.reason)

    def note_kernel(
        self, name: str, seconds: float, multiply_adds: int = 0, bytes: int = 0, ended: float | None = None
    ) -> None:
        self.span("Kernel", name, (ended or time.perf_counter()) - seconds, seconds)

    def note_plan(self, graph: Graph, device: Device, started: float) -> None:
        seconds = time.perf_counter() - started
        if graph not in self._operators:
            self._operators[graph] = dict(Counter(map(self._described, graph.nodes)))
        self.span("Plan", f"Plan on {device}", started, seconds, operators=self._operators[graph])
        if self._memory:
            self._add("C", f"Bytes on {device}", time.perf_counter(), args=dict(_memory_of(device)))

    def _described(self, node: Node) -> str:
        types = ", ".join(str(x.type) for x in node.operands)
        return f"{node.op.name}({types})" if self._shapes else node.op.name


def _memory_of(device: Device) -> Mapping[str, int]:
    """On the CPU, the process's peak, where the system tells it."""
    with contextlib.suppress(ImportError):
        if device.host:
            import resource

            unit = 1 if sys.platform == "darwin" else 1024
            return {"max_resident": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit}
    return device.memory()
