"""Runs a list of routines on buffers, and frees each value after its last use."""

from __future__ import annotations

import operator
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.devices import observation
from oarlock.devices.cpu.direct.blocks import Blockwise
from oarlock.devices.cpu.direct.kernels.writes import Log
from oarlock.devices.cpu.direct.numbers import quietly, to_scalar
from oarlock.devices.cpu.direct.ownership import Ownership
from oarlock.devices.cpu.direct.routines import Routine, Run
from oarlock.devices.cpu.native.memory import ArrayBuffer, CpuBuffer
from oarlock.devices.protocol import Buffer, Device, Numbers
from oarlock.graph import Array, DType, Graph, Node, Op, TensorType, Value, dtypes
from oarlock.ops.indexing import CheckFailedError
from oarlock.process import interrupts

_WORTH_REUSING = 1 << 12  # elements, below which a copy costs less than finding out that none is needed
_SLIGHT = 50e-6  # a routine that takes no longer needs next to no memory

_seconds, _kernels, _overwrites = map(operator.attrgetter, ("seconds", "kernels", "overwrites"))


class Step(NamedTuple):
    """One call. Values are numbered: the buffers, then the numbers, and then the results of each step."""

    op: Op
    origin: int
    operands: Sequence[int]
    results: range
    fallible: bool


class Listing:
    """What runs in which order, whatever the sizes are. `donated` are inputs that may be overwritten."""

    def __init__(
        self, inputs: int, numbers: Sequence[DType], steps: Sequence[Step], outputs: Sequence[int],
        donated: Collection[int],
    ) -> None:  # fmt: skip
        self.inputs, self.steps, self.outputs, self.donated = inputs + len(numbers), steps, outputs, donated
        self.to_scalars = [to_scalar[dtype] for dtype in numbers]
        self.blank = [None] * (max((step.results.stop for step in steps), default=0) - self.inputs)
        self.moves: list[tuple[Callable[[list[Any]], Sequence[Any]], slice, list[int]]] = []
        needed = set(outputs)
        for _, _, operands, results, _ in reversed(steps):
            ended = [n for n in {*operands, *results} if n not in needed]
            needed.update(operands)
            lone = operands[0] if operands else 0
            take = operator.itemgetter(
                *operands if len(operands) > 1 else [slice(lone, lone + len(operands))]
            )
            self.moves.append((take, slice(results.start, results.stop), ended))
        self.moves.reverse()

    def run(self, runs: Sequence[Run], values: list[Any]) -> None:
        try:
            for run, (take, results, ended) in zip(runs, self.moves):
                values[results] = run(*take(values))
                for n in ended:
                    values[n] = None
        except CheckFailedError as failure:
            failure.origin = next(
                step.origin for step, move in zip(self.steps, self.moves) if move[2] is ended
            )
            raise

    @staticmethod
    def of(graph: Graph, buffers: int, donated: Collection[int], fallible: Callable[[Node], bool]) -> Listing:
        numbers: dict[Value, int] = {value: n for n, value in enumerate(graph.inputs)}
        steps = []
        for node in graph.nodes:
            results = range(len(numbers), len(numbers) + len(node.outputs))
            steps.append(
                Step(node.op, node.origin, [numbers[x] for x in node.operands], results, fallible(node))
            )
            numbers.update(zip(node.outputs, results))
        scalars = [value.dtype for value in graph.inputs[buffers:]]
        return Listing(buffers, scalars, steps, [numbers[y] for y in graph.outputs], donated)


class _Reuse(NamedTuple):
    """Where a run writes over its own values, and over donated inputs."""

    writes: dict[int, bool]  # by step, whether it is an input that it writes to
    updates: dict[int, list[int | None]]  # by step, the operand that each of its results replaces


def _reuse(listing: Listing, routines: Sequence[Routine], types: Callable[[int], TensorType]) -> _Reuse:
    """A write can be undone. An update cannot, so only the last steps make those, when nothing can fail."""
    owners, reuse = Ownership(), _Reuse({}, {})
    for n in range(listing.inputs):
        owners.add_input(n, n in listing.donated)
    for number, (step, routine, (_, _, ended)) in enumerate(zip(listing.steps, routines, listing.moves)):
        operands, memory = step.operands, routine.memory
        spent = [n for n in operands if n in ended and owners.is_alone(n) and operands.count(n) == 1]
        if routine.overwrites and operands[0] in spent:
            reuse.writes[number] = not owners.roots[operands[0]].isdisjoint(listing.donated)
            memory = "reshaped"
        replaced: list[int | None] = [None]
        if isinstance(routine.run, Blockwise):
            offered = [n for n in spent if n < listing.inputs and types(n).ndim]
            replaced = [_taken(offered, dtype, types, operands) for dtype in routine.run.dtypes]
        if step.fallible or (None in replaced and routine.seconds > _SLIGHT):
            reuse.updates.clear()
        elif None not in replaced:
            reuse.updates[number] = replaced
        owners.add_results(step.results, memory, operands)
        for n in ended:
            owners.release(n)
    return reuse


