"""Attention and its gradient as calls of their fixed kernel, which reads the operands where they lie."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.devices.cpu.ir import attention
from oarlock.devices.cpu.ir.expressions import Expr, Index, Storage, cast, const
from oarlock.devices.cpu.ir.kernels import Kernel, Store
from oarlock.devices.cpu.lower import rules
from oarlock.devices.cpu.lower.tensor_expr import KernelBuilder, TensorExpr, laid_out
from oarlock.graph import Node, Size, TensorType, Value, sizes, types_of
from oarlock.ops.attention import flash_attention

OPERATORS = attention.OPERATORS
_MOST_FOR_BODY = 128  # queries, to which a changing number may grow before it is compiled again


def claims(node: Node) -> bool:
    """A few queries, as in decoding, are left to the body. They fill no panel, and have few scores."""
    if node.op not in OPERATORS or not attention.fits(node):
        return False
    queries = node.operands[0].shape[2]
    few = sizes.example(queries) < attention.ROW_UNIT and queries < _MOST_FOR_BODY
    return not few and all(isinstance(x.shape[3], int) for x in node.operands[:3])


def _in_rows(builder: KernelBuilder, x: TensorExpr, length: Size) -> TensorExpr:
    """`x` in memory, with `length` neighbouring elements along its last axis."""
    if not sizes.alike(length, 1) and not (x.is_plain and sizes.alike(x.expr.index.stride(-1), 1)):
        x = TensorExpr((*x.shape[:-1], length), x.expr, x.pitches or (0,))
        last = len(x.shape) - 1
        return builder.store(x, [*(n for n in x.order if n != last), last])
    return builder.in_memory(x)


def _total(builder: KernelBuilder, x: TensorExpr, parts: int, like: Value) -> TensorExpr:
    if parts > 1:
        order = [0, *(n + 1 for n in attention.HEADS_INSIDE)]
        terms = laid_out(x.expr.data, (parts, *like.shape), order)
        x = rules.reduce(
            "add", builder, TensorType(x.expr.dtype, like.shape), terms, axis=(0,), keepdim=False
        )
    return x._replace(expr=cast(x.expr, like.dtype))


def lower(builder: KernelBuilder, node: Node, operands: Sequence[TensorExpr | None]) -> list[TensorExpr]:
    call, loops = attention.describe(types_of(node.inputs), node.attrs), attention.multiply_adds(node)
    arrays = [
        _in_rows(builder, x, loops[3] if n == attention.MASK else x.shape[-1] if x.shape else 1)
        for n, x in enumerate(operands)
        if x is not None
    ]
    results = [
        laid_out(Storage(dtype, sizes.product(shape)), shape, attention.HEADS_INSIDE)
        for dtype, shape in call.results
    ]
    strides = [x.expr.index.stride(n) for x in (*arrays, *results) for n in (-4, -3, -2)]
    corners = [x.at(*[Index()] * len(x.shape)) for x in arrays]
    value = Expr(
        "fixed", results[0].expr.dtype, (*corners, *map(const, call.integers + strides)), call.variant
    )
    stores = [Store(y.expr.data, Index(), value) for y in results]
    builder.kernels.append(Kernel(builder.name, loops[:3], loops[3:], stores, fresh=False, tasks=call.tasks))
    if node.op is flash_attention:
        return results
    wanted = zip(results, (1, call.parts, call.parts), node.operands, node.attrs["wanted"])
    return [_total(builder, y, parts, x) for y, parts, x, want in wanted if want]
