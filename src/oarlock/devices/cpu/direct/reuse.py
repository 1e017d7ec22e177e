"""Finds where a run may write over its own values, and over donated inputs.

A failed run must leave its inputs whole. A *write* to a region is logged, and can be undone. An *update* of
all the elements, such as an optimizer's, cannot. So only a run's last calls make those, when nothing can
fail.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from oarlock.devices.cpu.direct.blocks import Blockwise
from oarlock.devices.cpu.direct.kernels.writes import Log
from oarlock.devices.cpu.direct.listing import Listing
from oarlock.devices.cpu.direct.ownership import Ownership
from oarlock.devices.cpu.direct.routines import Routine, Run
from oarlock.devices.protocol import Buffer
from oarlock.graph import Array, DType, TensorType
from oarlock.process import interrupts

_SLIGHT = 1 << 20  # work that needs too little memory to run out of it


class Reuse:
    def __init__(self, listing: Listing, routines: Sequence[Routine], buffers: Sequence[TensorType]) -> None:
        self._writes: dict[int, bool] = {}  # by step, whether it is an input that it writes to
        self._updates: dict[int, list[int]] = {}  # by step, the operand that each of its results replaces
        owners, numbers = Ownership(), range(listing.values)
        for n in range(listing.inputs):
            owners.add_input(n, n in listing.donated)
        for step, (routine, (take, results, ended)) in enumerate(zip(routines, listing.steps)):
            operands, memory, replaced = take(numbers), routine.memory, None
            if routine.overwrites or isinstance(routine.run, Blockwise):
                spent = [n for n in operands if n in ended and owners.is_alone(n) and operands.count(n) == 1]
                if isinstance(routine.run, Blockwise):
                    given = [n for n in spent if n < len(buffers) and buffers[n].ndim]
                    replaced = _paired(
                        routine.run.dtypes, {operands.index(n): buffers[n].dtype for n in given}
                    )
                elif operands[0] in spent:
                    self._writes[step] = not owners.roots[operands[0]].isdisjoint(listing.donated)
                    memory = "reshaped"
            if routine.fallible or (replaced is None and routine.work > _SLIGHT):
                self._updates.clear()
            elif replaced is not None:
                self._updates[step] = replaced
            owners.add_results(numbers[results], memory, operands)
            for n in ended:
                owners.release(n)

    def applied(self, runs: Sequence[Run], log: Log) -> list[Run]:
        changed = list(runs)
        for step, to_input in self._writes.items():
            changed[step] = _writing(runs[step], log if to_input else None)
        for step, replaced in self._updates.items():
            changed[step] = _updating(runs[step], replaced)
        return changed


def reuse_for(listing: Listing, routines: Sequence[Routine], buffers: Sequence[Buffer]) -> Reuse:
    """Other sizes mostly give the same answer, so the last one is kept."""
    traits = [(x.memory, x.overwrites, x.fallible, x.work > _SLIGHT, x.run.__class__) for x in routines]
    last = _last.get(listing)
    if last is None or last[0] != traits:
        last = _last[listing] = traits, Reuse(listing, routines, [buffer.type for buffer in buffers])
    return last[1]


_last: weakref.WeakKeyDictionary[Listing, tuple[list[Any], Reuse]] = weakref.WeakKeyDictionary()


def _paired(results: Sequence[DType], offered: dict[int, DType]) -> list[int] | None:
    """For each result, the position of another operand of its dtype."""
    found = []
    for dtype in results:
        if (position := next((n for n in offered if offered[n] is dtype), None)) is None:
            return None
        del offered[position]
        found.append(position)
    return found


def _writing(run: Run, log: Log | None) -> Run:
    return lambda *operands: run(*operands, log=[] if log is None else log)


def _updating(run: Any, replaced: Sequence[int]) -> Run:
    def update(*operands: Array) -> Any:
        interrupts.hold()
        return run(*operands, reused=[operands[n] for n in replaced])

    return update
