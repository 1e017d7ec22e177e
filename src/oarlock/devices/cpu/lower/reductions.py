"""Reductions over some axes: unrolled when short, a loop when long, tiled when a matrix product."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from oarlock.devices.cpu.ir.dots import Dot
from oarlock.devices.cpu.ir.expressions import (
    Expr,
    Index,
    Rewrite,
    Storage,
    apply,
    axis,
    cast,
    combine,
    const,
    dense,
    guard,
    inside,
    load,
    walk,
)
from oarlock.devices.cpu.ir.kernels import FEW_ROWS, Tile, count
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.lower.tensor_expr import KernelBuilder, TensorExpr
from oarlock.graph import DType, Size, TensorType, dtypes, sizes

_UNROLLED_TERMS, _UNROLLED_OPERATIONS = 9, 400
_MOST_VECTORS = 8
_UNFOLDING = 1.5  # cycles to add up the neighbouring lanes of a folded vector
_NEAR_BYTES = 640  # rows of an operand this close together are as good as packed


class Reduction(NamedTuple):
    """The makings of a kernel: `value` runs over `reduced`, whose axes are numbered after the result's."""

    value: Expr
    reduced: Sequence[Size] = ()
    tile: Tile | None = None


def identity(op: str, dtype: DType) -> float:
    return {"add": 0, "multiply": 1, "maximum": dtype.bounds[0], "minimum": dtype.bounds[1]}[op]


def reduction_step(op: str, total: Expr, term: Expr) -> Expr:
    if op == "add" and term.op == "multiply" and term.dtype.kind == "float":
        return apply("fma", *term.args, total)
    return apply(op, total, term)


def reduction(op: str, body: Expr, first: int, reduced: Sequence[Size]) -> Reduction:
    """Reduces `body` with the primitive `op` over the axes numbered from `first`."""
    dtype, terms = body.dtype, sizes.product(reduced)
    if terms == 0:
        return Reduction(const(identity(op, dtype), dtype))
    body = cast(body, dtypes.accumulator(dtype))
    short = (
        isinstance(terms, int)
        and terms <= _UNROLLED_TERMS
        and terms * len(walk([body])) <= _UNROLLED_OPERATIONS
    )
    if terms == 1 or short:
        # A sum starts from zero, as a long one does, so that negative zeros add up to 0.0.
        start = [const(0.0, body.dtype)] if op == "add" and dtype.kind == "float" else []
        return Reduction(cast(unrolled(op, body, first, reduced, *start), dtype))
    return Reduction(cast(Expr("reduce", body.dtype, (body,), op), dtype), reduced)


def unrolled(op: str, body: Expr, first: int, reduced: Sequence[Size], *start: Expr) -> Expr:
    points = itertools.product(*(range(sizes.example(extent)) for extent in reduced))
    terms = (Rewrite({n: Index(offset=at) for n, at in enumerate(point, first)})(body) for point in points)
    return functools.reduce(functools.partial(reduction_step, op), terms, *start)


