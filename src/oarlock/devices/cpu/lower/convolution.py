"""A convolution and the gradient of its filters, each written as the indices of one product."""

from __future__ import annotations

from oarlock.devices.cpu.ir.expressions import (
    axis,
)
from oarlock.devices.cpu.lower import reductions, winograd, words
from oarlock.devices.cpu.lower.images import (
    CHANNELS_LAST,
    FILTERS_LAST,
    Sliding,
    cells,
    dot_over_channels,
    image_in_memory,
    member_of,
    operands,
    paddings_of,
    stored_at,
    stored_padded,
    winograd_edge,
)
from oarlock.devices.cpu.lower.reductions import stored_product, widened
from oarlock.devices.cpu.lower.tensor_expr import (
    KernelBuilder,
    TensorExpr,
    laid_out,
    padded,
)
from oarlock.devices.cpu.lower.tiling import Tiling
from oarlock.graph import Shape, TensorType, sizes
from oarlock.ops import convolution


def lower(
    builder: KernelBuilder,
    out: TensorType,
    x: TensorExpr,
    weight: TensorExpr,
    *,
    groups: int,
    **sliding: Sliding,
) -> TensorExpr:
    window, _ = convolution.geometry(x.shape, weight.shape, groups, **sliding)
    dot = dot_over_channels(builder, out, x, weight, groups)
    if edge := winograd_edge(builder, out, x, out.shape, window, groups, weight, dot):
        taps, x = builder.store(widened(weight, out), FILTERS_LAST), image_in_memory(builder, x)
        tiling = Tiling(out.shape, edge, paddings_of(window), window[0].size)
        return winograd.convolve(builder, x, taps.at, tiling, out.dtype)
    made = out.shape[1] // groups
    image, weight = operands(builder, out, x, paddings_of(window), weight, 1, made != 1, dot)
    taken = weight.shape[1]
    n, row, column, group, filter, tap_row, tap_column, channel = map(axis, range(8))
    a = image.at(n, member_of(group, channel, taken), *cells(window, (row, column), (tap_row, tap_column)))
    b = weight.at(member_of(group, filter, made), channel, tap_row, tap_column)
    extents, depth = (out.shape[0], *out.shape[2:], groups, made), (*(along.size for along in window), taken)
    if groups != 1 and made != 1:
        total = reductions.product(builder, a, b, extents, depth, dot=dot)
        return stored_at(builder, out, (n, member_of(group, filter, made), row, column), extents, total)
    return laid_out(stored_product(builder, out, a, b, extents, depth, dot=dot), out.shape, CHANNELS_LAST)


def lower_filter_gradient(
    builder: KernelBuilder,
    out: TensorType,
    x: TensorExpr,
    y: TensorExpr,
    *,
    filters: Shape,
    groups: int,
    **sliding: Sliding,
) -> TensorExpr:
    """A word holds the same pixel of neighbouring images, so that it serves every tap."""
    window, _ = convolution.geometry(x.shape, filters, groups, **sliding)
    made, taken, paddings = filters[0] // groups, filters[1], paddings_of(window)
    pixels = y.shape[0] * sizes.product(y.shape[2:])
    dot = words.dot_for(builder.target, x, y, sizes.product(filters[1:]), made, pixels)
    dot = dot if dot and sizes.example(y.shape[0]) >= dot.steps else None
    if edge := winograd_edge(builder, out, x, y.shape, window, groups, None, dot):
        x, y = (image_in_memory(builder, image) for image in (x, y))
        taps = winograd.filter_gradient(builder, x, y, Tiling(y.shape, edge, paddings), out.dtype)
        return laid_out(taps, out.shape, FILTERS_LAST)
    y = image_in_memory(builder, y)
    if dot:
        image, y = stored_padded(builder, words.made_of(x, 0, dot), paddings, dot), words.made_of(y, 0, dot)
    elif made != 1:
        image, y = stored_padded(builder, widened(x, out), paddings), widened(y, out)
    else:
        image, y = widened(padded(image_in_memory(builder, x), paddings, 0), out), widened(y, out)
    tap_row, tap_column, channel, group, filter, n, row, column = map(axis, range(8))
    a = image.at(n, member_of(group, channel, taken), *cells(window, (row, column), (tap_row, tap_column)))
    b = y.at(n, member_of(group, filter, made), row, column)
    extents, depth = (*filters[2:], taken, groups, made), (y.shape[0], *y.shape[2:])
    return laid_out(stored_product(builder, out, a, b, extents, depth, dot=dot), out.shape, FILTERS_LAST)
