"""Splits a long reduction into two kernels: chunks side by side, and their total."""

from __future__ import annotations

from oarlock.devices.cpu.ir.expressions import Expr, Rewrite, Storage, axis, combine, dense, load
from oarlock.devices.cpu.ir.kernels import Kernel, Reading, Store, count
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.optimize.loops import coalesced, even_share, vector_axis
from oarlock.graph import sizes

_CHUNK_POINTS = 16384  # of a chunk: it stays in cache, and rounding errors stay small
_PRODUCT_STEPS, _SHORTEST_CHUNK = 768, 64
_CONDITIONAL_STEPS = 8192  # partial results take room even if they are never made
_LENGTH_SLACK = 32


def split(kernel: Kernel, target: Target) -> list[Kernel]:
    """The kernel, or several if its reduction is long."""
    if kernel.reading is Reading.BY_COLUMNS:  # its columns are its tasks, and each lane has its own sum
        return [kernel]
    done = []
    while kernel.reductions and (parts := _split_once(coalesced(kernel), target)):
        done.append(parts[0])
        kernel = parts[1]
    return [*done, kernel]


def _chunk_length(kernel: Kernel, target: Target) -> int:
    """How many steps of a reduction one task should take."""
    if kernel.tile:
        # Partial results cost memory traffic, which a large result does not repay.
        return max(_PRODUCT_STEPS, count(kernel.extents) // 128)
    if kernel.condition:
        return _CONDITIONAL_STEPS
    vector = vector_axis(kernel, target)
    across = count([kernel.extents[vector]]) if vector is not None and vector < len(kernel.extents) else 1
    return max(_CHUNK_POINTS // across, _SHORTEST_CHUNK)


def _split_once(kernel: Kernel, target: Target) -> tuple[Kernel, Kernel] | None:
    """A kernel that reduces chunks side by side, and one that reduces their results."""
    chunk = _chunk_length(kernel, target)
    # Either form is right for any length, so a changing one may stray far before it costs a compilation.
    if count(kernel.reduced) <= 2 * chunk and sizes.product(kernel.reduced) <= _LENGTH_SLACK * chunk:
        return None
    cut = next(n for n in range(len(kernel.reduced)) if count(kernel.reduced[n + 1 :]) <= chunk)
    length = kernel.reduced[cut]
    size = max(chunk // count(kernel.reduced[cut + 1 :]), 1)
    if isinstance(length, int):
        size = even_share(length, size)
    if kernel.tile and cut == len(kernel.reduced) - 1:
        size += size % kernel.tile.fold
    pieces = (*kernel.reduced[:cut], sizes.ceil_div(length, size))
    rank, outer = len(kernel.extents), len(pieces)

    # In the first kernel the pieces are the outermost axes; in the second they are what is reduced.
    within = axis(outer + rank)
    moves = {n: axis(outer + n) for n in range(rank)} | {rank + n: axis(n) for n in range(cut)}
    moves[rank + cut] = combine([(axis(cut), size), (within, 1)])
    moves |= {rank + cut + n: axis(outer + rank + n) for n in range(1, len(kernel.reduced) - cut)}
    extents, moved = pieces + kernel.extents, Rewrite(moves)
    stores, totals, when = [], {}, kernel.condition and moved(kernel.condition)
    for reduction in kernel.reductions:
        partial = Storage(reduction.dtype, sizes.product(extents))
        stores.append(Store(partial, dense(extents, range(len(extents))), moved(reduction), when=when))
        piece = load(partial, dense(extents, [*range(rank, rank + outer), *range(rank)]))
        totals[reduction] = Expr(
            "reduce", reduction.dtype, (piece,), "add" if kernel.tile else reduction.data
        )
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
