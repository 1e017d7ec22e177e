"""Gradients as operators.

The gradient of `op` is the composite `op_grad`. Its operands are those of `op`, then the results, then the
results' gradients, with None for whatever it does not read. Being a composite, it has a gradient too.

The gradient of a complex value holds those of its two parts, as in Paddle. For a holomorphic operator, that
is what its rule gives from the conjugates of the operands and results.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from oarlock.graph import (
    AttrItems,
    Attrs,
    Composite,
    DType,
    Node,
    Op,
    Shape,
    TensorType,
    Value,
    build,
    inline,
    types_of,
)
from oarlock.graph.op import OPS
from oarlock.ops.custom import CUSTOM
from oarlock.ops.elementwise import conjugated, to
from oarlock.ops.movement import filled
from oarlock.ops.reduction import sum_to

Flags = tuple[bool, ...]
Types = tuple[TensorType | None, ...]


class Gradient(Composite):
    """The gradient of `forward`, which may itself be one. It carries that call's attributes."""

    def __init__(self, forward: Op, body: Callable[..., list[Value]]) -> None:
        super().__init__(f"{forward.name}_grad", body)
        self.forward = forward

    def map_sizes(self, attrs: Iterable[tuple[str, Any]], change: Callable[[Any], Any]) -> AttrItems:
        own: Attrs = dict(super().map_sizes(attrs, change))
        return (*(own | {"forward": self.forward.map_sizes(own["forward"], change)}).items(),)


def forward_of(op: Op) -> Op:
    """The operator of which this is a gradient, of whatever order. Any other operator is its own."""
    return forward_of(op.forward) if isinstance(op, Gradient) else op


def operator_named(name: str) -> Op | None:
    """Reads a name from a file or a plug-in's table, where gradients have names too."""
    if name in CUSTOM:
        return CUSTOM[name].op
    stem = name.removesuffix("_grad")
    if name in OPS or stem == name:
        return OPS.get(name)
    return (forward := operator_named(stem)) and gradient_operator(forward)


class Backward(NamedTuple):
    """How to call the gradient of one forward call."""

    op: Composite
    attrs: Attrs
    saves: Flags  # for each operand and then each result, whether the gradient reads it
    reaches: Flags  # for each operand, whether a gradient comes back for it


def _gradients(
    op: Op,
    attrs: Attrs,
    inputs: Sequence[Value | None],
    outputs: Sequence[Value],
    given: Sequence[Value | None],
) -> list[Value | None]:
    if op.grad is not None:
        if op.holomorphic:
            inputs, outputs = [x and conjugated(x) for x in inputs], [conjugated(y) for y in outputs]
        g, out = (given[0], outputs[0]) if len(outputs) == 1 else (tuple(given), tuple(outputs))
        found = op.grad(g, out, *inputs, **attrs)
        return [*(found if isinstance(found, tuple) else [found]), *[None] * len(inputs)][: len(inputs)]
    if not isinstance(op, Composite):
        raise NotImplementedError(f"{op.name} has no gradient")
    present = [value for value in inputs if value is not None]
    body = op.decomposition(types_of(inputs), attrs)
    nodes, copies = inline(body, present)
    results = [copies[value] for value in body.outputs]
    known = {result: output for result, output in zip(results, outputs) if result not in present}
    if op.saves_all:  # a device's own kernel may have made them, and rounded otherwise than the body does
        known = {}
    seeds = [(result, by) for result, by in zip(results, given) if by is not None]
    found = iter(pull_back(nodes, seeds, present, known))
    return [value and next(found) for value in inputs]


def _wanted_gradients(
    op: Op, attrs: Attrs, wanted: Flags, values: Sequence[Any], count: int
) -> list[Value | None]:
    """The rule's gradients, in their operands' types. `values` are operands, results and their gradients."""
    inputs, outputs, given = values[: len(wanted)], values[len(wanted) : -count], values[-count:]
    found = _gradients(op, attrs, inputs, outputs, given)
    return [
        to(sum_to(by, x.shape), x.dtype) if by and want else None
        for by, x, want in zip(found, inputs, wanted)
    ]


