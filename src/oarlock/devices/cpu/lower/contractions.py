"""Matrix products and convolutions, each written as the indices of one product."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from oarlock.devices.cpu.ir.expressions import Expr, Index, Storage, axis, cast, combine, const, guard, inside
from oarlock.devices.cpu.ir.kernels import Reading, Store, Tile
from oarlock.devices.cpu.lower import reductions, weights, winograd
from oarlock.devices.cpu.lower.tensor_expr import KernelBuilder, TensorExpr, laid_out, own_axes
from oarlock.devices.cpu.lower.tiling import TAPS, Tiling
from oarlock.graph import Op, Shape, Size, TensorType, dtypes, sizes
from oarlock.ops import convolution, linear
from oarlock.ops.windows import Window

_Sliding = tuple[int, ...] | tuple[tuple[int, int], ...]  # the strides, the dilations or the paddings

CHANNELS_LAST = (0, 2, 3, 1)
FILTERS_LAST = (2, 3, 1, 0)
_FEW_CHANNELS = 4  # an image with no more than these is read as it lies


def _widened(x: TensorExpr) -> TensorExpr:
    return x._replace(expr=cast(x.expr, dtypes.accumulator(x.expr.dtype)))


def _in_pairs(builder: KernelBuilder, x: TensorExpr, run: Size) -> bool:
    """Whether a product takes `x` two elements at a time, where `run` of its steps lie side by side."""
    even = isinstance(run, int) and run > _FEW_CHANNELS and run % 2 == 0
    return even and x.expr.dtype is dtypes.bfloat16 and builder.target.multiplies_pairs


def _result(
    builder: KernelBuilder, out: TensorType, a: Expr, b: Expr, extents: Sequence[Size], depth: Sequence[Size],
    in_place: Tile | None = None,
) -> Storage:  # fmt: skip
    total = reductions.product(builder, a, b, extents, depth, in_place)
    return builder.compute(extents, cast(total.value, out.dtype), total.reduced, tile=total.tile)


def _matmul(
    builder: KernelBuilder,
    out: TensorType,
    x: TensorExpr,
    y: TensorExpr,
    *,
    transpose_x: bool,
    transpose_y: bool,
) -> TensorExpr:
    *batch, row, column, inner = map(axis, range(out.ndim + 1))

    def element(operand: TensorExpr, matrix: list[Index], transposed: bool) -> Expr:
        return operand.at(*batch[out.ndim - len(operand.shape) :], *(matrix[::-1] if transposed else matrix))

    along = -2 if transpose_x else -1
    if paired := _in_pairs(builder, x, x.shape[along]):
        x = builder.in_memory(x)
        paired = sizes.alike(x.expr.index.stride(along), 1)
    matrix = y.at(*own_axes(y.shape)[:-2], axis(-1), axis(-2)) if transpose_y else y.expr
    rows = sizes.product(size for n, size in enumerate(out.shape[:-2], -out.ndim) if n not in matrix.axes)
    wide = y.expr.dtype in dtypes.HALVES and not paired
    in_place = weights.tile_in_place(
        builder, matrix, rows * out.shape[-2], out.shape[-1], x.shape[along], wide
    )
    x = x if paired else builder.in_memory(_widened(x))
    if in_place and in_place.reading is Reading.BY_COLUMNS and not sizes.alike(x.expr.index.stride(along), 1):
        steps = len(x.shape) + along
        x = builder.store(x, [*(n for n in x.order if n != steps), steps])
    a, b = element(x, [row, inner], transpose_x), element(_widened(y), [inner, column], transpose_y)
    result = _result(builder, out, a, b, out.shape, [x.shape[along]], in_place)
    return laid_out(result, out.shape, range(out.ndim))


def padded(x: TensorExpr, paddings: Sequence[tuple[int, int]], fill: float) -> TensorExpr:
    """`x` with its last axes padded."""
    kept = len(x.shape) - len(paddings)
    shape = (*x.shape[:kept], *(size + sum(pair) for size, pair in zip(x.shape[kept:], paddings)))
    indices, conditions = own_axes(shape), []
    for n, (before, after) in enumerate(paddings, kept):
        indices[n] = indices[n]._replace(offset=-before)
        if before or after:
            conditions.append(inside(indices[n], x.shape[n]))
    return TensorExpr(shape, guard(conditions, x.at(*indices), fill), x.pitches)


def image_in_memory(builder: KernelBuilder, x: TensorExpr) -> TensorExpr:
    """`x` stored so that vectors can run along its channels, if it has enough of them."""
    many = len(x.shape) == 4 and sizes.example(x.shape[1]) > _FEW_CHANNELS
    if many and not (x.is_plain and sizes.alike(x.expr.index.stride(-3), 1)):
        return builder.store(x, CHANNELS_LAST)
    return builder.in_memory(x)


def _image(
    builder: KernelBuilder, x: TensorExpr, paddings: Sequence[tuple[int, int]], tiled: bool, run: Size = 1
) -> TensorExpr:
    """The padded image. The tiled template has no bounds checks, so for it the padding is really stored."""
    x = x if tiled and _in_pairs(builder, x, run) else _widened(x)
    if not tiled or not any(map(sum, paddings)):
        return padded(image_in_memory(builder, x), paddings, 0)
    x = padded(x, paddings, 0)
    with builder.naming("pad"):
        return builder.store(x, CHANNELS_LAST if sizes.example(x.shape[1]) > _FEW_CHANNELS else None)


def _filters(builder: KernelBuilder, weight: TensorExpr, tiled: bool) -> TensorExpr:
    return _widened(weight) if tiled else builder.store(_widened(weight), FILTERS_LAST)


def _channel(group: Index, member: Index, members: Size) -> Index:
    return combine([(group, members), (member, 1)])


def cells(window: Sequence[Window], pixel: Sequence[Index], tap: Sequence[Index]) -> list[Index]:
    return [combine([(p, along.stride), (t, along.dilation)]) for along, p, t in zip(window, pixel, tap)]


def paddings_of(window: Sequence[Window]) -> list[tuple[int, int]]:
    return [(along.before, along.after) for along in window]


def _winograd_edge(
    builder: KernelBuilder,
    x: TensorExpr,
    result: Shape,
    window: Sequence[Window],
    groups: int,
    weight: TensorExpr | None,
) -> int | None:
    plain = all((along.size, along.stride, along.dilation) == (TAPS, 1, 1) for along in window)
    if not plain or groups != 1 or dtypes.accumulator(x.expr.dtype) is not dtypes.float32:
        return None
    return winograd.best_edge(builder.target, result, x.shape[1], weight) if x.expr.reads else None


def _conv(
    builder: KernelBuilder,
    out: TensorType,
    x: TensorExpr,
    weight: TensorExpr,
    *,
    groups: int,
    **sliding: _Sliding,
) -> TensorExpr:
    window, _ = convolution.geometry(x.shape, weight.shape, groups, **sliding)
    if edge := _winograd_edge(builder, x, out.shape, window, groups, weight):
        taps, x = builder.store(_widened(weight), FILTERS_LAST), image_in_memory(builder, _widened(x))
        return winograd.convolve(builder, x, taps.at, Tiling(out.shape, edge, paddings_of(window)), out.dtype)
    made, taken = out.shape[1] // groups, weight.shape[1]
    n, row, column, group, filter, tap_row, tap_column, channel = map(axis, range(8))
    image = _image(builder, x, paddings_of(window), made != 1, taken)
    a = image.at(n, _channel(group, channel, taken), *cells(window, (row, column), (tap_row, tap_column)))
    b = _filters(builder, weight, made != 1).at(_channel(group, filter, made), channel, tap_row, tap_column)
    extents, depth = (out.shape[0], *out.shape[2:], groups, made), (*(along.size for along in window), taken)
    return laid_out(_result(builder, out, a, b, extents, depth), out.shape, CHANNELS_LAST)


def _conv_filter(
    builder: KernelBuilder,
    out: TensorType,
    x: TensorExpr,
    y: TensorExpr,
    *,
    filters: Shape,
    groups: int,
    **sliding: _Sliding,
) -> TensorExpr:
    window, _ = convolution.geometry(x.shape, filters, groups, **sliding)
    if edge := _winograd_edge(builder, x, y.shape, window, groups, None):
        x, y = (image_in_memory(builder, _widened(image)) for image in (x, y))
        taps = winograd.filter_gradient(builder, x, y, Tiling(y.shape, edge, paddings_of(window)), out.dtype)
        return laid_out(taps, out.shape, FILTERS_LAST)
    made, taken = filters[0] // groups, filters[1]
    tap_row, tap_column, channel, group, filter, n, row, column = map(axis, range(8))
    image = _image(builder, x, paddings_of(window), made != 1)
    a = image.at(n, _channel(group, channel, taken), *cells(window, (row, column), (tap_row, tap_column)))
    b = image_in_memory(builder, _widened(y)).at(n, _channel(group, filter, made), row, column)
    extents, depth = (*filters[2:], taken, groups, made), (y.shape[0], *y.shape[2:])
    return laid_out(_result(builder, out, a, b, extents, depth), out.shape, FILTERS_LAST)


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


def _margins(along: Window) -> tuple[int, int]:
    reach = along.span - 1
    return max((reach - along.before) // along.stride, 0), max(-((along.after - reach) // along.stride), 0)


def _phases(along: Window, size: Size) -> list[_Phase]:
    phases = []
    for first in itertools.takewhile(lambda first: size > first, range(along.stride)):
        met = [
            k for k in range(along.size) if (first + along.before - k * along.dilation) % along.stride == 0
        ]
        gap = along.stride // math.gcd(along.stride, along.dilation)
        taps = range(met[-1], -1, -gap) if met else range(0)
        pixels = sizes.ceil_div(size - first, along.stride)
        phases.append(_Phase(first, pixels, taps, along, _margins(along)[0]))
    return phases


def _conv_transpose(
    builder: KernelBuilder,
    out: TensorType,
    x: TensorExpr,
    weight: TensorExpr,
    *,
    shape: Shape,
    groups: int,
    **sliding: _Sliding,
) -> TensorExpr:
    window, _ = convolution.geometry(shape, weight.shape, groups, **sliding)
    if edge := _winograd_edge(builder, x, shape, window, groups, weight):
        taps, last = builder.store(_widened(weight), (2, 3, 0, 1)), TAPS - 1

        def mirrored(filter: Index, channel: Index, *at: Index) -> Expr:
            return taps.at(channel, filter, *(combine([(n, -1)], last) for n in at))

        tiling = Tiling(shape, edge, [(last - along.before, last - along.after) for along in window])
        return winograd.convolve(builder, image_in_memory(builder, _widened(x)), mirrored, tiling, out.dtype)
    made, taken = weight.shape[1], weight.shape[0] // groups
    n, row, column, group, filter, row_step, column_step, channel = map(axis, range(8))
    image = _image(builder, x, [_margins(along) for along in window], made != 1, taken)
    weight = _filters(builder, weight, made != 1)
    result = laid_out(Storage(out.dtype, out.size), shape, CHANNELS_LAST)
    phases = list(itertools.product(*map(_phases, window, shape[2:])))
    for down, across in phases:
        extents = (shape[0], down.pixels, across.pixels, groups, made)
        total = reductions.Reduction(const(0, out.dtype))
        if down.taps and across.taps:
            source = _channel(group, channel, taken)
            a = image.at(n, source, down.cell(row, row_step), across.cell(column, column_step))
            b = weight.at(source, filter, down.tap(row_step), across.tap(column_step))
            total = reductions.product(builder, a, b, extents, (len(down.taps), len(across.taps), taken))
        pixel = [
            combine([(at, phase.window.stride)], phase.first) for at, phase in ((row, down), (column, across))
        ]
        place = result.at(n, _channel(group, filter, made), *pixel).index
        store = Store(result.expr.data, place, cast(total.value, out.dtype), part=len(phases) > 1)
        builder.add(extents, total.reduced, store, tile=total.tile)
    return result


RULES: dict[Op, Callable[..., TensorExpr]] = {
    linear.matmul: _matmul,
    convolution.conv2d: _conv,
    convolution.conv2d_transpose: _conv_transpose,
    convolution.conv2d_filter: _conv_filter,
}
