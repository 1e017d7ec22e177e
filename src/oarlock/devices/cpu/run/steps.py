"""A schedule's table of steps, laid out once for all sizes as `codegen/runner.py` describes it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oarlock.devices.cpu.codegen.runner import STEP_WORDS
from oarlock.devices.cpu.run import threads
from oarlock.devices.cpu.run.words import Template

_SHARED_WORK = 60_000  # below this, handing out tasks costs more than it saves
_GRAINS_PER_THREAD = 16


class Entry(NamedTuple):
    """A kernel, or with no address the head of a loop over cache tiles. Strings name values."""

    address: int
    tasks: int | str
    work: int | str
    arguments: Sequence[int | str]
    length: int = 0
    iterations: int | str = 1


class Step(NamedTuple):
    """One kernel, or a loop of them."""

    entries: list[Entry]
    repeats: int | str


class StepTemplate:
    def __init__(self, steps: Sequence[Step], names: Mapping[str, int]) -> None:
        entries = [entry for step in steps for entry in step.entries]
        self._starts = [0, *itertools.accumulate(len(step.entries) for step in steps)]
        words: list[int | str] = []
        arguments: list[int | str] = []
        for number, (address, tasks, _, own, length, iterations) in enumerate(entries):
            distance = (len(entries) - number) * STEP_WORDS + len(arguments)
            words += address, tasks, 0, distance, length, iterations
            arguments += own
        self._words = Template(words + arguments, names)
        self._work = Template([entry.work for entry in entries], names)
        self._repeats = Template([step.repeats for step in steps], names)
        self._firsts = np.array(self._starts[:-1], np.intp)
        self._tiled = np.flatnonzero([not step.entries[0].address for step in steps])

    def bind(self, values: NDArray[np.int64]) -> tuple[threads.StepTable, list[float]]:
        """The table, and each step's work."""
        words, work = self._words.filled(values), self._work.filled(values).astype(np.float64)
        tasks, grains = (words[field : len(work) * STEP_WORDS : STEP_WORDS] for field in (1, 2))
        repeats, heads = np.maximum(self._repeats.filled(values), 1), self._firsts[self._tiled]
        totals = np.add.reduceat(work, self._firsts) * repeats
        tasks[heads], work[heads] = repeats[self._tiled], totals[self._tiled]
        shared = (work >= _SHARED_WORK) & (threads.count() > 1)
        grains[:] = np.where(shared, np.maximum(tasks // (threads.count() * _GRAINS_PER_THREAD), 1), tasks)
        return threads.StepTable(words, self._starts, bool(np.count_nonzero(grains < tasks))), totals.tolist()
