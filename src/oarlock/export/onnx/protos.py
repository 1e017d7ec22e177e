"""Turns a lowered graph into the messages of an ONNX file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, defs, helper

from oarlock.export.onnx.nodes import Known
from oarlock.export.onnx.regions import own_operands
from oarlock.graph import Dim, DType, Graph, ListType, Node, Size, Value, dtypes

_NAMES = {dtypes.float32: "FLOAT", dtypes.float64: "DOUBLE"}


def _element(dtype: DType) -> int:
    number: int = getattr(TensorProto, _NAMES.get(dtype, dtype.name.upper()))
    return number


def bytes_of(value: Known) -> memoryview:
    return np.ascontiguousarray(value.array).reshape(-1).view(np.uint8).data


def _header(name: str, value: Value) -> TensorProto:
    return TensorProto(name=name, data_type=_element(value.dtype), dims=[*map(int, value.shape)])


class Namer:
    """Names the values of one model. Its initializers are left without their elements."""

    def __init__(self, opset: int, reserved: Iterable[str]) -> None:
        self._opset, self._taken = opset, dict.fromkeys(reserved, 0)
        self._size_names: dict[Size, str] = {}
        self.constants: dict[Known, str] = {}

    def _new(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 0
        return name

    def _info(self, name: str, value: Value, public: bool) -> ValueInfoProto:
        """Inside a branch or a loop a size has no name, since it may differ from one run to the next."""

        def described(axis: int, size: Size) -> int | str | None:
            if isinstance(size, Dim):
                return self._size_names.setdefault(size, f"{name}_dim{axis}") if public else None
            return size

        shape = [described(axis, size) for axis, size in enumerate(value.shape)]
        if isinstance(value.type, ListType):
            return helper.make_tensor_sequence_value_info(name, _element(value.dtype), [None] * value.ndim)
        return helper.make_tensor_value_info(name, _element(value.dtype), shape)

    def _name(self, value: Value | None, names: Mapping[Value, str]) -> str:
        if isinstance(value, Known):
            if value not in self.constants:
                self.constants[value] = self._new(value.name or "constant")
            return self.constants[value]
        return "" if value is None else names[value]

    def _node(self, node: Node, names: dict[Value, str], wanted: dict[Value, str]) -> NodeProto:
        kind, own = node.attrs["_kind"], own_operands(node)
        inputs = [self._name(value, names) for value in own]
        names.update((value, wanted.get(value) or self._new(kind.lower())) for value in node.outputs)
        title = self._new(node.attrs.get("_note") or kind)
        made = helper.make_node(kind, inputs, [names[value] for value in node.outputs], title)
        declared = defs.get_schema(kind, self._opset).attributes
        for name, attr in node.attrs.items():
            if isinstance(attr, Graph):
                outer = [self._name(value, names) for value in node.inputs[len(own) :]]
                attr = self._nested(f"{title}_{name}", attr, outer)
            elif name == "_fill":
                name, attr = (
                    "value",
                    helper.make_tensor("", _element(attr.dtype), [1], attr.array.tobytes(), True),
                )
            elif name not in declared:
                continue
            made.attribute.append(_attribute(name, attr, declared[name].type))
        return made

    def _nested(self, title: str, graph: Graph, outer: Sequence[str]) -> GraphProto:
        own = graph.inputs[: len(graph.inputs) - len(outer)]
        inputs, outputs = [self._new("state") for _ in own], [self._new("result") for _ in graph.outputs]
        return self._graph(title, graph, inputs, outputs, dict(zip(graph.inputs[len(own) :], outer)), False)

    def _graph(
        self, title: str, graph: Graph, inputs: Sequence[str], outputs: Sequence[str],
        outer: dict[Value, str], public: bool,
    ) -> GraphProto:  # fmt: skip
        names, wanted = outer | dict(zip(graph.inputs, inputs)), dict(zip(graph.outputs, outputs))
        nodes = [self._node(node, names, wanted) for node in graph.nodes]
        for value, name in zip(graph.outputs, outputs):
            if (source := self._name(value, names)) != name:
                nodes.append(helper.make_node("Identity", [source], [name], self._new("Identity")))
        given = [self._info(name, value, public) for name, value in zip(inputs, graph.inputs)]
        made = [self._info(name, value, public) for name, value in zip(outputs, graph.outputs)]
        return helper.make_graph(nodes, title, given, made)

    def main_graph(self, graph: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> GraphProto:
        made = self._graph("main", graph, inputs, outputs, {}, True)
        made.initializer.extend(_header(name, value) for value, name in self.constants.items())
        return made


def _attribute(name: str, attr: Any, kind: Any) -> Any:
    if isinstance(attr, DType):
        attr = _element(attr)
    elif kind == defs.OpSchema.AttrType.FLOAT:
        attr = float(attr)
    return helper.make_attribute(name, attr, attr_type=int(kind))
