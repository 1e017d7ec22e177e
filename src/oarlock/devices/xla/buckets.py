"""Runs a graph with symbolic sizes on a few executables, each of which serves a range of sizes."""

from __future__ import annotations

import functools
import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.devices import observation
from oarlock.devices.built import HeldBuffer
from oarlock.devices.graph_device import GraphDevice
from oarlock.devices.protocol import Buffer, Compiled, Executable, InputInfo, Numbers
from oarlock.devices.xla import client, padding
from oarlock.graph import Array, Dim, Graph, Size, SizeScope, TensorType
from oarlock.graph.evaluation import evaluate
from oarlock.passes.resizing import retype
from oarlock.passes.simplify import simplify

Ints = tuple[int, ...]

_SMALL_BUCKETS = 0, 1, 8, 32, 64, 128, 256
_STEADY_RUNS = 64  # in a row, after which sizes get an executable of their own
_EXACT_KEPT = 32
_MOST_PADDING = 8 << 20  # bytes, in a result of work without parameters
# A trip through the host costs as much as so many bytes more, and compiling a copy as much as so many.
_TRIP_BYTES, _COMPILING_BYTES = 1 << 19, 1 << 27

_through_host: Counter[tuple[Ints, Ints]] = Counter()


def bucket(size: int) -> int:
    """Above the small ones, the next power of two, or three quarters of it."""
    if size <= _SMALL_BUCKETS[-1]:
        return next(extent for extent in _SMALL_BUCKETS if extent >= size)
    power = 1 << (size - 1).bit_length()
    return power if 4 * size > 3 * power else power // 4 * 3


def _buckets(sizes: Sequence[int]) -> dict[int, int]:
    """A size that is one less than another shares its bucket, as a cache does with what it grows to."""
    return {n: bucket(n + (n > 1 and n + 1 in sizes)) for n in sizes}


def _refitted(device: GraphDevice, memory: Any, shape: Ints) -> Any:
    """With more or less padding. On the card that needs compiling, which a size seldom repays."""
    if memory.shape == shape:
        return memory
    if len(_through_host) > 4096:
        _through_host.clear()
    _through_host[memory.shape, shape] += memory.nbytes + _TRIP_BYTES
    if _through_host[memory.shape, shape] > _COMPILING_BYTES:
        return client.refitted(memory, shape)
    array, common = np.zeros(shape, memory.dtype), tuple(map(slice, map(min, memory.shape, shape)))
    array[common] = device.download(memory)[common]
    return device.upload(array)


class PaddedBuffer(HeldBuffer):
    """It keeps its padding for the next padded graph, and loses it when any other asks for its `memory`."""

    __slots__ = ("stored",)
    device: GraphDevice
    stored: Any

    @property
    def memory(self) -> Any:
        self.stored = _refitted(self.device, self.stored, self.type.shape)  # type: ignore[arg-type]
        return self.stored

    @memory.setter
    def memory(self, memory: Any) -> None:
        self.stored = memory

    def read(self) -> Array:
        return np.ascontiguousarray(self.device.download(self.stored)[tuple(map(slice, self.type.shape))])


def _varying(values: Sequence[Any]) -> list[int]:
    return [n for n, x in enumerate(values) if any(isinstance(size, Dim) for size in x.shape)]


class _Variant(NamedTuple):
    run: Executable
    extents: list[int]  # for each symbolic size
    inputs: list[TensorType]
    numbers: Any  # from the symbols' values to its further inputs
    zeros: Any  # and to what must be 0

    def serves(self, values: Ints, sizes: Sequence[int]) -> bool:
        fits = all(
            size <= extent and (size == 1) == (extent == 1) for size, extent in zip(sizes, self.extents)
        )
        return fits and not any(self.zeros(*values))


