"""Writes a traced graph as a `.json` model and its parameters."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.export import list_rules
from oarlock.export.descent import Stored, condition_on, lower
from oarlock.export.emitting import WRITTEN, emit, emit_all, serials
from oarlock.export.paddle_rules import IN_ANY_DTYPE, RULES, WIDER, empty, int_array, random_half_key
from oarlock.formats import json_model, model_files
from oarlock.formats.model import Block, Declared, Model, Operation
from oarlock.graph import (
    Array,
    Composite,
    Dim,
    Graph,
    ListType,
    Node,
    Size,
    TensorType,
    Value,
    build,
    called,
    dtypes,
    sizes,
    types_of,
)
from oarlock.ops.control import assumed, if_, moving_state, while_
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import to, where


class FileSchema(NamedTuple):
    """What the format asks of an operation's attributes, given the operation's kind."""

    with_defaults: Callable[[str, dict[str, Any]], dict[str, Any]]
    tag_of: json_model.Tags


def _own_copies(values: Sequence[Value]) -> list[Value]:
    """Paddle uses up a loop's operands and a block's results, so each has to be a value of its own."""
    return [
        x if isinstance(x.type, ListType) else emit("assign", x.type, x, _serial=next(serials))
        for x in values
    ]


def _define(symbols: Sequence[Dim], values: Sequence[Value]) -> None:
    """Notes which axes of the values those symbols are the sizes of."""
    waiting = set[Size](symbols)
    for value in values:
        for axis, size in enumerate(value.shape):
            if size in waiting and not isinstance(value.type, ListType):
                waiting.remove(size)
                emit_all("define", (), value, symbol=sizes.source(size), axis=axis)


def _branch(node: Node, operands: list[Any]) -> list[Value]:
    """Paddle loses the shape of an empty result, so the sizes that the data decides pass beside it."""
    results = [y.type for y in node.outputs]
    places = [
        (n, axis)
        for n, y in enumerate(results)
        for axis, size in enumerate(y.shape)
        if sizes.data_symbols([size])
    ]

    def with_sizes(graph: Graph) -> Graph:
        def body(*given: Value) -> list[Value]:
            found = called(graph, given)
            return [*found, *(constant(value=found[n].shape[axis], dtype=dtypes.int64) for n, axis in places)]

        return _lowered(build(body, types_of(graph.inputs)))

    types = (*results, *[TensorType(dtypes.int64, ())] * len(places))
    branches = {name: with_sizes(node.attrs[name]) for name in ("then", "otherwise")}
    found = WRITTEN.results(*operands, _kind="if", _layout=("one",), _types=types, **branches)
    passed = dict(zip(places, found[len(results) :]))
    for n in dict.fromkeys(n for n, _ in places):
        shape = [passed.get((n, axis), size) for axis, size in enumerate(results[n].shape)]
        found[n] = emit("reshape", results[n], found[n], int_array(shape))
    return found[: len(results)]


def _loop(node: Node, operands: list[Any]) -> list[Value]:
    """The file's body takes the state that moves, and then the operands after the operation's own."""
    types = tuple(value.type for value in node.outputs)
    body = node.attrs["body"]
    moving = moving_state(body)
    order = moving + [n for n in range(len(types)) if n not in moving]

    def iteration(*given: Value) -> list[Value]:
        _define(node.defines, given)
        state = called(body, [given[order.index(n)] for n in range(len(order))])
        return [condition_on(node, state), *(state[n] for n in moving)]

    first = _own_copies([condition_on(node, operands), *(operands[n] for n in moving)])
    results = WRITTEN.results(
        *first,
        *(operands[n] for n in order[len(moving) :]),
        _kind="while",
        _layout=("one",) * len(first),
        _types=tuple(types[n] for n in moving),
        body=_lowered(build(iteration, [types[n] for n in order])),
    )
    return [results[moving.index(n)] if n in moving else operand for n, operand in enumerate(operands)]


def _replacement(node: Node, operands: list[Any]) -> Any:
    """The node's results, from calls that are a step closer to the file's operations."""
    results = (_branch if node.op is if_ else _loop if node.op is while_ else _by_rule)(node, operands)
    _define(node.defines, results)
    return results


def _by_rule(node: Node, operands: list[Any]) -> Any:
    op, types = node.op, [value.type for value in node.outputs]
    if op.communicates:
        raise ValueError(f"the model calls {op.name}, but a model file cannot communicate with other ranks")
    if types and op not in list_rules.RULES and all(sizes.surely_equal(type.size, 0) for type in types):
        return [empty(type) for type in types]
    data = operands[op is where :]
    if op in RULES and op not in IN_ANY_DTYPE and any(x and x.dtype in WIDER for x in data):
        wide = [x and to(x, WIDER.get(x.dtype, x.dtype)) for x in data]
        results = op.results(*operands[: op is where], *wide, **node.attrs)
        return [to(result, type.dtype) for result, type in zip(results, types)]

    def by_rule() -> Any:
        found = RULES[op](types[0] if types else None, *operands, **node.attrs) if op in RULES else None
        if found is None:
            assert isinstance(op, Composite), f"every primitive has a rule, but not {op.name}"
            return op.body(*operands, **node.attrs)
        return found

    assumptions: list[sizes.Assumption] = []
    found = sizes.in_rule(by_rule, assumptions)
    # The operator's own rules will never see the sizes, so the file checks what they assumed.
    results = [found] if isinstance(found, Value) else found
    for assumption in dict.fromkeys(assumptions):
        results = [assumed(result, assumption=assumption) for result in results]
    return results


def _lowered(graph: Graph) -> Graph:
    """The graph in nothing but the file's operations."""
    graph = build(lambda *inputs: _own_copies(called(graph, inputs)), [value.type for value in graph.inputs])
    return lower(graph, _replacement)


