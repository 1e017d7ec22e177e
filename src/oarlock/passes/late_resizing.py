"""Convolves an image before it is enlarged, and not after. A 1x1 convolution and a resize commute.

Feature pyramids enlarge coarse images, join them to a fine one, and mix the channels. The coarse ones' share
of that is then computed for a quarter of the pixels, or fewer.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.graph import Graph, Node, Value, repeat, rewrite, sizes
from oarlock.ops.convolution import conv2d
from oarlock.ops.movement import concat, narrow
from oarlock.ops.resize import linear_interp, nearest_interp

_POINTWISE = {"groups": 1, "strides": (1, 1), "paddings": ((0, 0), (0, 0))}
_FEWEST_CHANNELS = 32  # with fewer, resizing the result costs as much as is saved


def _enlarges(node: Node) -> bool:
    if node.op not in (nearest_interp, linear_interp) or len(node.attrs["shape"]) != 2:
        return False
    (x,), (y,) = node.operands, node.outputs
    before, after = (sizes.example(sizes.product(z.shape[2:])) for z in (x, y))
    return x.ndim == 4 and sizes.example(x.shape[1]) >= _FEWEST_CHANNELS and after >= 3 * before


def _is_settled(x: Value) -> bool:
    """Whether its channels pick a fixed part of the filters, and its other sizes can be compared."""
    return isinstance(x.shape[1], int) and not any(map(sizes.is_unknown, x.shape))


def _mixed(
    parts: Sequence[Value], weight: Value, sources: Mapping[Value, tuple[Node, Value]], attrs: Any
) -> Value:
    counts = [part.shape[1] for part in parts]
    starts = itertools.accumulate(counts, initial=0)
    weights = [narrow(weight, 1, start, count) for start, count in zip(starts, counts)]
    fine = [(part, own) for part, own in zip(parts, weights) if part not in sources]
    joined = [xs[0] if len(xs) == 1 else concat(*xs, axis=1) for xs in zip(*fine)]
    terms = [conv2d(*joined, **attrs)] if fine else []
    for part, own in zip(parts, weights):
        if part in sources:
            resize, coarse = sources[part]
            terms.append(resize.op(conv2d(coarse, own, **attrs), **resize.attrs))
    total: Value = functools.reduce(operator.add, terms)
    return total


def resize_late(graph: Graph) -> Graph:
    sources: dict[Value, tuple[Node, Value]] = {}  # of enlarged images: the resize, and what it took
    parts_of: dict[Value, list[Value]] = {}

    def rule(node: Node, operands: list[Any]) -> Sequence[Value]:
        results = repeat(node, operands)
        if _enlarges(node):
            sources[results[0]] = node, operands[0]
        elif node.op is concat and node.attrs["axis"] == 1:
            parts_of[results[0]] = operands
        elif node.op is conv2d and _POINTWISE.items() <= node.attrs.items():
            x, weight = operands
            parts, one_tap = parts_of.get(x, [x]), sizes.surely_equal(sizes.product(weight.shape[2:]), 1)
            if one_tap and not sources.keys().isdisjoint(parts) and all(map(_is_settled, parts)):
                return [_mixed(parts, weight, sources, node.attrs)]
        return results

    return rewrite(graph, rule) if any(map(_enlarges, graph.nodes)) else graph
