"""Turns a lowered graph into the messages of an ONNX file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, ValueInfoProto, defs, helper

from oarlock.export.onnx.nodes import SMALL, Known
from oarlock.graph import Dim, DType, Graph, ListType, Node, Size, Value, dtypes

_NAMES = {dtypes.float32: "FLOAT", dtypes.float64: "DOUBLE"}


def _element(dtype: DType) -> int:
    if dtype in dtypes.FLOAT8:
        raise NotImplementedError(f"onnx.export: Oarlock does not write {dtype.name}; cast it first")
    number: int = getattr(TensorProto, _NAMES.get(dtype, dtype.name.upper()))
    return number


def bytes_of(value: Known) -> memoryview:
    return np.ascontiguousarray(value.array).reshape(-1).view(np.uint8).data


def initializers(graph: GraphProto) -> Iterator[TensorProto]:
    """Those of nested graphs too."""
    yield from graph.initializer
    for attribute in (x for node in graph.node for x in node.attribute if x.HasField("g")):
        yield from initializers(attribute.g)


def _own_operands(node: Node) -> tuple[Value | None, ...]:
    """Without those that it only hands to its graphs."""
    return node.inputs[: node.attrs.get("_count")]


def _attribute(name: str, attr: Any, kind: Any) -> AttributeProto:
    if isinstance(attr, DType):
        attr = _element(attr)
    elif kind == defs.OpSchema.AttrType.FLOAT:
        attr = float(attr)
    return helper.make_attribute(name, attr, attr_type=int(kind))


class Namer:
    """Names the values of one model."""

    def __init__(self, opset: int, reserved: Iterable[str]) -> None:
        self.opset, self._taken = opset, dict.fromkeys(reserved, 0)
        self._size_names: dict[Size, str] = {}
        self.constants: dict[str, Known] = {}  # for the initializers, which are left without elements

    def new(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 0
        return name

    def described(self, name: str, value: Value, nested: bool) -> ValueInfoProto:
        """Inside a branch or a loop a size has no name, since it may differ from one run to the next."""
        if isinstance(value.type, ListType):
            return helper.make_tensor_sequence_value_info(name, _element(value.dtype), [None] * value.ndim)
        shape = [
            size
            if not isinstance(size, Dim)
            else None
            if nested
            else self._size_names.setdefault(size, f"{name}_dim{axis}")
            for axis, size in enumerate(value.shape)
        ]
        return helper.make_tensor_value_info(name, _element(value.dtype), shape)

    def main_graph(self, graph: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> GraphProto:
        return _Scope(self, graph, {}).message("main", inputs, outputs, nested=False)


class _Scope:
    """One graph. A constant goes into the innermost that can hold it, since runtimes optimise only those."""

    def __init__(self, namer: Namer, graph: Graph, outer: dict[Value, str]) -> None:
        self._namer, self._graph, self._names = namer, graph, outer
        self._initializers: list[TensorProto] = []
        self._users = Counter[Value | None](graph.outputs)
        for node in graph.nodes:
            self._users.update([*_own_operands(node), *(x for inner in node.regions for x in inner.used())])

    def message(self, title: str, inputs: Sequence[str], outputs: Sequence[str], nested: bool) -> GraphProto:
        graph, wanted = self._graph, dict(zip(self._graph.outputs, outputs))
        self._names.update(zip(graph.inputs, inputs))
        nodes = [self._node(node, wanted) for node in graph.nodes]
        for value, name in zip(graph.outputs, outputs):
            if (source := self._name(value)) != name:
                nodes.append(helper.make_node("Identity", [source], [name], self._namer.new("Identity")))
        given = [self._namer.described(name, value, nested) for name, value in zip(inputs, graph.inputs)]
        made = [self._namer.described(name, value, nested) for name, value in zip(outputs, graph.outputs)]
        return helper.make_graph(nodes, title, given, made, self._initializers)

    def _name(self, value: Value | None) -> str:
        if isinstance(value, Known) and value not in self._names:
            self._names[value] = name = self._namer.new(value.name or "constant")
            self._namer.constants[name] = value
            self._initializers.append(
                TensorProto(name=name, data_type=_element(value.dtype), dims=value.array.shape)
            )
        return "" if value is None else self._names[value]

    def _node(self, node: Node, wanted: dict[Value, str]) -> NodeProto:
        kind, new = node.attrs["_kind"], self._namer.new
        inputs = [*map(self._name, _own_operands(node))]
        self._names.update((value, wanted.get(value) or new(kind.lower())) for value in node.outputs)
        made = helper.make_node(
            kind, inputs, [*map(self._name, node.outputs)], new(node.attrs.get("_note") or kind)
        )
        declared = defs.get_schema(kind, self._namer.opset).attributes
        for name, attr in node.attrs.items():
            if isinstance(attr, Graph):
                attr = self._nested(f"{made.name}_{name}", attr, node.inputs[len(inputs) :])
            elif name == "_fill":
                name, attr = (
                    "value",
                    helper.make_tensor("", _element(attr.dtype), [1], attr.array.tobytes(), True),
                )
            if name in declared:
                made.attribute.append(_attribute(name, attr, declared[name].type))
        return made

    def _is_shared(self, value: Value | None) -> bool:
        if not isinstance(value, Known):
            return True
        return value.array.size > SMALL and (value in self._names or self._users[value] > 1)

    def _nested(self, title: str, graph: Graph, around: Sequence[Value | None]) -> GraphProto:
        count, new = len(graph.inputs) - len(around), self._namer.new
        pairs = zip(graph.inputs[count:], around)
        outer = {
            inner: self._name(value) for inner, value in pairs if inner is not value or self._is_shared(value)
        }
        inputs, outputs = [new("state") for _ in range(count)], [new("result") for _ in graph.outputs]
        return _Scope(self._namer, graph, outer).message(title, inputs, outputs, nested=True)
