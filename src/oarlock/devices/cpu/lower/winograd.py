"""Convolutions and their gradients by Winograd's minimal filtering (Lavin and Gray, 2015).

Tiles of the image and the filters are each transformed to `side` x `side` points. At each point the
convolution is one matrix product over the channels, and a last transform brings the results back.
A filter larger than 3x3 is cut into blocks of that size, and the product sums over those too.
Where that would differ visibly from the direct sum, `winograd_fallback` supplies the result.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from oarlock.devices.cpu.ir.expressions import (
    Expr,
    Index,
    Rewrite,
    Storage,
    all_of,
    apply,
    axis,
    cast,
    combine,
    const,
    dense,
    guard,
    inside,
    load,
)
from oarlock.devices.cpu.ir.kernels import Patch, Store, Tile, count
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.lower import reductions, winograd_fallback
from oarlock.devices.cpu.lower.tensor_expr import KernelBuilder, TensorExpr, laid_out
from oarlock.devices.cpu.lower.tiling import TAPS, Tiling, fixed, pixel
from oarlock.devices.cpu.lower.winograd_fallback import Select, Weight
from oarlock.graph import DType, Shape, Size, sizes
from oarlock.graph.dtypes import float32

# By the outputs along a tile's edge. These points round less than the usual 1 and 2 do.
_POINTS = {2: (0, 1, -1), 3: (0, 1, -1, 2), 4: (0, 0.625, -0.625, 1.5, -1.5)}
_MARGIN = 0.9  # the estimates are rough, and the direct form rounds less

_Matrix = list[list[float]]
_Grid = list[list[Expr]]


class _Transforms(NamedTuple):
    """Each takes a tile to the points. Transposed, `outputs` and `filters` bring results back."""

    inputs: _Matrix
    outputs: _Matrix
    filters: _Matrix


@functools.cache
def _transforms(edge: int) -> _Transforms:
    """Polynomials are evaluated at the points and at infinity, and their product is interpolated."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[edge], terms, increasing=True), np.eye(terms)[-1]])

    interpolation = np.linalg.inv(evaluation(edge + TAPS - 1)).T.round(12)
    # Each row's last factor moves to the filters, where it costs nothing.
    scales = np.array([[row[np.flatnonzero(row)[-1]]] for row in interpolation])
    inputs = (interpolation / scales).round(9)
    return _Transforms(inputs.tolist(), evaluation(edge).tolist(), (evaluation(TAPS) * scales).tolist())


