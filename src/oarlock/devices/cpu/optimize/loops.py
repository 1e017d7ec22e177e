"""Shapes each kernel's loops: merges axes, and picks the vector axis and the tasks."""

from __future__ import annotations

import math

from oarlock.devices.cpu.ir.expressions import Expr, Index
from oarlock.devices.cpu.ir.kernels import Kernel, Reading, Tile, count, product_axes
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.optimize import guards, in_place, unroll_jam
from oarlock.graph import Size, sizes

_TASK_POINTS = 2048  # enough to hide the cost of finding a task's coordinates
_FEWEST_TASKS = 16
_TASKS_EACH = 64  # so many keep the threads in step
_PANEL_BYTES = 192 << 10  # of the packed operand that one task reads: it should stay in the L2 cache
_WIDEST_BLOCK = 256
_STREAMED_BYTES = 128 << 10
_FAR_BYTES = 256
_SHORT_RUN = 512  # bytes, too few for the processor to follow
_FEWEST_GATHERED, _MOST_GATHERED = 3, 8
_AMPLE_TILES = 4  # a changing number of rows that fills so many tiles seldom falls below one
_REPEATED_ROWS = 1 / 16  # the share that may be computed twice, so that no tile spans two lines
_DISTANT_BYTES = 1 << 20  # a smaller image may well be in the L2 cache already
_LONG_BODY = 160  # operations; a second copy of so many takes long to compile


def plan_loops(kernel: Kernel, target: Target, threads: int) -> Kernel:
    kernel = coalesced(kernel)
    if (tile := kernel.tile) is None:
        return _nest_tasks(kernel, target, threads)
    if tile.reading is Reading.PACKED:
        kernel = kernel.changed(prefetched=_distant_in_stores(kernel))
        return _tile_tasks(kernel, _packed_tile(kernel, tile), target)
    return _tile_tasks(kernel, in_place.sized(kernel, tile, target, threads), target)


def coalesced(kernel: Kernel) -> Kernel:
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


def vector_axis(kernel: Kernel, target: Target) -> int | None:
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
        sideways = 8 if number >= len(kernel.extents) else 0  # combining a vector's lanes at the end
        return memory + (repeats * 2) / lanes + sideways

    choices = [n for n in range(len(extents)) if not (kernel.serial and scattered(kernel.stores[0].index, n))]
    choices = [n for n in choices if not any(store.when and n in store.when.axes for store in kernel.stores)]
    choices = [n for n in choices if n not in kernel.ragged]
    return min(reversed(choices), key=cost, default=None)


