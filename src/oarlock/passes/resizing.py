"""Separates a graph's structure from its sizes, and puts other sizes back in."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from oarlock.graph import Dim, Graph, Node, Op, Size, TensorType, Value, types_of
from oarlock.graph.sizes import Assumption, evaluate, minimum
from oarlock.ops.control import assumed

Items = tuple[tuple[str, Any], ...]
Change = Callable[[int], Any]


class NodeKey(NamedTuple):
    op: Op
    operands: tuple[int | None, ...]
    attrs: Items


class Structure(NamedTuple):
    """A graph with None for each size that could change. Sizes 0 and 1 stay, since they change meaning."""

    inputs: tuple[Any, ...]
    calls: tuple[NodeKey, ...]
    outputs: tuple[int, ...]


def _map_sizes(sizes: Any, change: Change) -> Any:
    if isinstance(sizes, tuple):
        return tuple(_map_sizes(size, change) for size in sizes)
    return change(sizes) if sizes > 1 else sizes


def _map_attrs(attrs: Iterable[tuple[str, Any]], change: Change) -> Items:
    def mapped(name: str, attr: Any) -> Any:
        if name == "forward":  # a gradient carries the attributes of its forward call
            return _map_attrs(attr, change)
        return _map_sizes(attr, change) if name in ("shape", "shapes") else attr

    return tuple((name, mapped(name, attr)) for name, attr in attrs)


def split_sizes(graph: Graph, fixed: Collection[Value]) -> tuple[Structure, tuple[int, ...]]:
    """The structure and the sizes taken out of it. The shapes of the `fixed` inputs are structure."""
    sizes: list[int] = []
    numbers: dict[Value | None, Any] = {None: None} | {value: n for n, value in enumerate(graph.inputs)}
    inputs = [(x.dtype, x.shape if x in fixed else _map_sizes(x.shape, sizes.append)) for x in graph.inputs]
    calls = []
    for node in graph.nodes:
        operands = tuple(numbers[value] for value in node.inputs)
        calls.append(NodeKey(node.op, operands, _map_attrs(node.attrs.items(), sizes.append)))
        numbers.update((value, len(numbers) - 1) for value in node.outputs)
    outputs = tuple(numbers[value] for value in graph.outputs)
    return Structure(tuple(inputs), tuple(calls), outputs), tuple(sizes)


def with_sizes(graph: Graph, fixed: Collection[Value], sizes: Sequence[Size]) -> Graph:
    """The graph with these sizes in the places that `split_sizes` took its own from."""
    supply = iter(sizes)

    def change(_: int) -> Size:
        return next(supply)

    shapes = [x.shape if x in fixed else _map_sizes(x.shape, change) for x in graph.inputs]
    copies = {x: Value(TensorType(x.dtype, shape)) for x, shape in zip(graph.inputs, shapes)}
    nodes = []
    for node in graph.nodes:
        inputs = tuple(value and copies[value] for value in node.inputs)
        attrs = dict(_map_attrs(node.attrs.items(), change))
        outputs = tuple(map(Value, node.op.infer(types_of(inputs), attrs)))
        copies.update(zip(node.outputs, outputs))
        nodes.append(Node(node.op, inputs, attrs, outputs, node.origin))
    return Graph([copies[x] for x in graph.inputs], nodes, [copies[value] for value in graph.outputs])


def with_symbols(graph: Graph, symbols: Mapping[str, Size]) -> Graph:
    """The graph with these values for the symbols in its sizes. A missing one is a `NameError`."""

    @functools.cache
    def resolved(size: Dim) -> Size:
        return evaluate(size, symbols, minimum)  # type: ignore[no-any-return]

    def changed(attr: Any) -> Any:
        if isinstance(attr, Dim):
            return resolved(attr)
        if isinstance(attr, Graph):
            return with_symbols(attr, symbols)
        if isinstance(attr, Assumption):
            return attr._replace(excess=changed(attr.excess))
        return tuple(map(changed, attr)) if attr.__class__ is tuple else attr

    copies: dict[Value | None, Any] = {None: None}

    def made(values: Iterable[Value]) -> list[Value]:
        return [copies.setdefault(x, Value(TensorType(x.dtype, changed(x.shape)))) for x in values]

    inputs, nodes = made(graph.inputs), []
    for node in graph.nodes:
        operands = tuple(copies[x] for x in node.inputs)
        attrs = {name: changed(attr) for name, attr in node.attrs.items()}
        nodes.append(Node(node.op, operands, attrs, tuple(made(node.outputs)), node.origin))
    return Graph(inputs, nodes, [copies[value] for value in graph.outputs])


def checked(graph: Graph) -> Graph:
    """The graph with its assumptions judged and its types inferred again, now that its sizes are known.

    Nested graphs are left alone: only one that runs has to fit the sizes.
    """
    copies: dict[Value | None, Any] = {None: None} | {value: value for value in graph.inputs}
    nodes = []
    for node in graph.nodes:
        operands = tuple(copies[value] for value in node.inputs)
        if node.op is assumed:
            excess, error, problem, line = node.attrs["assumption"]
            if excess:
                raise error(f"{line}: {problem}")
            copies[node.outputs[0]] = operands[0]
            continue
        outputs = tuple(map(Value, node.op.infer(types_of(operands), node.attrs)))
        copies.update(zip(node.outputs, outputs))
        nodes.append(Node(node.op, operands, node.attrs, outputs, node.origin))
    return Graph(graph.inputs, nodes, [copies[value] for value in graph.outputs])
