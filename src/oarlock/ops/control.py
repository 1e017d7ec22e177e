"""Operators with nested graphs or effects. The runtime drives a region that a device does not claim."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock.graph import (
    OPEN,
    Array,
    Attrs,
    Composite,
    Dim,
    Gradients,
    Graph,
    ListType,
    Node,
    Shape,
    TensorType,
    Value,
    build,
    called,
    inline,
    prune,
    sizes,
)
from oarlock.graph.dtypes import INTEGERS, bool_
from oarlock.ops.autodiff import Gradient, forward_of, pull_back
from oarlock.ops.define import composite, primitive, require, sizing
from oarlock.ops.lists import list_length, list_read, list_write, new_list
from oarlock.ops.movement import filled, reshape

# A reference receives each nested graph as a function from arrays to arrays.
Region = Callable[..., list[Array]]


def _types(values: Sequence[Value]) -> tuple[TensorType, ...]:
    return tuple(value.type for value in values)


def _is_flag(types: Sequence[TensorType]) -> bool:
    return len(types) == 1 and types[0].dtype is bool_ and types[0].size == 1


def _all_fit(types: Sequence[TensorType], wider: Sequence[TensorType], defined: Sequence[Dim] = ()) -> bool:
    """Whether values of those types may turn out to have the others. A `defined` symbol fits any size."""
    free = {OPEN, *defined}

    def fits(x: TensorType, y: TensorType) -> bool:
        alike = x.__class__ is y.__class__ and x.dtype is y.dtype and x.ndim == y.ndim
        return alike and all(n in free or sizes.maybe_equal(m, n) for m, n in zip(x.shape, y.shape))

    return len(types) == len(wider) and all(map(fits, types, wider))


def _pure(graph: Graph) -> Graph:
    """A nested graph runs again for its gradient, but its effects must not. Every rank communicates again."""

    def pure(node: Node) -> Node:
        nested = {name: _pure(x) for name, x in node.attrs.items() if isinstance(x, Graph)}
        return replace(node, attrs=node.attrs | nested)

    kept = (node for node in graph.nodes if not node.op.effect or node.op.communicates)
    return replace(graph, nodes=[*map(pure, kept)])


def _in_shape(x: Value, shape: Shape) -> Value:
    """For a shape that is the same when it runs, under other symbols."""
    return x if x.type is TensorType(x.dtype, shape) else reshape(x, shape=shape)


def _pulled_back(graph: Graph, inputs: Sequence[Value], given: Mapping[int, Value]) -> list[Value | None]:
    """The gradients of a nested graph's inputs, from those of some outputs."""
    nodes, copies = inline(_pure(graph), inputs)
    results = [copies[value] for value in graph.outputs]
    return pull_back(
        nodes, [(results[n], _in_shape(by, results[n].shape)) for n, by in given.items()], inputs
    )


def _or_zeros(by: Value | None, x: Value) -> Value:
    return _in_shape(by, x.shape) if by else filled(0, x.dtype, x.shape)


def _differentiable(values: Sequence[Value]) -> list[int]:
    return [n for n, x in enumerate(values) if x.dtype.differentiable and not isinstance(x.type, ListType)]


def _given(g: Value | Gradients) -> dict[int, Value]:
    return {n: by for n, by in enumerate(g if isinstance(g, tuple) else (g,)) if by is not None}


@primitive(lambda flag, *operands, then, otherwise: (then if flag.item() else otherwise)(*operands), [bool_])
def if_(
    flag: TensorType, *operands: TensorType, then: Graph, otherwise: Graph, shapes: Any = None,
    defines: tuple[Dim, ...] = (),
) -> tuple[TensorType, ...]:  # fmt: skip
    """What the graph `then` gives for the operands if `flag` holds, or else what `otherwise` does.

    Where the branches give different sizes, the results' `shapes` have symbols that it `defines`.
    """
    require(_is_flag([flag]), "the condition must be one bool")
    branches, results = (then, otherwise), _types(then.outputs)
    require(all(_all_fit(operands, _types(x.inputs)) for x in branches), "the branches take other operands")
    if shapes is not None:
        results = tuple(type(y)(y.dtype, shape) for y, shape in zip(results, shapes, strict=True))
    require(
        all(_all_fit(_types(x.outputs), results, defines) for x in branches),
        "the branches give different types",
    )
    return results


