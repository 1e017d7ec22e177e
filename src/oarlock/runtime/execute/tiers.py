"""Chooses between the direct tier and compiled code, for each run of a graph on the CPU.

The two round differently. So the choice rests on estimates from the sizes of the runs so far, and on no clock
or file: a seeded program then repeats bit for bit. Only a predictor's graphs are *prompt*: they take
code as it comes.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence

from oarlock import settings
from oarlock.devices import Buffer, Executable, observation
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.direct.running import DirectExecutable
from oarlock.devices.protocol import Numbers
from oarlock.runtime.execute import background
from oarlock.runtime.execute.compilation import Sources, optimize, report
from oarlock.runtime.execute.families import Family, Rearranging
from oarlock.runtime.execute.patterns import Sizes

mode = settings.choice("OARLOCK_COMPILE", ("auto", "always", "never"))

# Estimates, in seconds: compiling anything, and each kernel of the direct tier that it replaces.
_COMPILING, _COMPILING_EACH = 0.6, 0.5e-3
_DISTINCT = 6  # times as much again, for a kernel of a call that is unlike all others
# Likewise for a run beyond its kernels, for each of its calls, and for moving an element to another layout.
_RUN, _RUN_EACH, _REARRANGING = 20e-6, 3e-6, 2e-9
# What the direct tier has cost, as a share of compiling, when that starts, and when its result is taken.
_START, _SWITCH = 0.25, 2.0
_FEWEST_RUNS = 3  # the first steps of a loop tend to differ from the rest

_PLANNING, _PLANNING_EACH = 0.05, 60e-6  # what the direct tier must have cost before a plan is made

_TOO_SLIGHT = "it has not yet cost enough to repay compiling it"
_NEVER = "OARLOCK_COMPILE is never"


def price(direct: DirectExecutable) -> float:
    """The seconds that compiling it would take. Equal calls share their machine code."""
    kernels, distinct = direct.kernels
    return _COMPILING + _COMPILING_EACH * (kernels + _DISTINCT * distinct)


def cost(direct: DirectExecutable) -> float:
    return direct.seconds + _RUN + _RUN_EACH * direct.calls


def repays_planning(direct: DirectExecutable, runs: int, spent: float) -> bool:
    """Whether recorded calls should now be made into a graph, which then gathers a history."""
    if spent < _PLANNING + _PLANNING_EACH * direct.calls or mode == "never":
        return False
    return runs > 1 or spent >= price(direct)


def why_unplanned() -> str:
    return _NEVER if mode == "never" else _TOO_SLIGHT


class History:
    """What a family's runs have cost since it last got a compilation."""

    def __init__(self, family: Family, prompt: bool) -> None:
        self.family, self._prompt = family, prompt
        self._may_recall = prompt
        self._start_over()

    def _start_over(self) -> None:
        self._runs, self._spent, self._due = 0, 0.0, 0.0
        self._costliest: tuple[float, Sizes] = 0.0, ()
        self._order: background.Order | None = None

    @functools.cached_property
    def _outline(self) -> str:
        graph, _, _, parameters = self.family.template
        return f"{[graph.inputs[n].type for n in parameters]} {[node.op for node in graph.nodes]}"

    def executable(
        self, sizes: Sizes, sources: Sources, direct: Callable[[], DirectExecutable]
    ) -> Executable:
        if mode == "never":
            return telling(direct(), "direct", _NEVER)
        compiled = self.family.find(sizes, sources) or self._recalled(sizes, sources)
        if compiled is not None or mode == "always":
            return telling(compiled or self.compiled(sizes, sources), "compiled", self.why_compiled())
        return _Tiered(self, sizes, sources, direct)

    def why_compiled(self) -> str:
        return "OARLOCK_COMPILE is always" if mode == "always" else "its code is ready"

    def why_direct(self) -> str:
        return _TOO_SLIGHT if self._order is None else "it is being compiled"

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

    def charge(self, seconds: float, compiling: float, sizes: Sizes, sources: Sources) -> None:
        """Before a run that has no code of its own. Afterwards the family may have one more compilation."""
        self._runs += 1
        self._spent += seconds
        if (order := self._order) is not None:
            if order.is_done() if self._prompt else self._spent >= self._due:
                self._take(order)
        elif seconds >= compiling:  # waiting is quicker
            self.compiled(sizes, sources)
        else:
            self._costliest = max(self._costliest, (seconds, sizes))
            if self._runs >= _FEWEST_RUNS and self._spent >= _START * compiling:
                self._due = self._spent + _SWITCH * compiling
                job = self.family.job(self._costliest[1], sources)
                self._order = background.order(job, self.family.reason(job) if observation.watching else "")

    def _take(self, order: background.Order) -> None:
        job, started = order.job, time.perf_counter()
        if (outcome := order.wait()) is None:  # no helper could do it
            job = job.settled()
            self.family.add(job, job.compile(lambda: self.family.reason(job)))
        else:
            job = job._replace(sources=outcome.sources)
            if observation.watching:
                report(outcome.record(order.reason or self.family.reason(job)), started)
            self.family.add(job, outcome.compiled)
        self._start_over()
        self._leave_note()


def telling(run: Executable, tier: str, why: str) -> Executable:
    def told(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
        if observation.watching:
            observation.note_tier(tier, why)
        return run(buffers, numbers)

    return told


class _Tiered:
    """Runs one set of sizes and layouts in the direct tier, until the family has code for them."""

    def __init__(
        self, history: History, sizes: Sizes, sources: Sources, direct: Callable[[], DirectExecutable]
    ) -> None:
        self._history, self._sizes, self._sources, self._direct = history, sizes, sources, direct()
        self._compiling = price(self._direct)
        self._compiled: Executable | None = None
        self._near: Rearranging | None = history.family.find_for_other_layouts(sizes, sources)
        self._compilations = history.family.compilations
        history.family.note_sizes(sizes)

    def _catch_up(self) -> None:
        family = self._history.family
        if self._compilations != family.compilations:
            self._compilations = family.compilations
            self._compiled = family.find(self._sizes, self._sources)
            self._near = None if self._compiled else family.find_for_other_layouts(self._sizes, self._sources)

    def _seconds(self, buffers: Sequence[Buffer]) -> float:
        if self._near is None:
            return cost(self._direct)
        return sum(_RUN + _REARRANGING * int(buffers[n].type.size) for n in self._near.layouts)

    def __call__(self, buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
        if self._compiled is None:
            self._catch_up()
        if self._compiled is None:
            self._history.charge(self._seconds(buffers), self._compiling, self._sizes, self._sources)
            self._catch_up()
        run = self._compiled or self._near
        if observation.watching:
            history = self._history
            observation.note_tier(
                *("compiled", history.why_compiled()) if run else ("direct", history.why_direct())
            )
        return (run or self._direct)(buffers, numbers)
