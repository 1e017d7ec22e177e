"""Last touches to a graph of ONNX nodes."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock.export.onnx.nodes import Known
from oarlock.graph import Graph, Node, Value
from oarlock.graph.dtypes import float32
from oarlock.passes.simplify import simplify

_UNDOING = {"Squeeze": "Unsqueeze", "Unsqueeze": "Squeeze"}
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def _unchanged(node: Node, makers: dict[Value | None, Node]) -> Value | None:
    """The value that the node only gives back, if any."""
    kind = node.attrs["_kind"]
    if kind == "Identity":
        return node.inputs[0]
    if (
        kind in _UNDOING
        and (before := makers.get(node.inputs[0]))
        and before.attrs["_kind"] == _UNDOING[kind]
    ):
        same_axes = before.inputs[1:] == node.inputs[1:] and before.attrs.get("axes") == node.attrs.get(
            "axes"
        )
        return before.inputs[0] if same_axes else None
    if kind in _NEUTRAL and isinstance(number := node.inputs[1], Known) and not number.ndim:
        exact = number.dtype.kind == "int" or kind != "Add"  # a sum takes the sign from a zero
        return node.inputs[0] if exact and number.array == _NEUTRAL[kind] else None
    return None


def _without_idle_nodes(graph: Graph) -> Graph:
    same: dict[Value | None, Any] = {}
    makers: dict[Value | None, Node] = {}
    nodes = []
    for original in graph.nodes:
        node = replace(original, inputs=tuple(same.get(value, value) for value in original.inputs))
        if (source := _unchanged(node, makers)) is not None:
            same[node.outputs[0]] = source
        else:
            nodes.append(node)
            makers.update(dict.fromkeys(node.outputs, node))
    return Graph(graph.inputs, nodes, [same.get(value, value) for value in graph.outputs])


def _absorbing(maker: Node, kind: str, given: Value) -> Node | None:
    """The maker, with a term or a factor for each channel taken into its constants."""
    (result,), (x, weight, *biases) = maker.outputs, maker.operands
    if not isinstance(given, Known) or given.ndim > result.ndim or not isinstance(result.shape[1], int):
        return None
    length = (*[1] * (result.ndim - given.ndim), *given.shape)[1]
    if length != given.array.size or length not in (1, result.shape[1]):
        return None
    vector, bias = np.broadcast_to(given.array.reshape(-1), result.shape[1]), next(iter(biases), None)
    if kind == "Add" and bias is None:
        return replace(maker, inputs=(x, weight, Known(vector, given.name)))
    # In half precision, the products would be rounded too soon.
    if result.dtype is not float32 or not isinstance(bias, Known) or not np.isfinite(vector).all():
        return None
    if kind == "Add":
        return replace(maker, inputs=(x, weight, Known(bias.array + vector, bias.name)))
    if maker.attrs["_kind"] != "Conv" or not isinstance(weight, Known):
        return None
    scaled = Known(weight.array * vector.reshape(-1, 1, 1, 1), weight.name)
    return replace(maker, inputs=(x, scaled, Known(bias.array * vector, bias.name)))


def _with_biases(graph: Graph) -> Graph:
    """Biases and factors go into the convolution or product before them. That leaves its shape as it was."""
    readers = (node for node in graph.nodes if node.attrs["_kind"] != "Shape")
    uses = Counter([*graph.outputs, *(value for node in readers for value in node.operands)])
    makers: dict[Value, int] = {}
    nodes: list[Node] = []
    for node in graph.nodes:
        if (kind := node.attrs["_kind"]) in ("Conv", "ConvTranspose", "Gemm"):
            makers[node.outputs[0]] = len(nodes)
        follows = kind in ("Add", "Mul") and (x := node.operands[0]) in makers and uses[x] == 1
        if follows and (whole := _absorbing(nodes[makers[x]], kind, node.operands[1])):
            nodes[makers[x]], makers[node.outputs[0]] = whole, makers[x]
            node = replace(node, inputs=(x,), attrs={"_kind": "Identity"})
        nodes.append(node)
    return replace(graph, nodes=nodes)


def tidied(graph: Graph) -> Graph:
    return simplify(_without_idle_nodes(_with_biases(graph)))
