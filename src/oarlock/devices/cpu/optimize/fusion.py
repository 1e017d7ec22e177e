"""Merges kernels that run over the same points, so that what one computes the next takes from a register."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from oarlock.devices.cpu.ir.expressions import Expr, Rewrite, Storage, guard, walk
from oarlock.devices.cpu.ir.kernels import Kernel, Patch, Store
from oarlock.graph import Size, sizes

_LARGEST, _DEEPEST, _MOST_STORAGES = 500, 100, 24
_LARGEST_WITH_PATCH, _LARGEST_IN_PATCH = 1040, 32
_RECENT_READERS = 4


def fuse(unfused: Sequence[Kernel], kept: Collection[Storage]) -> list[Kernel]:
    """The merged kernels in running order, without the stores that neither they nor `kept` need."""
    kernels = []
    for _, segment in itertools.groupby(unfused, key=lambda kernel: kernel.loop):
        fusion = _Fusion()
        for kernel in segment:
            fusion.add(kernel)
        kernels += fusion.in_order()
    return _without_dead_stores(kernels, kept)


def _alike(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(map(sizes.alike, a, b))


def _in_patch(store: Store, patch: Patch) -> list[Store]:
    moved = ((store.rewritten(Rewrite(dict(enumerate(at)))), when) for at, when in patch.points)
    return [replace(copy, part=True, when=when) for copy, when in moved]


def _forwarded(group: Kernel, store: Store) -> Store | None:
    """The store, taking from registers what the group has just computed."""
    taken: dict[Expr, Expr] = {}
    for read in store.value.reads:
        if made := [earlier for earlier in group.stores if earlier.storage is read.data]:
            same = next((earlier for earlier in made if read.index.alike(earlier.index)), None)
            if same is None:
                return None
            taken[read] = same.value
    if any(x.op == "guard" and not taken.keys().isdisjoint(x.loads) for x in walk([store.value])):
        return None
    if store.when:
        outside = (read for read in store.value.reads if read not in taken and read.axes & store.when.axes)
        taken |= {read: guard([store.when], read, 0) for read in outside}
    return replace(store, value=Rewrite({}, taken.get)(store.value))


def _merged(group: Kernel, kernel: Kernel) -> Kernel | None:
    extents = group.patch.extents if group.patch else group.extents
    if not (
        group.fresh and kernel.fresh and not (kernel.tile or kernel.patch) and _alike(extents, kernel.extents)
    ):
        return None
    if group.condition or kernel.condition:
        return None
    store, *others = kernel.stores
    if others or store.storage.stable != group.stores[0].storage.stable:
        return None  # what comes from parameters alone is cached, so it stays apart
    follows = not {earlier.storage for earlier in group.stores}.isdisjoint(read.data for read in kernel.loads)
    if kernel.reduced and (follows or group.tile is not None or not _alike(group.reduced, kernel.reduced)):
        return None
    if group.tile is not None and any(x.data.donated and len(x.axes) == len(extents) for x in kernel.loads):
        return None  # an optimizer's many streams are better read in order than tile by tile
    if group.patch and not (follows and len(kernel.expressions) <= _LARGEST_IN_PATCH):
        return None
    stores = [_forwarded(group, x) for x in (_in_patch(store, group.patch) if group.patch else [store])]
    added = [x for x in stores if x is not None and x.value.depth <= _DEEPEST]
    if len(added) < len(stores):
        return None
    names = dict.fromkeys([*group.name.split(" + "), kernel.name])
    merged = group.changed(name=" + ".join(names), stores=[*group.stores, *added])
    small = len(merged.expressions) <= (_LARGEST_WITH_PATCH if group.patch else _LARGEST)
    return merged if small and len({read.data for read in merged.loads}) <= _MOST_STORAGES else None


class _Fusion:
    def __init__(self) -> None:
        self._kernels: list[Kernel] = []
        self._needs: list[set[int]] = []
        self._ancestors: list[int] = []  # bit sets
        self._awaited: set[int] = set()
        self._writers: dict[Storage, list[int]] = defaultdict(list)
        self._readers: dict[Storage, list[int]] = defaultdict(list)

    def add(self, kernel: Kernel) -> None:
        awaited = [read.data for read in kernel.loads] if kernel.fresh else kernel.storages
        needs = {writer for storage in awaited for writer in self._writers[storage]}
        ancestors = 0
        for need in needs:
            ancestors |= self._ancestors[need]
        # A group that another needed kernel waits for would have to wait for itself.
        for number in self._candidates(kernel, needs):
            if not ancestors >> number & 1 and (merged := _merged(self._kernels[number], kernel)):
                self._kernels[number] = merged
                break
        else:
            number = len(self._kernels)
            self._kernels.append(kernel)
            self._needs.append(set())
            self._ancestors.append(0)
        needs.discard(number)
        self._needs[number] |= needs
        self._awaited |= needs
        self._inherit(number, ancestors | sum(1 << need for need in needs))
        for storage in kernel.written:
            self._writers[storage].append(number)
        for storage in dict.fromkeys(read.data for read in kernel.loads):
            self._readers[storage].append(number)

    def _candidates(self, kernel: Kernel, needs: set[int]) -> list[int]:
        """The kernels that produce what this one reads, then those that stream through the same memory."""
        streams = [
            read.data for read in kernel.loads if len(read.axes) == len(kernel.extents + kernel.reduced) > 0
        ]
        siblings = {number for storage in streams for number in self._readers[storage][-_RECENT_READERS:]}
        similar = (n for n in siblings - needs if len(self._kernels[n].reduced) == len(kernel.reduced))
        return sorted(needs, reverse=True) + sorted(similar, reverse=True)

    def _inherit(self, number: int, ancestors: int) -> None:
        gained = ancestors & ~self._ancestors[number]
        self._ancestors[number] |= gained
        if gained and number in self._awaited:
            for other, known in enumerate(self._ancestors):
                if known >> number & 1:
                    self._ancestors[other] |= gained

    def in_order(self) -> list[Kernel]:
        """As near to the program's order as the merges allow."""
        missing = [len(needs) for needs in self._needs]
        dependents: dict[int, list[int]] = defaultdict(list)
        for number, needs in enumerate(self._needs):
            for need in needs:
                dependents[need].append(number)
        ready = [number for number, count in enumerate(missing) if not count]
        order = []
        while ready:
            number = heapq.heappop(ready)
            order.append(self._kernels[number])
            for dependent in dependents[number]:
                missing[dependent] -= 1
                if not missing[dependent]:
                    heapq.heappush(ready, dependent)
        assert len(order) == len(self._kernels)
        return order


def _without_dead_stores(kernels: Sequence[Kernel], kept: Collection[Storage]) -> list[Kernel]:
    needed = set(kept)
    result = []
    for kernel in reversed(kernels):
        needed.update(kernel.loop.carried if kernel.loop else ())
        if kernel.fixed and not needed.isdisjoint(kernel.written):
            needed.update(read.data for read in kernel.loads)
            result.append(kernel)
            continue
        if not kernel.written <= needed:
            kernel = kernel.changed(stores=[store for store in kernel.stores if store.storage in needed])
        if kernel.stores:
            needed.update(read.data for read in kernel.loads)
            kernel.patch = None
            result.append(kernel if kernel.reductions else kernel.changed(reduced=(), tile=None))
    return result[::-1]
