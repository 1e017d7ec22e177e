"""Bounds on the values of float expressions."""

from __future__ import annotations

import math

from oarlock.devices.cpu.ir.expressions import Expr


def bounds(x: Expr) -> tuple[float, float]:
    """The least and the greatest value that it can have, if it is not NaN. They may be off by rounding."""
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
