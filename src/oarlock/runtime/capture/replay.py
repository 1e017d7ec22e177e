"""Makes a recorded graph's calls again, on tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.graph import Graph, Value
from oarlock.ops.creation import constant
from oarlock.ops.movement import expand
from oarlock.runtime.lazy.values import Scalar
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import TensorBase
from oarlock.runtime.tensor.dispatch import Operand, apply

KeySource = Callable[[], Sequence[Operand]]


def replay(graph: Graph, inputs: Sequence[Operand]) -> list[TensorBase]:
    """Constants go in as numbers, so that sizes among them are no part of the plan's key."""
    known: dict[Value | None, Any] = {None: None} | dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        if node.op is constant:
            known[node.outputs[0]] = Scalar(node.attrs["value"], node.attrs["dtype"])
        else:
            known.update(zip(node.outputs, apply(node.op, [known[x] for x in node.inputs], node.attrs)))
    results = [known[value] for value in graph.outputs]
    return [apply(expand, [x], {"shape": ()})[0] if isinstance(x, Scalar) else x for x in results]


def random_keys(halves: Sequence[Value], draw: KeySource = state.random_key) -> dict[Value, Operand]:
    """Fresh keys for a trace's `keys`."""
    return dict(zip(halves, [half for _ in halves[::2] for half in draw()]))
