"""Elementwise operators that are formulas in the primitives."""

from __future__ import annotations

from oarlock.graph import Value
from oarlock.graph.dtypes import NUMBERS, REALS
from oarlock.ops.define import composite
from oarlock.ops.elementwise import INEXACT, equal, maximum, minimum, sqrt, where


@composite()
def not_equal(x: Value, y: Value) -> Value:
    """`x != y`."""
    return ~equal(x, y)


@composite()
def greater_than(x: Value, y: Value) -> Value:
    """`x > y`."""
    return x > y


@composite()
def greater_equal(x: Value, y: Value) -> Value:
    """`x >= y`."""
    return x >= y


@composite(NUMBERS)
def square(x: Value) -> Value:
    """`x * x`."""
    return x * x


@composite(INEXACT)
def rsqrt(x: Value) -> Value:
    """`1 / sqrt(x)`."""
    return 1 / sqrt(x)


@composite(REALS)
def clip(x: Value, low: Value, high: Value) -> Value:
    """`minimum(maximum(x, low), high)`."""
    return minimum(maximum(x, low), high)


@clip.gradient
def _clip_grad(g: Value, out: Value, x: Value, low: Value, high: Value) -> tuple[Value, ...]:
    above = maximum(x, low) > high
    return where((x < low) | above | (low >= high), 0, g), where((x < low) & ~above, g, 0), where(above, g, 0)
