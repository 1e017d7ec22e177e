"""Chooses between the direct tier and compiled code, for each run of a graph on the CPU.

The two round differently. So the choice rests on estimates from the sizes of the runs so far, and on no clock
or file: a seeded program then repeats bit for bit. Only a predictor's graphs are *prompt*: they take
code as it comes.
"""

from __future__ import annotations

import functools
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from oarlock import settings
from oarlock.devices import Buffer, Compiled, Executable, observation
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.direct import estimates
from oarlock.devices.cpu.direct.running import DirectExecutable
from oarlock.devices.protocol import Numbers
from oarlock.process import cores
from oarlock.runtime.execute import background
from oarlock.runtime.execute.compilation import Job, Sources, optimize, report
from oarlock.runtime.execute.families import Family, Rearranging
from oarlock.runtime.execute.patterns import Sizes

mode = settings.choice("OARLOCK_COMPILE", ("auto", "always", "never"))

# When recorded work leaves the direct tier: by its history; as soon as there is code; or never, so that it
# gives the same bits whatever the process has run before.
Pace = Literal["steady", "prompt", "never"]

# Estimates, in seconds: a run beyond its calls, and recording each call.
_RUN, _RECORDING = 20e-6, 6e-6
_REARRANGED = 0.5  # of that, a run of code that was compiled for other layouts

# What the direct tier must have cost before a plan is made: in any case, and for each call.
_PLANNING, _PLANNING_EACH = 0.05, 60e-6
_LOOKING = 2e-3  # in place of the first, where a plan may find its code on disk
# Compiling starts once the runs have cost as much as starting a helper, and this share of the price besides.
_START = 0.1
_REMEMBERED = 32  # runs, whose sizes it may be made for
_FEWEST_RUNS = 3  # the first steps of a loop tend to differ from the rest
# Its result is taken after further runs have cost this many times the price, so it is seldom waited for.
_SWITCH = 2.0
_WAIT = 1.5  # a single run that costs this many times the price is done sooner by compiling it first

_TOO_SLIGHT = "it has not yet cost enough to repay compiling it"
_OTHER_LAYOUTS = "its inputs are rearranged, until it is compiled for their layouts"
_NEVER = "OARLOCK_COMPILE is never"


def price(direct: DirectExecutable) -> float:
    """The seconds that compiling it would take. Equal calls share their machine code."""
    code = sum({id(routine): routine.code_seconds for routine in direct.routines}.values())
    return estimates.COMPILING + estimates.COMPILING_EACH * sum([x.kernels for x in direct.routines]) + code


def cost(direct: DirectExecutable) -> float:
    """The seconds that a run takes. Threads help the direct tier only so far, and a helper takes one core."""
    speedup = max(min(cores.allowed(), 8) / 2, 1)
    return direct.seconds / speedup + _RUN + _RECORDING * len(direct.routines)


def repays_planning(direct: DirectExecutable, account: Account, pace: Pace) -> bool:
    """Whether recorded calls should now be made into a graph, which then gathers a history."""
    least = (_LOOKING if pace == "prompt" else _PLANNING) + _PLANNING_EACH * len(direct.routines)
    if account.spent < least or "never" in (mode, pace):
        return False
    return account.runs > 1 or pace == "prompt" or account.spent >= _WAIT * price(direct)


def why_unplanned() -> str:
    return _NEVER if mode == "never" else _TOO_SLIGHT


class Ledger:
    """What the parts of one round have cost in the direct tier, and the price of their code."""

    seconds = price = 0.0


class _Running(threading.local):
    ledger: Ledger | None = None  # if a part is running


running = _Running()


class Account:
    """What a graph's runs have cost. A part also counts the rest of its rounds, each once it is over.

    So the parts of a model are promoted when the whole would have been.
    """

    def __init__(self) -> None:
        self.runs, self.spent = 0, 0.0
        self.price_of_rest = 0.0
        self._ledger: Ledger | None = None
        self._own = Ledger()  # its entries in that

    def add(self, seconds: float, price: float = 0.0) -> None:
        if (ledger := running.ledger) is not (last := self._ledger):
            if last is not None:
                self.spent += last.seconds - self._own.seconds
                self.price_of_rest = last.price - self._own.price
            self._ledger, self._own = ledger, Ledger()
        self.runs += 1
        self.spent += seconds
        if ledger is not None:
            for entries in ledger, self._own:
                entries.seconds += seconds
                entries.price += price - self._own.price


class _Run(NamedTuple):
    seconds: float
    sizes: Sizes
    sources: Sources
    unserved: bool  # no code fits its sizes, even for other layouts


