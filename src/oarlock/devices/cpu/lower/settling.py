"""Foresees the layouts that a graph's inputs will have in later steps, so that it is compiled once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from oarlock.devices.cpu.ir.layout import Layout
from oarlock.devices.cpu.lower import lowering
from oarlock.devices.cpu.lower.images import CHANNELS_LAST, FILTERS_LAST
from oarlock.devices.protocol import InputInfo
from oarlock.graph import Graph, Value
from oarlock.ops import convolution, elementwise
from oarlock.passes.decomposition import decompose

_CHANNELS_FIRST = (1, 0, 2, 3)


def _layout(x: Value, axes: Sequence[int]) -> Layout:
    order = [n for n in axes if x.shape[n] != 1] if x.ndim == len(axes) else []
    return None if order == sorted(order) else tuple(order)


def _gradient_layout(filters: Value) -> Layout:
    return _layout(filters, FILTERS_LAST)


def settled_layouts(graph: Graph, infos: Sequence[InputInfo]) -> dict[int, Hashable]:
    return _of_images(graph, infos) | _of_filters(graph, infos)


def _of_images(graph: Graph, infos: Sequence[InputInfo]) -> dict[int, Hashable]:
    """The direct tier puts channels first. They will come last once the graph before this one is compiled."""
    return {
        n: _layout(x, CHANNELS_LAST)
        for n, (x, info) in enumerate(zip(graph.inputs, infos))
        if not (info.parameter or info.donated) and info.layout and info.layout == _layout(x, _CHANNELS_FIRST)
    }


def _of_filters(graph: Graph, infos: Sequence[InputInfo]) -> dict[int, Hashable]:
    """For row-major filters that are being trained, and their optimizer's state: their gradient's layout."""
    layouts = {
        n: layout
        for n, (x, info) in enumerate(zip(graph.inputs, infos))
        if info.layout is None and (layout := _gradient_layout(x))
    }
    changing = [n for n in layouts if infos[n].parameter and (infos[n].donated or infos[n].trained)]
    if not changing:
        return {}
    graph = decompose(graph, lowering.claims)
    gradients = {
        x for x, info in zip(graph.inputs, infos) if info.layout and info.layout == _gradient_layout(x)
    }
    neighbours: defaultdict[Value, list[Value]] = defaultdict(list)
    for node in graph.nodes:
        if node.op is convolution.conv2d_filter:
            gradients.add(node.outputs[0])
        elif node.op in elementwise.ELEMENTWISE:
            (result,) = node.outputs
            for x in (x for x in node.operands if x.shape == result.shape):
                neighbours[x].append(result)
                neighbours[result].append(x)
    settled: set[Value] = set()
    for n in changing:
        group = _connected(graph.inputs[n], neighbours)
        # Another part of the round may make the gradient, and will have been compiled by then.
        if infos[n].trained or not gradients.isdisjoint(group):
            settled |= {
                x for x, info in zip(graph.inputs, infos) if x in group and (info.donated or infos[n].trained)
            }
    return {n: layout for n, layout in layouts.items() if graph.inputs[n] in settled}


def _connected(start: Value, neighbours: defaultdict[Value, list[Value]]) -> set[Value]:
    found, waiting = {start}, [start]
    while waiting:
        new = set(neighbours[waiting.pop()]) - found
        found |= new
        waiting += new
    return found