@functools.cache
def gradient_operator(op: Op) -> Gradient:
    def body(
        *operands: Value | None, shapes: tuple[Shape, ...], dtypes: tuple[DType | None, ...], wanted: Flags,
        forward: AttrItems,
    ) -> list[Value]:  # fmt: skip
        # What was not saved is not read, so a stand-in of the right type will be pruned away.
        stand_ins = [dtype and filled(0, dtype, shape) for dtype, shape in zip(dtypes, shapes)]
        values: list[Any] = [saved or stand_in for saved, stand_in in zip(operands, stand_ins)]
        given = operands[len(values) :]
        found = _wanted_gradients(op, dict(forward), wanted, [*values, *given], len(given))
        # A rule may lose a gradient once unknown sizes are known, but the call keeps its results.
        return [by or filled(0, x.dtype, x.shape) for by, x, want in zip(found, values, wanted) if want and x]

    return Gradient(op, body)


def backward_of(op: Op, attrs: Attrs, inputs: Types, outputs: Types, wanted: Flags, given: Flags) -> Backward:
    """The gradient of a call for the `wanted` operands, from the gradients of the `given` results."""
    return _backward_of(op, tuple(attrs.items()), inputs, outputs, wanted, given)


@functools.lru_cache(maxsize=4096)
def _backward_of(
    op: Op, forward: AttrItems, inputs: Types, outputs: Types, wanted: Flags, given: Flags
) -> Backward:
    arguments: list[Value | None] = []
    found: list[Value | None] = []

    def probe(*values: Value | None) -> list[Value]:
        arguments.extend(values)
        found.extend(_wanted_gradients(op, dict(forward), wanted, values, len(outputs)))
        return [by for by in found if by is not None]

    types = inputs + outputs
    read = build(probe, [*types, *(type if flag else None for type, flag in zip(outputs, given))]).used()
    saves = tuple(value is not None and (op.saves_all or value in read) for value in arguments[: len(types)])
    return backward_call(op, forward, types, saves, tuple(by is not None for by in found))


def backward_call(op: Op, forward: AttrItems, types: Types, saves: Flags, reaches: Flags) -> Backward:
    """For a call with those attributes, and those types of operands and results."""
    attrs = {
        "shapes": tuple([type.shape if type else () for type in types]),
        "dtypes": tuple([type and type.dtype for type in types]),
        "wanted": reaches,
        "forward": forward,
    }
    return Backward(gradient_operator(op), attrs, saves, reaches)


def pull_back(
    nodes: Sequence[Node],
    seeds: Sequence[tuple[Value, Value]],
    sources: Sequence[Value],
    known: dict[Value, Value] | None = None,
) -> list[Value | None]:
    """Adds the backward pass of `nodes` to the graph being built, and gives the gradients of `sources`.

    `seeds` pairs values with their gradients. `known` names values to read in place of computed ones.
    """
    active = {value for value in sources if value.dtype.differentiable}
    for node in nodes:
        if not active.isdisjoint(node.operands):
            active.update(value for value in node.outputs if value.dtype.differentiable)
    totals: dict[Value, Value] = {}

    def accumulate(value: Value, by: Value) -> None:
        totals[value] = totals[value] + by if value in totals else by

    for seed in seeds:
        accumulate(*seed)
    for node in reversed(nodes):
        given = [totals.get(value) for value in node.outputs]
        wanted = tuple(value in active for value in node.inputs)
        if not any(given) or not any(wanted):
            continue
        inputs, outputs = types_of(node.inputs), types_of(node.outputs)
        backward = backward_of(node.op, node.attrs, inputs, outputs, wanted, tuple(map(bool, given)))
        values: list[Any] = [*node.inputs, *node.outputs]
        saved = [
            (known or {}).get(value, value) if kept else None for value, kept in zip(values, backward.saves)
        ]
        reached = [value for value, flag in zip(values, backward.reaches) if flag]
        for value, by in zip(reached, backward.op.results(*saved, *given, **backward.attrs), strict=True):
            accumulate(value, by)
    return [totals.get(value) for value in sources]
