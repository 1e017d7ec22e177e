"""A case made concrete: a graph with an array for each input, and the trials derived from it."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oarlock.conformance.operands import ANY, Operand, between
from oarlock.conformance.records import Case, Record
from oarlock.formats.graph_files import from_json, to_json
from oarlock.graph import Array, Attrs, DType, Graph, Op, Shape, TensorType, Value, build, dtypes, inline
from oarlock.ops.autodiff import pull_back
from oarlock.ops.movement import filled, inverse, transpose
from oarlock.passes.resizing import retype


@dataclass(frozen=True)
class Trial:
    graph: Graph
    operands: tuple[Operand, ...]  # for each input; each has its dtype
    arrays: tuple[Array, ...]
    labels: tuple[str, ...]  # for each output

    def __reduce__(self) -> tuple[Any, ...]:
        """For the process that holds the device, which needs the elements and not their domains."""
        flags = [(operand.scalar, operand.grad) for operand in self.operands]
        return _revived, (to_json(self.graph), flags, self.arrays, self.labels)

    @property
    def varied(self) -> list[int]:
        """The inputs whose gradients are checked."""
        pairs = enumerate(zip(self.operands, self.graph.inputs))
        return [position for position, (operand, x) in pairs if operand.grad and x.dtype.differentiable]

    @property
    def weighed(self) -> list[int]:
        """The outputs from which gradients flow back."""
        return [position for position, y in enumerate(self.graph.outputs) if y.dtype.differentiable]


def _revived(graph: str, flags: Any, arrays: tuple[Array, ...], labels: tuple[str, ...]) -> Trial:
    operands = (Operand(x.shape, ANY, dtypes.of(x), *pair) for x, pair in zip(arrays, flags))
    return Trial(from_json(graph), tuple(operands), arrays, labels)


def _concrete(shape: Shape) -> tuple[int, ...]:
    return tuple(map(int, shape))


def _draw(operands: Sequence[Operand], seed: str) -> tuple[Array, ...]:
    rng = np.random.default_rng(zlib.crc32(seed.encode()))
    return tuple(operand.draw(rng, operand.dtype) for operand in operands if operand.dtype)


def _types(graph: Graph) -> list[TensorType]:
    return [x.type for x in graph.inputs]


def _outputs(graph: Graph, inputs: Sequence[Value]) -> list[Value]:
    copies = inline(graph, inputs)[1]
    return [copies[y] for y in graph.outputs]


def trial_of(record: Record, case: Case, dtype: DType) -> Trial:
    """The operator alone, on the case's operands."""
    return _trial_of(record.op, case, dtype)


def _trial_of(op: Op, case: Case, dtype: DType) -> Trial:
    attrs = case.attrs_for(dtype)
    types = [None if x is None else TensorType(x.dtype or dtype, x.shape) for x in case.operands]
    graph = build(lambda *inputs: op.results(*inputs, **attrs), types)
    operands = tuple(replace(operand, dtype=operand.dtype or dtype) for operand in case.present)
    labels = tuple(f"result {position}" for position in range(len(graph.outputs)))
    return Trial(graph, operands, _draw(operands, f"{op.name} {types}"), labels)


def trial_on(op: Op, given: Sequence[Any], attrs: Attrs) -> Trial:
    """The operator on these arrays. A NumPy scalar reaches the device as a Python number."""

    def described(x: Any) -> Operand:
        return Operand(x.shape, ANY, dtypes.of(x), isinstance(x, np.generic), isinstance(x, np.ndarray))

    case = Case(tuple(None if x is None else described(x) for x in given), attrs)
    return replace(
        _trial_of(op, case, dtypes.float32), arrays=tuple(np.asarray(x) for x in given if x is not None)
    )


def with_gradients(trial: Trial) -> Trial:
    """Adds an input for the gradient of each weighed output, and an output for that of each varied input."""
    count, weighed = len(trial.operands), [trial.graph.outputs[position] for position in trial.weighed]

    def both(*arguments: Value) -> list[Value]:
        nodes, copies = inline(trial.graph, arguments[:count])
        sources = [arguments[position] for position in trial.varied]
        found = pull_back(nodes, [(copies[y], by) for y, by in zip(weighed, arguments[count:])], sources)
        gradients = [by or filled(0, x.dtype, x.shape) for by, x in zip(found, sources)]
        return [*(copies[y] for y in trial.graph.outputs), *gradients]

    weights = tuple(Operand(_concrete(y.shape), between(-1, 1), y.dtype) for y in weighed)
    return Trial(
        build(both, [*_types(trial.graph), *(y.type for y in weighed)]),
        trial.operands + weights,
        trial.arrays + _draw(weights, f"weights {count}"),
        trial.labels + tuple(f"gradient of input {position}" for position in trial.varied),
    )


def redrawn(trial: Trial, seed: str) -> Trial:
    """With other elements, so that no memory which an earlier run has left holds the right results."""
    return replace(trial, arrays=_draw(trial.operands, seed))


def has_gradients(record: Record, trial: Trial) -> bool:
    return bool(record.gradient and trial.varied and trial.weighed)


def full_trial(record: Record, case: Case, dtype: DType) -> Trial:
    """The operator, with its gradients where they can be compared."""
    trial = trial_of(record, case, dtype)
    return with_gradients(trial) if case.tame and has_gradients(record, trial) else trial


def transposed(trial: Trial) -> Trial:
    """The same computation, on inputs that lie in memory with their axes rotated."""
    orders = [(*range(1, x.ndim), 0) if x.ndim else () for x in trial.arrays]
    arrays = tuple(x.transpose(order) for x, order in zip(trial.arrays, orders))

    def restored(*inputs: Value) -> list[Value]:
        upright = [transpose(x, perm=inverse(order)) if x.ndim > 1 else x for x, order in zip(inputs, orders)]
        return _outputs(trial.graph, upright)

    graph = build(
        restored, [TensorType(x.dtype, array.shape) for x, array in zip(trial.graph.inputs, arrays)]
    )
    operands = tuple(replace(operand, shape=x.shape) for operand, x in zip(trial.operands, arrays))
    return Trial(graph, operands, arrays, trial.labels)


def resized(trial: Trial, sizes: Sequence[Any]) -> Trial:
    """The trial with these sizes in place of those that `split_sizes` finds, and new arrays to match."""
    graph = retype(trial.graph, sizes)
    operands = tuple(
        replace(operand, shape=_concrete(x.shape)) for operand, x in zip(trial.operands, graph.inputs)
    )
    return Trial(graph, operands, _draw(operands, f"resized {sizes}"), trial.labels)
