"""Finds, while a plan runs, where Winograd would differ visibly from the direct sum, and computes that there.

Winograd mixes all the pixels of a tile and all the taps of a filter. So it rounds where the direct sum is
exact, its error follows the largest value in the tile and not in the window, and it spreads what is not
finite. The checks work on *magnitudes*, which are sums of absolute values over the channels, so they cost a
small fraction of the convolution. The direct kernels are conditional, and cost nothing until they are needed.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence

from oarlock.devices.cpu.ir.expressions import (
    Expr,
    Index,
    Storage,
    apply,
    axis,
    cast,
    combine,
    const,
    coord,
    dense,
    guard,
    inside,
    load,
)
from oarlock.devices.cpu.ir.kernels import Store
from oarlock.devices.cpu.lower import reductions
from oarlock.devices.cpu.lower.tensor_expr import KernelBuilder, TensorExpr
from oarlock.devices.cpu.lower.tiling import TAPS, Tiling, pixel, square
from oarlock.graph import Size, sizes
from oarlock.graph.dtypes import float32, int32

Weight = Callable[[Index, Index, Index, Index], Expr]  # by filter, channel, row and column
Select = Callable[[int, int, Expr], Expr]  # from a row, a column and Winograd's result: the one to store

# The greatest ratios between magnitudes that may be mixed. Those that condemn a whole call are higher.
_UNEVEN, _OUTLYING = 64, 1024
_FEWEST_TERMS = 4  # a gradient that so few pixels dominate shows each one's zeros
_HUGE = 2.0**48  # below this, neither a transform nor a product overflows
_NEGLIGIBLE = 2.0**-100  # training leaves dead filters with subnormal weights, which have few digits
_PRECISION = 24  # of float32, in bits
_WHOLE_WEIGHT_BITS, _WHOLE_MAGNITUDE_BITS = 8, 20

_INFINITY = const(math.inf, float32)
_ALL_TAPS = square(TAPS)
_MIDDLE = len(_ALL_TAPS) // 2


def _joined(op: str, terms: Iterable[Expr]) -> Expr:
    return functools.reduce(functools.partial(apply, op), terms)


def _reduce(op: str, body: Expr, first: int, reduced: Sequence[Size]) -> Expr:
    """Never unrolled, so that reductions over the same axes can share a kernel."""
    if sizes.alike(sizes.product(reduced), 1):
        return reductions.unrolled(op, body, first, reduced)
    return Expr("reduce", body.dtype, (body,), op)


def _times(x: Expr, factor: float) -> Expr:
    return apply("multiply", x, const(float(factor), float32))


def _beyond(x: Expr, bound: Expr | float) -> Expr:
    """True for NaN too."""
    bound = bound if isinstance(bound, Expr) else const(bound, float32)
    return apply("bitwise_not", apply("less_equal", x, bound))


def _has_few_bits(x: Expr, bits: int) -> Expr:
    """Whether rounding to that many significant bits, by Veltkamp's splitting, leaves `x` as it is."""
    scaled = _times(x, 2 ** (_PRECISION - bits) + 1)
    return apply("equal", apply("subtract", scaled, apply("subtract", scaled, x)), x)


def _flags(builder: KernelBuilder, extents: Sequence[Size], flag: Expr, reduced: Sequence[Size]) -> Storage:
    with builder.naming("check"):
        return builder.compute(extents, flag, reduced)


def _magnitudes(
    builder: KernelBuilder, x: TensorExpr, tiling: Tiling
) -> Callable[[Index, Sequence[Index]], Expr]:
    """By image and pixel. The margins reach past every tile, and are the same for most uses of an image."""
    reach = tiling.size - 1
    margins = [
        (max(before, reach), max(after, reach) + 3 + -tiling.size % TAPS) for before, after in tiling.paddings
    ]
    extents = [x.shape[0], *(size + sum(pair) for size, pair in zip(x.shape[2:], margins))]
    at = [axis(n)._replace(offset=-before) for n, (before, _) in enumerate(margins, 1)]
    total = _reduce("add", apply("abs", pixel(x, axis(0), axis(3), at)), 3, [x.shape[1]])
    with builder.naming("magnitudes"):
        storage = builder.compute(extents, total, [x.shape[1]])
    pitches = [extents[1] * extents[2], extents[2], 1]
    origin = margins[0][0] * extents[2] + margins[1][0]
    return lambda image, at: load(storage, combine(zip([image, *at], pitches), origin))


