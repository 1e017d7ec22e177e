"""How each primitive that moves or reduces elements makes one tensor expression from others."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from oarlock.devices.cpu.ir.expressions import (
    Expr,
    Index,
    Storage,
    apply,
    axis,
    combine,
    const,
    coord,
    divided,
    guard,
    inside,
)
from oarlock.devices.cpu.ir.layout import strides_of
from oarlock.devices.cpu.lower import contractions, images, reductions
from oarlock.devices.cpu.lower.tensor_expr import (
    KernelBuilder,
    TensorExpr,
    laid_out,
    own_axes,
    padded,
    restrided,
)
from oarlock.graph import Dim, DType, Op, Shape, Size, TensorType, sizes
from oarlock.ops import creation, indexing, movement, quantization, reduction, windows

Ints = tuple[int, ...]


def uniform(shape: Shape, expr: Expr) -> TensorExpr:
    return TensorExpr(shape, expr, (0,) * len(shape))


def _constant(builder: KernelBuilder, out: TensorType, *, value: float | Dim, dtype: DType) -> TensorExpr:
    return uniform(
        (), const(value if isinstance(value, Dim) else creation.number_array(value, dtype).item(), dtype)
    )


def _iota(builder: KernelBuilder, out: TensorType, *, shape: Shape, dtype: DType) -> TensorExpr:
    return uniform(shape, coord(combine(zip(own_axes(shape), strides_of(shape, range(len(shape))))), dtype))


def _reshape(builder: KernelBuilder, out: TensorType, x: TensorExpr, *, shape: Shape) -> TensorExpr:
    if not x.expr.axes:
        return uniform(shape, x.expr)
    if (narrow := x.narrowest()) is not x and narrow.is_free:
        return _reshape(builder, out, narrow, shape=shape).converted(out.dtype)
    x = x if x.is_plain else builder.store(x)
    found = restrided(x, shape)
    if found is None and (repeated := _repeating(x, shape)):
        return repeated
    if found is None:
        return laid_out(builder.store(x, range(len(x.shape))).expr.data, shape, range(len(shape)))
    return found if found.expr.op == "load" else uniform(shape, found.expr)


def _repeating(x: TensorExpr, shape: Shape) -> TensorExpr | None:
    """If a leading axis only merges with a broadcast one after it, each row is read several times over."""
    for n, times in enumerate(x.shape[1:-1]):
        if not isinstance(times, int) or x.axes[n + 1] in x.expr.axes or len(x.shape) != len(shape) + 1:
            continue
        merged = (*x.shape[:n], x.shape[n] * times, *x.shape[n + 2 :])
        if all(map(sizes.alike, merged, shape)):
            indices = own_axes(shape)
            indices[n : n + 1] = divided(indices[n], times)[0], Index()
            return TensorExpr(shape, x.at(*indices), x.pitches[: n + 1] + x.pitches[n + 2 :])
    return None


def _transpose(builder: KernelBuilder, out: TensorType, x: TensorExpr, *, perm: Ints) -> TensorExpr:
    indices = own_axes(out.shape)
    return TensorExpr(
        out.shape, x.at(*(indices[n] for n in movement.inverse(perm))), tuple(x.pitches[n] for n in perm)
    )


def _expand(builder: KernelBuilder, out: TensorType, x: TensorExpr, *, shape: Shape) -> TensorExpr:
    return TensorExpr(shape, x.expr, (0,) * (len(shape) - len(x.shape)) + x.pitches)


def _clamped(position: Expr, least: Size, greatest: Size) -> Index:
    if position.op == "const":
        return Index(offset=sizes.maximum(sizes.minimum(position.data, greatest), least))
    return Index(extra=apply("maximum", apply("minimum", position, const(greatest)), const(least)))


def _slice(
    builder: KernelBuilder,
    out: TensorType,
    x: TensorExpr,
    *starts: TensorExpr,
    axes: Ints,
    shape: Shape,
    steps: Ints,
) -> TensorExpr:
    indices = own_axes(shape)
    for n, start, step in zip(axes, starts, steps):
        first = _clamped(start.expr, *movement.start_range(x.shape[n], shape[n], step))
        indices[n] = combine([(indices[n], step), (first, 1)])
    return TensorExpr(shape, x.at(*indices), x.pitches)


def _set_value(
    builder: KernelBuilder,
    out: TensorType,
    x: TensorExpr,
    value: TensorExpr,
    *starts: TensorExpr,
    **region: Ints,
) -> TensorExpr:
    if sizes.product(value.shape) == 0:
        return x
    value = _apart_from(builder, value, x)
    result = builder.copy(x if any(x.pitches) else x._replace(pitches=value.pitches))
    builder.overwrite(_slice(builder, out, result, *starts, shape=value.shape, **region), value)
    return result


def _apart_from(builder: KernelBuilder, value: TensorExpr, x: TensorExpr) -> TensorExpr:
    """`value`, no longer reading the memory of `x`, so that `x` can be overwritten in place."""
    return builder.store(value) if any(read.data is x.expr.data for read in value.expr.reads) else value


def _concat(builder: KernelBuilder, out: TensorType, *xs: TensorExpr, axis: int) -> TensorExpr:
    widest = max(xs, key=lambda x: sum(bool(pitch) and size != 1 for pitch, size in zip(x.pitches, x.shape)))
    order = TensorExpr(out.shape, widest.expr, widest.pitches).order
    result = laid_out(Storage(out.dtype, out.size), out.shape, order)
    start: Size = 0
    for x in xs:
        if x.shape[axis] != 0:
            indices = own_axes(x.shape)
            indices[axis] = indices[axis]._replace(offset=start)
            builder.fill(TensorExpr(x.shape, result.at(*indices), result.pitches), x)
        start += x.shape[axis]
    return result


def _rows(x: TensorExpr, index: TensorExpr, shape: Shape, axis: int) -> TensorExpr:
    """The rows of `x` that `index` picks."""
    indices, end = own_axes(shape), axis + len(index.shape)
    row = _clamped(index.at(*indices[axis:end]), 0, x.shape[axis] - 1)
    pitch = max(x.pitches[axis], 1)
    pitches = (*x.pitches[:axis], *[pitch] * len(index.shape), *x.pitches[axis + 1 :])
    return TensorExpr(shape, x.at(*indices[:axis], row, *indices[end:]), pitches)


def _take_rows(
    builder: KernelBuilder, out: TensorType, x: TensorExpr, index: TensorExpr, *, axis: int
) -> TensorExpr:
    return _rows(x, index, out.shape, axis)


def _put_rows(
    builder: KernelBuilder,
    out: TensorType,
    x: TensorExpr,
    index: TensorExpr,
    rows: TensorExpr,
    *,
    axis: int,
    accumulate: bool,
) -> TensorExpr:
    if sizes.product(rows.shape) == 0:
        return x
    rows, index = _apart_from(builder, rows, x), _apart_from(builder, index, x)
    if not any(x.pitches) and len(index.shape) == 1:  # zeros, as in a gradient, lie as the rows do
        x = x._replace(pitches=rows.pitches)
    result = builder.copy(x)
    builder.overwrite(_rows(result, index, rows.shape, axis), rows, accumulate, serial=True)
    return result


def _stored_reduction(
    builder: KernelBuilder, shape: Shape, order: Sequence[int], total: reductions.Reduction
) -> TensorExpr:
    """The result of a reduction whose loop axis n runs along axis `order[n]` of it."""
    return laid_out(builder.compute([shape[n] for n in order], total.value, total.reduced), shape, order)


def reduce(
    op: str, builder: KernelBuilder, out: TensorType, x: TensorExpr, *, axis: Ints, keepdim: bool
) -> TensorExpr:
    kept, reduced = [n for n in x.order if n not in axis], [n for n in x.order if n in axis]
    total = reductions.reduction(op, x.over(kept + reduced), len(kept), [x.shape[n] for n in reduced])
    order = kept if keepdim else [sorted(kept).index(n) for n in kept]
    return _stored_reduction(builder, out.shape, order, total)


def _windows(
    builder: KernelBuilder, out: TensorType, x: TensorExpr, *, window: Sequence[windows.Window], fill: float
) -> TensorExpr:
    x = images.image_in_memory(builder, x.narrowest()) if x.expr.reads else x
    indices, rank = own_axes(out.shape), len(window)
    image = padded(x.converted(out.dtype), images.paddings_of(window), fill)
    cells = images.cells(window, indices[-2 * rank : -rank], indices[-rank:])
    return TensorExpr(out.shape, image.at(*indices[: -2 * rank], *cells), x.pitches + (0,) * rank)


def _overlap_add(
    builder: KernelBuilder, out: TensorType, x: TensorExpr, *, window: Sequence[windows.Window], shape: Shape
) -> TensorExpr:
    """Each cell gathers from the windows that cover it, so that no two stores collide."""
    rank = len(shape)
    order = TensorExpr(shape, x.expr, x.pitches[:rank]).order
    indices = [axis(order.index(n)) for n in range(rank)]
    conditions, taps, reaches = [], [], []
    for step, (n, along) in enumerate(enumerate(window, rank - len(window)), rank):
        # Without dilation, only every stride-th tap can meet a given cell, so only those are visited.
        cell = indices[n]._replace(offset=along.before)
        if along.dilation == 1:
            whole, rest = divided(cell, along.stride)
            indices[n], tap = (
                combine([(whole, 1), (axis(step), -1)]),
                combine([(rest, 1), (axis(step), along.stride)]),
            )
            conditions.append(inside(tap, along.size))
            reaches.append(-(-along.size // along.stride))
        else:
            tap = axis(step)
            indices[n], rest = divided(combine([(cell, 1), (tap, -along.dilation)]), along.stride)
            conditions.append(inside(rest, 1))
            reaches.append(along.size)
        conditions.append(inside(indices[n], x.shape[n]))
        taps.append(tap)
    term = guard(conditions, x.at(*indices, *taps), 0)
    return _stored_reduction(builder, shape, order, reductions.reduction("add", term, rank, reaches))


def _to_bfloat16(builder: KernelBuilder, out: TensorType, x: TensorExpr) -> TensorExpr:
    in_one = builder.target.multiplies_pairs
    return x._replace(expr=Expr("to_bfloat16", out.dtype, (x.expr,))) if in_one else x.converted(out.dtype)


RULES: dict[Op, Callable[..., TensorExpr]] = {
    creation.constant: _constant,
    creation.iota: _iota,
    movement.reshape: _reshape,
    movement.transpose: _transpose,
    movement.expand: _expand,
    movement.strided_slice: _slice,
    movement.set_value: _set_value,
    movement.concat: _concat,
    indexing.take_rows: _take_rows,
    indexing.put_rows: _put_rows,
    reduction.sum_: functools.partial(reduce, "add"),
    reduction.prod: functools.partial(reduce, "multiply"),
    reduction.max_: functools.partial(reduce, "maximum"),
    reduction.min_: functools.partial(reduce, "minimum"),
    quantization.to_bfloat16: _to_bfloat16,
    windows.windows: _windows,
    windows.overlap_add: _overlap_add,
    **contractions.RULES,
}
