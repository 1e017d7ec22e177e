"""Runs chains of kernels a piece at a time, so that what one makes the next finds in the same core's cache.

The kernels of a chain agree on their leading axes, whose points are *units*: rows of a matrix or an image,
or heads of attention. A unit must need nothing from the others. A *cache tile* is some neighbouring units,
for which one thread runs the whole chain. What only the chain reads shrinks to that size, in scratch memory.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from oarlock.devices.cpu.ir.expressions import (
    Expr,
    Index,
    Rewrite,
    Storage,
    apply,
    axis,
    combine,
    const,
    load,
)
from oarlock.devices.cpu.ir.kernels import Kernel, Loop, Reading, Store, product_axes
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.lower.reductions import for_rows
from oarlock.devices.cpu.optimize import tile_costs
from oarlock.graph import Size, sizes
from oarlock.graph.dtypes import int64

_LOOKAHEAD = 32

_Needs = dict[Kernel, set[Kernel]]


def fuse_tiles(
    kernels: Sequence[Kernel], kept: Collection[Storage], target: Target, threads: int
) -> list[Kernel]:
    """The kernels in a new order, with the chains that should gain from it made into loops over tiles."""
    touches = Counter(storage for kernel in kernels for storage in kernel.storages) + Counter(kept)
    rewritten = {store.storage for kernel in kernels if not kernel.fresh for store in kernel.stores}
    free = {kernel for kernel in kernels if _is_free(kernel, rewritten)}
    waiting, done = list(kernels), list[Kernel]()
    while waiting:
        options, first = [], waiting[0]
        depths = range(1, len(first.extents) + 1 - bool(first.tile)) if first in free else ()
        direct, needs = _dependences(waiting[:_LOOKAHEAD] if depths else ())
        for depth in depths:
            members = _chain(direct, needs, depth, free)
            if len(members) > 1:
                choice = tile_costs.best(members, depth, touches, target, threads)
                options.append((choice, depth, members[: choice.members]))
        if not any(choice.gain > 0 for choice, *_ in options):
            done.append(waiting.pop(0))
            continue
        choice, depth, members = max(options, key=lambda x: x[0].gain)
        before = {need for member in members for need in needs[member]}.difference(members)
        done += [kernel for kernel in waiting[:_LOOKAHEAD] if kernel in before]
        done += _in_cache_tiles(members, depth, choice.units, touches, target, threads)
        waiting[:_LOOKAHEAD] = [x for x in waiting[:_LOOKAHEAD] if x not in before and x not in members]
    return done


def _is_free(kernel: Kernel, rewritten: set[Storage]) -> bool:
    """Cache tiles may overlap, so running a kernel twice must do no harm. Nor can one work in place."""
    if kernel.reading is not Reading.PACKED:  # each cache tile would fetch the weights from afar
        return False
    written = [store.storage for store in kernel.stores]
    in_place = any(x.data.donated and len(x.axes) == len(kernel.extents) for x in kernel.loads)
    plain = not (kernel.loop or kernel.limit or kernel.condition) and not any(x.stable for x in written)
    return plain and rewritten.isdisjoint(written) and not (in_place and not kernel.reduced)


def _dependences(kernels: Sequence[Kernel]) -> tuple[_Needs, _Needs]:
    """For each kernel up to the first loop: those that write what it touches, and all that it waits for."""
    direct: _Needs = {}
    needs: _Needs = {}
    writers: dict[Storage, list[Kernel]] = {}
    for kernel in kernels:
        if kernel.loop:
            break
        direct[kernel] = own = {other for x in kernel.storages if x in writers for other in writers[x]}
        needs[kernel] = own.union(*[needs[other] for other in own])
        for storage in kernel.written:
            writers.setdefault(storage, []).append(kernel)
    return direct, needs


def _chain(direct: _Needs, needs: _Needs, depth: int, free: set[Kernel]) -> list[Kernel]:
    """The chain that starts at the first kernel."""
    kernels = list(needs)
    members, units = kernels[:1], kernels[0].extents[:depth]
    barred: set[Kernel] = set()  # these wait for the chain

    def fits(kernel: Kernel) -> bool:
        rank = len(kernel.extents) - bool(kernel.tile)
        return kernel in free and rank >= depth and all(map(sizes.alike, kernel.extents, units))

    for number, kernel in enumerate(kernels):
        if needs[kernel].isdisjoint(members):
            continue
        if (
            barred.isdisjoint(needs[kernel])
            and fits(kernel)
            and all(_feeds(x, kernel, depth) for x in members if x in direct[kernel])
        ):
            earlier = kernels[:number]
            others = (x for x in earlier if x in direct[kernel] and x not in members)
            alone = (x for x in others if not any(x in needs[y] for y in earlier))
            members += [x for x in alone if fits(x) and _feeds(x, kernel, depth)]
            members.append(kernel)
        else:
            barred.add(kernel)
    return members


def _feeds(writer: Kernel, reader: Kernel, depth: int) -> bool:
    """Whether each unit of the reader reads only what the same unit of the writer wrote."""
    reads = [read for read in reader.loads if read.data in writer.written]
    stores = [store for store in writer.stores if any(read.data is store.storage for read in reads)]
    return all(_stays(reader, x.data, x.index, depth) for x in reads) and all(
        _stays(writer, x.storage, x.index, depth) for x in stores
    )


def _stays(kernel: Kernel, storage: Storage, index: Index, depth: int) -> bool:
    """Whether the storage is a row-major array of units, and the index stays inside its own."""
    extents, pitch = [*kernel.extents, *kernel.reduced], index.stride(depth - 1)
    spans = [storage.size, *(index.stride(n) for n in range(depth))]
    if index.extra or not all(sizes.alike(spans[n], spans[n + 1] * extents[n]) for n in range(depth)):
        return False
    if (
        kernel.tile and index is kernel.reductions[0].args[1].index
    ):  # only a panel's first column is addressed
        column = len(kernel.extents) - 1
        extents[column] = (extents[column] - 1) // kernel.tile.columns * kernel.tile.columns + 1
    reaches = [stride * (extents[n] - 1) for n, stride in index.strides if n >= depth]
    least = sum((x for x in reaches if sizes.example(x) < 0), index.offset)
    room = pitch - 1 - sum((x for x in reaches if sizes.example(x) > 0), index.offset)
    return all(sizes.example(x) >= 0 for x in (least, room)) and least >= 0 and room >= 0


def _in_cache_tiles(
    members: Sequence[Kernel],
    depth: int,
    wanted: int,
    touches: Counter[Storage],
    target: Target,
    threads: int,
) -> list[Kernel]:
    """All cache tiles have one size, so the last along its axis starts early and repeats a few units."""
    *outer, length = members[0].extents[:depth]
    units: Size = wanted
    if not isinstance(length, int):
        even = 1 if outer else threads
        units = sizes.ceil_div(length, sizes.ceil_div(length, wanted * even) * even)
    blocks = sizes.ceil_div(length, units)
    loop = Loop(sizes.product(outer) * blocks, Storage(int64, 1, local=True))
    corner = Storage(int64, depth, local=True)
    rest, places = load(loop.counter, Index()), list[Expr]()
    for size in (blocks, *outer[::-1]):
        places.insert(0, apply("remainder", rest, const(size)))
        rest = apply("floor_divide", rest, const(size))
    places[-1] = apply("minimum", apply("multiply", places[-1], const(units)), const(length - units))
    locate = Kernel("", (), (), [Store(corner, Index(offset=n), x) for n, x in enumerate(places)], loop=loop)

    total = sizes.product([*outer, length])
    local = {
        x: Storage(x.dtype, x.size // total * units, local=True) for x in tile_costs.private(members, touches)
    }
    moves = {n: Index(extra=load(corner, Index(offset=n))) for n in range(depth)}
    moves[depth - 1] = combine([(moves[depth - 1], 1), (axis(depth - 1), 1)])
    within = Rewrite(dict.fromkeys(range(depth - 1), Index()))
    rewrite = Rewrite(
        moves,
        lambda x: load(local[x.data], within.index(x.index)) if x.op == "load" and x.data in local else None,
    )

    def narrowed(kernel: Kernel) -> Kernel:
        moved = kernel.rewritten(rewrite, loop=loop)
        stores = [
            replace(new, storage=local[old.storage], index=within.index(old.index))
            if old.storage in local
            else new
            for old, new in zip(kernel.stores, moved.stores)
        ]
        axes = range(depth - (not sizes.alike(units, 1)), len(kernel.extents + kernel.reduced))
        kernel = moved.changed(stores=stores).keeping(axes, {depth - 1: units})
        if kernel.tile:
            rows = sizes.product(kernel.extents[n] for n in product_axes(kernel)[1])
            _, kernel.tile = for_rows(target, kernel.reductions[0].dtype, rows, kernel.tile)
        return kernel

    return [locate, *map(narrowed, members)]
