"""Rewrites that change how a graph rounds: float16, loss scaling, and sums of products in half precision."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Container, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from oarlock.graph import Graph, Node, Primitive, Rule, Value, repeat, rewrite, sizes
from oarlock.graph.dtypes import float16, float32
from oarlock.ops.autodiff import forward_of
from oarlock.ops.convolution import conv2d, conv2d_filter, conv2d_transpose
from oarlock.ops.elementwise import to, widened
from oarlock.ops.linear import matmul
from oarlock.ops.movement import narrow
from oarlock.passes.decomposition import can_run, decompose

# A half-precision accumulator takes this many products at a time, or more if the blocks would be too many.
_BLOCK, _MOST_BLOCKS = 16, 32


class _Everything:
    def __contains__(self, value: object) -> bool:
        return True


def _retyped(attr: Hashable) -> Hashable:
    return tuple(map(_retyped, attr)) if attr.__class__ is tuple else float16 if attr is float32 else attr


def _restored(originals: Sequence[Value | None], values: Sequence[Any]) -> list[Any]:
    return [original and to(value, original.dtype) for original, value in zip(originals, values)]


def _rounded(value: Value | None) -> Any:
    return to(value, float16) if value is not None and value.dtype is float32 else value


@dataclass(frozen=True)
class Halving:
    """The rule that makes the nodes with these `results` take and give float16 in place of float32.

    Inputs keep their types. Those in `exact` are not rounded, and `inputs` notes those that always are.
    """

    results: Container[Value] = frozenset()
    inputs: frozenset[Value] = frozenset()
    exact: frozenset[Value] = frozenset()

    def __call__(self, node: Node, operands: list[Value | None]) -> Sequence[Value]:
        if not node.outputs or node.outputs[0] not in self.results:
            return repeat(node, _restored(node.inputs, operands))
        operands = [x if x in self.exact else _rounded(x) for x in operands]
        if self.exact.isdisjoint(operands) and not node.regions:
            # An operator that insists on float32 somewhere refuses this, and then runs in that.
            with contextlib.suppress(TypeError, ValueError):
                attrs = {name: _retyped(attr) for name, attr in node.attrs.items()}
                return [*map(_rounded, node.op.results(*operands, **attrs))]
        attrs = {name: _halved_inside(x) if isinstance(x, Graph) else x for name, x in node.attrs.items()}
        return [*map(_rounded, node.op.results(*_restored(node.inputs, operands), **attrs))]


ALL_HALVED = Halving(_Everything())


def _halved_inside(graph: Graph) -> Graph:
    return rewrite(graph, ALL_HALVED, lambda outputs: _restored(graph.outputs, outputs))


def with_scaled_loss(
    rule: Rule, seeds: Collection[Value], gradients: Collection[Value], scale: float
) -> Rule:
    """Backward passes start from `scale` times their `seeds`. The `gradients` are divided in float32."""

    def scaling(node: Node, operands: list[Value | None]) -> list[Value]:
        pairs = list(zip(node.outputs, rule(node, operands)))
        pairs = [(x, y * scale if x in seeds else y) for x, y in pairs]
        return [widened(y) / scale if x in gradients else y for x, y in pairs]

    return scaling


def _is_half_product(node: Node) -> bool:
    return node.op is matmul and node.outputs[0].dtype is float16


def _in_blocks(node: Node, operands: list[Value]) -> list[Value]:
    if not _is_half_product(node):
        return repeat(node, operands)
    x, y = operands
    axes = x.ndim - 1 - node.attrs["transpose_x"], y.ndim - 2 + node.attrs["transpose_y"]
    inner = x.shape[axes[0]]
    block = _BLOCK * max(int(sizes.ceil_div(inner, _BLOCK * _MOST_BLOCKS)), 1)
    partials = [
        matmul(
            *(narrow(z, axis, at, min(block, inner - at)) for z, axis in zip(operands, axes)), **node.attrs
        )
        for at in range(0, max(inner, 1), block)
    ]
    return [sum(partials[1:], partials[0])]


def with_half_partials(graph: Graph) -> Graph:
    """Matrix products of float16 round their running totals to float16. Convolutions stay as they are."""

    def hides_none(node: Node) -> bool:
        if forward_of(node.op) in (conv2d, conv2d_transpose, conv2d_filter) or node.op is matmul:
            return True
        return can_run(node, lambda part: isinstance(part.op, Primitive) and not _is_half_product(part))

    return rewrite(decompose(graph, hides_none), _in_blocks)
