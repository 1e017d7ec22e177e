"""The calls that a thread has recorded for one device and not yet run."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Sequence
from threading import current_thread
from typing import Any

from oarlock.devices import Buffer, Device
from oarlock.devices.cpu.device import Cpu
from oarlock.graph import Array
from oarlock.graph.location import user_line
from oarlock.ops.indexing import CheckFailedError
from oarlock.process import cores, forking, interrupts, overlap
from oarlock.runtime.execute import fallback, tiers
from oarlock.runtime.execute.calls import CallInfo
from oarlock.runtime.lazy import immediate, late_errors, outstanding, parts
from oarlock.runtime.lazy.late_errors import unchecked, waiting
from oarlock.runtime.lazy.recording import FIRST_INPUT, NUMBER, Context, Record, Recording
from oarlock.runtime.lazy.recovery import Recovery, Write
from oarlock.runtime.lazy.values import Cell, Deferred, Lazy, Scalar

_SOFT_CALLS, _SOFT_BYTES = 2048, 256 << 20
HARD_CALLS, _HARD_BYTES = 8192, 1 << 30
_LOOSE_BYTES = 32 << 20  # for a list that uses no parameter, such as one that converts a model's weights

_weak, _WHOLE = weakref.ref, Context()


def _donated(writes: Sequence[Write], inputs: dict[Lazy, int]) -> tuple[int, ...]:
    """The inputs that were overwritten and that nothing else refers to. Those are let go of."""
    donated = []
    for _, old, buffer in writes:
        reference = inputs.pop(old(), None)  # type: ignore[arg-type]
        if reference is None:
            continue
        if (value := old()) is not None:
            inputs[value] = reference
            del value
        elif not buffer.shared:
            donated.append(FIRST_INPUT - reference)
    return tuple(donated)


class Pending:
    """Results are held weakly: one that the program has let go of by the time of a flush is never stored.

    A signal's handler may raise or read tensors, and Python runs it after any call. So a call is entered in
    the list by steps that call nothing, and is recorded again if the list has changed meanwhile.
    """

    def __init__(self, device: Device, limit: int, pace: tiers.Pace = "steady") -> None:
        self.device = device
        self.limit = limit  # calls after which a flush is forced
        self.may_fall_back, self.has_direct_tier = not device.host, isinstance(device, Cpu)
        self._pace = pace
        self.lock = forking.new_lock()
        self._copied_bytes = 0
        self._seams: dict[int, weakref.ref[object]] = {}  # by identity, since a layer may define equality
        self.round: parts.Round | None = None  # unless it is known that none will be cut into parts
        self.continues = False  # it follows a part
        self._reset()

    def _reset(self) -> None:
        unchecked.pop(self, None)
        self._is_communicating = False
        self._results: list[weakref.ref[Lazy]] = []  # by slot
        self.records: list[Record] = []
        self.calls: list[CallInfo] = []  # one for each record
        self.slots = 0  # how many results there are
        self.inputs: dict[Lazy, int] = {}
        self._buffers: list[Buffer] = []
        self._traits: list[Any] = []
        self.numbers: list[Any] = []
        self._lines: dict[int, str] = {}
        self._writes: list[Write] = []

    def record(self, call: CallInfo, operands: Sequence[Any], parameters: int) -> list[Lazy]:
        """Each operand is None, a `Scalar`, or a `Lazy` of this device that is not pending elsewhere.

        Bit n of `parameters` marks operand n. A slight call may run at once instead.
        """
        # Work on parameters is a model's, which repays compiling, and so is all that follows it on the list.
        if (
            not (parameters or self.records or self.continues)
            and self.has_direct_tier
            and tiers.mode != "always"
        ):
            slight = call.slight or call.is_slight()
            if slight and (done := immediate.run(call, operands, self.device)) is not None:
                return done
        if self.may_fall_back:
            fallback.vet(call, self.device)
        with self.lock:
            records, first = self.records, self.slots
            record: list[Any] = [call.form_number, first]
            numbers: tuple[Any, ...] = ()
            for operand in operands:
                if operand is None:
                    record.append(None)
                elif type(operand) is Scalar:
                    record.append(NUMBER)
                    numbers += (operand.number,)
                elif operand.pending is self:
                    record.append(operand.slot)
                elif operand in (inputs := self.inputs):
                    record.append(inputs[operand])
                else:
                    buffer, is_parameter = operand.buffer or operand.computed(), parameters >> len(record) - 2
                    inputs[operand] = reference = FIRST_INPUT - len(self._buffers)
                    self._traits += buffer.layout, buffer.type if is_parameter & 1 else None
                    self._buffers += (buffer,)
                    record.append(reference)
            values, slot = [], first
            results: tuple[weakref.ref[Lazy], ...] = ()
            for output in call.outputs:
                values.append(value := Lazy())
                value.type, value.pending, value.slot = output, self, slot
                value.device, value.buffer = self.device, None
                results += (_weak(value),)
                slot += 1
            caller = (len(records), user_line(), current_thread()) if call.fallible else None
            finished = tuple(record)
            if records is not self.records or first != self.slots:
                return self.record(call, operands, parameters)
            if caller:
                position, self._lines[position], unchecked[self] = caller
            if numbers:
                self.numbers += numbers
            self.slots = slot
            self._results += results
            self.calls += (call,)
            records.append(finished)
            if caller and call.op.communicates:
                self._note_communication()
            if len(records) >= self.limit:
                self.flush()
            return values

    def _note_communication(self) -> None:
        """With no work before it, there is nothing to wait for."""
        if len(self.records) == 1:
            self._run_all(waits=True)
        elif self not in outstanding.lists:
            outstanding.add(self)

    def admit(self, value: Lazy) -> Lazy:
        """A value that is held elsewhere, as an operand that can be recorded here."""
        if value.__class__ is Deferred and (value := value.resolved()).pending is self:
            return value
        buffer = value.computed()
        return value if value.pending is None else Lazy.of(buffer)

    def copy_in(self, array: Array) -> Lazy:
        """Such copies are the only memory that recording piles up, so they are what the caps count."""
        copied = self._copied_bytes
        if copied > _LOOSE_BYTES and (copied > _HARD_BYTES or (self.records and not any(self._traits[1::2]))):
            self.flush()
        self._copied_bytes += array.nbytes
        return Lazy.of(self.device.write(array))

    def note_write(self, cell: Cell, old: Lazy) -> None:
        """Remembers what the cell holds now, to donate its memory or, after a failure, to put it back."""
        with self.lock:
            self._writes.append((_weak(cell), _weak(old), old.buffer))  # type: ignore[arg-type]

    def flush_if_large(self) -> None:
        """Called at points that recur in a loop, so that the cuts recur too."""
        if len(self.records) > _SOFT_CALLS or self._copied_bytes > _SOFT_BYTES:
            self.flush()

    def has_passed(self, seam: object) -> bool:
        """Whether the program came by that point since this list was last flushed."""
        passed = self._seams.get(id(seam))
        return passed is not None and passed() is seam

    def pass_seam(self, seam: object, may_cut: bool) -> None:
        """A point that comes again marks a loop, whose rounds should share a plan and not be unrolled."""
        if may_cut and self.has_passed(seam):
            self.flush(waits=False)
        self._seams[id(seam)] = _weak(seam)

    def begin_model(self, model: parts.Model, training: bool, may_cut: bool) -> None:
        self.pass_seam(model, may_cut)
        if len(self._seams) == 1:
            may_overlap = self.has_direct_tier and self._pace == "steady" and cores.allowed() > 1
            self.round = parts.Round(training) if may_overlap else None
        if self.round is not None:
            self.round.models[id(model)] = _weak(model)

    def end_part(self, ends_pass: bool = False) -> None:
        """Called at seams where the program is sure to record more, while the workers run what there is."""
        if (round := self.round) is None:
            return
        least = (
            parts.FIRST_CALLS if not round.is_cut else parts.LAST_CALLS if ends_pass else parts.LATER_CALLS
        )
        if len(self.records) < least:
            return
        if round.is_cut or round.gains(self.calls, self.records, self._traits):
            round.is_cut = self.continues = True
            self._run_all(waits=False)
        else:
            self.round = None

    def flush(self, waits: bool = True) -> None:
        """Unless it `waits`, the round ends here, and the workers may still be at work when it returns."""
        self._seams.clear()
        try:
            self._run_all(waits)
        finally:
            self.continues = False
            if not waits:
                self.round = None

    def _run_all(self, waits: bool) -> None:
        with self.lock:
            self._copied_bytes = 0
            if self in unchecked and any(call.op.communicates for call in self.calls):
                self._run_once(waits)
            elif self.records and waits and not self.continues:
                self._run(_WHOLE)
            elif self.records:
                self._run_in_round(waits)
        if waiting or unchecked:
            late_errors.raise_due()

    def _run_once(self, waits: bool) -> None:
        """Communication cannot be repeated, so signals wait. The segments around it are promoted together."""
        if self._is_communicating:
            raise RuntimeError("a signal's handler cannot run tensors' work while other ranks are awaited")
        interrupts.hold()
        outstanding.lists.pop(self, None)
        self._is_communicating = True
        self._run_in_round(waits, tiers.Ledger())

    def _run_in_round(self, waits: bool, ledger: tiers.Ledger | None = None) -> None:
        round = self.round if self.continues else None
        try:
            overlap.caller.goes_on, tiers.running.ledger = not waits, round.ledger if round else ledger
            self._run(round.context(self._buffers) if round else _WHOLE)
        finally:
            overlap.caller.goes_on, tiers.running.ledger = False, None

    def _run(self, context: Context) -> None:
        thread = unchecked.get(self)  # first, since a handler may run after any call
        results, inputs, lines = self._results[:], self.inputs, self._lines
        writes, self._writes = self._writes, []  # so that a handler's flush overwrites nothing
        recording = Recording(
            self.device,
            (*self.records,),
            (*self.calls,),
            (*self._traits,),
            self._buffers[:],
            self.numbers[:],
            self._pace,
            context,
        )
        live: list[Lazy] = [*filter(None, map(operator.call, results))]
        try:
            recording.run(live, (*lines,), _donated(writes, inputs) if writes else (), effects=True)
            self._reset()
        except CheckFailedError as failure:
            self._reset()
            waiting[Recovery(recording, live, lines, writes).after(failure)] = thread or current_thread()
        except BaseException as error:
            self._reset()
            raise Recovery(recording, live, lines, writes).after(error) from error.__cause__
        finally:
            interrupts.release()
