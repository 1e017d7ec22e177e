"""How a tensor's elements lie in memory."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.graph import Shape, Size

# The axes longer than 1, from the slowest in memory to the fastest; None when that is their own order.
Layout = tuple[int, ...] | None


def strides_of(shape: Shape, order: Sequence[int]) -> list[Size]:
    strides: list[Size] = [0] * len(shape)
    step: Size = 1
    for n in reversed(order):
        strides[n], step = step, step * shape[n]
    return strides
