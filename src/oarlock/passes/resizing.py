"""Separates a graph's structure from its sizes, and puts other sizes back in."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from oarlock.graph import Dim, Graph, Node, Op, Size, Value, types_of
from oarlock.graph.evaluation import evaluate
from oarlock.graph.sizes import Assumption, in_rule, is_unknown, minimum
from oarlock.ops.control import assumed

Items = tuple[tuple[str, Any], ...]
Change = Callable[[Any], Any]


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
        return tuple(
            [_map_sizes(n, change) if isinstance(n, tuple) else change(n) if n > 1 else n for n in sizes]
        )
    return change(sizes) if sizes > 1 else sizes


def taking_sizes(sizes: list[int]) -> Change:
    """What moves the sizes that could change from a shape, or from a tuple of shapes, into the list."""
    return functools.partial(_map_sizes, change=sizes.append)


def putting_sizes(sizes: Sequence[Size]) -> Change:
    """What puts these sizes, in turn, in the place of those that `taking_sizes` would take."""
    supply = iter(sizes)
    return functools.partial(_map_sizes, change=lambda _: next(supply))


def split_sizes(graph: Graph, fixed: Collection[Value]) -> tuple[Structure, tuple[int, ...]]:
    """The structure and the sizes taken out of it. The shapes of the `fixed` inputs are structure."""
    sizes: list[int] = []
    taken_out = taking_sizes(sizes)
    numbers: dict[Value | None, Any] = {None: None} | {value: n for n, value in enumerate(graph.inputs)}
    inputs = [(x.dtype, x.shape if x in fixed else taken_out(x.shape)) for x in graph.inputs]
    calls = []
    for node in graph.nodes:
        operands = tuple(numbers[value] for value in node.inputs)
        calls.append(NodeKey(node.op, operands, node.op.map_sizes(node.attrs.items(), taken_out)))
        numbers.update((value, len(numbers) - 1) for value in node.outputs)
    outputs = tuple(numbers[value] for value in graph.outputs)
    return Structure(tuple(inputs), tuple(calls), outputs), tuple(sizes)


def retype(graph: Graph, sizes: Sequence[Size] | Mapping[str, Size], fixed: Collection[Value] = ()) -> Graph:
    """The graph with other sizes, its types inferred again, and its assumptions judged.

    A sequence fills the places that `split_sizes` took the graph's own sizes from. A mapping gives the values
    of symbols, and one that it lacks is a `NameError`, unless it is a data symbol. A nested graph gets those
    values, but is not judged: only one that runs has to fit them.
    """
    shape_of = Substitution(_value_under(sizes)) if isinstance(sizes, Mapping) else putting_sizes(sizes)
    copies: dict[Value | None, Any] = {None: None}
    copies |= {
        x: Value(x.type if x in fixed else type(x.type)(x.dtype, shape_of(x.shape))) for x in graph.inputs
    }
    nodes = []
    for node in graph.nodes:
        operands = tuple(copies[value] for value in node.inputs)
        if isinstance(sizes, Mapping):
            attrs = {name: shape_of(attr) for name, attr in node.attrs.items()}
        else:
            attrs = dict(node.op.map_sizes(node.attrs.items(), shape_of))
        if node.op is assumed and not is_unknown(attrs["assumption"].excess):
            attrs["assumption"].judge()
            copies[node.outputs[0]] = operands[0]
            continue
        outputs = tuple(map(Value, node.op.infer(types_of(operands), attrs)))
        copies.update(zip(node.outputs, outputs))
        nodes.append(Node(node.op, operands, attrs, outputs, node.origin))
    return Graph([copies[x] for x in graph.inputs], nodes, [copies[value] for value in graph.outputs])


def _value_under(symbols: Mapping[str, Size]) -> Callable[[Dim], Size]:
    @functools.cache
    def value_of(size: Dim) -> Size:
        # The graph has the assumptions of its sizes already.
        return in_rule(lambda: evaluate(size, symbols, minimum))  # type: ignore[no-any-return]

    return value_of


class Substitution:
    """Replaces the symbolic sizes wherever an attribute has any."""

    def __init__(self, value_of: Callable[[Dim], Size]) -> None:
        self._value_of = value_of

    def __call__(self, attr: Any) -> Any:
        if isinstance(attr, Dim):
            return self._value_of(attr)
        if isinstance(attr, Assumption):
            return attr._replace(excess=self(attr.excess))
        if isinstance(attr, Graph):
            return self._nested(attr)
        return tuple(map(self, attr)) if attr.__class__ is tuple else attr

    def _nested(self, graph: Graph) -> Graph:
        values = [*graph.inputs, *(value for node in graph.nodes for value in node.outputs)]
        copies = {x: Value(type(x.type)(x.dtype, self(x.shape))) for x in values}
        nodes = []
        for node in graph.nodes:
            operands, attrs = (
                tuple(x and copies[x] for x in node.inputs),
                dict(self(tuple(node.attrs.items()))),
            )
            nodes.append(Node(node.op, operands, attrs, tuple(copies[x] for x in node.outputs), node.origin))
        return Graph([copies[x] for x in graph.inputs], nodes, [copies[value] for value in graph.outputs])
