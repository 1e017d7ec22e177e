"""Checks the optional parts of the protocol that a device has: streams, copies, and its kernels' traits.

A missing wait is not left to chance. One stream is held shut by a function of the host, and whatever should
come after it must not happen meanwhile.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock.conformance import experiments, isolation, judging
from oarlock.conformance.experiments import Experiment
from oarlock.conformance.findings import ON_DEVICE, Cell
from oarlock.conformance.samples import RECORDS
from oarlock.conformance.trials import Trial, redrawn, trial_of, trial_on
from oarlock.devices import Device, InputInfo, registry
from oarlock.devices.graph_device import GraphDevice, streams_of
from oarlock.devices.kernel_device import KernelDevice
from oarlock.devices.streams import Stream, Streams
from oarlock.graph import dtypes
from oarlock.ops.autodiff import forward_of, operator_named
from oarlock.ops.custom import CUSTOM, CustomOperator
from oarlock.runtime.execute.plans import Plan

NAME = "protocol"  # by which it is chosen, as an operator is

_SHUT_SECONDS = 0.2  # a thousand times what a call takes that does not wait
_seeds = itertools.count()  # never the same elements twice, or freed memory might hold the right results


@contextlib.contextmanager
def _shut(stream: Stream) -> Iterator[threading.Event]:
    """The stream stands still until the gate opens: after the block, or in time for a call that waits."""
    gate = threading.Event()
    stream.call(gate.wait)
    (timer := threading.Timer(_SHUT_SECONDS, gate.set)).start()
    try:
        yield gate
    finally:
        gate.set()
        timer.cancel()


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise judging.Disagreement(problem)


def _new_stream(card: Any) -> Stream:
    return card.open_stream()  # type: ignore[no-any-return]


def _event_done(card: Device, streams: Streams) -> None:
    with _shut(streams.default) as gate:
        event = streams.default.record()
        _require(
            not event.done() or gate.is_set(),
            "a wait is missing: an event is done before its stream is there",
        )
    streams.default.call((passed := threading.Event()).set)
    passed.wait()
    _require(event.done(), "an event is not done though its stream has passed it")


def _event_synchronize(card: Device, streams: Streams) -> None:
    with _shut(streams.default) as gate:
        streams.default.record().synchronize()
        _require(gate.is_set(), "a wait is missing: it returns before the stream has reached the event")


def _stream_wait(card: Device, streams: Streams) -> None:
    other, seen, passed = _new_stream(card), [], threading.Event()
    with _shut(streams.default) as gate:
        other.wait(streams.default.record())
        other.call(lambda: seen.append(gate.is_set()))
        other.call(passed.set)
        passed.wait()
    _require(seen[0], "a wait is missing: a stream goes on before the event that it was told to wait for")


def _elements() -> Any:
    return np.random.default_rng(next(_seeds)).random(999, np.float32)


def _synchronize(card: Device, streams: Streams) -> None:
    with _shut(streams.uploads) as gate:
        card.write(_elements())
        card.synchronize()
        _require(gate.is_set(), "a wait is missing: it returns while a stream still has work")


def _let_strays_run(streams: Streams, shut: Stream) -> None:
    """Work that went to another stream than the current one then runs too early for certain."""
    for stream in streams.default, streams.uploads, streams.downloads:
        if stream is not shut:
            stream.record().synchronize()


def _upload(card: Device, streams: Streams) -> None:
    with _shut(streams.uploads):
        buffer = card.write(array := (wanted := _elements()).copy())
        array[...] = 0
    _require(np.array_equal(card.read(buffer), wanted), "it reads its array after it has returned")


def _download(card: Device, streams: Streams) -> None:
    with _shut(streams.uploads):
        finish = card.start_reading(card.write(wanted := _elements()))
        streams.default.record().synchronize()
    assert finish is not None
    _require(np.array_equal(finish(), wanted), "a wait is missing: it reads before its turn in the stream")


def _copy_from(card: Device) -> None:
    other, streams = registry.find(card.name, (card.index + 1) % card.count()), streams_of(card)
    with _shut(streams.uploads) if streams else contextlib.nullcontext():
        copy = other.adopt(card.write(wanted := _elements()))
        if streams and (theirs := streams_of(other)):
            _let_strays_run(streams, streams.uploads)
            theirs.default.record().synchronize()
    _require(np.array_equal(other.read(copy), wanted), "the copy differs, or is made before its turn")


def _run(card: Device, trial: Trial, late: bool, donated: bool, by_value: bool) -> None:
    """The trial, with operands that come `late`, that may be overwritten, or that are numbers if 0-d."""
    numbers = [
        operand.scalar or (by_value and not x.ndim) for operand, x in zip(trial.operands, trial.arrays)
    ]
    order = sorted(range(len(numbers)), key=numbers.__getitem__)
    graph = replace(trial.graph, inputs=[trial.graph.inputs[n] for n in order])
    streams = streams_of(card) if late else None
    sources = [InputInfo(scalar=numbers[n], donated=donated and not numbers[n]) for n in order]
    run = Plan(graph, sources, card).run
    with contextlib.ExitStack() as stack:
        if streams:
            stack.enter_context(_shut(streams.uploads))
            stack.callback(streams.choose, streams.choose(_new_stream(card)))
        buffers = [card.write(trial.arrays[n]) for n in order if not numbers[n]]
        results = run(buffers, [trial.arrays[n].item() for n in order if numbers[n]])
        if streams:
            _let_strays_run(streams, streams.uploads)
    tolerance = experiments.tolerance_of(graph, card, graph.nodes[0].op.name)
    experiments.assert_right(trial, [*map(card.read, results)], tolerance, range(len(results)))


def _custom_trials(custom: CustomOperator, dtype: str) -> list[Trial]:
    rng, kind = np.random.default_rng(next(_seeds)), dtypes.BY_NAME[dtype].numpy

    def drawn(operand: Any) -> Any:
        return np.asarray(rng.uniform(-3, 3, operand)).astype(kind) if isinstance(operand, tuple) else operand

    return [trial_on(custom.op, [*map(drawn, operands)], attrs) for operands, attrs in custom.examples]


def _trials(card: Device, name: str) -> list[Trial]:
    """The tame calls of one of its operators, in one dtype."""
    listed = sorted(card.table[name], key=lambda dtype: (dtype != "float32", dtype))
    if name in CUSTOM:
        return _custom_trials(CUSTOM[name], listed[0])
    if (record := RECORDS.get(name)) is None or record.op.effect:
        return []
    dtype = next((x for x in (record.main_dtype, *record.dtypes) if x.name in listed), record.main_dtype)
    trials = []
    for case in record.cases:
        with contextlib.suppress(TypeError, ValueError):
            trials += [trial_of(record, case, dtype)] if case.tame else []
    return [trial for trial in trials if all(map(card.claims, trial.graph.nodes))]


def _judged(name: str, blame: str, probe: Callable[[], object], advice: str = "") -> Cell:
    isolation.announce(blame)
    try:
        probe()
    except Exception as error:
        status, problem = experiments.failure_of(error)
        return Cell(name, "float32", status, 1, problem=advice + problem, blame=blame)
    return Cell(name, "float32", "native", 1)


def _kernel_cell(
    card: Device, name: str, operators: Sequence[str], advice: str, **manner: bool
) -> list[Cell]:
    """An operator that is wrong in any manner is left to its own cell."""
    plain = {"late": False, "donated": False, "by_value": False}
    count = 0
    for operator in operators:
        trials = _trials(card, operator)
        for trial in (
            [x for x in trials if any(not y.ndim for y in x.arrays)] if "by_value" in manner else trials[:1]
        ):
            count += 1
            tried = functools.partial(
                _run, card, trial if operator in CUSTOM else redrawn(trial, str(next(_seeds)))
            )
            cell = _judged(name, operator, functools.partial(tried, **plain | manner), advice)
            if cell.problem and not _judged(name, operator, functools.partial(tried, **plain)).problem:
                return [replace(cell, trials=count)]
    return [Cell(name, "float32", "native", count)] if count else []


def _custom_cells(card: Device, name: str, dtype: str) -> list[Cell]:
    """Its kernels against its body, or its reference."""
    cells = []
    judged: Any
    for judged, row in ("result", name), ("gradient", f"{name}_grad"):
        isolation.announce(row)
        trials = [
            x for x in _custom_trials(CUSTOM[name], dtype) if judged == "result" or (x.varied and x.weighed)
        ]
        if row in card.table and trials:
            verdicts = [experiments.conduct(card, Experiment(name, trial, judged)) for trial in trials]
            worst = max(verdicts, key=lambda verdict: bool(verdict.status))
            ran = sum(verdict.routes[-1] in ON_DEVICE for verdict in verdicts)
            status, blame = worst.status or worst.routes[-1], row if worst.status else ""
            cells.append(Cell(row, dtype, status, ran, len(trials) - ran, problem=worst.problem, blame=blame))
    return cells


def _cells(card: Device) -> Iterator[Cell]:
    if streams := streams_of(card):
        for name, probe in {
            "Event.done": _event_done, "Event.synchronize": _event_synchronize, "Stream.wait": _stream_wait,
            "synchronize": _synchronize, "download": _download, "upload": _upload,
        }.items():  # fmt: skip
            yield (cell := _judged(name, name, functools.partial(probe, card, streams)))
            if cell.problem:  # all the rest builds on these
                return
        advice = "a wait is missing: it reads its operands before its turn in the current stream, so "
        yield from _kernel_cell(card, "kernel order", [*card.table], advice, late=True)
    if (
        isinstance(card, GraphDevice)
        and type(card).copy_from is not GraphDevice.copy_from
        and card.count() > 1
    ):
        yield _judged("copy_from", "copy_from", functools.partial(_copy_from, card))
    if isinstance(card, KernelDevice):
        in_place, by_value = (
            sorted({name for name, _ in x}) for x in (card.kernels.in_place, card.kernels.by_value)
        )
        yield from _kernel_cell(card, "in_place", in_place, "with spent operands, ", donated=True)
        yield from _kernel_cell(card, "by_value", by_value, "with numbers as operands, ", by_value=True)
    listed = [(op, row) for name, row in card.table.items() if (op := operator_named(name))]
    for name, dtype in sorted({(forward_of(op).name, dtype) for op, row in listed for dtype in row}):
        if name in CUSTOM:
            yield from _custom_cells(card, name, dtype)


def examine(card: Device) -> list[Cell]:
    """A cell for each part that the device has."""
    text = f"from oarlock.testing import verify\n\nverify({str(card)!r}, {NAME!r}, 'float32')"
    return [replace(cell, reproduction=text) if cell.problem else cell for cell in _cells(card)]
