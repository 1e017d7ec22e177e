"""Last touches to a graph of ONNX nodes."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock.export.onnx.nodes import Known
from oarlock.graph import Graph, Node, Value


def _with_bias(maker: Node, bias: Value) -> Node | None:
    (result,) = maker.outputs
    if not isinstance(bias, Known) or len(maker.inputs) != 2 or bias.ndim > result.ndim:
        return None
    shape = (*[1] * (result.ndim - bias.ndim), *bias.shape)
    if not isinstance(channels := result.shape[1], int) or bias.array.size != shape[1]:
        return None
    if shape[1] not in (1, channels):
        return None
    vector = Known(np.broadcast_to(bias.array.reshape(-1), channels), bias.name)
    return replace(maker, inputs=(*maker.inputs, vector))


def _without_identities(graph: Graph) -> Graph:
    same: dict[Value | None, Any] = {}
    nodes = []
    for node in graph.nodes:
        inputs = tuple(same.get(value, value) for value in node.inputs)
        if node.attrs["_kind"] == "Identity":
            same[node.outputs[0]] = inputs[0]
        else:
            nodes.append(replace(node, inputs=inputs))
    return Graph(graph.inputs, nodes, [same.get(value, value) for value in graph.outputs])


def _with_biases(graph: Graph) -> Graph:
    """A bias goes into the node that makes what it is added to."""
    uses = Counter([*graph.outputs, *(value for node in graph.nodes for value in node.operands)])
    makers: dict[Value, int] = {}
    nodes: list[Node] = []
    for node in graph.nodes:
        if node.attrs["_kind"] == "Add":
            total, bias = node.operands[:: 1 if node.operands[0] in makers else -1]
            if total in makers and uses[total] == 1 and (whole := _with_bias(nodes[makers[total]], bias)):
                nodes[makers[total]] = replace(whole, outputs=node.outputs)
                continue
        if node.attrs["_kind"] in ("Conv", "ConvTranspose", "Gemm"):
            makers[node.outputs[0]] = len(nodes)
        nodes.append(node)
    return replace(graph, nodes=nodes)


def tidied(graph: Graph) -> Graph:
    return _with_biases(_without_identities(graph))
