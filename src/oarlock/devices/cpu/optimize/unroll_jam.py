"""Unroll-and-jam: a loop nest computes several neighbouring points at once, so that they share loads.

That serves stencils, such as depthwise convolution and pooling, and copies that transpose. Expressions are
interned, so the sharing follows from unrolling.
"""

from __future__ import annotations

from dataclasses import replace

from oarlock.devices.cpu.ir.expressions import (
    Expr,
    Index,
    Rewrite,
    apply,
    axis,
    combine,
    const,
    coord,
    load,
)
from oarlock.devices.cpu.ir.kernels import Kernel, count
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.lower import reductions
from oarlock.graph import sizes

_QUAD = 4  # neighbours that one lane loads together

_LONGEST_ROW = 11  # of a window's taps, to unroll
_MOST_OPERATIONS = 240
_LEAST_WORK, _LEAST_CACHED_WORK = 1 << 13, 1 << 18  # smaller kernels do not repay their longer compilation


def unroll_and_jam(kernel: Kernel, vector: int | None, target: Target) -> Kernel:
    """`vector` is the axis that will run in vectors. Axes keep their numbers."""
    rank = len(kernel.extents)
    least = _LEAST_CACHED_WORK if kernel.stores[0].storage.stable else _LEAST_WORK
    if vector is None or vector >= rank or not kernel.fresh or count(kernel.extents + kernel.reduced) < least:
        return kernel
    if not kernel.reduced and (transposing := _transposing(kernel, vector)):
        return transposing
    found = kernel
    apart = kernel.ragged.union(kernel.condition.axes if kernel.condition else ())
    for number in [n for n in range(rank) if n != vector and n not in apart][:-3:-1]:
        wider = _sharing(_with_row_of_taps(kernel) if found is kernel else found, number, target)
        if wider is None:
            break
        found = wider
    return found


def _jam(kernel: Kernel, number: int, points: int, quads: frozenset[Expr] = frozenset()) -> Kernel:
    """If the points do not divide the axis, the last of them start early and are computed twice."""
    length, first = kernel.extents[number], combine([(axis(number), points)])
    if not sizes.alike(length % points, 0):
        first = Index(extra=apply("minimum", coord(first), const(length - points)))

    def at(point: int) -> Rewrite:
        base = Rewrite({number: combine([(first, 1)], point - point % _QUAD)})

        def picked(x: Expr) -> Expr | None:
            if x not in quads:
                return None
            return Expr("pick", x.dtype, (load(x.data, base.index(x.index)),), point % _QUAD)

        return Rewrite({number: combine([(first, 1)], point)}, picked)

    stores = [replace(x.rewritten(move), part=True) for move in map(at, range(points)) for x in kernel.stores]
    extents = (*kernel.extents[:number], sizes.ceil_div(length, points), *kernel.extents[number + 1 :])
    return kernel.changed(extents=extents, stores=stores)


def _transposing(kernel: Kernel, vector: int) -> Kernel | None:
    """Loads that stride along the vector take four neighbours for each lane, and sort them in registers."""
    strided = [
        x for x in kernel.loads if x.dtype.itemsize == 4 and abs(sizes.example(x.index.stride(vector))) > 1
    ]
    if not strided or kernel.operations > _MOST_OPERATIONS // 16:
        return None
    for number, length in enumerate(kernel.extents):
        quads = frozenset(
            x
            for x in strided
            if sizes.alike(x.index.stride(number), 1) and not _is_irregular(kernel, x, number)
        )
        points = 16 if sizes.example(length) >= 48 or sizes.example(length) % 16 == 0 else _QUAD
        if quads and sizes.example(length) >= points and length >= points:
            return _jam(kernel, number, points, quads)
    return None


def _is_irregular(kernel: Kernel, read: Expr, number: int) -> bool:
    """Whether the neighbours along that axis may not exist, or lie elsewhere."""
    guards = (x.args[0] for x in kernel.expressions if x.op == "guard" and read in x.loads)
    return any(number in x.axes for x in (*guards, *read.children))


def _with_row_of_taps(kernel: Kernel) -> Kernel:
    """The last axis of a window unrolled, so that neighbouring windows show what they have in common."""
    taps = kernel.reduced[-1] if len(kernel.reduced) > 1 else None
    if not isinstance(taps, int) or taps > _LONGEST_ROW:
        return kernel
    last = len(kernel.extents + kernel.reduced) - 1
    rows = {
        x: Expr(x.op, x.dtype, (reductions.unrolled(x.data, x.args[0], last, [taps]),), x.data)
        for x in kernel.reductions
    }
    return kernel.rewritten(Rewrite({}, rows.get), reduced=kernel.reduced[:-1])


def _busiest_loads(kernel: Kernel) -> int:
    return len({read for x in kernel.reductions or kernel.roots for read in x.reads if read.axes})


def _sharing(kernel: Kernel, number: int, target: Target) -> Kernel | None:
    length, alone = kernel.extents[number], _busiest_loads(kernel)
    repeated = len(kernel.loads) >= len({x.data for x in kernel.loads}) + 3
    if (
        not alone
        or not (repeated or (kernel.reductions and alone > len(kernel.reductions)))
        or len(kernel.stores) > 3
    ):
        return None
    more = _busiest_loads(_jam(kernel, number, 2)) - alone  # for each further point
    most = min(_MOST_OPERATIONS // max(kernel.operations * more // alone, 1), 8, sizes.example(length))
    most = min(most, target.registers // 3 // max(len(kernel.reductions), 1))

    def cost(points: int) -> float:
        """Loads, and as much arithmetic as there would be loads if none were shared."""
        return -(-sizes.example(length) // points) * (alone + more * (points - 1) + points * alone / 2)

    points = min(range(1, max(most, 1) + 1), key=cost)
    return _jam(kernel, number, points) if cost(points) < 0.8 * cost(1) and length >= points else None
