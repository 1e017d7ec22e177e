"""Readies narrow operands for a dot-product instruction, which takes several steps of a sum as one word."""

from __future__ import annotations

from oarlock.devices.cpu.ir.dots import Dot
from oarlock.devices.cpu.ir.expressions import Expr, Index, apply, cast, combine, const, guard, inside
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.lower.reductions import suits_tiles
from oarlock.devices.cpu.lower.tensor_expr import KernelBuilder, TensorExpr, own_axes, padded
from oarlock.graph import Size, sizes
from oarlock.graph.dtypes import int32

_FEWEST_STEPS = 5
_MOST_INTEGER_STEPS = 1 << 17  # so many products of bytes could overflow an int32


def dot_for(
    target: Target, x: TensorExpr, y: TensorExpr, rows: Size, columns: Size, depth: Size
) -> Dot | None:
    """The instruction for a product of these operands, which has these sizes."""
    alike = x.expr.dtype is y.expr.dtype and x.expr.axes and y.expr.axes and x.expr.reads
    dot = target.dot(x.expr.dtype) if alike else None
    if not dot or sizes.example(depth) < _FEWEST_STEPS or not suits_tiles(rows, columns, depth, y.expr):
        return None
    return dot if dot.total.kind == "float" or depth < _MOST_INTEGER_STEPS else None


def _every(x: TensorExpr, n: int, dot: Dot, first: int = 0) -> tuple[TensorExpr, Index]:
    """That element of each word along axis `n`, and where it lies."""
    shape = list(x.shape)
    shape[n] = sizes.ceil_div(shape[n], dot.steps)
    indices = own_axes(tuple(shape))
    indices[n] = combine([(indices[n], dot.steps)], first)
    return TensorExpr(tuple(shape), x.at(*indices), x.pitches), indices[n]


def made_of(x: TensorExpr, n: int, dot: Dot) -> TensorExpr:
    """The words along axis `n`, as an expression. Zeros fill up the last."""
    whole, parts = sizes.alike(x.shape[n] % dot.steps, 0), []
    for first in range(dot.steps):
        words, place = _every(x, n, dot, first)
        exists = [] if whole or not first else [inside(place, x.shape[n])]
        parts.append(cast(guard(exists, words.expr, 0), dot.operand))
    return words._replace(expr=Expr("word", int32, tuple(parts)))


def biased(x: TensorExpr, dot: Dot | None) -> TensorExpr:
    """A first operand, or its words, as the instruction wants it. Flipping a byte's sign adds 128."""
    if not dot or not dot.bias:
        return x
    signs = int.from_bytes(bytes([dot.bias]) * x.expr.dtype.itemsize, "little", signed=True)
    return x._replace(expr=apply("bitwise_xor", x.expr, const(signs, x.expr.dtype)))


def lie_in(x: TensorExpr, n: int, dot: Dot) -> bool:
    """Whether the memory of `x` is already words along axis `n`."""
    side_by_side = x.is_plain and sizes.alike(x.expr.index.stride(x.axes[n]), 1)
    return side_by_side and x.expr.dtype is dot.operand and sizes.alike(x.shape[n] % dot.steps, 0)


def filled_up(x: TensorExpr, n: int, dot: Dot) -> TensorExpr:
    """In the instruction's dtype, with zeros to the end of the last word along axis `n`."""
    short = sizes.ceil_div(x.shape[n], dot.steps) * dot.steps - x.shape[n]
    after = [(0, 0)] * (-x.axes[n] - 1)
    return padded(x.converted(dot.operand), [(0, short), *after], 0)


def leading(x: TensorExpr, n: int, dot: Dot) -> TensorExpr:
    """For words that `lie_in` memory: the first element of each, which a product loads with the others."""
    return _every(x, n, dot)[0]


def in_memory(builder: KernelBuilder, x: TensorExpr, n: int, dot: Dot) -> TensorExpr:
    """The words along axis `n`, for a product's first operand. They are copied only if they must be."""
    n = x.axes[n] + len(x.shape)
    if lie_in(x, n, dot) and not dot.bias:
        return leading(x, n, dot)
    with builder.naming("words"):
        if [m for m in x.order if not sizes.alike(x.shape[m], 1)][-1] != n:
            return builder.store(biased(made_of(x, n, dot), dot))
        return leading(
            builder.store(biased(filled_up(x, n, dot), dot), [*(m for m in x.order if m != n), n]), n, dot
        )
