"""The compiler's stages in order, and the binding of their result to one set of sizes."""

from __future__ import annotations

import functools
import math
import textwrap
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from oarlock.devices.cpu import fusion, lowering, placement, scheduling
from oarlock.devices.cpu.codegen.kernel import generate
from oarlock.devices.cpu.executable import (
    ARENA,
    CACHE,
    FIRST_INPUT,
    Account,
    Findings,
    NativeExecutable,
    Outline,
    Output,
    Step,
)
from oarlock.devices.cpu.expressions import Storage, walk
from oarlock.devices.cpu.kernels import Kernel, Signature
from oarlock.devices.cpu.native import jit
from oarlock.devices.cpu.placement import Lifetime
from oarlock.devices.cpu.target import Target
from oarlock.devices.protocol import Compiled, Device, Executable, Source
from oarlock.graph import Graph, Size, SizeScope, TensorType, sizes

# No kernel reads a complex number, but a call that was dropped may leave one behind. "?" packs any object.
_NUMBER_FORMATS = {"int": "q", "float": "d", "complex": "?7x"}


def _work(kernel: Kernel) -> Size:
    """Roughly the time that one thread takes, in units of one vector lane's simple operation."""
    points = sizes.product(kernel.extents + kernel.reduced)
    if kernel.serial:
        return 0
    return points // min(kernel.tile.rows, 2) if kernel.tile else points * len(walk(kernel.roots))


def _account(kernel: Kernel, resolve: Callable[[Size], int]) -> Account:
    extents, reduced = (list(map(resolve, loops)) for loops in (kernel.extents, kernel.reduced))
    points = math.prod(extents + reduced)
    indices = [(read.data, read.axes) for read in kernel.loads]
    indices += [(store.storage, frozenset(range(len(extents)))) for store in kernel.stores]
    touched: Counter[Storage] = Counter()
    for storage, axes in indices:
        touched[storage] += math.prod((extents + reduced)[n] for n in axes)
    moved = sum(min(count, resolve(x.size)) * x.dtype.itemsize for x, count in touched.items())
    title = f"{kernel.name} {extents}{f' over {reduced}' if reduced else ''}"
    return Account(title, points if kernel.tile else 0, moved)


def _steps_writing(kernels: Sequence[Kernel], storages: Collection[Storage]) -> list[int]:
    return [
        step
        for step, kernel in enumerate(kernels)
        if any(store.storage in storages for store in kernel.stores)
    ]