class _Namer:
    """Turns a lowered graph into blocks of operations on named values."""

    def __init__(self, schema: FileSchema) -> None:
        self._schema = schema
        self.types: dict[str, Declared | list[Declared]] = {}
        # For each symbol: a value, its rank, and the axis; or no axis, if the symbol is that value's element.
        self.axes: dict[str, tuple[str, int, int | None]] = {}
        self.fed: set[str] = set()  # the values that depend on an input
        self.anchor: str | None = None  # an input

    def new(self, type: TensorType | list[TensorType]) -> str:
        name = str(len(self.types))
        self.types[name] = (
            [Declared.of(name, x) for x in type] if isinstance(type, list) else Declared.of(name, type)
        )
        return name

    def _add(
        self, block: Block, kind: str, operands: Sequence[Any], types: Sequence[Any], **attrs: Any
    ) -> list[str]:
        results = [self.new(type) for type in types]
        if not self.fed.isdisjoint(operands):
            self.fed.update(results)
        inputs = {n: [name] if name else [] for n, name in enumerate(operands)}
        attrs = self._schema.with_defaults(kind, attrs)
        block.operations.append(Operation(kind, inputs, attrs, {n: [name] for n, name in enumerate(results)}))
        return results

    def _unfoldable(self, block: Block, flag: str) -> str:
        """Paddle's predictor fails to fold a branch or a loop whose operands are all constants."""
        if self.anchor is None:
            return flag
        count = self._add(block, "numel", [self.anchor], [TensorType(dtypes.int64, ())])
        true = self._add(block, "equal", count * 2, [TensorType(dtypes.bool_, ())])
        return self._add(block, "bitwise_and", [flag, *true], [TensorType(dtypes.bool_, ())])[0]

    def _size(self, block: Block, symbol: str) -> list[str]:
        if symbol not in self.axes:
            raise ValueError("the outputs depend on the size of an input that is not among those to be saved")
        source, rank, axis = self.axes[symbol]
        if axis is None:
            return [source]
        shape, one = TensorType(dtypes.int64, (rank,)), TensorType(dtypes.int64, (1,))
        operands = self._add(block, "shape64", [source], [shape])
        operands += [self._add(block, "full_int_array", [], [one], value=[n])[0] for n in (axis, axis + 1)]
        cut = {"axes": [0], "infer_flags": [1], "decrease_axis": [0]}
        return self._add(block, "slice", operands, [TensorType(dtypes.int64, ())], **cut)

    def block(self, graph: Graph, arguments: list[str], outer: Sequence[str] | None = None) -> Block:
        names, block = dict(zip(graph.inputs, [*arguments, *(outer or ())], strict=True)), Block(arguments)
        copies: dict[Value, Value] = {}
        self.fed.update(() if outer is None else arguments)
        outer_axes, self.axes = self.axes, {**self.axes}
        for node in graph.nodes:
            kind, left, operands = node.attrs["_kind"], iter(node.operands), []
            if kind == "size":
                names.update(zip(node.outputs, self._size(block, node.attrs["symbol"])))
                continue
            if kind == "define":
                (value,) = node.operands
                self.axes[node.attrs["symbol"]] = names[value], value.ndim, node.attrs["axis"]
                continue
            for count in node.attrs["_layout"]:
                if isinstance(count, int):
                    parts = list(itertools.islice(left, count))
                    operands += self._add(
                        block, "0.combine", [names[x] for x in parts], [[x.type for x in parts]]
                    )
                else:
                    operands.append(count and names[next(left)])
            if kind == "assign" and node.outputs[0] in graph.outputs:
                # Paddle would merge two copies of one value, and then lose an output.
                operands = [names[copies.get(node.operands[0], node.operands[0])]]
                copies[node.operands[0]] = node.outputs[0]
            if node.regions and self.fed.isdisjoint(operands):
                operands[0] = self._unfoldable(block, operands[0])
            attrs = {name: x for name, x in node.attrs.items() if not name.startswith("_")}
            supply = iter(node.attrs["_types"])
            groups = node.attrs.get("_groups", [None] * len(node.outputs))
            types = [next(supply) if n is None else [*itertools.islice(supply, n)] for n in groups]
            results = self._add(block, kind, operands, types, **attrs)
            operation, flat = block.operations[-1], []
            for result, type in zip(results, types):
                flat += self._add(block, "0.split", [result], type) if isinstance(type, list) else [result]
            names.update(zip(node.outputs, flat))
            operation.note = node.attrs.get("_note", "")
            shared = [names[value] for value in left]
            state = node.attrs["_types"] if kind == "while" else ()
            operation.blocks = [self.block(x, list(map(self.new, state)), shared) for x in node.regions]
        self.axes = outer_axes
        block.results = [names[value] for value in graph.outputs]
        return block


