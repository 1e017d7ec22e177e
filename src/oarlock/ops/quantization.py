"""Quantising to whole numbers, which are held in floats, and back.

A scale broadcasts, and is the magnitude that the `greatest` whole number stands for. One step up or down
shows in a model's answers, so the products are taken in Paddle's order.
"""

from __future__ import annotations

from oarlock.graph import Value
from oarlock.graph.dtypes import float32, float64
from oarlock.ops.arithmetic import clip
from oarlock.ops.define import composite
from oarlock.ops.elementwise import maximum, minimum, round_, trunc, where


@composite((float32, float64))
def quantize(x: Value, scale: Value, *, greatest: int, to_even: bool) -> Value:
    """A half goes to the even number, or else away from zero. Only the former reaches `-greatest - 1`."""
    factor = greatest * (1 / where(scale <= 1e-30, scale + 1e-6, scale))
    if to_even:
        return clip(round_(factor * x), -greatest - 1, greatest)
    steps = factor * maximum(minimum(x, scale), -scale)
    return trunc(steps * 2) - trunc(steps)  # unlike adding a half, this is exact


@composite((float32, float64))
def dequantize(whole: Value, scale: Value, *, greatest: float) -> Value:
    return whole * scale / greatest