class Program(Compiled):
    def __init__(
        self, device: Device, target: Target, graph: Graph, sources: Sequence[Source], scope: SizeScope
    ) -> None:
        self._lowered = lowered = lowering.lower(graph, sources, target)
        self._types = [value.type for value in graph.outputs]
        findings = {storage for check in lowered.checks for storage in check.findings}
        kept = findings | {storage for storage, _ in lowered.outputs}
        fused = fusion.fuse(lowered.kernels, kept)
        kernels = [part for kernel in fused for part in scheduling.schedule(kernel, target)]

        cached, others = placement.split_cached(kernels, lowered.inputs, kept)
        used_later = placement.lifetimes(others)
        filled = dict.fromkeys(store.storage for kernel in cached for store in kernel.stores)
        self._cache = [storage for storage in filled if storage in used_later]
        checked = max(_steps_writing(others, findings), default=-1) + 1
        self._homes = placement.overwrites(others, {*lowered.inputs, *self._cache}, kept, checked)
        self._kernels = cached + [kernel for kernel in others if not placement.is_idle(kernel, self._homes)]
        self._outline = self._make_outline(device, cached, findings)
        self._assign_memory(findings)

        self._signatures = [Signature(kernel) for kernel in self._kernels]
        self._code = [
            jit.load(signature.text, target, functools.partial(generate, kernel, signature, target))
            for kernel, signature in zip(self._kernels, self._signatures)
        ]
        self._works = [_work(kernel) for kernel in self._kernels]
        wanted: list[Size] = [storage.size for storage in (*self._arena, *self._cache, *self._fresh)]
        self._loops = placement.loops(self._kernels)
        wanted += [loop.turns for loop in self._loops]
        wanted += [size for type in self._types for size in type.shape]
        for kernel, signature, work in zip(self._kernels, self._signatures, self._works):
            wanted += [kernel.tasks, work, *signature.dims]
        self._dims = list(dict.fromkeys(size for size in wanted if not isinstance(size, int)))
        self._evaluate, self._symbols = scope.evaluator(self._dims), scope.symbols

    def _size_at(self, symbols: Sequence[int], size: Size) -> int:
        return int(sizes.evaluate(size, dict(zip(self._symbols, symbols))))

    def _home(self, storage: Storage) -> Storage:
        return self._homes.get(storage, storage)

    def _make_outline(self, device: Device, cached: Sequence[Kernel], findings: set[Storage]) -> Outline:
        inputs = self._lowered.inputs
        numbers = [_NUMBER_FORMATS[storage.dtype.kind] for storage in inputs if storage.number]
        read_for_cache = placement.lifetimes(cached)
        over_inputs = {storage for storage, home in self._homes.items() if home.donated}
        return Outline(
            device,
            inputs=len(inputs) - len(numbers),
            number_format="".join(numbers),
            cached_steps=len(cached),
            parameters=[position for position, storage in enumerate(inputs) if storage in read_for_cache],
            caches=weakref.WeakKeyDictionary(),
            checked=max(_steps_writing(self._kernels, findings), default=-1) + 1,
            overwriting=min(_steps_writing(self._kernels, over_inputs), default=len(self._kernels)),
        )

    def _assign_memory(self, findings: set[Storage]) -> None:
        """Each home lies in the frame's own blocks, in the cache, or in the arena."""
        inputs, count = self._lowered.inputs, self._outline.inputs
        outputs = dict.fromkeys(self._home(storage) for storage, _ in self._lowered.outputs)
        given = set(inputs)
        self._fresh = [storage for storage in outputs if storage not in given]
        framed = [*inputs[:count], *self._fresh, *inputs[count:]]
        self._slots = {storage: slot for slot, storage in enumerate(framed, FIRST_INPUT)}
        elsewhere = {*self._slots, *self._cache}
        self._arena: dict[Storage, Lifetime] = {}
        for storage, life in placement.lifetimes(self._kernels).items():
            home = self._home(storage)
            if home not in elsewhere:
                first, last = self._arena.get(home, life)
                last = max(last, life.last, self._outline.checked if storage in findings else 0)
                self._arena[home] = Lifetime(min(first, life.first), last)

    def bind(self, symbols: Sequence[int]) -> Executable | None:
        values = self._evaluate(*symbols)
        if values is None:
            return None
        known = dict(zip(self._dims, values))

        def resolve(size: Size) -> int:
            return size if isinstance(size, int) else known[size]

        def byte_counts(storages: Collection[Storage]) -> list[int]:
            return [resolve(storage.size) * storage.dtype.itemsize for storage in storages]

        in_arena, arena_bytes = placement.pack(byte_counts(self._arena), list(self._arena.values()))
        in_cache, cache_bytes = placement.pack(byte_counts(self._cache), [Lifetime(0, 0)] * len(self._cache))
        places = {storage: (slot, 0) for storage, slot in self._slots.items()}
        places |= {storage: (ARENA, offset) for storage, offset in zip(self._arena, in_arena)}
        places |= {storage: (CACHE, offset) for storage, offset in zip(self._cache, in_cache)}

        steps = []
        for number, (kernel, signature) in enumerate(zip(self._kernels, self._signatures)):
            arguments = [part for storage in signature.storages for part in places[self._home(storage)]]
            arguments += map(resolve, signature.dims)
            account = functools.partial(_account, kernel, functools.partial(self._size_at, symbols))
            turns, looped, ahead = 1, 0, 0
            if kernel.loop:
                first, last = self._loops[kernel.loop]
                turns, looped, ahead = (
                    resolve(kernel.loop.turns),
                    (last + 1 - first) * (number == last),
                    last - number,
                )
            tasks, work = resolve(kernel.tasks), resolve(self._works[number])
            steps.append(Step(account, self._code[number], arguments, tasks, work, turns, looped, ahead))
        checks = [
            Findings(check.node, [places[self._home(storage)][1] for storage in check.findings])
            for check in self._lowered.checks
        ]
        sharers = Counter(self._home(storage) for storage, _ in self._lowered.outputs)
        outputs = []
        for type, (storage, layout) in zip(self._types, self._lowered.outputs):
            home = self._home(storage)
            block = self._slots[home] - FIRST_INPUT
            shared = sharers[home] > 1 or (block < self._outline.inputs and not home.donated)
            outputs.append(
                Output(block, TensorType(type.dtype, tuple(map(resolve, type.shape))), layout, shared)
            )
        blocks = [arena_bytes, cache_bytes, *byte_counts(self._fresh)]
        return NativeExecutable(self._outline, steps, checks, outputs, blocks)

    def listing(self) -> str:
        parts = []
        for step, (kernel, signature) in enumerate(zip(self._kernels, self._signatures)):
            note = " (cached)" if step < self._outline.cached_steps else " (in a loop)" * bool(kernel.loop)
            parts.append(f"{kernel.name}{note}:\n{textwrap.indent(signature.text, '  ')}")
        return "\n".join(parts)
