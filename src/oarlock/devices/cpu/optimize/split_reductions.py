"""Splits a long fold into two kernels: stretches side by side, and their total."""

from __future__ import annotations

from oarlock.devices.cpu.ir.expressions import Expr, Rewrite, Storage, axis, combine, dense, load
from oarlock.devices.cpu.ir.kernels import Kernel, Store, count
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.optimize.loops import coalesced, even_share, vector_axis
from oarlock.graph import sizes

_FOLD_POINTS = 16384  # of a stretch of a long fold: it stays in cache, and rounding errors stay small
_PRODUCT_STEPS, _SHORTEST_STRETCH = 768, 64
_CONDITIONAL_STEPS = 8192  # partial results take room even if they are never made
_STRAYING = 32


def split_folds(kernel: Kernel, target: Target) -> list[Kernel]:
    """The kernel, or several if its fold is long."""
    done = []
    while kernel.reduced and (parts := _split(coalesced(kernel), target)):
        done.append(parts[0])
        kernel = parts[1]
    return [*done, kernel]


def _stretch(kernel: Kernel, target: Target) -> int:
    """How many steps of a fold one task should take."""
    if kernel.tile:
        # Partial results cost memory traffic, which a large result does not repay.
        return max(_PRODUCT_STEPS, count(kernel.extents) // 128)
    if kernel.condition:
        return _CONDITIONAL_STEPS
    vector = vector_axis(kernel, target)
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
        size = even_share(length, size)
    pieces = (*kernel.reduced[:cut], sizes.ceil_div(length, size))
    rank, outer = len(kernel.extents), len(pieces)

    # In the first kernel the pieces are the outermost axes; in the second they are what is folded.
    within = axis(outer + rank)
    moves = {n: axis(outer + n) for n in range(rank)} | {rank + n: axis(n) for n in range(cut)}
    moves[rank + cut] = combine([(axis(cut), size), (within, 1)])
    moves |= {rank + cut + n: axis(outer + rank + n) for n in range(1, len(kernel.reduced) - cut)}
    extents = pieces + kernel.extents
    stores, totals, when = [], {}, kernel.condition and Rewrite(moves)(kernel.condition)
    for fold in kernel.folds:
        partial = Storage(fold.dtype, sizes.product(extents))
        stores.append(Store(partial, dense(extents, range(len(extents))), Rewrite(moves)(fold), when=when))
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
