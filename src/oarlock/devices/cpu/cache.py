"""Schedules kept on disk beside the kernels, so that a later process skips the compiler's stages."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Sequence

from oarlock.devices import disk_cache
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.native import jit
from oarlock.devices.cpu.run import threads
from oarlock.devices.cpu.run.schedule import Group, Interface, Launch, Program, Schedule
from oarlock.devices.protocol import Device, InputInfo
from oarlock.graph import Graph, SizeScope

_VARIANTS = 8
_NEAR = 2  # a schedule suits sizes up to this many times those that it was made for


def program_for(
    device: Device, target: Target, graph: Graph, infos: Sequence[InputInfo], scope: SizeScope
) -> Program:
    """From the cache, or else newly compiled."""
    cache = ScheduleCache(graph, infos, scope, target)
    # A schedule for other sizes may round otherwise, and a result must not depend on what is on disk.
    if (program := cache.program(device, near=False)) is not None:
        return program
    from oarlock.devices.cpu import compiler  # here, so that a hit does not pay for importing it

    schedule, code = compiler.compile_graph(graph, infos, scope, target)
    cache.add(schedule)
    return Program(device, Interface.of(graph, scope, schedule), schedule, code)


class ScheduleCache:
    """The schedules of one graph. They differ in the sizes that they were made for."""

    def __init__(self, graph: Graph, infos: Sequence[InputInfo], scope: SizeScope, target: Target) -> None:
        self._graph, self._scope, self._target, self._name = graph, scope, target, ""
        self._sizes = [size for size in scope.examples if size is not None]
        self._variants: list[tuple[list[int], Schedule]] = []
        if None not in scope.examples:
            described = f"schedules {threads.count()} {scope.symbols} {list(infos)} "
            self._name = jit.name_of(described + disk_cache.text_of(graph), target)
            for sizes, (groups, *rest) in json.loads(disk_cache.read(self._name) or "[]"):
                groups = [Group([Launch(*x) for x in launches], *loop) for launches, *loop in groups]
                self._variants.append((sizes, Schedule(groups, *rest)))

    def program(self, device: Device, near: bool) -> Program | None:
        nearest_first = sorted(self._variants, key=lambda variant: math.dist(variant[0], self._sizes))
        for sizes, schedule in nearest_first:
            suits = all(a <= b * _NEAR if near else a == b for a, b in zip(self._sizes, sizes))
            if suits and self._scope.evaluator((), schedule.guards)(*self._sizes) is not None:
                with contextlib.suppress(jit.NotCachedError):  # one of its kernels has been trimmed away
                    texts = {launch.text for group in schedule.groups for launch in group.launches}
                    code = {text: jit.load(text, self._target) for text in texts}
                    return Program(device, Interface.of(self._graph, self._scope, schedule), schedule, code)
        return None

    def add(self, schedule: Schedule) -> None:
        if self._name:
            variants = [(self._sizes, schedule), *self._variants][:_VARIANTS]
            disk_cache.write(self._name, json.dumps(variants, separators=(",", ":")).encode())
