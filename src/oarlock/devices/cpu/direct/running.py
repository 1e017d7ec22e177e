"""Runs a listing's routines on buffers."""

from __future__ import annotations

import operator
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.devices import observation
from oarlock.devices.cpu.direct import narrow_products
from oarlock.devices.cpu.direct.blocks import Blockwise
from oarlock.devices.cpu.direct.kernels.writes import Log
from oarlock.devices.cpu.direct.listing import Listing
from oarlock.devices.cpu.direct.numbers import quietly
from oarlock.devices.cpu.direct.reuse import Reuse, reuse_for
from oarlock.devices.cpu.direct.routines import Routine, Run
from oarlock.devices.cpu.native.memory import ArrayBuffer, CpuBuffer
from oarlock.devices.protocol import Buffer, Device, Numbers
from oarlock.graph import Array, TensorType
from oarlock.process import interrupts, overlap

_run, _seconds, _overwrites, _widens = map(operator.attrgetter, ("run", "seconds", "overwrites", "widens"))


def timed(run: Run, routine: Routine) -> Run:
    def timing(*operands: Array) -> Sequence[Array]:
        started = time.perf_counter()
        results = run(*operands)
        observation.note_kernel(f"{routine.name} (direct)", time.perf_counter() - started)
        return results

    return timing


class DirectExecutable:
    """A listing with the routines for one set of sizes. `types` are those of its outputs."""

    def __init__(
        self, device: Device, listing: Listing, routines: Sequence[Routine], types: Sequence[TensorType]
    ) -> None:
        if any(map(_widens, routines)):
            listing, routines = narrow_products.merged(device, listing, routines)
        self._device, self._listing, self.routines, self._types = device, listing, routines, types
        self._runs: list[Run] = [*map(_run, routines)]
        self.seconds = float(sum(map(_seconds, routines)))
        updates = listing.donated and Blockwise in map(type, self._runs)
        self._may_reuse = updates or any(map(_overwrites, routines))
        self._reuse: Reuse | None = None

    def __call__(self, buffers: Sequence[Any], numbers: Numbers) -> list[Buffer]:
        listing, runs = self._listing, self._runs
        log: Log = []
        overlap.finish()
        if self._may_reuse:
            self._reuse = self._reuse or reuse_for(listing, self.routines, buffers)
            runs = self._reuse.applied(runs, log)
        if observation.watching:
            runs = [*map(timed, runs, self.routines)]
        arrays = [buffer.array() for buffer in buffers]
        values = [*arrays, *map(operator.call, listing.to_scalars, numbers), *listing.blank]
        try:
            quietly(listing.run, runs, values)
            made = self._buffers(values, buffers, arrays)
            if log:
                interrupts.hold()
            return made
        except BaseException:
            if log:
                interrupts.hold()
            for array, place, former in reversed(log):
                array[place] = former
            raise

    def _buffers(self, values: list[Any], inputs: Sequence[CpuBuffer], arrays: list[Array]) -> list[Buffer]:
        """A result that fills the memory of an input or of another result shares it. A part is copied."""
        made: list[Buffer] = []
        device, donated = self._device, self._listing.donated
        holders = {id(x if x.base is None else x.base): given for x, given in zip(arrays, inputs)}
        overwritten = {inputs[position] for position in donated}
        results = [values[n] for n in reversed(self._listing.outputs)]
        values.clear()  # so that what is copied from goes before the next copy is made
        for type in self._types:
            array, buffer = results.pop(), None
            if array.__class__ is np.ndarray:
                holder = holders.get(owner := id(array if array.base is None else array.base))
                if (buffer := ArrayBuffer.over(device, array, type, holder)) is not None:
                    if holder is not None and holder not in overwritten:
                        holder.shared = buffer.shared = True
                    holders[owner] = buffer
            made.append(buffer or ArrayBuffer(device, np.array(array, order="C"), type))
        return made