def _special_filters(builder: KernelBuilder, weight: Weight, made: Size, taken: Size, edge: int) -> Expr:
    """Whether any filter looks made by hand, as random and trained ones do not."""
    size = apply("abs", weight(axis(2), axis(3), axis(0), axis(1)))
    extents = [edge, edge, made]

    def by_tap(term: Expr) -> list[Expr]:
        with builder.naming("magnitudes"):
            storage = builder.compute(extents, _reduce("add", term, 3, [taken]), [taken])
        places = (combine(zip([*tap, axis(0)], (edge * made, made, 1))) for tap in square(edge))
        return [load(storage, place) for place in places]

    taps, zeros = by_tap(size), by_tap(cast(apply("equal", size, const(0.0, float32)), int32))
    greatest, bits = _joined("maximum", taps), _WHOLE_WEIGHT_BITS + sizes.example(taken).bit_length()
    whole = _joined("bitwise_and", (_has_few_bits(x, min(bits, _WHOLE_MAGNITUDE_BITS)) for x in taps))
    symmetric = _joined("bitwise_and", (apply("equal", taps[n], taps[-1 - n]) for n in range(len(taps) // 2)))
    masked = _beyond(greatest, _times(_joined("minimum", taps), _OUTLYING))
    sparse = apply("less_equal", const(len(taps) * taken // 2, int32), _joined("add", zeros))
    special = _joined("bitwise_or", [whole, symmetric, masked, sparse, _beyond(greatest, _HUGE)])
    flag = cast(apply("bitwise_and", special, _beyond(greatest, _NEGLIGIBLE)), int32)
    return load(_flags(builder, (), _reduce("maximum", flag, 0, [made]), [made]), Index())


def _window_range(builder: KernelBuilder, x: TensorExpr, tiling: Tiling) -> tuple[Expr, Expr]:
    """The least and greatest magnitude of a tile's windows, as reductions over the axes 3 and 4."""
    magnitude, place = _magnitudes(builder, x, tiling), tiling.place((axis(1), axis(2)), (axis(3), axis(4)))
    own = square(tiling.size)
    zeros = [tap for tap in square(tiling.blocks * TAPS) if tap not in own]  # their pixels are mixed in too
    window = _joined("add", cells := [magnitude(axis(0), tiling.cell(place, tap)) for tap in own])
    mixed = _joined("add", [window, *(magnitude(axis(0), tiling.cell(place, tap)) for tap in zeros)])
    if tiling.blocks > 1:  # an outlier may lie in all the windows, and must not vouch for them
        window = apply("subtract", window, _joined("maximum", cells))
    exists = _joined("bitwise_and", map(inside, place, tiling.result[2:]))
    within = [tiling.edge] * 2
    least = _reduce("minimum", apply("where", exists, window, _INFINITY), 3, within)
    return least, _reduce("maximum", mixed, 3, within)


def _direct(
    builder: KernelBuilder,
    place: Expr,
    extents: Sequence[Size],
    term: Expr,
    depth: Sequence[Size],
    wanted: Expr,
) -> None:
    """Stores the sum of `term` where `place` would load."""
    total = _reduce("add", term, len(extents), depth)
    with builder.naming("direct sums"):
        builder.add(extents, depth, Store(place.data, place.index, total, part=True, when=wanted))


def for_convolution(builder: KernelBuilder, x: TensorExpr, weight: Weight, tiling: Tiling) -> Select:
    """Each tile is judged alone. The result is for a kernel over `[image, tile row, tile column, filter]`."""
    tiles, edge, made, taken = tiling.tiles, tiling.edge, tiling.result[1], x.shape[1]
    special = apply("equal", _special_filters(builder, weight, made, taken, tiling.size), const(1, int32))
    least, greatest = _window_range(builder, x, tiling)
    reasons = [special, _beyond(greatest, _times(least, _UNEVEN)), _beyond(greatest, _HUGE)]
    unsafe = load(
        _flags(builder, tiles, _joined("bitwise_or", reasons), [edge, edge]), dense(tiles, range(3))
    )

    # Filters come in blocks of whole vectors. The last block starts early, and repeats a few.
    width = next(n for n in (2 * builder.target.lanes, builder.target.lanes, 1) if made >= n)
    image, tile_row, tile_column, block, row, column, lane, *tap, channel = map(axis, range(10))
    filter = lane._replace(extra=apply("minimum", coord(combine([(block, width)])), const(made - width)))
    cell = tiling.cell(tiling.place((tile_row, tile_column), (row, column)), tap)
    term = apply("multiply", pixel(x, image, channel, cell), weight(filter, channel, *tap))
    sums = Storage(float32, sizes.product([*tiles, edge, edge, made]))
    place = load(sums, combine([(dense([*tiles, edge, edge], (0, 1, 2, 4, 5)), made), (filter, 1)]))
    extents = [*tiles, sizes.ceil_div(made, width), edge, edge, width]
    _direct(builder, place, extents, term, [tiling.size, tiling.size, taken], unsafe)
    # Safe tiles all look at the first tile's place, so the rest of the storage is never touched.
    start = apply("where", unsafe, coord(combine([(dense(tiles, range(3)), edge * edge * made)])), const(0))

    def select(row: int, column: int, value: Expr) -> Expr:
        place = axis(3)._replace(offset=(row * edge + column) * made, extra=start)
        return apply("where", unsafe, load(sums, place), value)

    return select


def _unsafe_gradient(builder: KernelBuilder, x: TensorExpr, y: TensorExpr, tiling: Tiling) -> Expr:
    """Whether Winograd would mix a tap's terms with far larger ones, or all are whole numbers."""
    tiles, edge = tiling.tiles, tiling.edge
    least, greatest = _window_range(builder, x, tiling)
    outlying = apply("bitwise_and", _beyond(least, 0.0), _beyond(greatest, _times(least, _OUTLYING)))
    with builder.naming("magnitudes"):
        peaks = builder.compute(tiles, apply("where", outlying, _INFINITY, greatest), [edge, edge])
    image, tile_row, tile_column, row, column = map(axis, range(5))
    place, reduced = tiling.place((tile_row, tile_column), (row, column)), [*tiles, edge, edge]
    of_x, of_y = _magnitudes(builder, x, tiling), _magnitudes(builder, y, tiling)(image, place)
    peak, cells = load(peaks, dense(tiles, range(3))), [of_x(image, tiling.cell(place, t)) for t in _ALL_TAPS]

    def total(term: Expr) -> Expr:
        return _reduce("add", term, 0, reduced)

    terms = [apply("multiply", of_y, cell) for cell in cells]
    mixed = total(apply("multiply", of_y, peak))
    whole = _joined("bitwise_and", (_has_few_bits(m, _WHOLE_MAGNITUDE_BITS) for m in (of_y, cells[_MIDDLE])))
    reasons = [
        _beyond(mixed, _times(_joined("minimum", map(total, terms)), _UNEVEN * len(cells))),
        _beyond(_times(_reduce("maximum", terms[_MIDDLE], 0, reduced), _FEWEST_TERMS), total(terms[_MIDDLE])),
        _beyond(total(apply("add", of_y, peak)), _HUGE),
        apply("equal", _reduce("minimum", cast(whole, int32), 0, reduced), const(1, int32)),
    ]
    return load(_flags(builder, (), _joined("bitwise_or", reasons), reduced), Index())


def for_filter_gradient(builder: KernelBuilder, x: TensorExpr, y: TensorExpr, tiling: Tiling) -> Select:
    """Every tile adds to every result, so all are judged as one. For a kernel over `[channel, filter]`."""
    unsafe, extents = _unsafe_gradient(builder, x, y, tiling), [TAPS, TAPS, x.shape[1], y.shape[1]]
    tap_row, tap_column, channel, filter, image, *place = map(axis, range(7))
    cell = pixel(x, image, channel, tiling.cell(place, (tap_row, tap_column)))
    term = apply("multiply", cell, cast(y.at(image, filter, *place), float32))
    sums = Storage(float32, sizes.product(extents))
    _direct(builder, load(sums, dense(extents, range(4))), extents, term, [y.shape[0], *y.shape[2:]], unsafe)

    def select(row: int, column: int, value: Expr) -> Expr:
        start = (row * TAPS + column) * sizes.product(extents[2:])
        direct = guard([unsafe], load(sums, dense(extents[2:], range(2))._replace(offset=start)), 0)
        return apply("where", unsafe, direct, value)

    return select
