"""A matrix product, written as the indices of one tiled product."""

from __future__ import annotations

from oarlock.devices.cpu.ir.expressions import (
    Expr,
    Index,
    axis,
)
from oarlock.devices.cpu.ir.kernels import FEW_ROWS, Reading
from oarlock.devices.cpu.lower import weights, words
from oarlock.devices.cpu.lower.reductions import stored_product, widened
from oarlock.devices.cpu.lower.tensor_expr import (
    NARROW,
    KernelBuilder,
    TensorExpr,
    laid_out,
    own_axes,
)
from oarlock.graph import TensorType, sizes


def lower(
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
    x = x if dot else builder.in_memory(widened(x, out))
    if in_place and in_place.reading is Reading.BY_COLUMNS and not sizes.alike(x.expr.index.stride(along), 1):
        steps = len(x.shape) + along
        x = builder.store(x, [*(n for n in x.order if n != steps), steps])
    if dot:
        x, y = words.in_memory(builder, x, along, dot), words.made_of(y, down, dot)
    else:
        y = widened(y, out)
    a, b = element(x, [row, inner], transpose_x), element(y, [inner, column], transpose_y)
    result = stored_product(builder, out, a, b, out.shape, [x.shape[along]], in_place, dot)
    return laid_out(result, out.shape, range(out.ndim))
