"""Rounds the operands of a model's products to bfloat16, and the images that travel between its convolutions.

All else stays in float32, the products' sums included. So a value is rounded once on its way from one kernel
to the next, and a device that looks through the casts keeps it narrow in memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from oarlock.graph import Graph, Node, Value, repeat, rewrite, sizes
from oarlock.graph.dtypes import float32, int8
from oarlock.ops import movement, pooling, resize
from oarlock.ops.attention import flash_attention
from oarlock.ops.convolution import conv2d, conv2d_transpose
from oarlock.ops.elementwise import cast, to
from oarlock.ops.legacy import all_names
from oarlock.ops.linear import linear, matmul
from oarlock.ops.quantization import to_bfloat16

_CONVOLUTIONS, _MATRIX_PRODUCTS = (conv2d, conv2d_transpose), (matmul, linear, flash_attention)
_PRODUCTS = (*_CONVOLUTIONS, *_MATRIX_PRODUCTS)
# Rounding their operands rounds their first result, so they can work on narrow elements.
_MOVES = (
    movement.concat, movement.reshape, movement.transpose, movement.strided_slice, pooling.max_pool2d,
    resize.nearest_interp,
)  # fmt: skip
_FILTERS = (pooling.avg_pool2d, pooling.adaptive_avg_pool2d, resize.linear_interp)
# Smaller products gain nothing, and often work on coordinates, which need their digits.
_FEWEST_CHANNELS, _SHORTEST_SIDE = 8, 16


def _is_image(x: Value) -> bool:
    """Whether it has many channels, and more than one pixel."""
    many = x.ndim == 4 and isinstance(x.shape[1], int) and x.shape[1] >= _FEWEST_CHANNELS
    return many and not sizes.surely_equal(sizes.product(x.shape[2:]), 1)


def _gaining(node: Node) -> list[int]:
    """The operands of a product that are worth rounding."""
    x, y = node.operands[:2]
    if node.op is flash_attention:
        return [0, 1, 2]
    if node.op not in _CONVOLUTIONS:
        return [] if any(sizes.surely_less(size, _SHORTEST_SIDE) for size in y.shape[-2:]) else [0, 1]
    return [] if not _is_image(x) else [0] if 1 in y.shape[:2] else [0, 1]  # no instruction sums one channel


class _Rounding:
    def __init__(self, graph: Graph, names: Collection[str]) -> None:
        self._names = names
        self._rounded: dict[Value, Value] = {}
        self._asked: dict[Node, list[int]] = {}  # the operands that a node takes rounded
        self._images: set[Value] = set()  # all their users take them rounded, so they are stored only once
        self._wanted: defaultdict[Value, list[bool]] = defaultdict(list)  # whether each user takes it rounded
        self._features: set[Value] = set()  # those on their way to a convolution
        self._plan(graph)

    def _plan(self, graph: Graph) -> None:
        casts = (node for node in graph.nodes if node.op is cast)
        whole, outputs = {x.outputs[0] for x in casts if x.operands[0].dtype is int8}, set(graph.outputs)
        self._wanted |= {x: [False] for x in outputs}
        for node in reversed(graph.nodes):
            self._asked[node] = asked = self._choose(node) if whole.isdisjoint(node.operands) else []
            for n, x in enumerate(node.operands):
                self._wanted[x].append(n in asked)
                if n in asked and _is_image(x) and x not in outputs and node.op not in _MATRIX_PRODUCTS:
                    self._images.add(x)
            if (asked and node.op in _CONVOLUTIONS) or not self._features.isdisjoint(node.outputs):
                self._features.update(node.operands)

    def _choose(self, node: Node) -> list[int]:
        if not node.operands or node.operands[0].dtype is not float32:
            return []
        if node.op in _PRODUCTS:
            return _gaining(node) if not self._names or not all_names(node.op).isdisjoint(self._names) else []
        if node.op in _MOVES:
            narrow = set(self._wanted[node.outputs[0]]) == {True} or node.outputs[0] in self._images
            return [n for n, x in enumerate(node.operands) if narrow and x.dtype is float32]
        filters = node.op in _FILTERS and node.outputs[0] in self._features
        return [0] if filters and _is_image(node.operands[0]) else []

    def _narrow(self, x: Value) -> Value:
        if x not in self._rounded:
            self._rounded[x] = to_bfloat16(x)
        return self._rounded[x]

    def _widened(self, narrow: Value) -> Value:
        self._rounded[wide := to(narrow, float32)] = narrow
        return wide

    def __call__(self, node: Node, operands: list[Any]) -> Sequence[Value]:
        asked = self._asked[node]
        if asked and (node.op in _MOVES or node.op is flash_attention):
            narrow = [self._narrow(x) if n in asked else x for n, x in enumerate(operands)]
            first, *others = node.op.results(*narrow, **node.attrs)
            return [self._widened(first), *others]
        operands = [self._widened(self._narrow(x)) if n in asked else x for n, x in enumerate(operands)]
        attrs = {
            name: with_bfloat16_products(x, self._names) if isinstance(x, Graph) else x
            for name, x in node.attrs.items()
        }
        results = zip(node.outputs, repeat(replace(node, attrs=attrs), operands))
        return [self._widened(self._narrow(new)) if old in self._images else new for old, new in results]


def with_bfloat16_products(graph: Graph, names: Collection[str] = ()) -> Graph:
    """`names` limits it to the products that go by one of them."""
    return rewrite(graph, _Rounding(graph, names))
