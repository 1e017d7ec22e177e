"""Non-maximum suppression and Matrix NMS. A task is one group of boxes, which come best first.

Each box meets a vector of earlier ones at a time. Those lie in a *store*, with a row for each of their sides
and for their areas. A row is `pitch` long: a place for each box, and one vector more.
"""

from __future__ import annotations

from collections.abc import Callable

from oarlock.devices.cpu.codegen import formats
from oarlock.devices.cpu.codegen.builder import I32, Builder, Type, Val
from oarlock.devices.cpu.codegen.fixed.frame import Memory, Variable, bits_of, greatest, least, tasks
from oarlock.devices.cpu.ir.target import Target
from oarlock.graph import DType


def _box(boxes: Memory, n: Val, extra: Val) -> list[Val]:
    """Its sides, and its area."""
    left, top, right, bottom = (boxes[4 * n + side] for side in range(4))
    width, height = right - left, bottom - top
    area = n.builder.select((width < 0) | (height < 0), 0, (width + extra) * (height + extra))
    return [left, top, right, bottom, area]


def _overlaps(box: list[Val], others: list[Val], extra: Val) -> Val:
    apart = (others[0] > box[2]) | (others[1] > box[3]) | (others[2] < box[0]) | (others[3] < box[1])
    width, height = (least(others[n + 2], box[n + 2]) - greatest(others[n], box[n]) + extra for n in (0, 1))
    shared = width * height
    return extra.builder.select(apart, 0, shared / (box[4] + others[4] - shared))


def _first_lanes(count: Val, lanes: int) -> Val:
    b = count.builder
    return b.ramp(Type(I32.element, lanes)) < b.convert("trunc", least(count, lanes), I32.element)


def _folded(x: Val, choose: Callable[[Val, Val], Val]) -> Val:
    b = x.builder
    while (half := x.type.lanes // 2) > 1:
        x = choose(b.shuffle(x, None, range(half)), b.shuffle(x, None, range(half, 2 * half)))
    return choose(b.extract(x, 0), b.extract(x, 1))


def survivors(dtype: DType, target: Target) -> str:
    b, real, lanes = Builder(), formats.in_memory(dtype), target.vector_bytes // dtype.itemsize
    with tasks(b, target) as (frame, group):
        boxes, edges, store, stays = frame.arrays(real, "i64", real, "i8")
        pitch, limit = frame.integers(2)
        extra, threshold, eta = frame.reals(3, real)
        start, kept, most = edges[group], Variable(b.const(0)), Variable(threshold)
        rows = [store + start + pitch * n for n in range(5)]
        with b.loop(start, edges[group + 1]) as candidate, b.when(kept.value < limit):
            box, count, bound = _box(boxes, candidate.index, extra), kept.value, most.value
            passed = Variable(b.const(0))
            with b.forever() as leave_if:
                leave_if((done := passed.value) >= count)
                shared = _overlaps(box, [(row + done).vector(lanes) for row in rows], extra)
                leave_if(bits_of(~(shared <= bound) & _first_lanes(count - done, lanes)).differs(0))
                passed.value = done + lanes
            with b.when(passed.value >= count):
                for row, value in zip(rows, box):
                    row[count] = value
                stays[candidate.index] = 1
                kept.value, most.value = count + 1, b.select(bound > 0.5, bound * eta, bound)
    return b.module()


def decays(dtype: DType, gaussian: bool, target: Target) -> str:
    """The store has one more row, for each box's greatest overlap with a better one."""
    b, real, lanes = Builder(), formats.in_memory(dtype), target.vector_bytes // dtype.itemsize
    with tasks(b, target) as (frame, group):
        boxes, edges, store, result = frame.arrays(real, "i64", real, real)
        (pitch,) = frame.integers(1)
        extra, sigma = frame.reals(2, real)
        start, rows = edges[group], [store + pitch * n for n in range(6)]
        with b.loop(start, edges[group + 1]) as candidate:
            box = _box(boxes, candidate.index, extra)
            neutral = [b.const(n, Type(real, lanes)) for n in (0, not gaussian)]
            with b.loop(start, candidate.index, lanes, neutral) as earlier:
                *others, covered = [(row + earlier.index).vector(lanes) for row in rows]
                shared = _overlaps(box, others, extra)
                decay = (
                    (covered * covered - shared * shared) * sigma
                    if gaussian
                    else (1 - shared) / (1 - covered)
                )
                present, (worst, lowest) = (
                    _first_lanes(candidate.index - earlier.index, lanes),
                    earlier.carried,
                )
                earlier.carried = [
                    b.select(present & (shared > worst), shared, worst),
                    b.select(present & (decay < lowest), decay, lowest),
                ]
            result[candidate.index] = _folded(earlier.carried[1], least)
            for row, value in zip(rows, [*box, _folded(earlier.carried[0], greatest)]):
                row[candidate.index] = value
    return b.module()
