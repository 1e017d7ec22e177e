"""Shapes each kernel's loops: merges axes, splits long folds, and picks the vector axis and the tasks."""

from __future__ import annotations

import math
from dataclasses import replace

from oarlock.devices.cpu import jamming
from oarlock.devices.cpu.expressions import Expr, Index, Rewrite, Storage, axis, combine, dense, load
from oarlock.devices.cpu.kernels import Kernel, Store, Tile, count, product_axes
from oarlock.devices.cpu.target import Target
from oarlock.graph import Size, sizes

_TASK_POINTS = 2048  # enough to hide the cost of finding a task's coordinates
_FEWEST_TASKS = 16
_FOLD_POINTS = 16384  # of a stretch of a long fold: it stays in cache, and rounding errors stay small
_PRODUCT_STEPS, _SHORTEST_STRETCH = 768, 64
_STRAYING = 32
_PANEL_BYTES = 192 << 10  # of the packed operand that one task reads: it should stay in the L2 cache
_WIDEST_BLOCK = 256
_STREAMED_BYTES = 128 << 10
_FAR_BYTES = 256
_MOST_GATHERED = 8


def split_folds(kernel: Kernel, target: Target) -> list[Kernel]:
    """The kernel, or several if its fold is long."""
    done = []
    while kernel.reduced and (parts := _split(_coalesced(kernel), target)):
        done.append(parts[0])
        kernel = parts[1]
    return [*done, kernel]


def schedule(kernel: Kernel, target: Target) -> Kernel:
    kernel = _coalesced(kernel)
    return _tile_tasks(kernel, target) if kernel.tile else _nest_tasks(kernel, target)


def _coalesced(kernel: Kernel) -> Kernel:
    """Makes one axis of neighbours that every access walks through as one."""
    extents = dict(enumerate(kernel.extents + kernel.reduced))
    barriers = {len(kernel.extents)} | ({len(kernel.extents) - 1} if kernel.tile else set())
    barriers |= {len(kernel.extents) + 1} if kernel.limit else set()
    indices = [*kernel.indices, kernel.limit or Index()]
    for inner in range(1, len(extents)):
        pairs = ((index.stride(inner - 1), index.stride(inner) * extents[inner]) for index in indices)
        if inner not in barriers and all(sizes.alike(*pair) for pair in pairs):
            extents[inner] = extents[inner] * extents.pop(inner - 1)
    return kernel.keeping(list(extents), extents)


def _vector_axis(kernel: Kernel, target: Target) -> int | None:
    """The axis along which the loads and stores that run most often are contiguous."""
    extents = kernel.extents + kernel.reduced
    repeats = count(kernel.reduced)
    accesses = [(store.index, 2.0) for store in kernel.stores]
    accesses += [
        (read.index, repeats if max(read.axes, default=-1) >= len(kernel.extents) else 1)
        for read in kernel.loads
    ]

    def scattered(index: Index, number: int) -> bool:
        stride = index.stride(number)
        return not (sizes.alike(stride, 0) or sizes.alike(stride, 1)) or bool(
            index.extra and number in index.extra.axes
        )

    def cost(number: int) -> float:
        lanes = min(sizes.example(extents[number]), target.lanes)
        memory = sum(weight * (1 if scattered(index, number) else 1 / lanes) for index, weight in accesses)
        sideways = 8 if number >= len(kernel.extents) else 0  # folding a vector's lanes at the end
        return memory + (repeats * 2) / lanes + sideways

    choices = [n for n in range(len(extents)) if not (kernel.serial and scattered(kernel.stores[0].index, n))]
    choices = [n for n in choices if not any(store.when and n in store.when.axes for store in kernel.stores)]
    choices = [n for n in choices if n not in kernel.ragged]
    return min(reversed(choices), key=cost, default=None)


