"""Finds the recurrences that ONNX has as `LSTM`, `GRU` and `RNN`, which take in the inputs' product too."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, cast

from oarlock.export.onnx.nodes import emit_all, known
from oarlock.graph import Graph, Node, TensorType, Value, repeat, rewrite, sizes
from oarlock.graph.dtypes import float32, int64
from oarlock.ops.control import assumed
from oarlock.ops.creation import constant
from oarlock.ops.indexing import gather
from oarlock.ops.linear import linear
from oarlock.ops.movement import concat, expand, filled, move_axis, reshape, strided_slice
from oarlock.ops.recurrent import recurrence

# For each mode: the node, Paddle's gates in ONNX's order, and further attributes.
_NODES: dict[str, tuple[str, tuple[int, ...], dict[str, Any]]] = {
    "LSTM": ("LSTM", (0, 3, 1, 2), {}),
    "GRU": ("GRU", (1, 0, 2), {"linear_before_reset": 1}),
    "RNN_TANH": ("RNN", (0,), {}),
    "RNN_RELU": ("RNN", (0,), {"activations": ("Relu",)}),
}


def _layer(product: list[Any], operands: list[Any], *, mode: str, reverse: bool) -> list[Value]:
    """The hidden state after each step, and for an LSTM the last memory, repeated as often."""
    (x, given_weight, given_bias), (_, own_weight, own_bias, _, *first) = product, operands
    (kind, gates, attrs), (rows, width) = _NODES[mode], first[0].shape
    order = known([gate * width + n for gate in gates for n in range(width)], int64)

    def ordered(parameter: Value | None) -> Value:
        whole = gather(parameter, order, axis=0) if parameter else filled(0, float32, order.shape)
        return reshape(whole, shape=(1, *whole.shape))

    weights = ordered(move_axis(given_weight, 0, 1)), ordered(own_weight)
    biases = concat(ordered(given_bias), ordered(own_bias), axis=1)
    states = [reshape(state, shape=(1, rows, width)) for state in first]
    types = [TensorType(float32, (x.shape[0], 1, rows, width)), *(state.type for state in states)]
    direction = "reverse" if reverse else "forward"
    hidden, _, *memory = emit_all(
        kind, types, x, *weights, biases, None, *states, hidden_size=width, direction=direction, **attrs
    )
    shape = (x.shape[0], rows, width)
    return [reshape(hidden, shape=shape), *(expand(last, shape=shape) for last in memory)]


class _Uses:
    def __init__(self, graph: Graph) -> None:
        self.makers = {value: node for node in graph.nodes for value in node.outputs}
        self._outputs, self._users = set(graph.outputs), defaultdict[Value, list[Node]](list)
        for node in graph.nodes:
            for value in node.operands:
                self._users[value].append(node)

    def reads_only(self, sequence: Value, step: Any) -> bool:
        """Whether nothing but that step of it is used. None stands for no step."""

        def is_harmless(user: Node) -> bool:
            if user.op is assumed:
                return self.reads_only(user.outputs[0], step)
            if step is None or user.op is not strided_slice or user.attrs["axes"] != (0,):
                return False
            start, count = self.makers.get(user.operands[1]), user.outputs[0].shape[0]
            fixed = (
                start is not None and start.op is constant and sizes.surely_equal(start.attrs["value"], step)
            )
            return fixed and sizes.surely_equal(count, 1)

        return sequence not in self._outputs and all(map(is_harmless, self._users[sequence]))

    def is_layer(self, node: Node) -> bool:
        given, weight, _, inside, *first = cast(Any, node.inputs)
        product, (_, *memories, shares) = self.makers.get(given), node.outputs
        if (
            inside
            or product is None
            or product.op is not linear
            or not all(isinstance(x.shape[1], int) for x in (weight, *first))
        ):
            return False
        last = 0 if node.attrs["reverse"] else given.shape[0] - 1
        plain = all(x.dtype is float32 for x in node.operands) and all(
            x.ndim == 1 for x in product.operands[2:]
        )
        return plain and self.reads_only(shares, None) and all(self.reads_only(x, last) for x in memories)


def with_recurrent_layers(graph: Graph) -> Graph:
    if not any(node.op is recurrence for node in graph.nodes):
        return graph
    uses, products = _Uses(graph), dict[Value | None, list[Any]]()

    def rule(node: Node, operands: list[Any]) -> list[Value]:
        if node.op is linear:
            products[node.outputs[0]] = operands
        if node.op is recurrence and uses.is_layer(node):
            return [*_layer(products[node.inputs[0]], operands, **node.attrs), Value(node.outputs[-1].type)]
        return repeat(node, operands)

    return rewrite(graph, rule)
