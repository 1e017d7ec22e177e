"""Compiles a graph for a pattern of sizes. A job is plain data, so another process can do it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from oarlock.devices import Compiled, Device, InputInfo, observation
from oarlock.graph import Graph, Size, SizeScope
from oarlock.passes.decomposition import decompose
from oarlock.passes.resizing import retype
from oarlock.passes.simplify import simplify
from oarlock.runtime.execute.patterns import SizePattern, Sizes

Sources = tuple[InputInfo, ...]


def optimize(graph: Graph, device: Device) -> Graph:
    return simplify(decompose(graph, device.claims))


def report(record: observation.Compilation, started: float) -> None:
    for observer in observation.watching:
        observer.note_compilation(record, started)


def compile_graph(
    graph: Graph, sources: Sequence[InputInfo], device: Device, scope: SizeScope, reason: Callable[[], str]
) -> Compiled:
    started = time.perf_counter()
    optimized = optimize(graph, device)
    compiled = device.compile(optimized, sources, scope)
    if observation.watching:
        seconds = time.perf_counter() - started
        report(
            observation.Compilation(reason(), str(graph), str(optimized), compiled.listing(), seconds),
            started,
        )
    return compiled


class Template(NamedTuple):
    """A graph whose sizes can be replaced: its `symbols` if it has any, and otherwise all that could vary."""

    graph: Graph
    symbols: Sequence[str]
    sizes: Sizes  # its own, if it has no symbols
    parameters: Sequence[int]  # the inputs whose shapes never change

    def sized(self, sizes: Sequence[Size]) -> Graph:
        if self.symbols:
            return retype(self.graph, dict(zip(self.symbols, sizes)))
        if all(isinstance(size, int) for size in sizes) and tuple(sizes) == self.sizes:
            return self.graph
        return retype(self.graph, sizes, {self.graph.inputs[n] for n in self.parameters})


class Job(NamedTuple):
    template: Template
    pattern: SizePattern
    sources: Sources
    device: Device
    settles: bool = True  # not once the inputs have been seen to keep their layouts

    def settled(self) -> Job:
        """With the layouts that the inputs will have in the next run, so that it finds this compilation."""
        if self.template.symbols or not self.settles:
            return self
        layouts = self.device.settled_layouts(self.template.graph, self.sources)
        sources = tuple(x._replace(layout=layouts.get(n, x.layout)) for n, x in enumerate(self.sources))
        return self._replace(sources=sources)

    def general(self) -> tuple[Graph, SizeScope]:
        scope = SizeScope()
        return self.template.sized(self.pattern.general(scope)), scope

    def compile(self, reason: Callable[[], str]) -> Compiled:
        graph, scope = self.general()
        return compile_graph(graph, self.sources, self.device, scope, reason)
