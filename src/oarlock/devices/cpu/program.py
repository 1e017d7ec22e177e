"""A compiled graph, and its binding to one set of sizes."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Sequence

from oarlock.devices.cpu import fusion, lowering, placement, scheduling
from oarlock.devices.cpu.codegen.kernel import generate
from oarlock.devices.cpu.executable import Findings, NativeExecutable, Output, Step
from oarlock.devices.cpu.expressions import Storage, walk
from oarlock.devices.cpu.kernels import Kernel, Signature
from oarlock.devices.cpu.native import jit
from oarlock.devices.cpu.placement import Lifetime
from oarlock.devices.cpu.target import Target
from oarlock.devices.protocol import Compiled, Device, Executable, Source
from oarlock.graph import Graph, Size, SizeScope, TensorType, sizes

# A run's frame is its arena, its cached results, its inputs, its new outputs and then its numbers.
_ARENA, _CACHE, _INPUTS = 0, 1, 2


def _work(kernel: Kernel) -> Size:
    """Roughly the time that one thread takes, in units of one vector lane's simple operation."""
    points = sizes.product(kernel.extents + kernel.reduced)
    return points // 2 if kernel.tile else points * len(walk(kernel.roots))


class Program(Compiled):
    def __init__(
        self, device: Device, target: Target, graph: Graph, sources: Sequence[Source], scope: SizeScope
    ) -> None:
        self._device = device
        self._lowered = lowered = lowering.lower(graph, sources, target)
        self._types = [value.type for value in graph.outputs]
        self._buffers = [storage for storage in lowered.inputs if not storage.number]
        findings = [storage for check in lowered.checks for storage in check.findings]
        kept = {*findings, *(storage for storage, _ in lowered.outputs)}
        kernels = [
            part
            for kernel in fusion.fuse(lowered.kernels, kept)
            for part in scheduling.schedule(kernel, target)
        ]

        cached, others = placement.split_cached(kernels, lowered.inputs, kept)
        self._cached_steps = len(cached)
        self._parameters = sorted(
            {self._buffers.index(x) for k in cached for x in k.storages if x in self._buffers}
        )
        used_later = placement.lifetimes(others)
        self._cache = [
            store.storage for kernel in cached for store in kernel.stores if store.storage in used_later
        ]
        self._homes = placement.overwrites(
            others, {*lowered.inputs, *self._cache}, kept, _after(others, findings)
        )
        self._kernels = cached + [kernel for kernel in others if not placement.is_idle(kernel, self._homes)]
        self._checked = _after(self._kernels, findings)
        self._assign_memory(findings)

        self._signatures = [Signature(kernel) for kernel in self._kernels]
        self._code = [
            jit.load(signature.text, target, lambda k=kernel, s=signature: generate(k, s, target))  # type: ignore[misc]
            for kernel, signature in zip(self._kernels, self._signatures)
        ]
        self._works = [_work(kernel) for kernel in self._kernels]
        wanted: list[Size] = [storage.size for storage in (*self._arena, *self._cache, *self._fresh)]
        wanted += [size for type in self._types for size in type.shape]
        for kernel, signature, work in zip(self._kernels, self._signatures, self._works):
            wanted += [kernel.tasks, work, *kernel.extents, *kernel.reduced, *signature.dims]
        self._dims = list(dict.fromkeys(size for size in wanted if not isinstance(size, int)))
        self._evaluate = scope.evaluator(self._dims)

    def _home(self, storage: Storage) -> Storage:
        return self._homes.get(storage, storage)

    def _assign_memory(self, findings: Sequence[Storage]) -> None:
        outputs = dict.fromkeys(self._home(storage) for storage, _ in self._lowered.outputs)
        self._fresh = [storage for storage in outputs if storage not in self._buffers]
        numbers = [storage for storage in self._lowered.inputs if storage.number]
        self._slots = {
            storage: slot for slot, storage in enumerate([*self._buffers, *self._fresh, *numbers], _INPUTS)
        }
        self._number_format = "".join("d" if storage.dtype.kind == "float" else "q" for storage in numbers)
        elsewhere = {*self._slots, *self._cache}
        self._arena: dict[Storage, Lifetime] = {}
        for storage, life in placement.lifetimes(self._kernels).items():
            home = self._home(storage)
            if home not in elsewhere:
                first, last = self._arena.get(home, life)
                last = max(last, life.last, self._checked if storage in findings else 0)
                self._arena[home] = Lifetime(min(first, life.first), last)

    def bind(self, symbols: Sequence[int]) -> Executable | None:
        values = self._evaluate(*symbols)
        if values is None:
            return None
        known = dict(zip(self._dims, values))

        def resolve(size: Size) -> int:
            return size if isinstance(size, int) else known[size]

        def byte_counts(storages: Sequence[Storage]) -> list[int]:
            return [resolve(storage.size) * storage.dtype.itemsize for storage in storages]

        in_arena, arena_bytes = placement.pack(byte_counts(list(self._arena)), list(self._arena.values()))
        in_cache, cache_bytes = placement.pack(byte_counts(self._cache), [Lifetime(0, 0)] * len(self._cache))
        places = {storage: (slot, 0) for storage, slot in self._slots.items()}
        places |= {storage: (_ARENA, offset) for storage, offset in zip(self._arena, in_arena)}
        places |= {storage: (_CACHE, offset) for storage, offset in zip(self._cache, in_cache)}

        steps = []
        for kernel, signature, code, work in zip(self._kernels, self._signatures, self._code, self._works):
            arguments = [part for storage in signature.storages for part in places[self._home(storage)]]
            arguments += map(resolve, signature.dims)
            loops = (list(map(resolve, kernel.extents)), list(map(resolve, kernel.reduced)))
            steps.append(
                Step(
                    kernel.name,
                    loops,
                    code,
                    arguments,
                    resolve(kernel.tasks),
                    0 if kernel.serial else resolve(work),
                )
            )
        checks = [
            Findings(check.node, [places[self._home(storage)][1] for storage in check.findings])
            for check in self._lowered.checks
        ]
        sharers = Counter(self._home(storage) for storage, _ in self._lowered.outputs)
        outputs = []
        for type, (storage, layout) in zip(self._types, self._lowered.outputs):
            home = self._home(storage)
            shared = sharers[home] > 1 or (home in self._buffers and not home.donated)
            concrete = TensorType(type.dtype, tuple(map(resolve, type.shape)))
            outputs.append(Output(self._slots[home] - _INPUTS, concrete, layout, shared))
        return NativeExecutable(
            self._device, self, steps, self._cached_steps, self._parameters, checks, self._checked,
            arena_bytes, cache_bytes, byte_counts(self._fresh), len(self._buffers), self._number_format, outputs,
        )  # fmt: skip

    def listing(self) -> str:
        notes = [" (cached)" if step < self._cached_steps else "" for step in range(len(self._kernels))]
        return "\n".join(
            f"{kernel.name}{note}:\n{textwrap.indent(signature.text, '  ')}"
            for kernel, note, signature in zip(self._kernels, notes, self._signatures)
        )


def _after(kernels: Sequence[Kernel], storages: Sequence[Storage]) -> int:
    """The first step at which all these storages have been written."""
    writing = (
        step
        for step, kernel in enumerate(kernels)
        if any(store.storage in storages for store in kernel.stores)
    )
    return max(writing, default=-1) + 1