def best_edge(
    target: Target, result: Shape, channels: Size, size: int, weight: TensorExpr | None, steps: int
) -> int | None:
    """The tile that should beat the direct form, which takes so many `steps` of its sums at once, if any.

    Without a weight, for the weight's gradient.
    """
    batch, made, height, width = map(sizes.example, result)
    taken, blocks = sizes.example(channels), -(-size // TAPS)
    if min(taken, made) < target.lanes or size < TAPS or (size > TAPS and weight is None):
        return None
    wide_taken, made = (-(-count // target.lanes) * target.lanes for count in (taken, made))
    move = 2 + target.lanes * 0.6  # multiply-adds in the time that one element goes to or from memory
    cached = weight is not None and all(read.data.stable for read in weight.expr.reads)
    transform = 5 + move if weight and blocks == 1 else 2 * move  # whether the points stay in the cache

    def weights(points: int) -> float:
        return points * taken * made * move * (2 if cached else 5)

    def cost(edge: int) -> float:
        (rows, columns), points = (-(-n // edge) for n in (height, width)), (edge + TAPS - 1) ** 2
        read = (rows + blocks - 1) * (columns + blocks - 1) * wide_taken * transform
        each = read + rows * columns * made * (blocks**2 * taken + transform)
        return batch * points * each + weights(points * blocks**2)

    edge = min((2, 4), key=cost) if size == TAPS else TAPS
    direct = (batch * height * width * size**2 * taken * made + weights(size**2)) / steps
    return edge if cost(edge) < _MARGIN * direct else None


def _mixed(factors: Sequence[float], terms: Sequence[Expr]) -> Expr:
    total = None
    for factor, term in sorted(zip(factors, terms), key=lambda pair: pair[0] != 1):
        if factor == -1 and total is not None:
            total = apply("subtract", total, term)
        elif factor:
            scaled = term if factor == 1 else apply("multiply", const(float(factor), float32), term)
            total = scaled if total is None else reductions.reduction_step("add", total, scaled)
    assert total is not None
    return total


def _applied(matrix: _Matrix, terms: Sequence[Expr]) -> list[Expr]:
    """matrix @ terms. Points that come in pairs of opposite sign share their even and their odd parts."""
    if max(len(matrix), len(terms)) % 2:
        return [_mixed(row, terms) for row in matrix]
    if len(matrix) < len(terms):  # from the points
        first, *paired, last = terms
        sums, differences = (
            [apply(op, *pair) for pair in zip(paired[::2], paired[1::2])] for op in ("add", "subtract")
        )
        rows = zip(matrix, itertools.cycle((sums, differences)))
        return [_mixed([row[0], row[-1], *row[1:-1:2]], [first, last, *parts]) for row, parts in rows]
    results = [_mixed(matrix[0], terms)]
    for row in matrix[1:-1:2]:
        unit = next(factor for factor in row[1::2][::-1] if factor)
        even, odd = _mixed(row[::2], terms[::2]), _mixed([x / unit for x in row[1::2]], terms[1::2])
        results += [_mixed([1, sign * unit], [even, odd]) for sign in (1, -1)]
    return [*results, _mixed(matrix[-1], terms)]


def _both_ways(matrix: _Matrix, element: Callable[[int, int], Expr]) -> _Grid:
    """matrix @ elements @ matrix.T"""
    span = range(len(matrix[0]))
    halves = [_applied(matrix, [element(row, column) for row in span]) for column in span]
    return [_applied(matrix, half) for half in zip(*halves)]


def _transposed(matrix: _Matrix) -> _Matrix:
    return [list(row) for row in zip(*matrix)]


def _planes(
    builder: KernelBuilder, role: str, extents: Sequence[Size], grid: _Grid, dtype: DType = float32
) -> Storage:
    """One kernel that stores a row-major plane for each element of the grid."""
    values, plane = list(itertools.chain(*grid)), sizes.product(extents)
    stable = all(read.data.stable for value in values for read in value.reads)
    storage, within = Storage(dtype, len(values) * plane, stable=stable), dense(extents, range(len(extents)))
    stores = [
        Store(storage, within._replace(offset=n * plane), cast(x, dtype), part=True)
        for n, x in enumerate(values)
    ]
    with builder.naming(role):
        builder.add(extents, (), *stores)
    return storage


def _image_points(x: TensorExpr, tiling: Tiling) -> _Grid:
    """In a kernel over `[image, tile row, tile column, channel]`."""
    image, *tile, channel = map(axis, range(4))
    corner = tiling.place(tile, fixed(0, 0))
    return _both_ways(
        _transforms(tiling.edge).inputs, lambda *at: pixel(x, image, channel, tiling.cell(corner, fixed(*at)))
    )


def _selected(grid: _Grid, select: Select) -> _Grid:
    return [[select(row, column, x) for column, x in enumerate(values)] for row, values in enumerate(grid)]


class _ByTile:
    """Memory for `[image, tile row, tile column, point, channel]`, so that a run of tiles lies together."""

    def __init__(self, target: Target, tiles: Sequence[Size], points: int, channels: Size) -> None:
        self._tiles, self._width = tiles, sizes.ceil_div(channels, target.lanes) * target.lanes
        self._pitch = points * self._width + target.lanes  # staggered, so that tiles share no cache sets
        self.storage = Storage(float32, sizes.product(tiles) * self._pitch)

    def at(self, point: Index, channel: Index) -> Index:
        return combine([(dense(self._tiles, range(3)), self._pitch), (point, self._width), (channel, 1)])


def _panel_column(tile: Tile, last: int, columns: Size) -> tuple[Index, list[Expr]]:
    """In a kernel over `[panel, ..., column]`: the column, and whether it exists."""
    column = combine([(axis(0), tile.columns), (axis(last), 1)])
    return column, [] if sizes.alike(columns % tile.columns, 0) else [inside(column, columns)]


def _product(
    a: Expr, panels: Storage, columns: Size, depth: Sequence[Size], tile: Tile, point: int, column: int
) -> Expr:
    """`point` and `column` are axes, and those of the `depth` follow the latter."""
    steps, step = sizes.product(depth), dense(depth, range(column + 1, column + 1 + len(depth)))
    plane = sizes.ceil_div(columns, tile.columns) * steps * tile.columns
    b = load(panels, combine([(axis(point), plane), (axis(column), steps), (step, tile.columns)]))
    return Expr("product", float32, (a, b))


def _filter_points(
    builder: KernelBuilder, weight: Weight, tiling: Tiling, taken: Size, tile: Tile
) -> Storage:
    """Each point's panels. Zeros fill up the last blocks."""
    made, blocks = tiling.result[1], tiling.blocks
    (filter, exists), channel = _panel_column(tile, 4, made), combine([(axis(3), tile.fold), (axis(5), 1)])

    def tap(*within: int) -> Expr:
        at = [combine([(axis(n), TAPS)], offset) for n, offset in enumerate(within, 1)]
        ragged = [inside(index, tiling.size) for index in at if tiling.size % TAPS]
        return guard([*exists, *ragged], weight(filter, channel, *at), 0)

    extents = [
        sizes.ceil_div(made, tile.columns),
        blocks,
        blocks,
        taken // tile.fold,
        tile.columns,
        tile.fold,
    ]
    return _planes(builder, "filter points", extents, _both_ways(_transforms(tiling.edge).filters, tap))


def _reader(storage: Storage, extents: Sequence[Size], side: int) -> Callable[[int, int], Expr]:
    within, plane = dense(extents, range(len(extents))), sizes.product(extents)
    return lambda row, column: load(storage, within._replace(offset=(row * side + column) * plane))


def convolve(
    builder: KernelBuilder, x: TensorExpr, weight: Weight, tiling: Tiling, dtype: DType
) -> TensorExpr:
    """`x` is in memory, with its channels last."""
    transforms, tiles, side = _transforms(tiling.edge), tiling.tiles, tiling.side
    taken, made, rows = x.shape[1], tiling.result[1], sizes.product(tiles)
    depth, run = [tiling.blocks, tiling.blocks, taken], taken if isinstance(made, int) else 1
    tile = reductions.choose_tile(builder.target, float32, rows, count([made]), run, sizes.product(depth))
    panels = _filter_points(builder, weight, tiling, taken, tile)
    given = _ByTile(builder.target, tiling.read_tiles, side**2, taken)
    products = _ByTile(builder.target, tiles, side**2, made)
    values = enumerate(itertools.chain(*_image_points(x, tiling)))
    with builder.naming("image points"):
        stores = [Store(given.storage, given.at(Index(offset=n), axis(3)), x, part=True) for n, x in values]
        builder.add([*tiling.read_tiles, taken], (), *stores)
    with builder.naming("points"):
        by_block = Rewrite({n: combine([(axis(n), 1), (axis(n + 4), 1)]) for n in (1, 2)})
        a = by_block(load(given.storage, given.at(axis(3), axis(7))))
        total = _product(a, panels, made, depth, tile, 3, 4)
        store = Store(products.storage, products.at(axis(3), axis(4)), total, part=True)
        builder.add([*tiles, side**2, made], depth, store, tile=tile)

    def point(row: int, column: int) -> Expr:
        return load(products.storage, products.at(Index(offset=row * side + column), axis(3)))

    select = winograd_fallback.for_convolution(builder, x, weight, tiling)
    results = _both_ways(_transposed(transforms.outputs), point)
    return _pixels(builder, _selected(results, select), tiling, dtype)


def _pixels(builder: KernelBuilder, grid: _Grid, tiling: Tiling, dtype: DType) -> TensorExpr:
    """Stores each tile's pixels that lie in the image. What follows them joins this kernel, as its patch."""
    shape, edge, order = tiling.result, tiling.edge, (0, 2, 3, 1)
    result = laid_out(Storage(dtype, sizes.product(shape)), shape, order)
    stores, points = [], []
    for offsets in itertools.product(
        *(range(min(edge, n) if isinstance(n, int) else edge) for n in shape[2:])
    ):
        spot = tiling.place((axis(1), axis(2)), fixed(*offsets))
        sure = [
            (isinstance(size, int) and n <= (size - 1) % edge) or not n for n, size in zip(offsets, shape[2:])
        ]
        when = all_of([inside(at, size) for at, size, known in zip(spot, shape[2:], sure) if not known])
        place, value = result.at(axis(0), axis(3), *spot), cast(grid[offsets[0]][offsets[1]], dtype)
        stores.append(Store(place.data, place.index, value, part=True, when=when))
        at = zip((axis(0), *spot, axis(3)), order)
        points.append((tuple(index for index, n in at if not sizes.alike(shape[n], 1)), when))
    patch = Patch(tuple(shape[n] for n in order if not sizes.alike(shape[n], 1)), points)
    builder.add([*tiling.tiles, shape[1]], (), *stores, patch=patch)
    return result


def filter_gradient(
    builder: KernelBuilder, x: TensorExpr, y: TensorExpr, tiling: Tiling, dtype: DType
) -> Storage:
    """`[tap row, tap column, channel, filter]`, from the image and the gradient `y` of its convolution."""
    transforms, tiles, side = _transforms(tiling.edge), tiling.tiles, tiling.side
    taken, made, depth = x.shape[1], y.shape[1], sizes.product(tiles)
    tile = reductions.choose_tile(builder.target, float32, taken, count([made]))
    filter, exists = _panel_column(tile, 4, made)

    def element(*offsets: int) -> Expr:
        return pixel(y, axis(1), filter, tiling.place((axis(2), axis(3)), fixed(*offsets)), exists)

    extents = [sizes.ceil_div(made, tile.columns), *tiles, tile.columns]
    panels = _planes(builder, "gradient points", extents, _both_ways(transforms.outputs, element))
    given = _planes(builder, "image points", [*tiles, taken], _image_points(x, tiling))
    a = load(given, dense([side**2, depth, taken], [0, 3, 1]))
    with builder.naming("points"):
        total = _product(a, panels, made, [depth], tile, 0, 2)
        products = builder.compute([side**2, taken, made], total, [depth], tile=tile)
    taps = _both_ways(_transposed(transforms.filters), _reader(products, [taken, made], side))
    select = winograd_fallback.for_filter_gradient(builder, x, y, tiling)
    return _planes(builder, "taps", [taken, made], _selected(taps, select), dtype)
