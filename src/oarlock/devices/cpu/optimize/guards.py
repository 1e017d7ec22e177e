"""Drops the bounds checks that hold at every point of a kernel, as for the middle of a run of windows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from oarlock.devices.cpu.ir import ranges
from oarlock.devices.cpu.ir.expressions import Expr, Rewrite, guard
from oarlock.devices.cpu.ir.kernels import Kernel
from oarlock.graph import Size, sizes

_ROUNDING = 3  # what a changing size may lose when it is divided by a stride


def _conjuncts(x: Expr) -> Iterator[Expr]:
    if x.op == "bitwise_and":
        for part in x.args:
            yield from _conjuncts(part)
    else:
        yield x


def _is_room(room: Size) -> bool:
    """A changing one must be ample, or the schedule would not hold for the next sizes."""
    return sizes.example(room) >= (0 if isinstance(room, int) else _ROUNDING) and room >= 0


def _always_holds(condition: Expr, extents: Sequence[Size]) -> bool:
    if condition.op != "inside" or not condition.axes:
        return False
    found = ranges.extremes(condition.args[0], extents)
    return found is not None and _is_room(found[0]) and _is_room(condition.args[1].data - 1 - found[1])


def without_needless_guards(kernel: Kernel) -> Kernel:
    conditions = {part for x in kernel.expressions if x.op == "guard" for part in _conjuncts(x.args[0])}
    sure = {x for x in conditions if _always_holds(x, kernel.extents + kernel.reduced)}

    def simpler(x: Expr) -> Expr | None:
        if x.op != "guard":
            return None
        condition, value, fill = x.args
        return guard(
            [rewrite(part) for part in _conjuncts(condition) if part not in sure], rewrite(value), fill.data
        )

    rewrite = Rewrite({}, simpler)
    return kernel.rewritten(rewrite) if sure else kernel
