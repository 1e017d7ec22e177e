"""ONNX rules for branches, loops, lists and checks."""

from __future__ import annotations

import os
from typing import Any

from oarlock.export.onnx.descent import called
from oarlock.export.onnx.nodes import Known, fail_unless_zero, ints, rule
from oarlock.export.onnx.regions import branch, defined, loop, nest
from oarlock.graph import Graph, TensorType, Value, build, types_of
from oarlock.graph.sizes import Assumption
from oarlock.ops import control, indexing, scanning
from oarlock.ops.movement import reshape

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


@rule(control.if_)
def _if(out: TensorType, flag: Value, *operands: Value, then: Graph, otherwise: Graph, **attrs: Any) -> Any:
    if isinstance(flag, Known) and not attrs:
        return called(then if flag.array.item() else otherwise, operands)
    types = control.if_.infer(types_of([flag, *operands]), {"then": then, "otherwise": otherwise, **attrs})
    return defined(branch(flag, types, lambda: called(then, operands), lambda: called(otherwise, operands)))


@rule(control.while_)
def _while(out: TensorType, *first: Value, condition: Graph, body: Graph, **attrs: Any) -> Any:
    """State that never changes is taken from around the loop."""
    moving = [n for n, (old, new) in enumerate(zip(body.inputs, body.outputs)) if old is not new]

    def whole(state: Any) -> list[Value]:
        changed = dict(zip(moving, state))
        return [changed.get(n, x) for n, x in enumerate(first)]

    def going(state: list[Value]) -> Value:
        return reshape(called(condition, state)[0], shape=())

    def turn(number: Value, *state: Value) -> list[Value]:
        moved = called(body, whole(state))
        return [going(moved), *(moved[n] for n in moving)]

    types = [body.inputs[n].type for n in moving]
    return whole(defined(loop(turn, [first[n] for n in moving], going=going(list(first)), types=types)))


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
