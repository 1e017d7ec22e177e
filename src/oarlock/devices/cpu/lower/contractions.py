"""Matrix products and convolutions, each written as the indices of one product."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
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
from oarlock.devices.cpu.ir.kernels import FEW_ROWS, Patch, Reading, Store, Tile
from oarlock.devices.cpu.lower import reductions, weights, winograd, words
from oarlock.devices.cpu.lower.tensor_expr import (
    NARROW,
    KernelBuilder,
    TensorExpr,
    laid_out,
    own_axes,
    padded,
)
from oarlock.devices.cpu.lower.tiling import Tiling
from oarlock.graph import Op, Shape, Size, TensorType, dtypes, sizes
from oarlock.ops import convolution, linear
from oarlock.ops.windows import Window

_Sliding = tuple[int, ...] | tuple[tuple[int, int], ...]  # the strides, the dilations or the paddings

CHANNELS_LAST = (0, 2, 3, 1)
FILTERS_LAST = (2, 3, 1, 0)
_LARGEST_WINOGRAD = 11  # its checks are unrolled over the taps
_LONG_LINE = 48  # pixels that fill enough register tiles by themselves
_FEW_CHANNELS = 4  # an image with no more than these is read as it lies


def _widened(x: TensorExpr, out: TensorType) -> TensorExpr:
    return x.converted(dtypes.accumulator(out.dtype))


def _result(
    builder: KernelBuilder, out: TensorType, a: Expr, b: Expr, extents: Sequence[Size], depth: Sequence[Size],
    in_place: Tile | None = None, dot: Dot | None = None,
) -> Storage:  # fmt: skip
    total = reductions.product(builder, a, b, extents, depth, in_place, dot)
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

    along, down = -2 if transpose_x else -1, -1 if transpose_y else -2
    matrix = y.at(*own_axes(y.shape)[:-2], axis(-1), axis(-2)) if transpose_y else y.expr
    rows = sizes.product(size for n, size in enumerate(out.shape[:-2], -out.ndim) if n not in matrix.axes)
    rows, columns, depth = rows * out.shape[-2], out.shape[-1], x.shape[along]
    dot = words.dot_for(builder.target, x, y, rows, columns, depth)
    wide = y.expr.dtype in NARROW and not dot
    in_place = weights.tile_in_place(builder, matrix, rows, columns, depth, wide)
    if dot and dot.total.kind != "float" and sizes.example(rows) > FEW_ROWS:
        in_place = None  # integer instructions need panels, and repay them
    if dot and in_place and (dot.total.kind != "float" or depth % dot.steps):
        dot = None
    x = x if dot else builder.in_memory(_widened(x, out))
    if in_place and in_place.reading is Reading.BY_COLUMNS and not sizes.alike(x.expr.index.stride(along), 1):
        steps = len(x.shape) + along
        x = builder.store(x, [*(n for n in x.order if n != steps), steps])
    if dot:
        x, y = words.in_memory(builder, x, along, dot), words.made_of(y, down, dot)
    else:
        y = _widened(y, out)
    a, b = element(x, [row, inner], transpose_x), element(y, [inner, column], transpose_y)
    result = _result(builder, out, a, b, out.shape, [x.shape[along]], in_place, dot)
    return laid_out(result, out.shape, range(out.ndim))


def image_in_memory(builder: KernelBuilder, x: TensorExpr) -> TensorExpr:
    """`x` stored so that vectors can run along its channels, if it has enough of them."""
    many = len(x.shape) == 4 and sizes.example(x.shape[1]) > _FEW_CHANNELS
    if many and not (x.is_plain and sizes.alike(x.expr.index.stride(-3), 1)):
        return builder.store(x, CHANNELS_LAST)
    return builder.in_memory(x)


def _image(
    builder: KernelBuilder, x: TensorExpr, paddings: Sequence[tuple[int, int]], dot: Dot | None = None
) -> TensorExpr:
    """The padded image. The tiled template has no bounds checks, so the padding is really stored."""
    if not any(map(sum, paddings)):
        return image_in_memory(builder, words.biased(x, dot))
    with builder.naming("pad"):
        many = sizes.example(x.shape[1]) > _FEW_CHANNELS
        return builder.store(words.biased(padded(x, paddings, 0), dot), CHANNELS_LAST if many else None)


def _operands(
    builder: KernelBuilder, out: TensorType, x: TensorExpr, paddings: Sequence[tuple[int, int]],
    weight: TensorExpr, summed: int, tiled: bool, dot: Dot | None,
) -> tuple[TensorExpr, TensorExpr]:  # fmt: skip
    """The padded image and the filters. With a `dot`, both are words along the channels that are `summed`."""
    if dot and sizes.example(x.shape[1]) <= _FEW_CHANNELS:
        return _image(builder, words.made_of(x, 1, dot), paddings, dot), words.made_of(weight, summed, dot)
    if dot:
        image = _image(builder, words.filled_up(x, 1, dot), paddings, dot)
        return words.leading(image, 1, dot), words.made_of(weight, summed, dot)
    if tiled:
        return _image(builder, _widened(x, out), paddings), _widened(weight, out)
    image = _widened(padded(image_in_memory(builder, x), paddings, 0), out)
    return image, builder.store(_widened(weight, out), FILTERS_LAST)


def _dot_over_channels(
    builder: KernelBuilder, out: TensorType, x: TensorExpr, weight: TensorExpr, groups: int
) -> Dot | None:
    made, taken, pixels = (
        out.shape[1] // groups,
        x.shape[1] // groups,
        out.shape[0] * sizes.product(out.shape[2:]),
    )
    dot = words.dot_for(builder.target, x, weight, pixels, made, taken * sizes.product(weight.shape[2:]))
    return dot if dot and sizes.example(taken) > 1 and (groups == 1 or taken % dot.steps == 0) else None


def _channel(group: Index, member: Index, members: Size) -> Index:
    return combine([(group, members), (member, 1)])


def cells(window: Sequence[Window], pixel: Sequence[Index], tap: Sequence[Index]) -> list[Index]:
    return [combine([(p, along.stride), (t, along.dilation)]) for along, p, t in zip(window, pixel, tap)]


def paddings_of(window: Sequence[Window]) -> list[tuple[int, int]]:
    return [(along.before, along.after) for along in window]


def _winograd_edge(
    builder: KernelBuilder, out: TensorType, x: TensorExpr, result: Shape, window: Sequence[Window],
    groups: int, weight: TensorExpr | None, dot: Dot | None,
) -> int | None:  # fmt: skip
    """Whole numbers keep to the direct form, which is exact."""
    size = window[0].size
    plain = size <= _LARGEST_WINOGRAD and all(
        (along.size, along.stride, along.dilation) == (size, 1, 1) for along in window
    )
    floats = dtypes.accumulator(out.dtype) is dtypes.float32 and x.expr.dtype.kind == "float"
    if not (plain and floats and groups == 1 and x.expr.reads):
        return None
    return winograd.best_edge(builder.target, result, x.shape[1], size, weight, dot.steps if dot else 1)


def _stored_at(
    builder: KernelBuilder,
    out: TensorType,
    at: Sequence[Index],
    extents: Sequence[Size],
    total: reductions.Reduction,
) -> TensorExpr:
    """An image whose axes the product has cut into several. What follows can still join it, as its patch."""
    result = laid_out(Storage(out.dtype, out.size), out.shape, CHANNELS_LAST)
    long = [n for n in CHANNELS_LAST if not sizes.alike(out.shape[n], 1)]
    patch = Patch(tuple(out.shape[n] for n in long), [(tuple(at[n] for n in long), None)])
    place = result.at(*at)
    store = Store(place.data, place.index, cast(total.value, out.dtype), part=True)
    builder.add(extents, total.reduced, store, tile=total.tile, patch=patch)
    return result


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
    dot = _dot_over_channels(builder, out, x, weight, groups)
    if edge := _winograd_edge(builder, out, x, out.shape, window, groups, weight, dot):
        taps, x = builder.store(_widened(weight, out), FILTERS_LAST), image_in_memory(builder, x)
        return winograd.convolve(
            builder, x, taps.at, Tiling(out.shape, edge, paddings_of(window), window[0].size), out.dtype
        )
    made = out.shape[1] // groups
    image, weight = _operands(builder, out, x, paddings_of(window), weight, 1, made != 1, dot)
    taken = weight.shape[1]
    n, row, column, group, filter, tap_row, tap_column, channel = map(axis, range(8))
    a = image.at(n, _channel(group, channel, taken), *cells(window, (row, column), (tap_row, tap_column)))
    b = weight.at(_channel(group, filter, made), channel, tap_row, tap_column)
    extents, depth = (out.shape[0], *out.shape[2:], groups, made), (*(along.size for along in window), taken)
    if groups != 1 and made != 1:
        total = reductions.product(builder, a, b, extents, depth, dot=dot)
        return _stored_at(builder, out, (n, _channel(group, filter, made), row, column), extents, total)
    return laid_out(_result(builder, out, a, b, extents, depth, dot=dot), out.shape, CHANNELS_LAST)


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
    """A word holds the same pixel of neighbouring images, so that it serves every tap."""
    window, _ = convolution.geometry(x.shape, filters, groups, **sliding)
    made, taken, paddings = filters[0] // groups, filters[1], paddings_of(window)
    dot = words.dot_for(
        builder.target, x, y, sizes.product(filters[1:]), made, sizes.product(y.shape) // filters[0]
    )
    dot = dot if dot and sizes.example(y.shape[0]) >= dot.steps else None
    if edge := _winograd_edge(builder, out, x, y.shape, window, groups, None, dot):
        x, y = (image_in_memory(builder, image) for image in (x, y))
        taps = winograd.filter_gradient(builder, x, y, Tiling(y.shape, edge, paddings), out.dtype)
        return laid_out(taps, out.shape, FILTERS_LAST)
    y = image_in_memory(builder, y)
    if dot:
        image, y = _image(builder, words.made_of(x, 0, dot), paddings, dot), words.made_of(y, 0, dot)
    elif made != 1:
        image, y = _image(builder, _widened(x, out), paddings), _widened(y, out)
    else:
        image, y = _widened(padded(image_in_memory(builder, x), paddings, 0), out), _widened(y, out)
    tap_row, tap_column, channel, group, filter, n, row, column = map(axis, range(8))
    a = image.at(n, _channel(group, channel, taken), *cells(window, (row, column), (tap_row, tap_column)))
    b = y.at(n, _channel(group, filter, made), row, column)
    extents, depth = (*filters[2:], taken, groups, made), (y.shape[0], *y.shape[2:])
    return laid_out(_result(builder, out, a, b, extents, depth, dot=dot), out.shape, FILTERS_LAST)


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
    source, extents = (
        _channel(group, channel, taken // groups),
        (shape[0], *image.shape[2:], *square, groups, made),
    )
    a, b = image.at(n, source, row, column), weight.at(source, filter, down, across)
    total = reductions.product(builder, a, b, extents, [taken // groups], dot=dot)
    line = _channel(row, down, square[0])
    if (
        sizes.example(image.shape[3]) >= _LONG_LINE
    ):  # with the result's lines for an axis, it can start a chain
        value = Rewrite(dict(zip((1, 3), divided(row, int(square[0])))))(total.value)
        total, line, extents = (
            total._replace(value=value),
            row,
            (shape[0], shape[2], extents[2], 1, *extents[4:]),
        )
    at = n, _channel(group, filter, made), line, _channel(column, across, square[1])
    return _stored_at(builder, out, at, extents, total)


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
    dot = _dot_over_channels(builder, out, x, weight, groups)
    if edge := _winograd_edge(builder, out, x, shape, window, groups, weight, dot):
        taps, last = builder.store(_widened(weight, out), (2, 3, 0, 1)), window[0].size - 1

        def mirrored(filter: Index, channel: Index, *at: Index) -> Expr:
            return taps.at(channel, filter, *(combine([(n, -1)], last) for n in at))

        tiling = Tiling(
            shape, edge, [(last - along.before, last - along.after) for along in window], last + 1
        )
        return winograd.convolve(builder, image_in_memory(builder, x), mirrored, tiling, out.dtype)
    made, margins = weight.shape[1], list(map(_margins, window, x.shape[2:], shape[2:]))
    image, weight = _operands(builder, out, x, margins, weight, 0, made != 1, dot)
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
            source = _channel(group, channel, taken)
            a = image.at(n, source, down.cell(row, row_step), across.cell(column, column_step))
            b = weight.at(source, filter, down.tap(row_step), across.tap(column_step))
            depth = len(down.taps), len(across.taps), taken
            total = reductions.product(builder, a, b, extents, depth, dot=dot)
        pixel = [
            combine([(at, phase.window.stride)], phase.first) for at, phase in ((row, down), (column, across))
        ]
        place = result.at(n, _channel(group, filter, made), *pixel).index
        store = Store(result.expr.data, place, cast(total.value, out.dtype), part=len(phases) > 1)
        builder.add(extents, total.reduced, store, tile=total.tile)
    return result


def _on_narrow_operands(rule: Callable[..., TensorExpr]) -> Callable[..., TensorExpr]:
    return lambda builder, out, x, y, **attrs: rule(builder, out, x.narrowest(), y.narrowest(), **attrs)


RULES: dict[Op, Callable[..., TensorExpr]] = {
    linear.matmul: _on_narrow_operands(_matmul),
    convolution.conv2d: _on_narrow_operands(_conv),
    convolution.conv2d_transpose: _on_narrow_operands(_conv_transpose),
    convolution.conv2d_filter: _on_narrow_operands(_conv_filter),
}
