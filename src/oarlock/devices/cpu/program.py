"""Finds a graph's program in the cache, or else has it compiled."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from oarlock.devices.cpu.cache import ScheduleCache
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.native import jit
from oarlock.devices.cpu.run.schedule import Program
from oarlock.devices.protocol import Device, InputInfo
from oarlock.graph import Graph, SizeScope


def program_for(
    device: Device, target: Target, graph: Graph, sources: Sequence[InputInfo], scope: SizeScope
) -> Program:
    shelf = ScheduleCache(graph, sources, scope, target)
    for plan in shelf.suitable():
        with contextlib.suppress(jit.NotCachedError):  # one of its kernels has been trimmed away
            texts = {call.text for group in plan.groups for call in group.calls}
            return Program(device, graph, scope, plan, {text: jit.load(text, target) for text in texts})
    from oarlock.devices.cpu import compiler

    plan, code = compiler.compile_graph(graph, sources, scope, target)
    shelf.add(plan)
    return Program(device, graph, scope, plan, code)
