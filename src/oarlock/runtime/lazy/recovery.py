"""What becomes of a recording's values when its run raises: only those that are at fault are lost."""

from __future__ import annotations

import contextlib
import math
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from oarlock.devices import Buffer
from oarlock.graph import Graph, Node, Value, sizes
from oarlock.ops.indexing import CheckFailedError
from oarlock.process import forking
from oarlock.runtime.lazy import late_errors
from oarlock.runtime.lazy.recording import Recording
from oarlock.runtime.lazy.values import Cell, Lazy

Write = tuple[weakref.ref[Cell], weakref.ref[Lazy], Buffer]  # a cell, and what it held before

_MOST_FAULTS = 16  # each costs a run, so what is left after these is computed only if it is used


class _Leftover:
    """In place of a pending list, for a value that is computed only if it is used."""

    def __init__(self, recovery: Recovery, value: Lazy) -> None:
        self._recovery, self._value = recovery, weakref.ref(value)

    def flush(self) -> None:
        if (value := self._value()) is not None:
            self._recovery.compute(value)

    def note_write(self, cell: Cell, old: Lazy) -> None:
        """No memory waits to be donated."""


def _cost(node: Node) -> float:
    return math.inf if node.regions else sum(sizes.example(value.type.size) for value in node.outputs)


def _communicated(graph: Graph) -> set[Value]:
    """The values that needed other ranks, which will not take part a second time."""
    found: set[Value] = set()
    for node in graph.nodes:
        if node.op.communicates or not found.isdisjoint(node.operands):
            found.update(node.outputs)
    return found


class Recovery:
    def __init__(
        self, recording: Recording, values: Sequence[Lazy], lines: Mapping[int, str], writes: Sequence[Write]
    ) -> None:
        """`lines` says where each call that can fail was made."""
        self._recording, self._lines, self._writes = recording, lines, writes
        self._values, self._lock = [*map(weakref.ref, values)], forking.new_lock()
        for buffer in recording.buffers:
            buffer.shared = True  # no later plan may write over it
        for value in values:
            if value.buffer is None:
                leftover: Any = _Leftover(self, value)
                value.pending = leftover

    def _left(self) -> list[Lazy]:
        return [x for reference in self._values if (x := reference()) is not None and x.pending is not None]

    def after(self, error: BaseException) -> BaseException:
        """The user's error. Unless the run was only interrupted, its writes are first made or undone."""
        with self._lock:
            if isinstance(error, CheckFailedError):
                return self._after_check(error, self._left(), self._lines)
            graph, by_slot = self._recording.graph()
            lost = _communicated(graph)
            self._fail([value for value in self._left() if by_slot[value.slot] in lost], error)
            if isinstance(error, Exception):
                held = {cell.value for reference, _, _ in self._writes if (cell := reference()) is not None}
                with contextlib.suppress(Exception):
                    written = [value for value in self._left() if value in held]
                    self._run(written, written)
            return error

    def compute(self, value: Lazy) -> None:
        with self._lock:
            if value.pending is not None:
                self._run([value], self._with_neighbours(value))

    def _with_neighbours(self, wanted: Lazy) -> list[Lazy]:
        """Values that cost no more again come along, or each of a step's gradients would repeat the step."""
        graph, values = self._recording.graph()
        needed, budget = {values[wanted.slot]}, 0.0
        for node in reversed(graph.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.operands)
                budget += _cost(node)
        further: dict[Value, float] = {}
        for node in graph.nodes:
            if needed.isdisjoint(node.outputs):
                cost = _cost(node) + max((further.get(value, 0) for value in node.operands), default=0)
                further.update(dict.fromkeys(node.outputs, cost))
        return [value for value in self._left() if further.get(values[value.slot], 0) <= budget]

    def _run(self, wanted: Sequence[Lazy], values: Sequence[Lazy]) -> None:
        """Computes the values. A fault that cannot be traced to a call is put down to the `wanted` ones."""
        try:
            if values:
                self._recording.run(values)
        except CheckFailedError as failure:
            raise self._after_check(failure, values) from None
        except Exception as error:
            self._fail(wanted, error)
            raise

    def _after_check(
        self, failure: CheckFailedError, values: Sequence[Lazy], checked: Iterable[int] = ()
    ) -> BaseException:
        """Fails what depends on the check, and goes on with the other values and `checked` calls."""
        graph, by_slot = self._recording.graph()
        tainted = _communicated(graph)
        checked = [n for n in checked if not graph.nodes[n].op.communicates]
        errors: dict[object, BaseException] = {}  # one for each fault, which a gradient's check repeats
        for _ in range(_MOST_FAULTS):
            # A check that the device has added, as for an overflow, has no line.
            culprit, line = graph.nodes[failure.origin], self._lines.get(failure.origin)
            where = f" (called at {line})" if line else ""
            error = errors.setdefault(failure.args, failure.error_of(culprit.op, where))
            tainted.update(culprit.outputs)
            for node in graph.nodes[failure.origin :]:
                if not tainted.isdisjoint(node.operands):
                    tainted.update(node.outputs)
            self._fail([value for value in self._left() if by_slot[value.slot] in tainted], error)
            values = [value for value in values if value.pending is not None]
            checked = tuple(n for n in checked if tainted.isdisjoint(graph.nodes[n].outputs))
            try:
                if values or checked:
                    self._recording.run(values, checked)
                break
            except CheckFailedError as further:
                failure = further
            except Exception:  # it is met again by whoever uses one of the values
                break
        else:
            next(iter(errors.values())).add_note("Further calls failed too.")
        return late_errors.together([*errors.values()])

    def _fail(self, values: Sequence[Lazy], error: BaseException) -> None:
        for value in values:
            value.error, value.pending = error, None
        for reference, old, buffer in self._writes:
            if (cell := reference()) is not None and cell.value.buffer is None and cell.value.pending is None:
                cell.write(old() or Lazy.of(buffer))