def write(
    prefix: str | os.PathLike[str],
    graph: Graph,
    inputs: Mapping[str, Value],
    stored: Mapping[Value, Stored],
    keys: Sequence[Value],
    schema: FileSchema,
    output_names: Sequence[str] = (),
) -> None:
    """Every input that the graph uses is among `inputs`, `stored` and the random `keys`."""
    if not stored:  # Paddle's predictor refuses a model with no parameters
        stored = {Value(TensorType(dtypes.float32, (1,))): Stored(np.zeros(1, np.float32))}
    given = [*inputs.values(), *stored]
    whole = Graph([*given, *keys], graph.nodes, graph.outputs)
    whole = list_rules.with_copies(list_rules.with_spare_slices(whole))
    lowered = _lowered(
        build(
            lambda *xs: called(whole, [*xs, *map(random_half_key, range(len(keys)))]),
            [x.type for x in given],
        )
    )
    namer = _Namer(schema)
    arguments = [namer.new(value.type) for value in given]
    for argument, value in zip(arguments, inputs.values()):
        symbols = {sizes.source(size): axis for axis, size in enumerate(value.shape) if isinstance(size, Dim)}
        namer.axes |= {symbol: (argument, value.ndim, axis) for symbol, axis in symbols.items()}
    namer.fed, namer.anchor = {*arguments[: len(inputs)]}, arguments[0] if inputs else None
    block = namer.block(lowered, arguments)

    arrays: dict[str, Array] = {}
    parameters = []
    for position, (array, name, trainable) in enumerate(stored.values()):
        name = name or f"constant_{position}"
        while name in arrays or name in inputs:
            name += "_"
        arrays[name] = array
        parameters.append(Declared.of(name, TensorType(dtypes.of(array), array.shape), trainable))
    declared = [Declared.of(name, value.type) for name, value in inputs.items()]
    names = output_names or [f"fetch_name_{n}" for n in range(len(graph.outputs))]
    outputs = [Declared.of(name, value.type) for name, value in zip(names, graph.outputs, strict=True)]
    model = Model(declared, parameters, outputs, block)
    model_files.write(prefix, json_model.write(model, namer.types, schema.tag_of), arrays)
