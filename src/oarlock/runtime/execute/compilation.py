"""Compiles a graph once for each structure. A size becomes symbolic once it has been seen to change."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from oarlock.devices import Compiled, Device, Executable, InputInfo, observation
from oarlock.graph import Graph, Size, SizeScope
from oarlock.passes.decomposition import decompose
from oarlock.passes.resizing import split_sizes, with_sizes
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


_families: BoundedCache[deque[_Variant]] = BoundedCache(256)


def _choose_symbols(history: Sequence[Sequence[int]]) -> tuple[int | None, ...]:
    """Sizes that have always changed together share a symbol."""
    numbers: dict[tuple[int, ...], int] = {}
    return tuple(
        numbers.setdefault(seen, len(numbers)) if len(set(seen)) > 1 else None for seen in zip(*history)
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


def executable_for(graph: Graph, sources: tuple[InputInfo, ...], device: Device) -> Executable:
    fixed = {value for value, source in zip(graph.inputs, sources) if source.parameter}
    structure, sizes = split_sizes(graph, fixed)
    key = reasons.Key(device, structure, sources, tuple(node.origin for node in graph.nodes))
    family = _families.get(key)
    variants = list(family or ())
    for variant in variants:
        if (executable := variant.bind(sizes)) is not None:
            return executable

    symbols = _choose_symbols([*(variant.sizes for variant in variants if device.symbolic), sizes])
    scope = SizeScope()
    examples = {symbol: size for symbol, size in zip(symbols, sizes) if symbol is not None}
    dims = [scope.symbol(size) for size in examples.values()]
    general: list[Size] = [size if symbol is None else dims[symbol] for symbol, size in zip(symbols, sizes)]

    def reason() -> str:
        return (
            reasons.resized(variants[-1].sizes, sizes) if variants else reasons.novel(key, _families.keys())
        )

    compiled = compile_graph(
        with_sizes(graph, fixed, general) if dims else graph, sources, device, scope, reason
    )
    variant = _Variant(sizes, symbols, compiled)
    executable = variant.bind(sizes)
    assert executable is not None, "guards hold for the sizes that they came from"
    (family or _families.put(key, deque(maxlen=_VARIANTS))).append(variant)
    return executable