class Bucketed(Compiled):
    def __init__(
        self, device: GraphDevice, graph: Graph, sources: Sequence[InputInfo], scope: SizeScope
    ) -> None:
        self._device, self._graph, self._sources, self._scope = device, graph, sources, scope
        self._dims = padding.symbolic_sizes(graph)
        self._sizes = scope.evaluator(self._dims)
        self._inputs, self._outputs = _varying(graph.inputs), _varying(graph.outputs)
        self._shapes = scope.evaluator([n for y in self._outputs for n in graph.outputs[y].shape])
        outer = {size for x in (*graph.inputs, *graph.outputs) for size in x.shape if isinstance(size, Dim)}
        self._outer = [n for n, size in enumerate(self._dims) if size in outer]
        self._variants: dict[Ints, list[_Variant]] = {}
        self._paddable = True
        self._exact = functools.lru_cache(_EXACT_KEPT)(self._compile_exact)
        self._steady: set[Ints] = set()
        self._latest: tuple[Ints, int] = (), 0

    def bind(self, symbols: Sequence[int]) -> Executable | None:
        values = tuple(symbols)
        if (sizes := self._sizes(*values)) is None:
            return None
        if 0 in sizes or self._wastes_memory(values) or (padded := self._padded(values, sizes)) is None:
            return self._exact(values)

        def run(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
            self._latest = values, self._latest[1] + 1 if self._latest[0] == values else 1
            if self._latest[1] > _STEADY_RUNS and len(self._steady) < _EXACT_KEPT:
                self._steady.add(values)
            return (self._exact(values) if values in self._steady else padded)(buffers, numbers)

        return run

    def _output_types(self, values: Ints) -> list[TensorType]:
        lengths, outputs = iter(self._shapes(*values) or ()), [self._graph.outputs[n] for n in self._outputs]
        return [TensorType(y.dtype, tuple([next(lengths) for _ in y.shape])) for y in outputs]

    def _wastes_memory(self, values: Ints) -> bool:
        """Work that makes or converts weights compiles quickly, and they would all hold their padding."""
        return not any(source.parameter for source in self._sources) and any(
            (math.prod(map(bucket, y.shape)) - y.size) * y.dtype.itemsize > _MOST_PADDING  # type: ignore[arg-type]
            for y in self._output_types(values)
        )

    def _built(self, graph: Graph, sources: Sequence[InputInfo], reason: str, started: float) -> Executable:
        run = GraphDevice.compile(self._device, graph, sources, SizeScope()).bind(())
        assert run is not None
        for observer in observation.watching:
            seconds = time.perf_counter() - started
            record = observation.Compilation(reason, str(self._graph), str(graph), "", seconds)
            observer.note_compilation(record, started)
        return run

    def _compile_exact(self, values: Ints) -> Executable:
        started, symbols = time.perf_counter(), dict(zip(self._scope.symbols, values))
        return self._built(retype(self._graph, symbols), self._sources, f"for exactly {symbols}", started)

    def _extents(self, values: Ints, sizes: Sequence[int], buckets: dict[int, int]) -> list[int]:
        """Inputs and outputs have their buckets, so one graph's padding suits the next. The rest follow."""
        roomy = {name: buckets.get(n) or bucket(n) for name, n in zip(self._scope.symbols, values)}
        extents = []
        for dim, size in zip(self._dims, sizes):
            try:
                extent = buckets.get(size) or evaluate(dim, roomy)
            except ZeroDivisionError:
                extent = 0
            extents.append(extent if 1 < size <= extent else bucket(size))
        return extents

    def _compile_padded(self, values: Ints, extents: list[int]) -> _Variant:
        started, symbols = time.perf_counter(), dict(zip(self._scope.symbols, values))
        known = dict(zip(self._dims, extents))

        def value_of(size: Size) -> int:
            return evaluate(size, symbols)  # type: ignore[no-any-return]

        graph, sizes, zeros = padding.pad(self._graph, value_of, known.__getitem__)
        # What is given for a padded input may be a copy, so a failed check could not restore the original.
        sources = [x._replace(donated=False) if n in self._inputs else x for n, x in enumerate(self._sources)]
        sources += [InputInfo(scalar=True)] * len(sizes)
        run = self._built(simplify(graph), sources, f"for sizes up to {sorted(set(extents))}", started)
        return _Variant(
            run,
            extents,
            [x.type for x in graph.inputs],
            self._scope.evaluator(sizes),
            self._scope.evaluator(zeros),
        )

    def _variant(self, values: Ints, sizes: Sequence[int]) -> _Variant | None:
        buckets = _buckets(outer := [sizes[n] for n in self._outer])
        variants = self._variants.setdefault((*map(buckets.__getitem__, outer),), [])
        for variant in variants:
            if variant.serves(values, sizes):
                return variant
        if self._paddable:
            try:
                variants.append(self._compile_padded(values, self._extents(values, sizes, buckets)))
                return variants[-1]
            except padding.UnpaddableError:
                self._paddable = False
        return None

    def _padded(self, values: Ints, sizes: Sequence[int]) -> Executable | None:
        if (variant := self._variant(values, sizes)) is None:
            return None
        device, further, types = self._device, variant.numbers(*values), self._output_types(values)

        def run(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
            given: list[Any] = [*buffers]
            for n in self._inputs:
                x, type = given[n], variant.inputs[n]
                memory = _refitted(device, x.stored if isinstance(x, PaddedBuffer) else x.memory, type.shape)  # type: ignore[arg-type]
                given[n] = HeldBuffer(device, memory, type)
            results: list[Any] = variant.run(given, [*numbers, *further])
            for n, type in zip(self._outputs, types):
                whole, results[n] = results[n], PaddedBuffer(device, results[n].memory, type)
                results[n].shared = whole.shared
            return results

        return run
