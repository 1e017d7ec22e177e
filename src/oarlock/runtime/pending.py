"""The calls that a thread has recorded for one device and not yet run."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from oarlock.devices import Buffer, Device, Source, observation
from oarlock.graph import Graph, Node, Value, prune
from oarlock.graph.location import user_line
from oarlock.ops.indexing import CheckFailedError
from oarlock.runtime import fallback
from oarlock.runtime.bounded import BoundedCache
from oarlock.runtime.calls import Call
from oarlock.runtime.plans import Plan
from oarlock.runtime.values import Cell, Lazy, Scalar

# A recorded call is `(Call, slot of its first result, *operands)`. An operand is None when absent, the slot
# of a result, `NUMBER` for the next of the numbers, or `_FIRST_INPUT - n` for the nth input.
Record = tuple[Any, ...]
NUMBER, _FIRST_INPUT = -1, -3  # -2 has the hash of -1

_SOFT_CALLS, _SOFT_BYTES = 2048, 256 << 20
HARD_CALLS, _HARD_BYTES = 8192, 1 << 30

_weak = weakref.ref
_plans: BoundedCache[Plan] = BoundedCache(512)


class Pending:
    """Results are held weakly: one that the program has let go of by the time of a flush is never stored."""

    def __init__(self, device: Device, limit: int) -> None:
        self.device = device
        self.limit = limit  # calls after which a flush is forced
        self.may_fall_back = not device.host
        self.lock = threading.RLock()
        self._copied_bytes = 0
        self._reset()

    def _reset(self) -> None:
        self.records: list[Record] = []
        self.results: list[weakref.ref[Lazy]] = []
        self.inputs: dict[Lazy, int] = {}
        self._buffers: list[Buffer] = []
        self._traits: list[Any] = []  # each input's layout, and whether it is a parameter
        self.numbers: list[Any] = []
        self._lines: dict[int, str] = {}
        self._writes: list[tuple[weakref.ref[Cell], weakref.ref[Lazy], Buffer]] = []

    def record(self, call: Call, operands: Sequence[Any], parameters: int) -> list[Lazy]:
        """Each operand is None, a `Scalar`, or a `Lazy` of this device that is not pending elsewhere.

        Bit n of `parameters` marks operand n.
        """
        if self.may_fall_back:
            fallback.vet(call, self.device)
        with self.lock:
            results, records = self.results, self.records
            slot = len(results)
            record: list[Any] = [call, slot]
            for operand in operands:
                if operand is None:
                    record.append(None)
                elif operand.__class__ is Scalar:
                    record.append(NUMBER)
                    self.numbers.append(operand.number)
                elif operand.pending is self:
                    record.append(operand.slot)
                elif operand in self.inputs:
                    record.append(self.inputs[operand])
                else:
                    buffer, buffers = operand.buffer, self._buffers
                    if buffer is None:  # it failed, and this call must leave no numbers behind
                        del self.numbers[len(self.numbers) - record.count(NUMBER) :]
                        buffer = operand.computed()
                    self.inputs[operand] = reference = _FIRST_INPUT - len(buffers)
                    self._traits += buffer.layout, parameters >> (len(record) - 2) & 1
                    buffers.append(buffer)
                    record.append(reference)
            values = []
            for type in call.outputs:
                value = Lazy()
                value.type, value.pending, value.slot, value.buffer = type, self, slot, None
                value.device = self.device
                results.append(_weak(value))
                values.append(value)
                slot += 1
            if call.fallible:
                self._lines[len(records)] = user_line()
            records.append(tuple(record))
            if len(records) >= self.limit:
                self.flush()
            return values

    def admit(self, value: Lazy) -> Lazy:
        """A value that is held elsewhere, as an operand that can be recorded here."""
        buffer = value.computed()
        return value if value.pending is None else Lazy.of(buffer)

    def copy_in(self, array: NDArray[Any]) -> Lazy:
        """Such copies are the only memory that recording piles up, so they are what the caps count."""
        if self._copied_bytes > _HARD_BYTES:
            self.flush()
        self._copied_bytes += array.nbytes
        return Lazy.of(self.device.write(array))

    def note_write(self, cell: Cell) -> None:
        """Remembers what the cell holds now, to donate its memory or, after a failure, to put it back."""
        old = cell.value
        if old.buffer is not None and old.pending is None:
            with self.lock:
                self._writes.append((_weak(cell), _weak(old), old.buffer))

    def flush_if_large(self) -> None:
        """Called at points that recur in a loop, so that the cuts recur too."""
        if len(self.records) > _SOFT_CALLS or self._copied_bytes > _SOFT_BYTES:
            self.flush()

    def flush(self) -> None:
        with self.lock:
            self._copied_bytes = 0
            if not self.records:
                return
            live = [value for reference in self.results if (value := reference()) is not None]
            try:
                self._run(live, self._donated() if self._writes else (), effects=True)
            except BaseException as error:
                raise self._recover(live, error) from error.__cause__
            finally:
                self._reset()

    def _donated(self) -> tuple[int, ...]:
        """The inputs that were overwritten and that nothing else refers to. Those are let go of."""
        donated = []
        for _, old, buffer in self._writes:
            reference = self.inputs.pop(old(), None)  # type: ignore[arg-type]
            if reference is None:
                continue
            if (value := old()) is not None:
                self.inputs[value] = reference
                del value
            elif not buffer.shared:
                donated.append(_FIRST_INPUT - reference)
        return tuple(donated)

    def _run(self, live: list[Lazy], donated: tuple[int, ...], effects: bool) -> None:
        slots = tuple([value.slot for value in live])
        key = (self.device, tuple(self.records), tuple(self._traits), slots, donated, effects)
        plan = _plans.get(key) or _plans.put(key, self._plan(slots, set(donated), effects))
        run = plan.run_observed if observation.watching else plan.run
        for value, buffer in zip(live, run(self._buffers, self.numbers)):
            value.buffer, value.pending = buffer, None

    def _graph(self) -> tuple[Graph, dict[int, Value]]:
        """All that was recorded, and its values by slot."""
        graph = Graph([Value(buffer.type) for buffer in self._buffers])
        values = {_FIRST_INPUT - position: value for position, value in enumerate(graph.inputs)}
        for origin, (call, first, *references) in enumerate(self.records):
            operands = []
            for reference, type in zip(references, call.inputs):
                if reference == NUMBER:
                    values[NUMBER] = Value(type)
                    graph.inputs.append(values[NUMBER])
                operands.append(None if reference is None else values[reference])
            results = tuple(map(Value, call.outputs))
            values.update(enumerate(results, first))
            graph.nodes.append(Node(call.op, tuple(operands), call.attrs, results, origin))
        return graph, values

    def _plan(self, slots: Sequence[int], donated: set[int], effects: bool) -> Plan:
        graph, values = self._graph()
        nodes = [node for node in graph.nodes if effects or node.outputs]
        sources = [
            Source(layout, parameter=bool(parameter), donated=position in donated)
            for position, (layout, parameter) in enumerate(zip(self._traits[::2], self._traits[1::2]))
        ]
        sources += [Source(scalar=True)] * len(self.numbers)
        return Plan(
            prune(replace(graph, nodes=nodes, outputs=[values[slot] for slot in slots])), sources, self.device
        )

    def _recover(self, live: list[Lazy], error: BaseException) -> BaseException:
        """Fails the values that depend on the fault, computes the others, and gives the user's error."""
        reported = error
        if isinstance(error, CheckFailedError):
            graph, values = self._graph()
            culprit = graph.nodes[error.origin]
            named = (
                str(error) if str(error).partition(": ")[0].isidentifier() else f"{culprit.op.name}: {error}"
            )
            reported = error.kind(f"{named} (called at {self._lines[error.origin]})")
            tainted = set(culprit.outputs)
            for node in graph.nodes[error.origin :]:
                if not tainted.isdisjoint(node.operands):
                    tainted.update(node.outputs)
            sound = [value for value in live if values[value.slot] not in tainted]
            try:
                self._run(sound, (), effects=False)
            except BaseException as further:
                self._recover(sound, further)
        for value in live:
            if value.pending is self:
                value.error, value.pending = reported, None
        for cell_reference, old, buffer in self._writes:
            cell = cell_reference()
            if cell is not None and cell.value.buffer is None and cell.value.pending is None:
                cell.write(old() or Lazy.of(buffer))
        return reported
