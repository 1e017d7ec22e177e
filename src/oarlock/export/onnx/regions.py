"""Branches and loops for rules to use. Their bodies are functions, which may use any value around them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.export.onnx.nodes import known, require_node, step
from oarlock.graph import Dim, Graph, Size, TensorType, Value, build
from oarlock.graph.dtypes import bool_, int64
from oarlock.ops.creation import constant

# An ONNX node whose graphs are still to be lowered. After its own `_count` operands come the values from
# around it, which each graph takes after its own inputs.
NESTING = step("nesting")
# Its operands are what `Extents.define` takes for its `symbols`: holders, or if it `reads` then elements.
DEFINING = step("defining", effect=True)

_COUNT, _FLAG = TensorType(int64, ()), TensorType(bool_, ())


def closed(graphs: dict[str, Graph]) -> tuple[dict[str, Graph], list[Value]]:
    """The graphs with the values that any of them takes from around it as last inputs, and those values."""
    outer: dict[Value, None] = {}
    for graph in graphs.values():
        own = {*graph.inputs, *(value for node in graph.nodes for value in node.outputs)}
        used = [*(value for node in graph.nodes for value in node.operands), *graph.outputs]
        outer |= dict.fromkeys(value for value in used if value not in own)
    return {name: Graph([*x.inputs, *outer], x.nodes, x.outputs) for name, x in graphs.items()}, [*outer]


def nest(
    kind: str, types: Sequence[TensorType], operands: Sequence[Value | None], graphs: dict[str, Graph],
    **attrs: Any,
) -> list[Value]:  # fmt: skip
    require_node(kind, operands, types)
    graphs, outer = closed(graphs)
    return NESTING.results(
        *operands, *outer, _kind=kind, _types=tuple(types), _count=len(operands), **graphs, **attrs
    )


def define(symbols: Sequence[Dim], values: Sequence[Value], reads: bool = False) -> None:
    DEFINING.results(*values, symbols=tuple(symbols), reads=reads, _types=())


def branch(
    flag: Value, types: Sequence[TensorType], then: Callable[[], Any], otherwise: Callable[[], Any]
) -> list[Value]:
    return nest("If", types, [flag], {"then_branch": build(then, ()), "else_branch": build(otherwise, ())})


def loop(
    body: Callable[..., Sequence[Value]], first: Sequence[Value], *, count: Size | Value | None = None,
    going: Value | None = None, types: Sequence[TensorType] = (), defines: Sequence[Dim] = (),
) -> list[Value]:  # fmt: skip
    """Runs `body(turn, *state)` at most `count` times, and while it is `going`. Gives the last state.

    The body gives the next `going` if there is a first one, and then the next state. Where that changes its
    sizes, its `types` have symbols that the loop `defines`.
    """

    def turn(number: Value, flag: Value, *state: Value) -> list[Value]:
        define(defines, state)
        return [*([] if going else [flag]), *body(number, *state)]

    carried = types or [x.type for x in first]
    limit = count if count is None or isinstance(count, Value) else constant(value=count, dtype=int64)
    graph = build(turn, [_COUNT, _FLAG, *carried])
    last = nest("Loop", carried, [limit, going or known(True), *first], {"body": graph})
    define(defines, last)
    return last
