"""Compiles a graph once for each structure. A size becomes symbolic once it has been seen to change."""

from __future__ import annotations

import functools
import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from oarlock.devices import Buffer, Compiled, Device, Executable, InputInfo, observation
from oarlock.devices.protocol import Numbers
from oarlock.graph import Graph, Size, SizeScope
from oarlock.passes.decomposition import decompose
from oarlock.passes.resizing import retype, split_sizes
from oarlock.passes.simplify import simplify
from oarlock.runtime.execute import reasons
from oarlock.runtime.execute.bounded import BoundedCache

_VARIANTS = 8


class _Variant(NamedTuple):
    """One compilation of a structure."""

    sizes: tuple[int, ...]  # as they were then
    symbols: tuple[int | None, ...]  # for each size, the symbol that stands for it
    compiled: Compiled

    def bind(self, sizes: Sequence[int]) -> Executable | None:
        values: dict[int, int] = {}
        for size, former, symbol in zip(sizes, self.sizes, self.symbols):
            if size != (former if symbol is None else values.setdefault(symbol, size)):
                return None
        return self.compiled.bind(list(values.values()))


def _choose_symbols(last: _Variant, sizes: Sequence[int]) -> tuple[int | None, ...]:
    """Sizes that have always changed together share a symbol. Those that have once parted never do again."""
    numbers: dict[tuple[int | None, int, int], int] = {}
    return tuple(
        None
        if symbol is None and former == size
        else numbers.setdefault((symbol, former, size), len(numbers))
        for symbol, former, size in zip(last.symbols, last.sizes, sizes)
    )


def compile_graph(
    graph: Graph, sources: Sequence[InputInfo], device: Device, scope: SizeScope, reason: Callable[[], str]
) -> Compiled:
    started = time.perf_counter()
    optimized = simplify(decompose(graph, device.claims))
    compiled = device.compile(optimized, sources, scope)
    if observation.watching:
        seconds = time.perf_counter() - started
        record = observation.Compilation(reason(), str(graph), str(optimized), compiled.listing(), seconds)
        for observer in observation.watching:
            observer.note_compilation(record, started)
    return compiled


class Family:
    """The compilations of one graph for different sizes."""

    def __init__(self, sources: Sequence[InputInfo], device: Device) -> None:
        self._sources, self._device = sources, device
        self._variants: deque[_Variant] = deque(maxlen=_VARIANTS)

    def executable(
        self, sizes: tuple[int, ...], graph_for: Callable[[list[Size]], Graph], novelty: Callable[[], str],
        all_vary: bool = False,
    ) -> Executable:  # fmt: skip
        """Unless `all_vary`, a size is compiled in until it has been seen to change."""
        variants = list(self._variants)
        for variant in variants:
            if (executable := variant.bind(sizes)) is not None:
                return executable
        symbols: tuple[int | None, ...] = (None,) * len(sizes)
        if all_vary:
            symbols = tuple(range(len(sizes)))
        elif variants and self._device.symbolic:
            symbols = _choose_symbols(variants[-1], sizes)
        scope = SizeScope()
        examples = {symbol: size for symbol, size in zip(symbols, sizes) if symbol is not None}
        dims = [scope.symbol(size) for size in examples.values()]
        graph = graph_for([size if symbol is None else dims[symbol] for symbol, size in zip(symbols, sizes)])
        reason = functools.partial(reasons.resized, variants[-1].sizes, sizes) if variants else novelty
        variant = _Variant(sizes, symbols, compile_graph(graph, self._sources, self._device, scope, reason))
        executable = variant.bind(sizes)
        assert executable is not None, "guards hold for the sizes that they came from"
        self._variants.append(variant)
        return executable


_families: BoundedCache[Family] = BoundedCache(256)


def _settling(
    graph: Graph, sources: Sequence[InputInfo], device: Device, layouts: Mapping[int, Hashable]
) -> Executable:
    """Gives inputs those layouts first, so that the next run finds this compilation."""
    settled = tuple(x._replace(layout=layouts.get(n, x.layout)) for n, x in enumerate(sources))
    executable = executable_for(graph, settled, device)

    def run(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
        moved = [device.rearranged(x, layouts[n]) if n in layouts else x for n, x in enumerate(buffers)]
        return executable(moved, numbers)

    return run


def executable_for(graph: Graph, sources: tuple[InputInfo, ...], device: Device) -> Executable:
    """For a graph without symbols. Graphs that differ only in their sizes share a family."""
    if layouts := device.settled_layouts(graph, sources):
        return _settling(graph, sources, device, layouts)
    fixed = {value for value, source in zip(graph.inputs, sources) if source.parameter}
    structure, sizes = split_sizes(graph, fixed)
    key = reasons.Key(device, structure, sources, tuple(node.origin for node in graph.nodes))
    family = _families.get(key) or Family(sources, device)

    def graph_for(general: list[Size]) -> Graph:
        return graph if all(isinstance(size, int) for size in general) else retype(graph, general, fixed)

    executable = family.executable(sizes, graph_for, lambda: reasons.novel(key, _families.keys()))
    _families.put(key, family)
    return executable
