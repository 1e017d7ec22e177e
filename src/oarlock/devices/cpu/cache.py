"""Blueprints kept on disk beside the kernels, so that a later process skips the compiler's stages."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.native import disk_cache
from oarlock.devices.cpu.run import threads
from oarlock.devices.cpu.run.schedule import Group, Launch, Schedule
from oarlock.devices.protocol import InputInfo
from oarlock.graph import Graph, SizeScope, types_of
from oarlock.ops.scanning import iteration_of, scan
from oarlock.passes.decomposition import decompose

_FEWEST_NODES = 8  # a shorter graph compiles about as fast as its file is found
_VARIANTS = 8
_NEAR = 2  # a blueprint suits sizes up to this factor from those that it was made for


def _text(graph: Graph) -> str:
    """A loop's step may be a program's own operator, so its name says too little."""
    turns = (iteration_of(types_of(x.inputs), **x.attrs).graph for x in graph.nodes if x.op is scan)
    return "\n".join([str(graph), *(str(decompose(turn, lambda _: False)) for turn in turns)])


class ScheduleCache:
    """The blueprints of one graph. They differ in the sizes that they were made for."""

    def __init__(self, graph: Graph, sources: Sequence[InputInfo], scope: SizeScope, target: Target) -> None:
        self._scope, self._name = scope, ""
        self._variants: list[Any] = []
        if len(graph.nodes) >= _FEWEST_NODES and None not in scope.examples:
            described = f"blueprints {threads.count()} {scope.symbols} {list(sources)} {_text(graph)}"
            self._name = disk_cache.name_of(described, target)
            self._variants = json.loads(disk_cache.read(self._name) or "[]")

    def suitable(self) -> Iterator[Schedule]:
        now: Any = self._scope.examples
        for then, (groups, *rest) in self._variants:
            plan = Schedule([Group([Launch(*x) for x in calls], *loop) for calls, *loop in groups], *rest)
            near = all(a <= b * _NEAR and b <= a * _NEAR for a, b in zip(now, then))
            if near and self._scope.evaluator((), plan.guards)(*now) is not None:
                yield plan

    def add(self, plan: Schedule) -> None:
        if self._name:
            variants = [(self._scope.examples, plan), *self._variants][:_VARIANTS]
            disk_cache.write(self._name, json.dumps(variants, separators=(",", ":")).encode())
