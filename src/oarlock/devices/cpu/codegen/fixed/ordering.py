"""Selecting from rows, and finding true elements.

An element's *key* is an int64: above, an int32 that compares as the element does, and below, its position.
So no two keys are equal, and their order is the stable one. A task takes a share of the rows.
"""

from __future__ import annotations

import math

from oarlock.devices.cpu.codegen import formats
from oarlock.devices.cpu.codegen.builder import Builder, Type, Val
from oarlock.devices.cpu.codegen.fixed.frame import Memory, Variable, each_set_lane, least, pieces, tasks
from oarlock.devices.cpu.ir.target import Target
from oarlock.graph import DType

_POSITION_BITS = 32


def _ordinals(x: Val, flip: Val) -> Val:
    """`flip` is -1 for the descending order, and otherwise 0."""
    b = x.builder
    if x.type.is_float:
        bits = b.convert("bitcast", b.select(x.equals(x), x + 0.0, math.nan), "i32")  # one zero and one NaN
        x = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return x ^ b.convert("trunc", flip, "i32")


def _key(ordinal: Val, position: Val) -> Val:
    return (ordinal.builder.convert("sext", ordinal, "i64") << _POSITION_BITS) | position


def keys(dtype: DType, target: Target) -> str:
    b = Builder()
    with tasks(b, target) as (frame, task):
        x, result = frame.arrays(formats.in_memory(dtype), "i64")
        rows, share, length, flip = frame.integers(4)
        with b.loop(task * share, least((task + 1) * share, rows)) as row:
            for place, lanes in pieces(b.const(0), length, target.lanes):
                positions = place + b.ramp(Type("i64", lanes)) if lanes > 1 else place
                at = row.index * length + place
                result[at] = _key(_ordinals((x + at).vector(lanes), flip), positions)
    return b.module()


def _sift(heap: Memory, size: Val, place: Val, key: Val) -> None:
    """Puts the key at that place of a heap whose root is its greatest, or as far below as it belongs."""
    b, hole = key.builder, Variable(place)
    with b.forever() as leave_if:
        leave_if((left := 2 * (parent := hole.value) + 1) >= size)
        right = least(left + 1, size - 1)
        first, second = heap[left], heap[right]
        leave_if((greater := b.select(second > first, second, first)) < key)
        heap[parent], hole.value = greater, b.select(second > first, right, left)
    heap[hole.value] = key


def first_positions(dtype: DType, target: Target) -> str:
    """Each row of the result is a heap of its best keys so far. Few vectors hold one that beats the worst."""
    b = Builder()
    with tasks(b, target) as (frame, task):
        x, result = frame.arrays(formats.in_memory(dtype), "i64")
        rows, share, length, flip, count = frame.integers(5)
        with b.loop(task * share, least((task + 1) * share, rows)) as row:
            line, heap = x + row.index * length, result + row.index * count
            with b.loop(0, count) as turn:
                place = count - 1 - turn.index
                _sift(heap, count, place, _key(_ordinals(line[place], flip), place))
            for place, lanes in pieces(count, length, 2 * target.lanes):
                worst = b.convert("trunc", heap[0] >> _POSITION_BITS, "i32")
                with each_set_lane(_ordinals((line + place).vector(lanes), flip) < worst) as lane:
                    key = _key(_ordinals(line[place + lane], flip), place + lane)
                    with b.when(key < heap[0]):
                        _sift(heap, count, b.const(0), key)
            with b.loop(0, count) as turn:
                last = count - 1 - turn.index
                root = heap[0]
                _sift(heap, last, b.const(0), heap[last])
                heap[last] = root & ((1 << _POSITION_BITS) - 1)
    return b.module()


def coordinates(rank: int, target: Target) -> str:
    """Of the first true elements of a mask, as many as the result has rows. It also counts them all."""
    b = Builder()
    with tasks(b, target) as (frame, _):
        mask, result, total = frame.arrays("i8", "i64", "i64")
        size, count, *outer, length = frame.integers(2 + rank)
        found, line = Variable(b.const(0)), Variable(b.const(0))  # where the last one's line starts
        leading = [Variable(b.const(0)) for _ in outer]
        for place, lanes in pieces(b.const(0), size, 64):
            with each_set_lane((mask + place).vector(lanes).differs(0)) as lane:
                with b.when(place + lane - line.value >= length):
                    rest = b.effect(f"udiv {place + lane}, {length.text}", length.type)
                    line.value = rest * length
                    for coordinate, extent in zip(leading[::-1], outer[::-1]):
                        coordinate.value, rest = rest % extent, rest // extent
                with b.when((row := found.value) < count):
                    for axis, value in enumerate([*(x.value for x in leading), place + lane - line.value]):
                        result[row * rank + axis] = value
                found.value = row + 1
        total[0] = found.value
    return b.module()