def lanes_of(target: Target, dtype: DType) -> int:
    return min(target.vector_bytes // dtype.itemsize, target.lanes)


@functools.lru_cache(maxsize=4096)
def _best(
    target: Target, lanes: int, rows: int, columns: int, widths: Sequence[int], fold: int
) -> tuple[float, Tile]:
    """The tile that fits in registers and takes the fewest cycles for one step of the whole product."""

    def cycles(height: int, vectors: int) -> float:
        # Two multiply-adds and two loads a cycle, four cycles' latency, and a little for each load.
        step = max(height * vectors / 2, (height + vectors) / 2, 4.5) + 0.2 * height + 0.25 * vectors
        return -(-rows // height) * -(-columns * fold // (vectors * lanes)) * step / fold

    spare = 2 if target.name == "sse" else 1  # without FMA, a product needs a register too
    return min(
        (cycles(height, vectors), Tile(height, vectors * lanes // fold, fold=fold))
        for height in range(1, min(rows, FEW_ROWS) + 1)
        for vectors in widths
        if height * vectors + (vectors if height > 1 else 0) + spare <= target.registers
    )


def choose_tile(
    target: Target, dtype: DType, rows: Size, columns: int, run: Size = 1, steps: Size = 1
) -> Tile:
    """It may be folded if the first operand has a `run` of its `steps` side by side."""
    lanes, rows = lanes_of(target, dtype), sizes.example(rows)
    cycles, tile = _best(target, lanes, rows, columns, range(1, _MOST_VECTORS + 1), 1)
    vectors = -(-2 * columns // lanes)
    if isinstance(run, int) and run % 2 == 0 and vectors <= _MOST_VECTORS and dtype.itemsize == 4:
        folded_cycles, folded = _best(target, lanes, rows, columns, (vectors,), 2)
        if folded_cycles + rows * vectors * _UNFOLDING / sizes.example(steps) < cycles:
            return folded
    return tile


def for_rows(target: Target, dtype: DType, rows: Size, tile: Tile) -> tuple[float, Tile]:
    """The best tile for the same panels and other rows, and its cycles for each row."""
    lanes, rows = lanes_of(target, dtype), sizes.example(rows)
    cycles, found = _best(target, lanes, rows, tile.columns, (tile.columns * tile.fold // lanes,), tile.fold)
    return cycles / rows, found


def suits_tiles(rows: Size, columns: Size, steps: Size, b: Expr) -> bool:
    """Whether a product is more than a sum for each result. One row does not repay packing `b` anew."""
    cached = all(x.data.stable for x in b.reads)
    return columns != 1 and steps not in (0, 1) and (cached or not sizes.alike(rows, 1))


def product(
    builder: KernelBuilder, a: Expr, b: Expr, extents: Sequence[Size], depth: Sequence[Size],
    in_place: Tile | None = None, dot: Dot | None = None,
) -> Reduction:  # fmt: skip
    """The sum of a * b over `depth`. Only `b` varies along the last of `extents`; `a` is read in place.

    Given a tile `in_place`, so is `b`. Given a `dot`, the operands are its words.
    """
    dtype = dot.total if dot else b.dtype
    column = len(extents) - 1
    batch = [n for n in range(column) if n in b.axes]
    rows = sizes.product(extents[n] for n in range(column) if n not in batch)
    cached = all(x.data.stable for x in b.reads)
    steps = sizes.product(depth)
    if not dot and not (suits_tiles(rows, extents[column], steps, b) and a.op == "load"):
        return reduction("add", apply("multiply", cast(a, dtype), b), len(extents), depth)
    if in_place:
        return Reduction(Expr("product", dtype, (a, b), dot), depth, in_place)

    # The inner axes are visited in the order that `a` has in memory, and `b` is packed to match.
    inner = sorted(range(len(depth)), key=lambda n: -abs(sizes.example(a.index.stride(len(extents) + n))))
    reorder = Rewrite({len(extents) + old: axis(len(extents) + new) for new, old in enumerate(inner)})
    a, b, depth = reorder(a), reorder(b), [depth[n] for n in inner]
    inner_axes = range(len(extents), len(extents) + len(depth))
    in_runs = cached and sizes.alike(a.index.stride(inner_axes[-1]) * a.dtype.itemsize, dtype.itemsize)
    whole = in_runs and isinstance(extents[column], int)
    tile = choose_tile(
        builder.target, dtype, rows, count([extents[column]]), depth[-1] if whole else 1, steps
    )

    ragged = not sizes.alike(extents[column] % tile.columns, 0)
    in_vectors = b.op == "load" and b.index.extra is None and sizes.alike(b.index.stride(column), 1)
    pitch = abs(sizes.example(b.index.stride(max(b.axes, default=0)))) * b.dtype.itemsize
    if in_vectors and pitch <= _NEAR_BYTES and not ragged and not cached:
        return Reduction(Expr("product", dtype, (a, b)), depth, tile)

    outer = [extents[n] for n in batch]
    packed = [*outer, sizes.ceil_div(extents[column], tile.columns), *depth[:-1], depth[-1] // tile.fold]
    step, within, folded = (axis(len(packed) + n) for n in (-1, 0, 1))
    packed += tile.columns, tile.fold
    position = combine([(axis(len(batch)), tile.columns), (within, 1)])
    moves = {old: axis(new) for new, old in enumerate([*batch, column, *inner_axes])}
    moves |= {column: position, inner_axes[-1]: combine([(step, tile.fold), (folded, 1)])}
    with builder.naming("pack"):
        panels = builder.compute(
            packed, guard([inside(position, extents[column])] * ragged, Rewrite(moves)(b), 0)
        )
    # The column's stride holds at the first column of each panel, the only place where it is used.
    place = combine([
        (dense(outer, batch), sizes.product(packed[len(batch) :])),
        (axis(column), steps),
        (dense(depth, inner_axes), tile.columns),
    ])  # fmt: skip
    total = Expr("product", dtype, (a, load(panels, place)), dot)
    if dot and dot.bias:
        total = apply("subtract", total, _excess(builder, b, extents, depth, dot.bias))
    return Reduction(total, depth, tile)


def _excess(
    builder: KernelBuilder, b: Expr, extents: Sequence[Size], depth: Sequence[Size], bias: int
) -> Expr:
    """What a bias on the first operand adds to a product with the words `b`."""
    kept = [n for n in range(len(extents)) if n in b.axes]
    old = [*kept, *range(len(extents), len(extents) + len(depth))]
    term = functools.reduce(functools.partial(apply, "add"), (cast(x, b.dtype) for x in b.args))
    sums = reduction("add", Rewrite({n: axis(new) for new, n in enumerate(old)})(term), len(kept), depth)
    sizes_kept, excess = [extents[n] for n in kept], apply("multiply", sums.value, const(bias, b.dtype))
    with builder.naming("sums"):
        return load(builder.compute(sizes_kept, excess, sums.reduced), dense(sizes_kept, kept))


def widened(x: TensorExpr, out: TensorType) -> TensorExpr:
    """In the dtype in which that result is summed."""
    return x.converted(dtypes.accumulator(out.dtype))


def stored_product(
    builder: KernelBuilder, out: TensorType, a: Expr, b: Expr, extents: Sequence[Size], depth: Sequence[Size],
    in_place: Tile | None = None, dot: Dot | None = None,
) -> Storage:  # fmt: skip
    total = product(builder, a, b, extents, depth, in_place, dot)
    return builder.compute(extents, cast(total.value, out.dtype), total.reduced, tile=total.tile)