def _stretch(kernel: Kernel, target: Target) -> int:
    """How many steps of a fold one task should take."""
    if kernel.tile:
        # Partial results cost memory traffic, which a large result does not repay.
        return max(_PRODUCT_STEPS, count(kernel.extents) // 128)
    vector = _vector_axis(kernel, target)
    across = count([kernel.extents[vector]]) if vector is not None and vector < len(kernel.extents) else 1
    return max(_FOLD_POINTS // across, _SHORTEST_STRETCH)


def _split(kernel: Kernel, target: Target) -> tuple[Kernel, Kernel] | None:
    """A kernel that folds stretches side by side, and one that folds their results."""
    stretch = _stretch(kernel, target)
    # Either form is right for any length, so a changing one may stray far before it costs a compilation.
    if count(kernel.reduced) <= 2 * stretch and sizes.product(kernel.reduced) <= _STRAYING * stretch:
        return None
    cut = next(n for n in range(len(kernel.reduced)) if count(kernel.reduced[n + 1 :]) <= stretch)
    length = kernel.reduced[cut]
    size = max(stretch // count(kernel.reduced[cut + 1 :]), 1)
    if isinstance(length, int):
        size = _even_share(length, size)
    pieces = (*kernel.reduced[:cut], sizes.ceil_div(length, size))
    rank, outer = len(kernel.extents), len(pieces)

    # In the first kernel the pieces are the outermost axes; in the second they are what is folded.
    within = axis(outer + rank)
    moves = {n: axis(outer + n) for n in range(rank)} | {rank + n: axis(n) for n in range(cut)}
    moves[rank + cut] = combine([(axis(cut), size), (within, 1)])
    moves |= {rank + cut + n: axis(outer + rank + n) for n in range(1, len(kernel.reduced) - cut)}
    extents = pieces + kernel.extents
    stores, totals = [], {}
    for fold in kernel.folds:
        partial = Storage(fold.dtype, sizes.product(extents))
        stores.append(Store(partial, dense(extents, range(len(extents))), Rewrite(moves)(fold)))
        piece = load(partial, dense(extents, [*range(rank, rank + outer), *range(rank)]))
        totals[fold] = Expr("reduce", fold.dtype, (piece,), fold.data or "add")
    limit = None if sizes.alike(length % size, 0) else combine([(axis(cut), -size)], length)
    first = Kernel(
        kernel.name,
        extents,
        (size, *kernel.reduced[cut + 1 :]),
        stores,
        kernel.tile,
        loop=kernel.loop,
        limit=limit,
    )
    if size == 1:
        first = first.keeping([n for n in range(len(extents + first.reduced)) if n != len(extents)])
    name = f"total of {kernel.name}"
    return first, kernel.rewritten(Rewrite({}, totals.get), name=name, reduced=pieces, tile=None)


def _unrolling(kernel: Kernel) -> int:
    """How many vectors to work on at once, so that their latencies overlap."""
    if kernel.reduced:
        return max(4 // len(kernel.folds), 2) if kernel.operations < 48 and len(kernel.folds) <= 6 else 1
    return 2 if kernel.operations < 13 else 1


def _nest_tasks(kernel: Kernel, target: Target) -> Kernel:
    rank, vector = len(kernel.extents), _vector_axis(kernel, target)
    kernel = jamming.jam(kernel, vector, target)
    lanes = 1
    if vector is not None:
        # The vector axis becomes the innermost of its kind.
        kept, folded = list(range(rank)), list(range(rank, rank + len(kernel.reduced)))
        kind = kept if vector < rank else folded
        if kind is kept or kernel.limit is None or vector == kind[-1]:
            kind.append(kind.pop(kind.index(vector)))
        kernel, vector = kernel.keeping(kept + folded), rank - 1 if kind is kept else rank + len(folded) - 1
        lanes = target.lanes * _unrolling(kernel)
    points = count(kernel.reduced) * max(sum(store.part for store in kernel.stores), 1)
    task_axis = rank - 1
    while task_axis > 0 and points * count([kernel.extents[task_axis]]) <= _TASK_POINTS:
        points *= count([kernel.extents[task_axis]])
        task_axis -= 1
    block = -(-_TASK_POINTS // points)
    if kernel.serial and (apart := _axes_apart(kernel)) > 0:
        kernel = replace(kernel, serial=False)
        task_axis, block = (task_axis, block) if task_axis < apart else (apart - 1, 1)
    if task_axis == vector:
        block = -(-block // lanes) * lanes
    tasks: Size = 1
    if rank:
        tasks = sizes.product(kernel.extents[:task_axis]) * sizes.ceil_div(kernel.extents[task_axis], block)
    return replace(kernel, vector_axis=vector, lanes=lanes, task_axis=task_axis, block=block, tasks=tasks)


def _axes_apart(kernel: Kernel) -> int:
    """How many leading axes move the store on their own, so that their points cannot collide."""
    index = kernel.stores[0].index
    own = {number for number, _ in index.strides}.difference(index.extra.axes if index.extra else ())
    return next(n for n in range(len(kernel.extents) + 1) if n not in own)


def _gathered_tiles(kernel: Kernel, tile: Tile) -> int:
    """How many tiles to copy together, when each step would otherwise touch a new, distant cache line."""
    rows, a, steps = product_axes(kernel)[1], kernel.folds[0].args[0], sizes.product(kernel.reduced)
    if not rows or not isinstance(steps, int) or not sizes.alike(a.index.stride(rows[-1]), 1):
        return 0
    side_by_side = len(rows) == 1 or sizes.alike(kernel.extents[rows[-1]] % tile.rows, 0)
    pitch = abs(sizes.example(a.index.stride(len(kernel.extents + kernel.reduced) - 1))) * a.dtype.itemsize
    if not side_by_side or pitch < _FAR_BYTES or count(kernel.extents[-1:]) < 4 * tile.columns:
        return 0
    tiles = -(-count([kernel.extents[n] for n in rows]) // tile.rows)
    most = min(_PANEL_BYTES // (steps * tile.rows * a.dtype.itemsize), _MOST_GATHERED)
    return most and _even_share(tiles, most)


def _even_share(total: int, most: int) -> int:
    """The size of the fewest, most even parts of at most that size."""
    return -(-total // -(-total // max(most, 1)))


def _tile_tasks(kernel: Kernel, target: Target) -> Kernel:
    """A task is a strip of rows across a block of columns."""
    assert kernel.tile is not None
    packed = kernel.folds[0].args[1].data
    batch, rows = (sizes.product(kernel.extents[n] for n in axes) for axes in product_axes(kernel))
    streamed = (
        count([rows]) > 1  # one row reads its panels straight through, which the processor foresees
        and not (packed.local or (kernel.loop and kernel.loop.carried))
        and sizes.example(packed.size) * packed.dtype.itemsize > _STREAMED_BYTES
    )
    tile = kernel.tile._replace(gathered=_gathered_tiles(kernel, kernel.tile), streamed=streamed)
    strips = batch * sizes.ceil_div(rows, tile.rows * max(tile.gathered, 1))
    column = len(kernel.extents) - 1
    panels = -(-count(kernel.extents[column:]) // tile.columns)
    most = min(_WIDEST_BLOCK // tile.columns, count([strips]) * panels // _FEWEST_TASKS)
    if not tile.gathered:  # then it is the panels that the next task should find in the cache
        most = min(
            most, _PANEL_BYTES // (count(kernel.reduced) * tile.columns * kernel.folds[0].dtype.itemsize)
        )
    block = _even_share(panels, most) * tile.columns
    # Blocks start at multiples of the tile's width, so the vectors of the stores must divide that.
    lanes = math.gcd(target.lanes * _unrolling(replace(kernel, reduced=())), tile.columns)
    tasks = strips * sizes.ceil_div(kernel.extents[column], block)
    return replace(
        kernel, tile=tile, vector_axis=column, lanes=lanes, task_axis=column, block=block, tasks=tasks
    )