def _taken(
    offered: list[int], dtype: DType, types: Callable[[int], TensorType], operands: Sequence[int]
) -> int | None:
    found = next((n for n in offered if types(n).dtype is dtype), None)
    if found is None:
        return None
    offered.remove(found)
    return operands.index(found)


def _updating(run: Any, replaced: Sequence[Any]) -> Run:
    def update(*operands: Array) -> Any:
        interrupts.hold()
        return run(*operands, reused=[operands[n] for n in replaced])

    return update


def _logging(run: Run, log: Log | None) -> Run:
    return lambda *operands: run(*operands, log=[] if log is None else log)


def _timed(run: Run, op: Op) -> Run:
    def timed(*operands: Array) -> Sequence[Array]:
        started = time.perf_counter()
        results = run(*operands)
        observation.note_kernel(f"{op.name} (direct)", time.perf_counter() - started)
        return results

    return timed


class DirectExecutable:
    """A listing with the routines for one set of sizes."""

    def __init__(
        self, device: Device, listing: Listing, routines: Sequence[Routine], types: Sequence[TensorType]
    ) -> None:
        """`types` are those of the outputs."""
        self._device, self._listing, self._routines, self._types = device, listing, routines, types
        self._runs = [routine.run for routine in routines]
        self.seconds: float = sum(map(_seconds, routines))
        self._reuse: _Reuse | None = None
        self._may_reuse = self.seconds > _WORTH_REUSING * 1e-9 and (
            any(map(_overwrites, routines)) or (listing.donated and Blockwise in map(type, self._runs))
        )

    @property
    def calls(self) -> int:
        return len(self._routines)

    @property
    def kernels(self) -> int:
        return sum(map(_kernels, self._routines))

    def _runs_in_place(self, buffers: Sequence[Buffer], log: Log) -> list[Run]:
        if self._reuse is None:
            scalar = TensorType(dtypes.bool_, ())
            types = [buffer.type for buffer in buffers]
            self._reuse = _reuse(
                self._listing, self._routines, lambda n: types[n] if n < len(types) else scalar
            )
        runs = self._runs[:]
        for number, to_input in self._reuse.writes.items():
            runs[number] = _logging(runs[number], log if to_input else None)
        for number, replaced in self._reuse.updates.items():
            runs[number] = _updating(runs[number], replaced)
        return runs

    def __call__(self, buffers: Sequence[Any], numbers: Numbers) -> list[Buffer]:
        listing = self._listing
        log: Log = []
        runs = self._runs_in_place(buffers, log) if self._may_reuse else self._runs
        if observation.watching:
            runs = [_timed(run, step.op) for run, step in zip(runs, listing.steps)]
        arrays = [buffer.array() for buffer in buffers]
        values = [*arrays, *map(operator.call, listing.to_scalars, numbers), *listing.blank]
        try:
            quietly(listing.run, runs, values)
            made = self._buffers([values[n] for n in listing.outputs], buffers, arrays)
            if log:
                interrupts.hold()
            return made
        except BaseException:
            if log:
                interrupts.hold()
            for array, place, former in reversed(log):
                array[place] = former
            raise

    def _buffers(self, results: list[Any], inputs: Sequence[CpuBuffer], arrays: list[Array]) -> list[Buffer]:
        """A result that fills the memory of an input or of another result shares it. A part is copied."""
        made: list[Buffer] = []
        holders: dict[int, CpuBuffer] = {}
        overwritten = set()
        for position, (given, array) in enumerate(zip(inputs, arrays)):
            holders[id(array if array.base is None else array.base)] = given
            if position in self._listing.donated:
                overwritten.add(given)
        for array, type in zip(results, self._types):
            if array.__class__ is not np.ndarray:
                made.append(ArrayBuffer(self._device, np.array(array), type))
                continue
            owner = array if array.base is None else array.base
            holder = holders.get(id(owner))
            buffer = ArrayBuffer.over(self._device, array, type, holder)
            if buffer is None:
                buffer = ArrayBuffer(self._device, np.array(array, order="C"), type)
            else:
                if holder is not None and holder not in overwritten:
                    holder.shared = buffer.shared = True
                holders[id(owner)] = buffer
            made.append(buffer)
        return made
