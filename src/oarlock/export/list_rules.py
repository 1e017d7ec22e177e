"""How lists are written in a `.json` model. There they are tensor arrays, which a write changes in place."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from oarlock.export.emitting import emit, emit_all, serials
from oarlock.graph import OPEN, Attrs, Dim, DType, Graph, ListType, Node, Op, Primitive, TensorType, Value
from oarlock.graph.dtypes import int32, int64
from oarlock.graph.graph import append
from oarlock.ops import lists
from oarlock.ops.control import if_, loop_until, moving_state, while_
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import where
from oarlock.ops.movement import concat, pad, reshape

Axes = tuple[int, ...]

_copy = Primitive("list_copy", lambda items, *, serial: items, lambda items, *, serial: items)


def with_spare_slices(graph: Graph) -> Graph:
    """Paddle's arrays cannot hold an empty tensor. So items get one more slice on each axis that is open.

    A list's type may widen as it is used, so all lists of one dtype and rank are treated alike.
    """
    opened: defaultdict[tuple[DType, int], set[int]] = defaultdict(set)
    waiting = [*graph.nodes]
    for node in waiting:
        waiting += [inner for region in node.regions for inner in region.nodes]
        for y in node.outputs:
            if isinstance(y.type, ListType):
                opened[y.dtype, y.ndim] |= {n for n, size in enumerate(y.shape) if lists.is_open(size)}

    def marked(node: Node) -> Node:
        attrs: Attrs = {name: of(x) for name, x in node.attrs.items() if isinstance(x, Graph)}
        if node.op in (lists.new_list, lists.list_write, lists.list_read, lists.list_join):
            items = node.outputs[0] if node.op is lists.new_list else node.operands[0]
            attrs["spare"] = tuple(sorted(opened[items.dtype, items.ndim]))
        return replace(node, attrs=node.attrs | attrs)

    def of(graph: Graph) -> Graph:
        return replace(graph, nodes=[*map(marked, graph.nodes)])

    return of(graph)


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


def _stored(out: TensorType, items: Value, x: Value, place: Value, spare: Axes) -> Value:
    if spare:
        sides = tuple((0, int(axis in spare)) for axis in range(x.ndim))
        x = pad(x, constant(value=0, dtype=x.dtype), paddings=sides)
    return emit("array_write_", out, items, x, place, _serial=next(serials))


def _stripped(
    out: TensorType, spare: Axes, kind: str, *operands: Value, more: Any = (), **attrs: Any
) -> Value:
    """The operation's first result, without the spare slices."""
    sides = tuple(OPEN if axis in spare else size for axis, size in enumerate(out.shape))
    found = emit(kind, [TensorType(out.dtype, sides), *more], *operands, **attrs)
    if not spare:
        return found
    bounds = (
        emit("full_int_array", TensorType(int64, (len(spare),)), value=(n,) * len(spare)) for n in (0, -1)
    )
    return emit("slice", out, found, *bounds, axes=spare, infer_flags=(-1,) * len(spare))


def _write(out: TensorType, items: Value, x: Value, position: Value, *, spare: Axes = ()) -> Value:
    return _stored(out, items, x, _place(items, position), spare)


def _new(out: TensorType, *items: Value, type: ListType, spare: Axes = ()) -> Value:
    found = emit("create_array", out, dtype=out.dtype, _serial=next(serials))
    for n, x in enumerate(items):
        found = _stored(out, found, x, reshape(constant(value=n, dtype=int64), shape=(1,)), spare)
    return found


def _read(out: TensorType, items: Value, position: Value, *, spare: Axes = (), **_: Any) -> Value:
    return _stripped(out, spare, "array_read", items, _place(items, position))


def _pop(out: TensorType, items: Value, *, position: int) -> Value:
    types = [out, TensorType(out.dtype, out.shape)]
    return emit_all("array_pop", types, items, index=position, _serial=next(serials))[0]


def _joined_in_turn(items: Value, axis: int, total: Any, spare: Axes) -> Value:
    """Paddle's own operation takes only tensors of one shape."""

    def fresh() -> tuple[TensorType, tuple[Dim, ...]]:
        symbols = {n: total.scope.data_symbol() for n in spare}
        return TensorType(items.dtype, tuple(symbols.get(*x) for x in enumerate(items.shape))), (
            *symbols.values(),
        )

    def read(items: Value, position: Value) -> Value:
        type, symbols = fresh()
        return append(lists.list_read, [items, position], {"spare": spare, "defines": symbols}, [type])[0]

    def advance(done: Value, joined: Value, items: Value) -> list[Value]:
        return [done + 1, concat(joined, read(items, done), axis=axis), items]

    zero, (type, growing) = constant(value=0, dtype=int64), fresh()
    state, types = [zero + 1, read(items, zero), items], [zero.type, type, items.type]
    return loop_until(lambda done, _, items: done < lists.list_length(items), advance, state, types, growing)[
        1
    ]


def _join(out: TensorType, items: Value, *, axis: int, stack: bool, spare: Axes, **_: Any) -> Value:
    if not stack and axis in spare:
        return emit("assign", out, _joined_in_turn(items, axis, out.shape[axis], spare))
    moved, lengths = tuple(n + (stack and n >= axis) for n in spare), TensorType(int32, (OPEN,))
    return _stripped(out, moved, "array_to_tensor", items, more=[lengths], axis=axis, use_stack=stack)


RULES: dict[Op, Callable[..., Any]] = {
    _copy: lambda out, items, serial: emit("assign_array", out, items, _serial=serial),
    lists.new_list: _new,
    lists.list_write: _write,
    lists.list_pop: _pop,
    lists.list_length: _length,
    lists.list_read: _read,
    lists.list_join: _join,
}
