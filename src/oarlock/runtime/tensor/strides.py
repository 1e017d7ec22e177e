"""Where a view's elements would lie if its base were one row-major block of memory.

No value is really laid out so. The answers decide what Paddle's do, such as whether `reshape` copies.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from oarlock.graph import Shape, TensorType, sizes
from oarlock.sharding.boxes import row_major

Ints = tuple[int, ...]
Move = tuple[Any, ...]  # a function below, and its arguments after the layout


class Layout(NamedTuple):
    shape: Ints
    strides: Ints  # in elements

    @property
    def is_row_major(self) -> bool:
        shape = self.shape
        return 0 in shape or all(n == 1 or a == b for n, a, b in zip(shape, self.strides, row_major(shape)))


def _typical(shape: Shape) -> Ints:
    return tuple(map(sizes.example, shape))


def _packed(shape: Shape) -> Layout:
    return Layout(typical := _typical(shape), tuple(row_major(typical)))


@functools.lru_cache(maxsize=1024)
def after(base: TensorType, *moves: Move) -> Layout:
    return chained(_packed(base.shape), *moves)


def chained(layout: Layout, *moves: Move) -> Layout:
    for function, *arguments in moves:
        layout = function(layout, *arguments)
    return layout


@functools.lru_cache(maxsize=1024)
def regrouped(layout: Layout, shape: Shape) -> Layout | None:
    """The same elements in another shape, or None if no strides describe that."""
    packed = _packed(shape)
    if layout.is_row_major:
        return packed
    runs: list[list[int]] = []  # the count and stride of each stretch of evenly spaced elements
    for count, stride in zip(*layout):
        if runs and runs[-1][1] == count * stride:
            runs[-1] = [runs[-1][0] * count, stride]
        elif count != 1:
            runs.append([count, stride])
    strides = list(packed.strides)
    for axis, count in reversed(list(enumerate(packed.shape))):
        if count != 1:
            if not runs or not count or runs[-1][0] % count:
                return None
            left, strides[axis] = runs.pop()
            runs += [[left // count, strides[axis] * count]] * (left != count)
    return Layout(packed.shape, tuple(strides))


def reshaped(layout: Layout, shape: Shape) -> Layout:
    return regrouped(layout, shape) or _packed(shape)


def transposed(layout: Layout, perm: Ints) -> Layout:
    return Layout(*(tuple(items[axis] for axis in perm) for items in layout))


def sliced(layout: Layout, axes: Ints, shape: Shape, steps: Shape) -> Layout:
    step_of = dict(zip(axes, _typical(steps)))
    return Layout(_typical(shape), tuple(n * step_of.get(axis, 1) for axis, n in enumerate(layout.strides)))


def windowed(layout: Layout, axis: int, shape: Shape, step: int) -> Layout:
    return sliced(Layout(layout.shape, (*layout.strides, layout.strides[axis])), (axis,), shape, (step,))


def given(layout: Layout, shape: Shape, strides: Shape) -> Layout:
    return Layout(_typical(shape), _typical(strides))


def split(layout: Layout, parts: int) -> Layout:
    """Each element as that many smaller ones, along a new last axis."""
    return Layout((*layout.shape, parts), (*(stride * parts for stride in layout.strides), 1))


def joined(layout: Layout) -> Layout:
    """The elements along the last axis as one larger element."""
    *shape, parts = layout.shape
    if layout.strides[-1] != 1:
        return _packed(tuple(shape))
    return Layout(tuple(shape), tuple(stride // parts for stride in layout.strides[:-1]))


def overlaps(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether two indices reach one element."""
    if 0 in shape:
        return False
    axes = sorted((abs(stride), count) for count, stride in zip(shape, strides) if count > 1)
    # An axis that steps past all that the shorter ones reach makes no two meet.
    while axes and axes[-1][0] > sum(stride * (count - 1) for stride, count in axes[:-1]):
        axes.pop()
    reached = {0}
    for stride, count in axes:
        before = list(reached)
        for n in range(1, count):
            reached.update(place + n * stride for place in before)
            if len(reached) < len(before) * (n + 1):
                return True
    return False
