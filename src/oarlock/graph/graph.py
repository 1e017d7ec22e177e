"""Graphs of operator calls, and how they are built."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from oarlock.graph.dtypes import DType
from oarlock.graph.sizes import Assumption, Dim, Shape, data_symbols, in_rule, source
from oarlock.graph.types import TensorType

if TYPE_CHECKING:
    from oarlock.graph.op import Op

Attrs: TypeAlias = dict[str, Any]  # each operator knows the types of its own
AttrItems: TypeAlias = tuple[tuple[str, Hashable], ...]  # the same, as part of a key
Gradients: TypeAlias = tuple["Value | None", ...]  # of a call's operands or results; None where there is none
Operand: TypeAlias = "Value | float | Dim"

OPS: dict[str, Op] = {}


def _binary(name: str, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return OPS[name](other, self) if swapped else OPS[name](self, other)

    return method


class Value:
    """An input of a graph or a result of one of its nodes. Arithmetic on it adds nodes; `==` is identity."""

    __slots__ = ("type",)

    def __init__(self, type: TensorType) -> None:
        self.type = type

    def __repr__(self) -> str:
        return f"Value({self.type})"

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _binary("floor_divide", True)
    __lt__, __gt__ = _binary("less_than"), _binary("less_than", True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", True)
    __and__, __or__, __xor__ = _binary("bitwise_and"), _binary("bitwise_or"), _binary("bitwise_xor")

    def __neg__(self) -> Value:
        return OPS["neg"](self)

    def __invert__(self) -> Value:
        return OPS["bitwise_not"](self)


def types_of(values: Iterable[Value | None]) -> tuple[TensorType | None, ...]:
    return tuple(None if value is None else value.type for value in values)


@dataclass(eq=False, slots=True)
class Node:
    """One call. An absent optional operand is None; a list operand is the tail of `inputs`."""

    op: Op
    inputs: tuple[Value | None, ...]
    attrs: Attrs
    outputs: tuple[Value, ...]
    origin: int = -1  # which recorded call this node came from, for errors found late

    @property
    def operands(self) -> list[Value]:
        return [value for value in self.inputs if value is not None]

    @property
    def regions(self) -> list[Graph]:
        return [attr for attr in self.attrs.values() if isinstance(attr, Graph)]

    @property
    def has_effect(self) -> bool:
        return self.op.effect or any(node.has_effect for graph in self.regions for node in graph.nodes)

    @property
    def defines(self) -> tuple[Dim, ...]:
        """The data symbols that get their values when it runs. Later nodes see them, nested ones too."""
        return self.attrs.get("defines", ())  # type: ignore[no-any-return]

    def symbolic_sizes(self) -> Iterator[Dim]:
        """Those among its attributes, and those of its nested graphs' nodes."""
        waiting = [*self.attrs.values()]
        while waiting:
            if isinstance(attr := waiting.pop(), Dim):
                yield attr
            elif isinstance(attr, Graph):
                waiting += [inner for node in attr.nodes for inner in node.attrs.values()]
            elif isinstance(attr, tuple):
                waiting += [attr.excess] if isinstance(attr, Assumption) else attr


