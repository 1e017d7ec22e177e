"""Bilinear samples of images whose channels come last. A task takes a share of the points."""

from __future__ import annotations

import itertools

from oarlock.devices.cpu.codegen import formats
from oarlock.devices.cpu.codegen.builder import Builder, Type, Val
from oarlock.devices.cpu.codegen.fixed.frame import least, pieces, tasks
from oarlock.devices.cpu.ir.target import Target
from oarlock.graph import DType


def _sides(place: Val, size: Val, stride: Val) -> list[tuple[Val, Val, Val]]:
    """For the pixel on either side: whether there is one, its offset or else 0, and its weight."""
    b, below = place.builder, place.builder.intrinsic("floor", place)
    found = []
    for pixel, weight in (below, 1 - (place - below)), (below + 1, place - below):
        within = (pixel >= 0) & (pixel < b.convert("sitofp", size, place.type.element))
        position = least(b.convert("fptosi", b.select(within, pixel, 0), "i64"), size - 1)
        found.append((within, position * stride, weight))
    return found


def bilinear(dtype: DType, target: Target) -> str:
    b, real = Builder(), formats.in_memory(dtype)
    with tasks(b, target) as (frame, task):
        x, down, across, result = frame.arrays(*[real] * 4)
        points, share, batch, channels, height, width, *strides = frame.integers(9)
        end = least((task + 1) * share, points)
        with b.loop(0, batch) as image, b.loop(task * share, end) as turn:
            point, own = image.index * points + turn.index, x + image.index * strides[0]
            sides = _sides(down[point], height, strides[1]), _sides(across[point], width, strides[2])
            for channel, lanes in pieces(b.const(0), channels, target.vector_bytes // dtype.itemsize):
                total = b.const(0, Type(real, lanes))
                for row, column in itertools.product(*sides):
                    pixel = (own + (row[1] + column[1]) + channel).vector(lanes)
                    total += b.select(row[0] & column[0], pixel, 0) * (row[2] * column[2])
                result[point * channels + channel] = total
    return b.module()