def _unrolling(kernel: Kernel) -> int:
    """How many vectors to work on at once, so that their latencies overlap."""
    if kernel.reduced:
        totals = len(kernel.reductions)
        return max(4 // totals, 2) if kernel.operations < 48 and totals <= 6 else 1
    return 2 if kernel.operations < 13 else 1


def _gains_from_overlap(kernel: Kernel, lanes: int) -> bool:
    """Points are then computed twice. That is safe for partial stores, which never lie over an operand."""
    if kernel.reduced or not kernel.fresh or not all(store.part for store in kernel.stores):
        return False
    length = kernel.extents[-1]
    return (
        kernel.operations > _LONG_BODY and isinstance(length, int) and length > lanes and length % lanes > 0
    )


def _worth_prefetching(kernel: Kernel) -> list[Expr]:
    """Loads of squares of pixels from a large image, in an order that the processor cannot foresee."""
    outer = len(kernel.extents) - 2
    if kernel.reduced or outer < 0 or kernel.operations <= _LONG_BODY:
        return []
    distant = [
        x
        for x in kernel.loads
        if sizes.example(x.data.size) * x.dtype.itemsize > _DISTANT_BYTES
        and not (x.index.extra and x.index.extra.axes)
        and sizes.alike(x.index.stride(outer + 1), 1)
    ]
    places = {(x.data, sizes.example(x.index.offset)) for x in distant}
    # Where squares overlap, one request is enough.
    return [
        x for x in distant if (x.data, sizes.example(x.index.offset + x.index.stride(outer))) not in places
    ]


def _jumping(kernel: Kernel) -> list[Expr]:
    """A copy's loads that take a few cache lines from each row of a large tensor, as packing does."""
    outer, sources = len(kernel.extents) - 2, {x.data for x in kernel.loads if x.axes}
    if kernel.reduced or outer < 0 or len(sources) != 1 or kernel.stores[0].storage.stable:
        return []
    (source,), run = sources, count(kernel.extents[-1:])
    size = source.dtype.itemsize
    if source.local or sizes.example(source.size) * size < _DISTANT_BYTES // 4 or run * size > _SHORT_RUN:
        return []
    by_line: dict[int, Expr] = {}
    for x in (
        x for x in kernel.loads if outer in x.axes and x.data is source and not any(y.axes for y in x.loads)
    ):
        down, along = (sizes.example(x.index.stride(n)) for n in (outer, outer + 1))
        if (along == 1 and down >= 2 * run) or along * size >= _FAR_BYTES:
            by_line.setdefault(sizes.example(x.index.offset) * size // 64, x)
    return list(by_line.values()) if len(by_line) <= 2 else []


def _task_points(kernel: Kernel, points: int, threads: int) -> float:
    """How many points a task may have, if that lets it take whole axes."""
    if kernel.loop and kernel.loop.counter.local:  # one thread runs all its tasks
        return math.inf
    return max(_TASK_POINTS, points // (threads * _TASKS_EACH))


def _nest_tasks(kernel: Kernel, target: Target, threads: int) -> Kernel:
    rank, vector = len(kernel.extents), vector_axis(kernel, target)
    kernel = guards.without_needless_guards(unroll_jam.unroll_and_jam(kernel, vector, target))
    lanes = 1
    if vector is not None:
        # The vector axis becomes the innermost of its kind.
        kept, reduced = list(range(rank)), list(range(rank, rank + len(kernel.reduced)))
        kind = kept if vector < rank else reduced
        if kind is kept or kernel.limit is None or vector == kind[-1]:
            kind.append(kind.pop(kind.index(vector)))
        kernel, vector = kernel.keeping(kept + reduced), rank - 1 if kind is kept else rank + len(reduced) - 1
        lanes = target.lanes * _unrolling(kernel)
        kernel.overlaps = _gains_from_overlap(kernel, lanes)
        kernel.prefetched = _worth_prefetching(kernel) or _jumping(kernel)
    points = count(kernel.reduced) * max(sum(store.part for store in kernel.stores), 1)
    task_axis, wanted = rank - 1, _task_points(kernel, points * count(kernel.extents), threads)
    while task_axis > 0 and points * count([kernel.extents[task_axis]]) <= wanted:
        points *= count([kernel.extents[task_axis]])
        task_axis -= 1
    block = -(-_TASK_POINTS // points)
    if kernel.serial and (apart := _axes_apart(kernel)) > 0:
        kernel = kernel.changed(serial=False)
        task_axis, block = (task_axis, block) if task_axis < apart else (apart - 1, 1)
    if kernel.condition and rank:  # few tasks, since most only find that there is nothing to do
        task_axis, block = max(kernel.condition.axes, default=min(task_axis, 1)), 1
    if task_axis == vector:
        block = -(-block // lanes) * lanes
    tasks: Size = 1
    if rank:
        tasks = sizes.product(kernel.extents[:task_axis]) * sizes.ceil_div(kernel.extents[task_axis], block)
    return kernel.changed(vector_axis=vector, lanes=lanes, task_axis=task_axis, block=block, tasks=tasks)


def _axes_apart(kernel: Kernel) -> int:
    """How many leading axes move the store on their own, so that their points cannot collide."""
    index = kernel.stores[0].index
    own = {number for number, _ in index.strides}.difference(index.extra.axes if index.extra else ())
    return next(n for n in range(len(kernel.extents) + 1) if n not in own)


def _gathered_tiles(kernel: Kernel, tile: Tile) -> int:
    """How many tiles to copy together, when each step would otherwise touch a new, distant cache line."""
    rows, a, steps = product_axes(kernel)[1], kernel.reductions[0].args[0], sizes.product(kernel.reduced)
    if not rows or not isinstance(steps, int) or not sizes.alike(a.index.stride(rows[-1]), 1):
        return 0
    if a.dtype.itemsize < kernel.reductions[0].dtype.itemsize:
        return 0
    side_by_side = len(rows) == 1 or sizes.alike(kernel.extents[rows[-1]] % tile.rows, 0)
    pitch = abs(sizes.example(a.index.stride(len(kernel.extents + kernel.reduced) - 1))) * a.dtype.itemsize
    if not side_by_side or pitch < _FAR_BYTES or count(kernel.extents[-1:]) < 4 * tile.columns:
        return 0
    tiles = -(-count([kernel.extents[n] for n in rows]) // tile.rows)
    most = min(_PANEL_BYTES // (steps * tile.rows * a.dtype.itemsize), _MOST_GATHERED)
    # Each block of columns copies the rows again, so it is better to get enough tasks from fewer rows.
    others = count(kernel.extents) // count([kernel.extents[n] for n in rows])
    blocks = others // min(count(kernel.extents[-1:]), _WIDEST_BLOCK)
    return most and even_share(tiles, min(most, max(tiles * blocks // _FEWEST_TASKS, _FEWEST_GATHERED)))


def even_share(total: int, most: int) -> int:
    """The size of the fewest, most even parts of at most that size."""
    return -(-total // -(-total // max(most, 1)))


def _distant_in_stores(kernel: Kernel) -> list[Expr]:
    """Loads of a large tensor, such as a residual, that follow a product."""
    (product,), column = kernel.reductions, len(kernel.extents) - 1
    return [
        x
        for x in kernel.loads
        if x not in product.reads and len(x.axes) > 1 and sizes.alike(x.index.stride(column), 1)
        if not (x.data.local or (x.index.extra and x.index.extra.axes))
        if sizes.example(x.data.size) * x.dtype.itemsize > _DISTANT_BYTES // 2
    ]


def _packed_tile(kernel: Kernel, tile: Tile) -> Tile:
    packed, rows = kernel.reductions[0].args[1].data, [kernel.extents[n] for n in product_axes(kernel)[1]]
    streamed = (
        count(rows) > 1  # one row reads its panels straight through, which the processor foresees
        and not (packed.local or (kernel.loop and kernel.loop.carried))
        and sizes.example(packed.size) * packed.dtype.itemsize > _STREAMED_BYTES
    )
    gathered, line = _gathered_tiles(kernel, tile), count(rows[-1:])
    repeated = -line % tile.rows if all(isinstance(size, int) for size in rows[-1:]) else tile.rows / 2
    in_line = len(rows) > 1 and not (streamed or gathered) and repeated <= line * _REPEATED_ROWS
    return tile._replace(gathered=gathered, streamed=streamed, in_line=in_line)


def _tile_tasks(kernel: Kernel, tile: Tile, target: Target) -> Kernel:
    """A task is a strip of rows across a block of columns."""
    batch, rows = (
        sizes.product(kernel.extents[n] for n in axes) for axes in product_axes(kernel.changed(tile=tile))
    )
    scarce = not isinstance(rows, int) and count([rows]) < _AMPLE_TILES * tile.rows
    gathers_rows = tile.gathered and tile.reading is Reading.PACKED
    clamped = tile.rows > 1 and ((scarce and not gathers_rows) or rows < tile.rows)
    strips = batch * sizes.ceil_div(rows, tile.rows * max(tile.gathered, 1))
    column = len(kernel.extents) - 1
    unit = max(tile.columns, target.lanes) if tile.reading is Reading.BY_COLUMNS else tile.columns
    panels = -(-count(kernel.extents[column:]) // unit)
    tasks_wanted = _FEWEST_TASKS // 2 if gathers_rows else _FEWEST_TASKS
    most = min(_WIDEST_BLOCK // unit, count([strips]) * panels // tasks_wanted)
    if not tile.gathered:  # then it is the panels that the next task should find in the cache
        most = min(most, _PANEL_BYTES // (count(kernel.reduced) * unit * kernel.reductions[0].dtype.itemsize))
    block = even_share(panels, most) * unit
    # Blocks start at multiples of the unit, so the vectors of the stores must divide that.
    lanes = target.lanes if tile.fold > 1 else unit  # a folded tile has all the columns
    lanes = math.gcd(target.lanes * _unrolling(kernel.changed(reduced=())), -(-unit // lanes) * lanes)
    tasks = strips * sizes.ceil_div(kernel.extents[column], block)
    return kernel.changed(
        tile=tile, clamped=clamped, vector_axis=column, lanes=lanes, task_axis=column, block=block,
        tasks=tasks,
    )  # fmt: skip
