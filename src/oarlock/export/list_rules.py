"""How lists are written in a `.json` model. There they are tensor arrays, which a write changes in place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from oarlock.export.emitting import emit, emit_all, serials
from oarlock.graph import OPEN, Dim, Graph, ListType, Node, Op, Primitive, TensorType, Value
from oarlock.graph.dtypes import int32, int64
from oarlock.ops import lists
from oarlock.ops.control import if_, loop_until, moving_state, while_
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import where
from oarlock.ops.movement import concat, reshape

_copy = Primitive("list_copy", lambda items, *, serial: items, lambda items, *, serial: items)


def with_copies(graph: Graph, borrowed: Collection[Value] = ()) -> Graph:
    """Gives each change a copy of its list if the old one is still needed, as the `borrowed` inputs are."""
    uses: Counter[Value | None] = Counter(
        [*graph.outputs, *borrowed, *(x for node in graph.nodes for x in node.operands)]
    )
    nodes = []

    def own(x: Any) -> Any:
        if not (x and isinstance(x.type, ListType) and uses[x]):
            return x
        nodes.append(Node(_copy, (x,), {"serial": next(serials)}, (Value(x.type),)))
        return nodes[-1].outputs[0]

    for node in graph.nodes:
        given, nested = node.inputs, {}
        taken = [0] if node.op in (lists.list_write, lists.list_pop) else []
        taken = moving_state(node.attrs["body"]) if node.op is while_ else taken
        uses.subtract(x for n, x in enumerate(given) if n not in taken and node.op is not while_)
        inputs = [*given]
        for n in taken:
            uses[given[n]] -= 1
            inputs[n] = own(given[n])
        for name, inner in node.attrs.items():
            if isinstance(inner, Graph) and node.op is if_:
                kept = [x for x, outer in zip(inner.inputs, node.operands[1:]) if uses[outer]]
                nested[name] = with_copies(inner, kept)
            elif isinstance(inner, Graph):
                nested[name] = _loop_with_copies(inner, taken if name == "body" else ())
        uses.subtract(x for n, x in enumerate(given) if n not in taken and node.op is while_)
        nodes.append(replace(node, inputs=tuple(inputs), attrs=node.attrs | nested))
    outputs = []
    for value in graph.outputs:
        uses[value] -= 1
        outputs.append(own(value))
    return Graph(graph.inputs, nodes, outputs)


def _loop_with_copies(graph: Graph, moving: Collection[int]) -> Graph:
    """What a body hands back unchanged is no result in the file."""
    steady = [x for n, x in enumerate(graph.inputs) if n not in moving]
    found = with_copies(replace(graph, outputs=[graph.outputs[n] for n in moving] or graph.outputs), steady)
    supply = iter(found.outputs)
    outputs = [next(supply) if n in moving else y for n, y in enumerate(graph.outputs)]
    return replace(found, outputs=outputs) if moving else replace(found, outputs=graph.outputs)


def _length(out: TensorType, items: Value) -> Value:
    return reshape(emit("array_length", TensorType(int64, (1,)), items), shape=())


def _place(items: Value, position: Value) -> Value:
    """Paddle does not count from the end."""
    return reshape(where(position < 0, position + lists.list_length(items), position), shape=(1,))


def _write(out: TensorType, items: Value, x: Value, position: Value) -> Value:
    return emit("array_write_", out, items, x, _place(items, position), _serial=next(serials))


def _new(out: TensorType, *items: Value, type: ListType) -> Value:
    found = emit("create_array", out, dtype=out.dtype, _serial=next(serials))
    for n, x in enumerate(items):
        place = reshape(constant(value=n, dtype=int64), shape=(1,))
        found = emit("array_write_", out, found, x, place, _serial=next(serials))
    return found


def _pop(out: TensorType, items: Value, *, position: int) -> Value:
    types = [out, TensorType(out.dtype, out.shape)]
    return emit_all("array_pop", types, items, index=position, _serial=next(serials))[0]


def _joined_in_turn(items: Value, axis: int, total: Any) -> Value:
    """Paddle's own operation takes only tensors of one shape."""

    def symbols() -> tuple[Dim, ...]:
        return tuple(total.scope.data_symbol() for size in items.shape if lists.is_open(size))

    def advance(done: Value, joined: Value, items: Value) -> list[Value]:
        return [done + 1, concat(joined, lists.list_read(items, done, defines=symbols()), axis=axis), items]

    zero, growing = constant(value=0, dtype=int64), symbols()
    state = [zero + 1, lists.list_read(items, zero, defines=symbols()), items]
    types = [zero.type, *lists.list_read.infer([items.type, zero.type], {"defines": growing}), items.type]
    return loop_until(lambda done, _, items: done < lists.list_length(items), advance, state, types, growing)[
        1
    ]


def _join(out: TensorType, items: Value, *, axis: int, stack: bool, **_: Any) -> Value:
    if not stack and lists.is_open(items.shape[axis]):
        return emit("assign", out, _joined_in_turn(items, axis, out.shape[axis]))
    return emit("array_to_tensor", [out, TensorType(int32, (OPEN,))], items, axis=axis, use_stack=stack)


RULES: dict[Op, Callable[..., Any]] = {
    _copy: lambda out, items, serial: emit("assign_array", out, items, _serial=serial),
    lists.new_list: _new,
    lists.list_write: _write,
    lists.list_pop: _pop,
    lists.list_length: _length,
    lists.list_read: lambda out, items, position, **_: emit(
        "array_read", out, items, _place(items, position)
    ),
    lists.list_join: _join,
}