@dataclass(eq=False)
class Graph:
    """Nodes in running order. A nested graph is an attribute of a node, and sees only its own inputs."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def used(self) -> set[Value]:
        return {*self.outputs, *(value for node in self.nodes for value in node.operands)}

    def __str__(self) -> str:
        names: dict[Value | None, str] = {None: "None"}

        def declare(values: Iterable[Value]) -> str:
            return ", ".join(f"{names.setdefault(v, f'v{len(names) - 1}')}: {v.type}" for v in values)

        lines = [f"graph({declare(self.inputs)}):"]
        for node in self.nodes:
            arguments = [names[value] for value in node.inputs]
            arguments += [f"{name}={_text(attr)}" for name, attr in node.attrs.items()]
            results = f"{declare(node.outputs)} = " if node.outputs else ""
            lines.append(f"  {results}{node.op.name}({', '.join(arguments)})")
        return "\n".join([*lines, f"  return {', '.join(names[value] for value in self.outputs)}"])


def _text(attr: Hashable) -> str:
    if isinstance(attr, tuple):
        return f"[{', '.join(map(_text, attr))}]"
    if isinstance(attr, Graph):
        return "\n".join(["{", *(f"    {line}" for line in str(attr).splitlines()), "  }"])
    if isinstance(attr, Dim):
        return source(attr)
    return attr.name if isinstance(attr, DType) else repr(attr)


class _Building(threading.local):
    nodes: list[Node]


_building = _Building()

# Given a node and what has become of its operands, it builds what becomes of its results.
Rule: TypeAlias = Callable[[Node, list[Any]], Sequence[Value]]


def _appending_to(graph: Graph, work: Callable[[], Any]) -> Any:
    outer = getattr(_building, "nodes", [])
    try:
        _building.nodes = graph.nodes
        return in_rule(work)
    finally:
        _building.nodes = outer


def append(op: Op, inputs: Sequence[Value | None], attrs: Attrs, types: Iterable[TensorType]) -> list[Value]:
    """Adds a node to the graph that this thread is building."""
    outputs = [Value(type) for type in types]
    _building.nodes.append(Node(op, tuple(inputs), attrs, tuple(outputs)))
    return outputs


def build(function: Callable[..., Value | Sequence[Value]], types: Iterable[TensorType | None]) -> Graph:
    """The graph of the operator calls that `function` makes on inputs of these types."""
    arguments = [None if type is None else Value(type) for type in types]
    graph = Graph([value for value in arguments if value is not None])
    results = _appending_to(graph, lambda: function(*arguments))
    graph.outputs = [results] if isinstance(results, Value) else list(results)
    return prune(graph)


def repeat(node: Node, operands: Sequence[Value | None]) -> list[Value]:
    """Adds the same call on other operands of the same types."""
    return append(node.op, operands, node.attrs, (value.type for value in node.outputs))


def rewrite(graph: Graph, rule: Rule, finish: Callable[[list[Value]], list[Value]] = list) -> Graph:
    """The graph, on the same inputs, with what `rule` builds for each node and `finish` for the outputs."""
    result = Graph(graph.inputs)
    copies: dict[Value | None, Any] = {None: None} | {value: value for value in graph.inputs}

    def copy_nodes() -> list[Value]:
        for node in graph.nodes:
            first = len(result.nodes)
            copies.update(zip(node.outputs, rule(node, [copies[x] for x in node.inputs]), strict=True))
            for made in result.nodes[first:]:
                made.origin = node.origin
        return finish([copies[value] for value in graph.outputs])

    result.outputs = _appending_to(result, copy_nodes)
    return prune(result)


def inline(graph: Graph, inputs: Sequence[Value]) -> tuple[list[Node], dict[Value, Value]]:
    """Copies `graph` into the one being built. Returns the copied nodes and where each value went."""
    copies = dict(zip(graph.inputs, inputs, strict=True))
    start = len(_building.nodes)
    for node in graph.nodes:
        copies.update(zip(node.outputs, repeat(node, [value and copies[value] for value in node.inputs])))
    return _building.nodes[start:], copies


def called(graph: Graph, operands: Sequence[Value]) -> list[Value]:
    """The outputs of a copy of `graph` in the one being built."""
    copies = inline(graph, operands)[1]
    return [copies[value] for value in graph.outputs]


def prune(graph: Graph, keeps: Callable[[Node], bool] = lambda node: node.has_effect) -> Graph:
    """Drops the nodes that lead to no output, by a result or by a size, except those that it `keeps`."""
    needed, symbols = set(graph.outputs), set[str]()
    any_defined = any("defines" in node.attrs for node in graph.nodes)
    kept = []
    for node in reversed(graph.nodes):
        sized = any_defined and not symbols.isdisjoint(data_symbols(node.defines))
        if sized or not needed.isdisjoint(node.outputs) or keeps(node):
            needed.update(node.operands)
            if any_defined:
                symbols |= data_symbols(node.symbolic_sizes())
            kept.append(node)
    return replace(graph, nodes=kept[::-1])
