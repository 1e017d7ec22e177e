"""Hands a traced graph to `oarlock.export`, with its tensors' elements and the operators' schemas."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.devices.reference import Interpreter
from oarlock.export import descent, lowering
from oarlock.graph import Graph, Value, prune
from oarlock.paddle._opset import operators, schema  # noqa: F401
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor.dispatch import value_of


def _with_defaults(kind: str, attrs: dict[str, Any]) -> dict[str, Any]:
    return found.with_defaults(attrs) if (found := schema.find(kind)) else {}


def _arrays(graph: Graph, stored: Mapping[Value, Tensor]) -> dict[Value, descent.Stored]:
    used = graph.used()
    return {
        value: descent.Stored(value_of(x).to_numpy(), x._name, x._is_parameter and x._tracked)
        for value, x in stored.items()
        if value in used
    }


def write(
    prefix: str | os.PathLike[str], graph: Graph, inputs: Mapping[str, Value], stored: Mapping[Value, Tensor],
    keys: Sequence[Value] = (), outputs: Sequence[str] = (),
) -> None:  # fmt: skip
    """Every input that the graph's outputs need is among `inputs`, `stored` and the random `keys`."""
    graph, file_schema = prune(graph), lowering.FileSchema(_with_defaults, schema.tag_of)
    lowering.write(prefix, graph, inputs, _arrays(graph, stored), keys, file_schema, outputs)


def write_onnx(
    path: str | os.PathLike[str], graph: Graph, inputs: Mapping[str, Value], stored: Mapping[Value, Tensor],
    keys: Sequence[Value] = (), *, outputs: Sequence[str] = (), opset: int | None = None,
) -> int:  # fmt: skip
    """The same, as an ONNX model with these names for its `outputs` if any. Gives its opset."""
    from oarlock.export.onnx import writing

    graph, names = prune(graph), outputs or [f"fetch_name_{n}" for n in range(len(graph.outputs))]
    return writing.write(
        path,
        graph,
        inputs,
        _arrays(graph, stored),
        keys,
        names,
        opset,
        lambda part, xs: Interpreter(part)(*xs),
    )
