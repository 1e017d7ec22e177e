"""What convolutions of every kind do with their images, filters and results."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.devices.cpu.ir.dots import Dot
from oarlock.devices.cpu.ir.expressions import (
    Index,
    Storage,
    cast,
    combine,
)
from oarlock.devices.cpu.ir.kernels import Patch, Store
from oarlock.devices.cpu.lower import reductions, winograd, words
from oarlock.devices.cpu.lower.reductions import widened
from oarlock.devices.cpu.lower.tensor_expr import (
    KernelBuilder,
    TensorExpr,
    laid_out,
    padded,
)
from oarlock.graph import Shape, Size, TensorType, dtypes, sizes
from oarlock.ops.windows import Window

Sliding = tuple[int, ...] | tuple[tuple[int, int], ...]  # the strides, the dilations or the paddings

CHANNELS_LAST = (0, 2, 3, 1)
FILTERS_LAST = (2, 3, 1, 0)
_LARGEST_WINOGRAD = 11  # its checks are unrolled over the taps
_FEW_CHANNELS = 4  # an image with no more than these is read as it lies


def image_in_memory(builder: KernelBuilder, x: TensorExpr) -> TensorExpr:
    """`x` stored so that vectors can run along its channels, if it has enough of them."""
    many = len(x.shape) == 4 and sizes.example(x.shape[1]) > _FEW_CHANNELS
    if many and not (x.is_plain and sizes.alike(x.expr.index.stride(-3), 1)):
        return builder.store(x, CHANNELS_LAST)
    return builder.in_memory(x)


def stored_padded(
    builder: KernelBuilder, x: TensorExpr, paddings: Sequence[tuple[int, int]], dot: Dot | None = None
) -> TensorExpr:
    """The padded image. The tiled template has no bounds checks, so the padding is really stored."""
    if not any(map(sum, paddings)):
        return image_in_memory(builder, words.biased(x, dot))
    with builder.naming("pad"):
        many = sizes.example(x.shape[1]) > _FEW_CHANNELS
        return builder.store(words.biased(padded(x, paddings, 0), dot), CHANNELS_LAST if many else None)


def operands(
    builder: KernelBuilder, out: TensorType, x: TensorExpr, paddings: Sequence[tuple[int, int]],
    weight: TensorExpr, summed: int, tiled: bool, dot: Dot | None,
) -> tuple[TensorExpr, TensorExpr]:  # fmt: skip
    """The padded image and the filters. With a `dot`, both are words along the channels that are `summed`."""
    if dot and sizes.example(x.shape[1]) <= _FEW_CHANNELS:
        image = stored_padded(builder, words.made_of(x, 1, dot), paddings, dot)
        return image, words.made_of(weight, summed, dot)
    if dot:
        image = stored_padded(builder, words.filled_up(x, 1, dot), paddings, dot)
        return words.leading(image, 1, dot), words.made_of(weight, summed, dot)
    if tiled:
        return stored_padded(builder, widened(x, out), paddings), widened(weight, out)
    image = widened(padded(image_in_memory(builder, x), paddings, 0), out)
    return image, builder.store(widened(weight, out), FILTERS_LAST)


def dot_over_channels(
    builder: KernelBuilder, out: TensorType, x: TensorExpr, weight: TensorExpr, groups: int
) -> Dot | None:
    made, taken = out.shape[1] // groups, x.shape[1] // groups
    pixels = out.shape[0] * sizes.product(out.shape[2:])
    dot = words.dot_for(builder.target, x, weight, pixels, made, taken * sizes.product(weight.shape[2:]))
    return dot if dot and sizes.example(taken) > 1 and (groups == 1 or taken % dot.steps == 0) else None


def member_of(group: Index, member: Index, members: Size) -> Index:
    """Its place among the members of all groups."""
    return combine([(group, members), (member, 1)])


def cells(window: Sequence[Window], pixel: Sequence[Index], tap: Sequence[Index]) -> list[Index]:
    return [combine([(p, along.stride), (t, along.dilation)]) for along, p, t in zip(window, pixel, tap)]


def paddings_of(window: Sequence[Window]) -> list[tuple[int, int]]:
    return [(along.before, along.after) for along in window]


def winograd_edge(
    builder: KernelBuilder, out: TensorType, x: TensorExpr, result: Shape, window: Sequence[Window],
    groups: int, weight: TensorExpr | None, dot: Dot | None,
) -> int | None:  # fmt: skip
    """Whole numbers keep to the direct form, which is exact."""
    size = window[0].size
    plain = all((along.size, along.stride, along.dilation) == (size, 1, 1) for along in window)
    floats = dtypes.accumulator(out.dtype) is dtypes.float32 and x.expr.dtype.kind == "float"
    if not (plain and size <= _LARGEST_WINOGRAD and floats and groups == 1 and x.expr.reads):
        return None
    return winograd.best_edge(builder.target, result, x.shape[1], size, weight, dot.steps if dot else 1)


def stored_at(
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