if_.holomorphic = False  # the branches' own gradients see to complex values


@if_.gradient
def _if_grad(
    g: Value | Gradients, out: object, flag: Value, *operands: Value, then: Graph, otherwise: Graph, **_: Any
) -> Gradients:
    given, reached = _given(g), _differentiable(operands)

    def backward(branch: Graph) -> Graph:
        def body(*arguments: Value) -> list[Value]:
            inputs, cotangents = arguments[: len(operands)], arguments[len(operands) :]
            found = _pulled_back(branch, inputs, dict(zip(given, cotangents)))
            return [_or_zeros(found[n], inputs[n]) for n in reached]

        return build(body, _types([*operands, *given.values()]))

    found = if_.results(flag, *operands, *given.values(), then=backward(then), otherwise=backward(otherwise))
    return None, *map(dict(zip(reached, found)).get, range(len(operands)))


def _while(*state: Array, condition: Region, body: Region) -> list[Array]:
    values = list(state)
    while condition(*values)[0].item():
        values = body(*values)
    return values


@primitive(_while)
def while_(
    *state: TensorType, condition: Graph, body: Graph, defines: tuple[Dim, ...] = ()
) -> tuple[TensorType, ...]:
    """Replaces the state by what `body` gives, for as long as `condition` holds for it.

    Where the state's sizes change, the body's inputs have symbols that it `defines` in each iteration.
    """
    require(_is_flag(_types(condition.outputs)), "the condition must give one bool")
    types = _types(body.inputs)
    steady = all(_all_fit(x, types, defines) for x in (state, _types(condition.inputs), _types(body.outputs)))
    require(steady, "the state must keep its types")
    return types


while_.holomorphic = False


def moving_state(body: Graph) -> list[int]:
    """The places in a loop's state that an iteration may change."""
    return [n for n, (old, new) in enumerate(zip(body.inputs, body.outputs)) if old is not new]


def loop_until(
    going: Callable[..., Value], advance: Callable[..., Sequence[Value]], first: Sequence[Value],
    types: Sequence[TensorType], defines: Sequence[Dim] = (),
) -> list[Value]:  # fmt: skip
    named: Attrs = {"defines": tuple(defines)} if defines else {}
    return while_.results(*first, condition=build(going, types), body=build(advance, types), **named)


def _histories(
    state: Sequence[Value], kept: Sequence[int], condition: Graph, body: Graph, defines: tuple[Dim, ...]
) -> list[Value]:
    """Runs the loop again, and gives a list of what each of the `kept` places held before each iteration."""
    count, opened = len(state), set(defines)

    def advance(*now: Value) -> list[Value]:
        longer = [list_write(old, now[n], list_length(old)) for n, old in zip(kept, now[count:])]
        return [*called(_pure(body), now[:count]), *longer]

    items = [body.inputs[n] for n in kept]
    empty = [
        new_list(type=ListType(x.dtype, tuple(OPEN if n in opened else n for n in x.shape))) for x in items
    ]
    types = _types([*body.inputs, *empty])
    return loop_until(
        lambda *now: called(_pure(condition), now[:count])[0], advance, [*state, *empty], types, defines
    )[count:]


