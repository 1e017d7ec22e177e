"""Memory planning: which kernels are cached, which results overwrite an operand, and where the rest lie."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from oarlock.devices.cpu.ir.expressions import Storage
from oarlock.devices.cpu.ir.kernels import Kernel, Loop, Signature, Store
from oarlock.graph import sizes


class Lifetime(NamedTuple):
    first: int
    last: int


def split_cached(
    kernels: Sequence[Kernel], inputs: Iterable[Storage], kept: Collection[Storage]
) -> tuple[list[Kernel], list[Kernel]]:
    """The kernels that read only parameters, whose results last as long as those do; and the others."""
    stable = {storage for storage in inputs if storage.stable}
    writers = Counter(storage for kernel in kernels for storage in {store.storage for store in kernel.stores})
    cached, others = [], []
    for kernel in kernels:
        reads, writes = {read.data for read in kernel.loads}, [store.storage for store in kernel.stores]
        private = all(writers[storage] == 1 and storage not in kept for storage in writes)
        if reads and reads <= stable and private and not Signature(kernel).dims:
            stable.update(writes)
            cached.append(kernel)
        else:
            others.append(kernel)
    return cached, others


def lifetimes(kernels: Sequence[Kernel]) -> dict[Storage, Lifetime]:
    """What a loop shares with the kernels around it lives through the whole of it."""
    found: dict[Storage, Lifetime] = {}
    for step, kernel in enumerate(kernels):
        for storage in kernel.storages:
            found[storage] = Lifetime(found[storage].first if storage in found else step, step)
    for loop, span in loops(kernels).items():
        for storage in {
            storage for kernel in kernels[span.first : span.last + 1] for storage in kernel.storages
        }:
            first, last = found[storage]
            private = storage.local or (span.first <= first and last <= span.last and not loop.counter.local)
            if not private or storage is loop.counter or storage in loop.carried:
                found[storage] = Lifetime(min(first, span.first), max(last, span.last))
    return found


def loops(kernels: Sequence[Kernel]) -> dict[Loop, Lifetime]:
    found: dict[Loop, Lifetime] = {}
    for step, kernel in enumerate(kernels):
        if kernel.loop:
            found[kernel.loop] = Lifetime(found.get(kernel.loop, [step])[0], step)
    return found


def _fits_over(kernel: Kernel, store: Store, old: Storage) -> bool:
    """Whether each element of `old` is read only where the store then replaces it."""
    same_bytes = old.dtype.itemsize == store.storage.dtype.itemsize and sizes.alike(
        old.size, store.storage.size
    )
    return same_bytes and all(read.index.alike(store.index) for read in kernel.loads if read.data is old)


def overwrites(
    kernels: Sequence[Kernel], inputs: Collection[Storage], kept: Collection[Storage], checked: int
) -> dict[Storage, Storage]:
    """For each storage that takes over another's memory, the first storage that had it.

    `inputs` holds all that exists before these kernels. Of those, donated ones may be overwritten, but
    only from step `checked` on: until then the run can still fail.
    """
    lives = lifetimes(kernels)
    alias_roots: dict[Storage, Storage] = {}
    for step, kernel in enumerate(kernels):
        if not kernel.fresh or kernel.loop:
            continue
        ending = [
            storage
            for storage in dict.fromkeys(read.data for read in kernel.loads)
            if lives[storage].last == step
            and storage not in kept
            and (storage not in inputs or (storage.donated and step >= checked))
        ]
        for store in (store for store in kernel.stores if not store.part):
            # Donated memory is best spent on what outlives the run.
            ending.sort(key=lambda old: (alias_roots.get(old) or old).donated != (store.storage in kept))
            old = next((storage for storage in ending if _fits_over(kernel, store, storage)), None)
            if old is not None:
                ending.remove(old)
                alias_roots[store.storage] = alias_roots.get(old, old)
    return alias_roots


def is_no_op(kernel: Kernel, alias_roots: dict[Storage, Storage]) -> bool:
    """Whether the kernel only copies memory onto itself."""
    return all(
        store.value.op == "load"
        and alias_roots.get(store.storage) is alias_roots.get(store.value.data, store.value.data)
        for store in kernel.stores
    )
