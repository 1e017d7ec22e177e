"""Every trial of an operator in one dtype: its record's own cases, and those derived from the first."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from oarlock.conformance.operands import SPECIAL, SPOILED, Domain
from oarlock.conformance.records import Case, Record
from oarlock.conformance.trials import Trial, has_gradients, resized, trial_of
from oarlock.devices.reference import is_primitive
from oarlock.graph import DType, Shape, dtypes
from oarlock.ops.reduction import nonzero
from oarlock.passes.decomposition import decompose
from oarlock.passes.resizing import split_sizes

_EDGES = (1, 7, 16, 33, 64, 129)  # around the widths of vectors and tiles
_LARGE = 2**16
_LONG = 2000  # a sum of this many terms shows whether halves are added up as halves
# With extremes, what these give depends on the order of their terms.
_ACCUMULATING = ("sum", "prod", "cumsum", "matmul", "overlap_add", "put_rows", "if", "while")


class Sample(NamedTuple):
    kind: str
    trial: Trial
    differentiable: bool  # whether its gradients can be compared
    strided: bool = False


def _built(record: Record, case: Case, dtype: DType) -> Trial | None:
    try:
        return trial_of(record, case, dtype)
    except (TypeError, ValueError):
        return None


def _resized(trial: Trial, changes: Iterable[tuple[int, int]]) -> Trial | None:
    """With the first change of one size to another that leaves the call valid."""
    sizes = split_sizes(trial.graph, ())[1]
    for old, new in changes:
        with contextlib.suppress(TypeError, ValueError):
            if old in sizes:
                return resized(trial, [new if size == old else size for size in sizes])
    return None


def _grown(size: int, shapes: Iterable[Shape]) -> int:
    """What `size` must become for one of the shapes to be large. It grows on each axis that has it."""
    needs = [(math.prod(map(int, shape)), shape.count(size)) for shape in shapes if size in shape]
    return min(int((_LARGE * size**axes // elements) ** (1 / axes)) for elements, axes in needs) + 3


def _of_other_sizes(trial: Trial, kept: tuple[int, ...]) -> Iterator[tuple[str, Trial | None]]:
    shapes = [x.shape for x in (*trial.graph.inputs, *trial.graph.outputs)]
    shape = max(shapes, key=math.prod)
    first = next((x.shape for x in trial.graph.inputs if x.ndim), ())
    inward = [
        int(size) for size in dict.fromkeys((*first[::-1], *shape[::-1])) if size > 1 and size not in kept
    ]
    if trial.graph.nodes[0].op is nonzero:  # its sizes follow from its elements
        return
    yield "empty", _resized(trial, [(size, 0) for size in inward[::-1]])
    for edge in _EDGES:
        yield "edge", _resized(trial, [(size, edge) for size in inward])
    yield "large", _resized(trial, [(n, _grown(n, shapes)) for x in (shape, first) for n in inward if n in x])


def _with_first(case: Case, domain: Domain) -> Case:
    """The first tensor in the dtype under test is drawn from that domain."""
    chosen = next(
        (n for n, x in enumerate(case.operands) if x and not x.dtype and math.prod(x.shape) > 2), None
    )
    return Case(
        tuple(x and replace(x, domain=domain) if n == chosen else x for n, x in enumerate(case.operands)),
        case.attrs,
    )


def _of_other_operands(record: Record, trial: Trial, dtype: DType) -> Iterator[tuple[str, Case]]:
    first = record.cases[0]
    if dtype is record.main_dtype and not any(
        x.shape == () for case in record.cases for x in case.present[:1]
    ):
        yield "0-d", Case(tuple(x and replace(x, shape=()) for x in first.operands), first.attrs)
    if dtype is record.main_dtype and len(first.present) > 1 and (last := first.present[-1]).shape[1:]:
        narrowed = replace(last, shape=(1, *last.shape[1:]))
        yield "broadcast", Case(tuple(narrowed if x is last else x for x in first.operands), first.attrs)
    if all(case.tame for case in record.cases) and dtype.kind == "float" and record.op is not nonzero:
        primitives = {node.op.name for node in decompose(trial.graph, is_primitive).nodes}
        yield "special", _with_first(first, SPECIAL if primitives.isdisjoint(_ACCUMULATING) else SPOILED)


def _is_long(case: Case) -> bool:
    return any(size >= _LONG for operand in case.present for size in operand.shape)


def samples_of(record: Record, dtype: DType) -> Iterator[Sample]:
    """The other dtypes get the first case, strides, special values, and for halves the long sums."""

    def sample(kind: str, trial: Trial, tame: bool, strided: bool = False) -> Sample:
        return Sample(kind, trial, tame and has_gradients(record, trial), strided)

    main, chosen = dtype is record.main_dtype, record.cases_in(dtype)
    chosen += [
        case for case in record.cases if dtype in dtypes.HALVES and _is_long(case) and case not in chosen
    ]
    for case in chosen:
        yield sample("ordinary" if case.tame else "special", trial_of(record, case, dtype), case.tame)
    first = trial_of(record, record.cases[0], dtype)
    for kind, case in _of_other_operands(record, first, dtype):
        if (trial := _built(record, case, dtype)) is not None:
            yield sample(kind, trial, case.tame)
    if any(x.ndim > 1 for x in first.arrays):
        yield sample("strided", first, True, strided=True)
    if main:
        others = _of_other_sizes(first, record.kept)
        yield from (sample(kind, trial, True) for kind, trial in others if trial is not None)
        # The other invalid calls are refused by their types, and never reach a device.
        refused = (_built(record, case, dtype) for case in record.invalid)
        yield from (sample("invalid", trial, False) for trial in refused if trial is not None)