@while_.gradient
def _while_grad(
    g: Value | Gradients,
    out: Any,
    *state: Value,
    condition: Graph,
    body: Graph,
    defines: tuple[Dim, ...] = (),
) -> Gradients:
    """A second loop goes back through the iterations, and differentiates each from its first state."""
    moving, reached, given = moving_state(body), _differentiable(state), _given(g)
    kept = [n for n in moving if not isinstance(state[n].type, ListType)]
    # No history of a list is kept, so the tensors must not depend on one that changes.
    read = prune(replace(body, outputs=[body.outputs[n] for n in kept])).used()
    if any(body.inputs[n] in read for n in moving if n not in kept):
        raise NotImplementedError("while has no gradient where its body reads a list that it changes")
    histories = _histories(state, kept, condition, body, defines)
    outputs = out if isinstance(out, tuple) else (out,)
    # The gradients change their sizes as the state did, but lag an iteration behind it.
    lagging: dict[Any, Any] = {size: size.scope.data_symbol() for size in defines}

    def retreat(left: Value, *rest: Value) -> list[Value]:
        totals, shared = dict(zip(reached, rest)), rest[len(reached) :]
        olds = list(shared[: len(state)])
        for n, history in zip(kept, shared[len(state) :]):
            changing = [size for size in body.inputs[n].shape if size in lagging]
            olds[n] = list_read(history, left - 1, defines=tuple(changing))
        found = _pulled_back(body, olds, {n: by for n, by in totals.items() if n in moving})
        for n in reached:
            by = _or_zeros(found[n], olds[n])
            totals[n] = by if n in moving else totals[n] + by
        return [left - 1, *totals.values(), *shared]

    seeds = [_or_zeros(given.get(n), outputs[n]) for n in reached]
    first = [list_length(histories[0]), *seeds, *state, *histories]
    types = [*_types(first)]
    for place, seed in enumerate(seeds, 1):
        types[place] = TensorType(seed.dtype, tuple(lagging.get(size, size) for size in seed.shape))
    used = {size for type in types[1 : 1 + len(seeds)] for size in type.shape}
    last = loop_until(
        lambda left, *_: left > 0, retreat, first, types, [x for x in lagging.values() if x in used]
    )
    found = {n: _in_shape(by, state[n].shape) for n, by in zip(reached, last[1:])}
    return tuple(map(found.get, range(len(state))))


def hides_control(node: Node) -> bool:
    """Whether this is the gradient of a branch or a loop, or the gradient of that."""
    return isinstance(node.op, Gradient) and forward_of(node.op) in (if_, while_)


@sizing(lambda x: [], INTEGERS)
def read_sizes(x: TensorType) -> tuple[TensorType, ...]:
    """It defines a symbol for each element, with that element's value."""
    return ()


def _assert(flag: Array, *, message: str) -> list[Array]:
    require(bool(flag.all()), message)
    return []


@sizing(_assert, [bool_], effect=True)
def assert_(flag: TensorType, *, message: str) -> tuple[TensorType, ...]:
    """Raises a `ValueError` unless the flag is set."""
    return ()


@composite()
def by_phase(trained: Value, tested: Value, *, training: bool) -> Value:
    """Lets a recorded program be turned from training to testing."""
    require(
        trained.dtype is tested.dtype and sizes.shapes_agree(trained.shape, tested.shape), "the types differ"
    )
    if training or tested.type is trained.type:
        return trained if training else tested
    return reshape(tested, shape=trained.shape)


# A trace puts this before a call that assumed something of unknown sizes. It goes once they are known.
assumed = Composite("assumed", lambda x, *, assumption: x)


def _print(x: Array, *, message: str, limit: int, turns: Iterator[bool] | None) -> list[Array]:
    if turns is None or next(turns, False):
        print(
            message,
            np.array2string(x, threshold=limit if limit >= 0 else x.size, edgeitems=max(limit // 2, 1)),
        )
    return []


@primitive(_print, host=True, effect=True)
def print_(
    x: TensorType, *, message: str, limit: int, turns: Iterator[bool] | None
) -> tuple[TensorType, ...]:
    """Shows about `limit` elements, or all if that is negative, until the `turns` run out."""
    return ()
