"""Bounds on the values of expressions."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oarlock.devices.cpu.ir.expressions import Expr
from oarlock.graph import Size, sizes


def bounds(x: Expr) -> tuple[float, float]:
    """The least and the greatest value of a float that is not NaN. They may be off by rounding."""
    if x.op == "const" and isinstance(x.data, int | float) and math.isfinite(x.data):
        return x.data, x.data
    if x.op in ("round", "trunc", "floor", "ceil"):
        low, high = bounds(x.args[0])
        return low - 1, high + 1
    if x.op in ("maximum", "minimum", "add", "where"):
        lows, highs = zip(*map(bounds, x.args[-2:]))
        combine = {"maximum": (max, max), "minimum": (min, min), "add": (sum, sum), "where": (min, max)}[x.op]
        return combine[0](lows), combine[1](highs)  # type: ignore[operator]
    return -math.inf, math.inf


def extremes(x: Expr, extents: Sequence[Size]) -> tuple[Size, Size] | None:
    """The least and greatest value of a position over loops of these extents, if they can be told."""
    if x.op == "const":
        return x.data, x.data
    if x.op == "coord":
        found = extremes(x.index.extra, extents) if x.index.extra else (0, 0)
        if found is None or not all(isinstance(stride, int) for _, stride in x.index.strides):
            return None
        reaches = [(stride > 0, stride * (extents[n] - 1)) for n, stride in x.index.strides]
        least, greatest = (sum(reach for rises, reach in reaches if rises == side) for side in (False, True))
        return found[0] + x.index.offset + least, found[1] + x.index.offset + greatest
    if (
        x.op not in ("minimum", "multiply")
        or x.args[1].op != "const"
        or not (found := extremes(x.args[0], extents))
    ):
        return None
    (least, greatest), number = found, x.args[1].data
    if x.op == "minimum":
        return (least, number) if sizes.example(number - least) >= 0 and number >= least else None
    return (least * number, greatest * number) if isinstance(number, int) and number > 0 else None
