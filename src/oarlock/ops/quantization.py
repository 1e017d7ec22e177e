"""Quantising to whole numbers, which are held in floats, and back.

A scale broadcasts, and is the magnitude that the `greatest` whole number stands for. One step up or down
shows in a model's answers, so the products are taken in Paddle's order.
"""

from __future__ import annotations

from oarlock.graph import Value
from oarlock.graph.dtypes import bfloat16, float32, float64
from oarlock.ops.arithmetic import clip
from oarlock.ops.define import composite
from oarlock.ops.elementwise import round_, to, trunc, where


@composite((float32, float64))
def quantize(x: Value, scale: Value, *, greatest: int, to_even: bool) -> Value:
    """A half goes to the even number, or else away from zero. Only the former reaches `-greatest - 1`."""
    factor = greatest * (1 / where(scale <= 1e-30, scale + 1e-6, scale))
    if to_even:
        return clip(round_(factor * x), -greatest - 1, greatest)
    steps = clip(where(scale > 0, factor, 0) * x, -greatest, greatest)
    whole = trunc(steps)
    return whole + trunc(2 * (steps - whole))  # exact in any precision, which adding a half is not


@composite((float32, float64))
def dequantize(whole: Value, scale: Value, *, greatest: float) -> Value:
    """`whole * scale / greatest`."""
    return whole * scale / greatest


@composite((float32,))
def to_bfloat16(x: Value) -> Value:
    """A cast in which a device may take subnormal numbers to zero, as its products of bfloat16 would."""
    return to(x, bfloat16)
