"""ONNX rules for branches, loops, lists and checks."""

from __future__ import annotations

import os
from typing import Any

from oarlock.export.descent import condition_on
from oarlock.export.onnx.nodes import Known, emit, fail_unless_zero, ints, known, rule, target
from oarlock.export.onnx.regions import branch, define, loop, nest
from oarlock.graph import Dim, Graph, ListType, Node, TensorType, Value, build, called, sizes, types_of
from oarlock.graph.dtypes import int64
from oarlock.graph.sizes import Assumption
from oarlock.ops import control, indexing, lists, scanning
from oarlock.ops.elementwise import maximum, to, where
from oarlock.ops.movement import narrow, reshape
from oarlock.passes.regions import hoisted

rule(control.print_)(lambda out, x, **attrs: [])  # a model has nowhere to print


@rule(indexing.check)
def _check(out: TensorType, x: Value, valid: Value, limit: Value, *, error: type, problem: str) -> Value:
    text = problem.replace("{operator}: ", "").replace(" {value}", "")
    fail_unless_zero(~valid, text.replace("{limit}", str(limit.array) if isinstance(limit, Known) else "n"))
    return x


@rule(control.assumed)
def _assumed(out: TensorType, x: Value, *, assumption: Assumption) -> Value:
    fail_unless_zero(ints([assumption.excess]), f"{os.path.basename(assumption.line)}: {assumption.problem}")
    return x


@rule(control.assert_)
def _assert(out: None, flag: Value, *, message: str) -> list[Value]:
    fail_unless_zero(~flag, message or "an assertion does not hold")
    return []


@rule(control.read_sizes)
def _read_sizes(out: None, x: Value, *, defines: tuple[Dim, ...]) -> list[Value]:
    vector = reshape(to(x, int64), shape=(len(defines),))
    define(defines, [narrow(vector, 0, n, 1) for n in range(len(defines))], reads=True)
    return []


@rule(control.if_)
def _if(out: TensorType, flag: Value, *operands: Value, then: Graph, otherwise: Graph, **attrs: Any) -> Any:
    if isinstance(flag, Known):
        return called(then if flag.array.item() else otherwise, operands)
    types = control.if_.infer(types_of([flag, *operands]), {"then": then, "otherwise": otherwise, **attrs})
    if not types:  # it is there for its effects, but ONNX wants a result
        branch(flag, [flag.type], *(lambda x=x: [*called(x, operands), flag] for x in (then, otherwise)))
        return []
    return branch(flag, types, lambda: called(then, operands), lambda: called(otherwise, operands))


@rule(control.while_)
def _while(out: TensorType, *first: Value, body: Graph, **attrs: Any) -> Any:
    """State that never changes is taken from around the loop, and so are products of it."""
    moving, node = control.moving_state(body) or [0], Node(control.while_, (), attrs, ())
    before, rest = hoisted(body, sizes.data_symbols(node.defines))
    products = called(before, first)

    def whole(state: Any) -> list[Value]:
        changed = dict(zip(moving, state))
        return [changed.get(n, x) for n, x in enumerate(first)]

    def going(state: Any) -> Value:
        return reshape(condition_on(node, state), shape=())

    def turn(number: Value, *state: Value) -> list[Value]:
        moved = called(rest, [*whole(state), *products])
        return [going(moved), *(moved[n] for n in moving)]

    state, types = [first[n] for n in moving], [body.inputs[n].type for n in moving]
    return whole(loop(turn, state, going=going(first), types=types, defines=node.defines))


@rule(scanning.scan)
def _scan(out: TensorType, *given: Value | None, **attrs: Any) -> Any:
    iteration, operands = scanning.iteration_of(types_of(given), **attrs), [x for x in given if x]
    carried, end = iteration.carried, iteration.carried + iteration.sliced

    def turn(*own: Value) -> list[Value]:
        results = called(iteration.graph, [*own, *operands[end:]])
        return [*results[:carried], *results]

    body = build(turn, types_of(iteration.graph.inputs[:end]))
    stacks = [TensorType(y.dtype, (iteration.length, *y.shape)) for y in iteration.graph.outputs]
    backwards = {
        "scan_input_directions": (1,) * iteration.sliced,
        "scan_output_directions": (1,) * len(stacks),
    }
    types = [*(x.type for x in operands[:carried]), *stacks]
    settings = {"num_scan_inputs": iteration.sliced} | (backwards if iteration.reverse else {})
    return nest("Scan", types, operands[:end], {"body": body}, **settings)[carried:]


@rule(lists.new_list)
def _new_list(out: ListType, *items: Value, type: ListType) -> Value:
    return emit("SequenceConstruct", out, *items) if items else emit("SequenceEmpty", out, dtype=out.dtype)


@rule(lists.list_length)
def _list_length(out: TensorType, items: Value) -> Value:
    length = emit("SequenceLength", out, items)
    target().lists[length] = items
    return length


@rule(lists.list_write)
def _list_write(out: ListType, items: Value, x: Value, position: Value) -> Value:
    """A sequence has no empty places, so those that are passed over hold `x` too."""
    if target().lists.get(position) is items:
        return emit("SequenceInsert", out, items, x)
    length = lists.list_length(items)
    place = where(position < 0, position + length, position)
    (grown,) = loop(
        lambda turn, held: [emit("SequenceInsert", out, held, x)], [items], types=[out],
        count=maximum(place + 1 - length, 0),
    )  # fmt: skip
    return emit("SequenceInsert", out, emit("SequenceErase", out, grown, position), x, place)


rule(lists.list_pop)(lambda out, items, position: emit("SequenceErase", out, items, known(position, int64)))
rule(lists.list_read)(lambda out, items, position, defines=(): emit("SequenceAt", out, items, position))
rule(lists.list_join)(
    lambda out, items, axis, stack, defines=(): emit(
        "ConcatFromSequence", out, items, axis=axis, new_axis=stack
    )
)
