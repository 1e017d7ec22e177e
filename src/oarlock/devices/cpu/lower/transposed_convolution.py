"""A transposed convolution, as products that multiply no inserted zeros."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from oarlock.devices.cpu.ir.dots import Dot
from oarlock.devices.cpu.ir.expressions import (
    Expr,
    Index,
    Rewrite,
    Storage,
    axis,
    cast,
    combine,
    const,
    divided,
)
from oarlock.devices.cpu.ir.kernels import Store
from oarlock.devices.cpu.lower import reductions, winograd
from oarlock.devices.cpu.lower.images import (
    CHANNELS_LAST,
    Sliding,
    dot_over_channels,
    image_in_memory,
    member_of,
    operands,
    stored_at,
    winograd_edge,
)
from oarlock.devices.cpu.lower.reductions import widened
from oarlock.devices.cpu.lower.tensor_expr import (
    KernelBuilder,
    TensorExpr,
    laid_out,
)
from oarlock.devices.cpu.lower.tiling import Tiling
from oarlock.graph import Shape, Size, TensorType, sizes
from oarlock.ops import convolution
from oarlock.ops.windows import Window

_LONG_LINE = 48  # pixels that fill enough register tiles by themselves


class _Phase(NamedTuple):
    """The pixels `first`, `first + stride`, ... along one axis of a transposed convolution.

    They all meet the same taps of the filter, so over them it is a plain convolution with a smaller filter.
    """

    first: int
    pixels: Size
    taps: range  # descending, so that the cells they meet ascend
    window: Window
    margin: int  # padding before the input

    def cell(self, pixel: Index, step: Index) -> Index:
        stride, dilation = self.window.stride, self.window.dilation
        start = (self.first + self.window.before - self.taps.start * dilation) // stride + self.margin
        return combine([(pixel, 1), (step, -self.taps.step * dilation // stride)], start)

    def tap(self, step: Index) -> Index:
        return combine([(step, self.taps.step)], self.taps.start)


def _margins(along: Window, given: Size, made: Size) -> tuple[int, int]:
    """The padding that the input needs. The end's depends on the pixels that the stride leaves over."""
    reach, after = along.span - 1, (made - 1 + along.before) // along.stride - (given - 1)
    after = after if isinstance(after, int) else -((along.after - reach) // along.stride)
    return max((reach - along.before) // along.stride, 0), max(after, 0)


def _phases(along: Window, size: Size, margin: int) -> list[_Phase]:
    phases = []
    for first in itertools.takewhile(lambda first: size > first, range(along.stride)):
        met = [
            k for k in range(along.size) if (first + along.before - k * along.dilation) % along.stride == 0
        ]
        gap = along.stride // math.gcd(along.stride, along.dilation)
        taps = range(met[-1], -1, -gap) if met else range(0)
        pixels = sizes.ceil_div(size - first, along.stride)
        phases.append(_Phase(first, pixels, taps, along, margin))
    return phases


def _tiles_exactly(along: Window, given: Size, made: Size) -> bool:
    plain = (along.size, along.dilation, along.before) == (along.stride, 1, 0)
    return plain and sizes.alike(given * along.stride, made)


def _spread(
    builder: KernelBuilder,
    out: TensorType,
    image: TensorExpr,
    weight: TensorExpr,
    groups: int,
    dot: Dot | None,
) -> TensorExpr:
    """Each pixel becomes a square of its own, so all the phases are one product."""
    n, row, column, down, across, group, filter, channel = map(axis, range(8))
    (taken, made, *square), shape = weight.shape, out.shape
    source, line = member_of(group, channel, taken // groups), member_of(row, down, square[0])
    extents = shape[0], *image.shape[2:], *square, groups, made
    a, b = image.at(n, source, row, column), weight.at(source, filter, down, across)
    total = reductions.product(builder, a, b, extents, [taken // groups], dot=dot)
    if sizes.example(image.shape[3]) >= _LONG_LINE:
        # With the result's lines for an axis, it can start a chain of cache tiles.
        by_line = Rewrite(dict(zip((1, 3), divided(row, int(square[0])))))
        total, line = total._replace(value=by_line(total.value)), row
        extents = shape[0], shape[2], image.shape[3], 1, *extents[4:]
    at = n, member_of(group, filter, made), line, member_of(column, across, square[1])
    return stored_at(builder, out, at, extents, total)


def lower(
    builder: KernelBuilder,
    out: TensorType,
    x: TensorExpr,
    weight: TensorExpr,
    *,
    shape: Shape,
    groups: int,
    **sliding: Sliding,
) -> TensorExpr:
    window, _ = convolution.geometry(shape, weight.shape, groups, **sliding)
    dot = dot_over_channels(builder, out, x, weight, groups)
    if edge := winograd_edge(builder, out, x, shape, window, groups, weight, dot):
        taps, last = builder.store(widened(weight, out), (2, 3, 0, 1)), window[0].size - 1

        def mirrored(filter: Index, channel: Index, *at: Index) -> Expr:
            return taps.at(channel, filter, *(combine([(n, -1)], last) for n in at))

        paddings = [(last - along.before, last - along.after) for along in window]
        tiling = Tiling(shape, edge, paddings, window[0].size)
        return winograd.convolve(builder, image_in_memory(builder, x), mirrored, tiling, out.dtype)
    made, margins = weight.shape[1], list(map(_margins, window, x.shape[2:], shape[2:]))
    image, weight = operands(builder, out, x, margins, weight, 0, made != 1, dot)
    taken = weight.shape[0] // groups
    n, row, column, group, filter, row_step, column_step, channel = map(axis, range(8))
    if made != 1 and not any(map(sum, margins)) and all(map(_tiles_exactly, window, x.shape[2:], shape[2:])):
        return _spread(builder, out, image, weight, groups, dot)
    result = laid_out(Storage(out.dtype, out.size), shape, CHANNELS_LAST)
    phases = list(itertools.product(*map(_phases, window, shape[2:], (before for before, _ in margins))))
    for down, across in phases:
        extents = (shape[0], down.pixels, across.pixels, groups, made)
        total = reductions.Reduction(const(0, out.dtype))
        if down.taps and across.taps:
            source = member_of(group, channel, taken)
            a = image.at(n, source, down.cell(row, row_step), across.cell(column, column_step))
            b = weight.at(source, filter, down.tap(row_step), across.tap(column_step))
            depth = len(down.taps), len(across.taps), taken
            total = reductions.product(builder, a, b, extents, depth, dot=dot)
        pixel = [
            combine([(at, phase.window.stride)], phase.first) for at, phase in ((row, down), (column, across))
        ]
        place = result.at(n, member_of(group, filter, made), *pixel).index
        store = Store(result.expr.data, place, cast(total.value, out.dtype), part=len(phases) > 1)
        builder.add(extents, total.reduced, store, tile=total.tile)
    return result
