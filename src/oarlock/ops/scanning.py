"""One operator repeated along the first axis of some sequences, with states carried between iterations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock.graph import (
    AttrItems,
    Attrs,
    Composite,
    Dim,
    Graph,
    Size,
    TensorType,
    Value,
    inline,
    sizes,
    types_of,
)
from oarlock.graph.dtypes import int64
from oarlock.ops.control import loop_until
from oarlock.ops.creation import constant
from oarlock.ops.define import require
from oarlock.ops.indexing import put_rows, take_rows
from oarlock.ops.movement import concat, filled, narrow, reshape


class Iteration(NamedTuple):
    """Its graph takes `carried` states, a row of each of `sliced` sequences, and the other operands."""

    graph: Graph
    carried: int
    sliced: int
    length: Size
    reverse: bool


def iteration_of(
    types: Sequence[TensorType | None],
    *,
    step: Composite,
    settings: AttrItems,
    carried: int,
    sliced: int,
    reverse: bool,
) -> Iteration:
    sequences = types[carried : carried + sliced]
    present = [x for x in sequences if x is not None]
    require(bool(present) and all(x.ndim for x in present), "needs a sequence")
    count = present[0].shape[0]
    require(all(sizes.maybe_equal(x.shape[0], count) for x in present), "the sequences' lengths differ")
    require(not sizes.surely_equal(count, 0), "the sequences are empty")
    rows = [x and TensorType(x.dtype, x.shape[1:]) for x in sequences]
    graph = step.decomposition([*types[:carried], *rows, *types[carried + sliced :]], dict(settings))
    steady = len(graph.outputs) >= carried and all(
        old.dtype is new.dtype and sizes.shapes_agree(old.shape, new.shape)
        for old, new in zip(graph.inputs[:carried], graph.outputs)
    )
    require(steady, "the states must keep their types")
    return Iteration(graph, carried, len(present), count, reverse)


def _results_as_rows(
    iteration: Iteration, operands: Sequence[Value], row: Callable[..., Value]
) -> list[Value]:
    """The iteration's results, each as a sequence of one row."""
    end = iteration.carried + iteration.sliced
    given = [*operands[: iteration.carried], *map(row, operands[iteration.carried : end]), *operands[end:]]
    copies = inline(iteration.graph, given)[1]
    return [reshape(copies[y], shape=(1, *y.shape)) for y in iteration.graph.outputs]


def _only_row(x: Value) -> Value:
    return reshape(x, shape=x.shape[1:])


def _unrolled(iteration: Iteration, operands: list[Value]) -> list[Value]:
    taken = {}
    for n in range(iteration.length)[:: -1 if iteration.reverse else 1]:
        taken[n] = _results_as_rows(iteration, operands, lambda x, n=n: _only_row(narrow(x, 0, n, 1)))
        operands[: iteration.carried] = map(_only_row, taken[n][: iteration.carried])
    return [concat(*rows, axis=0) for rows in zip(*(taken[n] for n in sorted(taken)))]


def _looped(iteration: Iteration, operands: list[Value]) -> list[Value]:
    def advance(done: Value, *state: Value) -> list[Value]:
        given, stacks = state[: len(operands)], state[len(operands) :]
        n = (iteration.length - 1) - done if iteration.reverse else done
        rows = _results_as_rows(iteration, given, lambda x: take_rows(x, n, axis=0))
        index = reshape(n, shape=(1,))
        written = [put_rows(x, index, row, axis=0, accumulate=False) for x, row in zip(stacks, rows)]
        moved = [reshape(row, shape=old.shape) for row, old in zip(rows[: iteration.carried], given)]
        return [done + 1, *moved, *given[iteration.carried :], *written]

    stacks = [filled(0, y.dtype, (iteration.length, *y.shape)) for y in iteration.graph.outputs]
    state = [constant(value=0, dtype=int64), *operands, *stacks]
    types = [x.type for x in state]
    return loop_until(lambda done, *_: done < iteration.length, advance, state, types)[-len(stacks) :]


def _scan(*operands: Value | None, **attrs: Any) -> list[Value]:
    """Runs `step`, with `settings` for attributes, and stacks each of its results in the sequences' order.

    The operands are `carried` states, `sliced` sequences, and what all iterations share. The first results of
    `step` are the next states. For a device that lacks it, a known number of iterations is written out.
    """
    iteration = iteration_of(types_of(operands), **attrs)
    unknown = isinstance(iteration.length, Dim) and iteration.length.example is None
    return (_looped if unknown else _unrolled)(iteration, [x for x in operands if x is not None])


class _Scan(Composite):
    def _infer(self, types: Sequence[TensorType | None], attrs: Attrs) -> tuple[TensorType, ...]:
        """From one iteration, since the body is as long as the sequences are."""
        iteration = iteration_of(types, **attrs)
        return tuple(TensorType(y.dtype, (iteration.length, *y.shape)) for y in iteration.graph.outputs)


scan = _Scan("scan", _scan)
scan.register()
