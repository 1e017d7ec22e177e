"""Folds the biases, batch norms and scales that follow a product into one multiply-add.

That changes the rounding, but only of values which the order of a sum has rounded already.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from oarlock.devices.cpu.ir.expressions import Expr, apply
from oarlock.devices.cpu.lower.tensor_expr import KernelBuilder, TensorExpr
from oarlock.graph import Node, Value, sizes
from oarlock.graph.dtypes import float32
from oarlock.ops.define import broadcast
from oarlock.ops.elementwise import add, multiply, subtract


class _Affine(NamedTuple):
    """`base * scale + shift`, where the last two come from parameters alone."""

    base: Expr
    scale: TensorExpr | None = None
    shift: TensorExpr | None = None


def _count(x: TensorExpr) -> int:
    return sizes.example(sizes.product(x.shape))


def _is_coefficient(x: TensorExpr, result: TensorExpr) -> bool:
    stable = bool(x.expr.reads) and all(read.data.stable for read in x.expr.reads)
    return stable and all(isinstance(size, int) for size in x.shape) and _count(x) < _count(result)


def _combined(op: str, x: TensorExpr | None, y: TensorExpr) -> TensorExpr:
    if x is None:
        return y._replace(expr=apply("neg", y.expr)) if op == "subtract" else y
    shape = broadcast(x.shape, y.shape)
    return TensorExpr(shape, apply(op, x.expr, y.expr), (0,) * len(shape))


class Folding:
    def __init__(self, builder: KernelBuilder, products: Iterable[Value]) -> None:
        self._builder = builder
        self._sums = set(products)  # and what is computed from them elementwise
        self._forms: dict[Expr, _Affine] = {}

    def folded(self, node: Node, operands: Sequence[TensorExpr], result: TensorExpr) -> TensorExpr:
        """The `result` of an elementwise node, or a cheaper expression for it."""
        if self._sums.isdisjoint(node.operands) or result.expr.dtype is not float32:
            return result
        self._sums.update(node.outputs)
        if node.op not in (add, subtract, multiply):
            return result
        x, coefficient = operands if node.op is subtract or node.operands[0] in self._sums else operands[::-1]
        if not _is_coefficient(coefficient, result):
            return result
        base, scale, shift = before = self._forms.get(x.expr, _Affine(x.expr))
        if node.op is multiply:
            scale, shift = (
                _combined("multiply", scale, coefficient),
                shift and _combined("multiply", shift, coefficient),
            )
        else:
            shift = _combined(node.op.name, shift, coefficient)
        parts = [part for part in (scale, shift) if part]
        if max(map(_count, parts)) > max(_count(part) for part in (coefficient, *before[1:]) if part):
            return result  # they vary along different axes
        if x.expr in self._forms:
            terms = [self._builder.in_memory(part).expr for part in parts]
            op = "fma" if scale and shift else "multiply" if scale else "add"
            result = result._replace(expr=apply(op, base, *terms))
        self._forms[result.expr] = _Affine(base, scale, shift)
        return result
