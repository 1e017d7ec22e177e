"""Checks each operator in each dtype on a device. A gradient has a row of its own, `<operator>_grad`."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import itertools
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from oarlock.conformance import contract, experiments, isolation, shrinking
from oarlock.conformance.experiments import Experiment, Verdict
from oarlock.conformance.findings import FAILING, ON_DEVICE, Cell, Report
from oarlock.conformance.gaps import Gap
from oarlock.conformance.isolation import Identity, LostError, Worker
from oarlock.conformance.reproducing import reproduction
from oarlock.conformance.running import Tier, tiers_of
from oarlock.conformance.samples import RECORDS
from oarlock.conformance.variations import samples_of
from oarlock.devices import Device
from oarlock.graph import dtypes

OPERATORS = sorted(name for name, record in RECORDS.items() if not record.op.effect)
ROWS = {name + suffix: name for name in OPERATORS for suffix in ("", "_grad")}  # each with its operator

# Shrinking stops after this many lost workers. A hang counts for several, as each costs a timeout.
_LOSSES, _LOSSES_IN_A_HANG = 6, 3


def pairs(operators: Sequence[str] = (), dtype_names: Sequence[str] = ()) -> list[tuple[str, str]]:
    """The operators and dtypes that match these patterns, by default all. The protocol counts as one."""

    def matching(kind: str, names: Sequence[str], patterns: Sequence[str]) -> set[str]:
        if strays := [pattern for pattern in patterns if not fnmatch.filter(names, pattern)]:
            raise ValueError(f"no {kind} matches {strays[0]!r}")
        return {name for pattern in patterns or ["*"] for name in fnmatch.filter(names, pattern)}

    rows = matching("operator", [*ROWS, contract.NAME], operators)
    chosen = {ROWS[row] for row in rows - {contract.NAME}}
    kinds = matching("dtype", list(dtypes.BY_NAME), dtype_names)
    found = [(name, x.name) for name in sorted(chosen) for x in RECORDS[name].dtypes if x.name in kinds]
    if contract.NAME in rows and "float32" in kinds:
        found.insert(0, (contract.NAME, "float32"))
    if not found:
        raise ValueError("none of those operators takes one of those dtypes")
    return found


def experiments_of(operator: str, dtype: str, tiers: Sequence[Tier]) -> Iterator[Experiment]:
    """Every sample runs in eager mode, and those that are not derived by size also as a program."""
    for sample in samples_of(RECORDS[operator], dtypes.BY_NAME[dtype]):
        judged: Any = "both" if sample.differentiable else "result"
        modes = (False, True) if sample.kind in ("ordinary", "invalid") else (False,)
        for tier, static in itertools.product(tiers, modes):
            yield Experiment(operator, sample.trial, judged, static, sample.strided, tier)


def _culprit(device: Device, experiment: Experiment) -> str | None:
    return experiments.find_culprit(device, experiment, isolation.announce)


def _precision(device: Device, experiment: Experiment) -> str:
    coarsest = experiments.tolerance_of(experiment.whole.graph, device, experiment.operator).precision
    return coarsest.name if coarsest else ""


class _Examination:
    """Of one operator in one dtype."""

    def __init__(self, worker: Worker, operator: str, dtype: str, gaps: Sequence[Gap]) -> None:
        self._worker, self._gaps, self._losses = worker, gaps, 0
        self._tiers = tiers_of(worker.identity().name)
        self.cells = [Cell(operator + suffix, dtype) for suffix in ("", "_grad")]

    def _verdict(self, experiment: Experiment) -> Verdict:
        try:
            verdict: Verdict = self._worker.call(experiments.conduct, experiment)
        except LostError as error:
            self._losses += _LOSSES_IN_A_HANG if error.hung else 1
            return Verdict((), "crashed", str(error))
        return verdict

    def _gap(self, operator: str) -> str:
        return next((gap.reason for gap in self._gaps if gap.covers(operator, self.cells[0].dtype)), "")

    def run(self) -> list[Cell]:
        forward, backward = self.cells
        for experiment in experiments_of(forward.operator, forward.dtype, self._tiers):
            rows = [x for x in self.cells[: 1 + (experiment.judged == "both")] if x.status not in FAILING]
            if rows:
                self._try(experiment, rows)
        for cell in self.cells:
            cell.gap = self._gap(cell.operator) or (self._gap(cell.blame) if cell.blame else "")
            cell.status = "exempt" if cell.gap and cell.status in FAILING else cell.status
        return self.cells if backward.status else [forward]

    def _try(self, experiment: Experiment, rows: list[Cell]) -> None:
        alone = [replace(experiment, judged="result"), replace(experiment, judged="gradient")]
        if len(rows) == 1:
            experiment = alone[rows[0] is self.cells[1]]
        verdict = self._verdict(experiment)
        outcomes = [(experiment, verdict)] * len(rows)
        if verdict.status and len(rows) > 1:
            apart = [(single, self._verdict(single)) for single in alone]
            outcomes = apart if any(found.status for _, found in apart) else [apart[0], outcomes[1]]
        for cell, (single, found) in zip(rows, outcomes):
            if found.status:
                self._fail(cell, single, found)
            else:
                self._pass(cell, single, found.routes[cell is self.cells[1]])

    def _pass(self, cell: Cell, experiment: Experiment, route: str) -> None:
        """A cell shows how its first trial ran."""
        if route in ON_DEVICE and not cell.trials:
            cell.precision = self._worker.call(_precision, experiment)
        cell.status = cell.status or route
        cell.trials += route in ON_DEVICE
        cell.left_out += route not in ON_DEVICE

    def _fail(self, cell: Cell, experiment: Experiment, verdict: Verdict) -> None:
        cell.trials += 1
        cell.status, cell.problem, self._losses = verdict.status, verdict.problem, 0
        cell.tier = experiment.tier if len(self._tiers) > 1 else ""

        def fails(smaller: Experiment) -> bool:
            if self._losses >= _LOSSES:
                raise shrinking.OutOfPatienceError
            if (found := self._verdict(smaller)).status == verdict.status:
                cell.problem = found.problem
            return found.status == verdict.status

        if self._gap(cell.operator):
            return
        try:
            cell.blame = self._worker.call(_culprit, experiment) or cell.operator
        except LostError as error:
            cell.blame = error.doing or cell.operator
        experiment = shrinking.shrunk(experiment, fails)
        cell.reproduction = reproduction(experiment, self._worker.identity().name, cell.dtype)


def _contract_cells(worker: Worker) -> list[Cell]:
    try:
        return worker.call(contract.examine)  # type: ignore[no-any-return]
    except LostError as error:
        return [
            Cell(
                contract.NAME, "float32", "crashed", 1, problem=str(error), blame=error.doing or contract.NAME
            )
        ]


def check_pair(worker: Worker, operator: str, dtype: str, gaps: Sequence[Gap] = ()) -> list[Cell]:
    started = time.perf_counter()
    is_contract = operator == contract.NAME
    cells = _contract_cells(worker) if is_contract else _Examination(worker, operator, dtype, gaps).run()
    for cell in cells:
        cell.seconds = (time.perf_counter() - started) / len(cells)
    return cells


def check_device(
    device: str,
    chosen: Sequence[tuple[str, str]],
    gaps: Sequence[Gap] = (),
    *,
    jobs: Callable[[Identity], int] = lambda _: 1,
    timeout: float = 60,
    progress: Callable[[list[Cell]], None] = lambda _: None,
) -> Report:
    started = time.perf_counter()
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()

    def examine(pair: tuple[str, str]) -> list[Cell]:
        worker = idle.get()
        try:
            progress(cells := check_pair(worker, *pair, gaps))
            return cells
        finally:
            idle.put(worker)

    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(contextlib.closing(Worker(device, timeout)))]
        report = Report(workers[0].identity())
        workers += [Worker(device, timeout) for _ in range(min(jobs(report.device), len(chosen)) - 1)]
        pool = ThreadPoolExecutor(len(workers))
        stack.callback(functools.partial(pool.shutdown, wait=False, cancel_futures=True))
        for worker in workers:
            idle.put(stack.enter_context(contextlib.closing(worker)))
        report.cells = [cell for cells in pool.map(examine, chosen) for cell in cells]
    report.seconds = time.perf_counter() - started
    return report
