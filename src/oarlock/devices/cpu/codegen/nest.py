"""The loop-nest template: elementwise work, broadcasts, gathers, scatters and reductions."""

from __future__ import annotations

import contextlib

from oarlock.devices.cpu.codegen import formats, functions
from oarlock.devices.cpu.codegen.builder import Int, Type, Val
from oarlock.devices.cpu.codegen.evaluation import Context, Point
from oarlock.devices.cpu.codegen.operations import operate
from oarlock.devices.cpu.codegen.product import LINE
from oarlock.devices.cpu.ir.expressions import Expr
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.lower.reductions import identity
from oarlock.graph import sizes

_POINTS_AHEAD, _ROWS_AHEAD = 2, 12  # along the axis outside the vector's


def emit(context: Context, task: Val, target: Target) -> None:
    b, kernel = context.b, context.kernel
    rank, split = len(kernel.extents), kernel.task_axis
    if not rank:
        _body(context, {}, 1, target)
        return
    length = context.extents[split]
    blocks = (length + (kernel.block - 1)) // kernel.block
    at = context.unravel(task // blocks, range(split))
    start: Int = 0 if blocks == 1 else task % blocks * kernel.block
    stop = length if blocks == 1 else b.minimum(start + kernel.block, length)
    ranges = [(start, stop)] + [(0, extent) for extent in context.extents[split + 1 : rank]]
    vectorised, condition = kernel.vector_axis == rank - 1, kernel.condition
    with contextlib.ExitStack() as loops:
        for number, bounds in enumerate(ranges[:-1] if vectorised else ranges, split):
            at[number] = loops.enter_context(b.loop(*bounds)).index
            if condition and condition.axes <= at.keys():
                loops.enter_context(b.when(Point(context, at).value(condition)))
                condition = None
        if not vectorised:
            _body(context, at, 1, target)
            return
        if kernel.overlaps:
            with b.loop(*ranges[-1], kernel.lanes) as loop:
                first = b.minimum(loop.index, context.extents[rank - 1] - kernel.lanes)
                _body(context, at | {rank - 1: first}, kernel.lanes, target)
            return
        for first, end, lanes in context.vectors(*ranges[-1], context.extents[rank - 1], target.lanes):
            with b.loop(first, end, lanes) as loop:
                _body(context, at | {rank - 1: loop.index}, lanes, target)


def _body(context: Context, at: dict[int, Int], lanes: int, target: Target) -> None:
    kernel = context.kernel
    point = Point(context, at, len(kernel.extents) - 1 if lanes > 1 else None, lanes)
    if kernel.reduced:
        point.totals = dict(zip(kernel.reductions, _reduce(point, kernel.reductions, target)))
    point.store_all(kernel.stores)
    for read in kernel.prefetched:
        _request(point, read)


def _request(point: Point, read: Expr) -> None:
    """What the load will need some points on. A point that reads few cache lines must look further ahead."""
    kernel, b = point.context.kernel, point.context.b
    outer, size = len(kernel.extents) - 2, read.dtype.itemsize
    dense = sizes.alike(read.index.stride(outer + 1), 1)
    few = dense and len(kernel.prefetched) <= 2
    at = point.at | {outer: point.at[outer] + (_ROWS_AHEAD if few else _POINTS_AHEAD)}
    for lane in range(0, point.lanes, LINE // size if dense else 1):
        ahead = Point(point.context, at | {outer + 1: at[outer + 1] + lane})
        b.prefetch(ahead.address(read.data, read.index), 1 if few or not dense else 2)


def _reduce(outer: Point, reductions: list[Expr], target: Target) -> list[Val]:
    """Runs the reduced axes. The vector lies either across results, or along the last of those axes."""
    context, b, count = outer.context, outer.context.b, len(reductions)
    first, last = len(context.kernel.extents), len(context.extents) - 1
    length = context.reduced_extent(last, outer.at)
    along = context.kernel.vector_axis == last
    pieces = list(context.vectors(0, length, length, target.lanes)) if along else [(0, length, 1)]
    widths = [lanes if along else outer.lanes for _, _, lanes in pieces]
    totals = [
        b.const(identity(x.data, x.dtype), Type(formats.in_registers(x.dtype), lanes))
        for lanes in widths
        for x in reductions
    ]

    def run(number: int, at: dict[int, Int], totals: list[Val]) -> list[Val]:
        if number < last:
            with b.loop(0, context.reduced_extent(number, at), carried=totals) as loop:
                loop.carried = run(number + 1, at | {number: loop.index}, loop.carried)
            return loop.carried
        results = []
        for piece, ((start, stop, step), lanes) in enumerate(zip(pieces, widths)):
            with b.loop(start, stop, step, totals[piece * count : (piece + 1) * count]) as loop:
                point = Point(context, at | {last: loop.index}, last if along else outer.vector_axis, lanes)
                loop.carried = [_step(point, x, total) for x, total in zip(reductions, loop.carried)]
            results += loop.carried
        return results

    totals = run(first, outer.at, totals)
    return [_across_lanes(x, totals[n::count]) for n, x in enumerate(reductions)] if along else totals


def _step(point: Point, reduction: Expr, total: Val) -> Val:
    (term,) = reduction.args
    if reduction.data == "add" and term.op == "multiply" and term.dtype.kind == "float":
        return functions.fma(*map(point.value, term.args), total)  # type: ignore[call-arg]
    # With the total second, a maximum's test for NaN does not wait for it.
    return operate(reduction.data, reduction.dtype, point.value(term), total)


def _across_lanes(reduction: Expr, vectors: list[Val]) -> Val:
    b = vectors[0].builder
    scalars = []
    for vector in vectors:
        while (lanes := vector.type.lanes) > 3:
            if lanes % 2:
                scalars.append(b.extract(vector, lanes - 1))
            halves = (b.shuffle(vector, None, range(start, start + lanes // 2)) for start in (0, lanes // 2))
            vector = operate(reduction.data, reduction.dtype, *halves)
        scalars += [b.extract(vector, lane) for lane in range(vector.type.lanes)]
    total = scalars[0]
    for scalar in scalars[1:]:
        total = operate(reduction.data, reduction.dtype, total, scalar)
    return total