class History:
    """What a family's runs have cost since it last got a compilation."""

    def __init__(self, family: Family, prompt: bool) -> None:
        self.family, self._prompt = family, prompt
        self._may_recall = prompt
        self._fault: str | None = None
        self._start_over()

    def _start_over(self) -> None:
        self._account, self._ordered_at = Account(), 0.0
        self._latest: deque[_Run] = deque(maxlen=_REMEMBERED)
        self._order: background.Order | None = None

    @functools.cached_property
    def _outline(self) -> str:
        graph, _, _, parameters = self.family.template
        return f"{[graph.inputs[n].type for n in parameters]} {[node.op for node in graph.nodes]}"

    def executable(
        self, sizes: Sizes, sources: Sources, direct: Callable[[], DirectExecutable]
    ) -> Executable:
        if mode == "never":
            return Telling(direct(), "direct", _NEVER)
        compiled = self.family.find(sizes, sources) or self._recalled(sizes, sources)
        if compiled is not None or mode == "always":
            return Telling(compiled or self.compiled(sizes, sources), "compiled", self.why_compiled())
        return _Tiered(self, sizes, sources, direct)

    def why_compiled(self) -> str:
        return "OARLOCK_COMPILE is always" if mode == "always" else "its code is ready"

    def why_direct(self) -> str:
        return self._fault or (_TOO_SLIGHT if self._order is None else "it is being compiled")

    def _recalled(self, sizes: Sizes, sources: Sources) -> Executable | None:
        """From the disk cache. Looking takes the passes' time, so a note there says whether to look."""
        device = self.family.device
        assert isinstance(device, Cpu)
        if self._may_recall and device.has_note(self._outline):
            job = self.family.job(sizes, sources)
            graph, scope = job.general()
            if (compiled := device.recall(optimize(graph, device), sources, scope)) is not None:
                self.family.add(job, compiled)
                return self.family.find(sizes, sources)
        self._may_recall = False
        return None

    def compiled(self, sizes: Sizes, sources: Sources) -> Executable:
        executable = self.family.compiled(sizes, sources)
        self._leave_note()
        return executable

    def _leave_note(self) -> None:
        if self._prompt and isinstance(device := self.family.device, Cpu):
            device.leave_note(self._outline)

    def charge(self, run: _Run, compiling: float) -> None:
        """Before a run that has no code of its own. Afterwards the family may have one more compilation."""
        if self._fault is not None:
            return
        (account := self._account).add(run.seconds, compiling - estimates.COMPILING)
        worth_waiting = run.seconds >= _WAIT * compiling
        compiling += account.price_of_rest  # the helper takes one order after another
        if (order := self._order) is not None:
            order.give_way()
            if worth_waiting or (
                order.is_done() if self._prompt else account.spent >= self._ordered_at + _SWITCH * compiling
            ):
                self._take(order)
        elif worth_waiting and run.unserved:
            self._compile_here(self.family.job(run.sizes, run.sources))
        else:
            self._latest.append(run)
            # Where code keeps failing to serve the next sizes, each compilation must wait longer.
            threshold = (estimates.COMPILING + _START * compiling) * (1 + self.family.compilations) ** 2
            if account.runs >= _FEWEST_RUNS and account.spent >= threshold:
                self._ordered_at = account.spent
                job = self._job()
                self._order = background.Order(job, self.family.reason(job) if observation.watching else "")

    def _job(self) -> Job:
        """For the least sizes that matter, since code tends to serve larger ones than its own.

        Runs that had no code at all come before those whose inputs only had to be rearranged.
        """
        runs = [run for run in self._latest if run.unserved] or self._latest
        most = max(run.seconds for run in runs)
        least = min((run for run in reversed(runs) if 3 * run.seconds >= most), key=lambda run: run.seconds)
        return self.family.job(least.sizes, least.sources)._replace(settles=least.unserved)

    def _take(self, order: background.Order) -> None:
        job, started = order.job, time.perf_counter()
        if (outcome := order.wait()) is None:  # no helper could do it
            return self._compile_here(job)
        job = job._replace(sources=outcome.sources)
        if observation.watching:
            report(outcome.record(order.reason or self.family.reason(job)), started)
        self._add(job, outcome.compiled)

    def _compile_here(self, job: Job) -> None:
        try:
            job = job.settled()
            compiled = job.compile(lambda: self.family.reason(job))
        except Exception as error:  # the direct tier still gives the right answer
            self._fault = f"compiling it failed with {type(error).__name__}: {error}"
            warnings.warn(
                f"Oarlock: a graph will run slowly, since {self._fault}", RuntimeWarning, stacklevel=1
            )
        else:
            self._add(job, compiled)

    def _add(self, job: Job, compiled: Compiled) -> None:
        self.family.add(job, compiled)
        self._start_over()
        self._leave_note()


@dataclass(slots=True)
class Telling:
    """Tells whoever is watching which tier runs."""

    run: Executable
    tier: str
    why: str

    def __call__(self, buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
        if observation.watching:
            observation.note_tier(self.tier, self.why)
        return self.run(buffers, numbers)


def code_of(run: Executable) -> Executable | None:
    """The compiled code that a plan's executable now stands for, if it is nothing more than that."""
    if isinstance(run, Telling):
        return run.run if run.tier == "compiled" else None
    return run.compiled if isinstance(run, _Tiered) else None


class _Tiered:
    """Runs one set of sizes and layouts in the direct tier, until the family has code for them."""

    def __init__(
        self, history: History, sizes: Sizes, sources: Sources, direct: Callable[[], DirectExecutable]
    ) -> None:
        self._history, self._sizes, self._sources, self._direct = history, sizes, sources, direct()
        self._seconds, self._compiling = cost(self._direct), price(self._direct)
        self.compiled: Executable | None = None
        self._near: Rearranging | None = history.family.find_for_other_layouts(sizes, sources)
        self._compilations = history.family.compilations
        history.family.note_sizes(sizes)

    def _catch_up(self) -> None:
        family = self._history.family
        self._compilations = family.compilations
        self.compiled = family.find(self._sizes, self._sources)
        self._near = None if self.compiled else family.find_for_other_layouts(self._sizes, self._sources)

    def __call__(self, buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
        if self.compiled is None:
            history = self._history
            if self._compilations != history.family.compilations:
                self._catch_up()
            if self.compiled is None:
                unserved = self._near is None
                seconds = self._seconds if unserved else _REARRANGED * self._seconds
                history.charge(_Run(seconds, self._sizes, self._sources, unserved), self._compiling)
                if self._compilations != history.family.compilations:
                    self._catch_up()
        run = self.compiled or self._near
        if observation.watching:
            why = self._history.why_compiled() if self.compiled else _OTHER_LAYOUTS
            observation.note_tier(*("compiled", why) if run else ("direct", self._history.why_direct()))
        return (run or self._direct)(buffers, numbers)
