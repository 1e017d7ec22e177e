"""Runs a slight call as it is made. Recording it would cost as much, and fusion would save nothing."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.devices import Device, observation
from oarlock.devices.cpu.direct.numbers import quietly, to_scalar
from oarlock.devices.cpu.direct.running import timed
from oarlock.devices.cpu.native.memory import ArrayBuffer
from oarlock.ops.indexing import CheckFailedError
from oarlock.runtime.execute.calls import CallInfo
from oarlock.runtime.lazy.values import Lazy, Scalar

REASON = "the call is too slight to record"


def run(call: CallInfo, operands: Sequence[Any], device: Device) -> list[Lazy] | None:
    """Each operand is None, a `Scalar`, or a `Lazy` that is not pending.

    A call that fails a check gives None. It is then recorded, so that errors come alike for all sizes.
    """
    arrays = []
    for operand in operands:
        if type(operand) is Scalar:
            arrays.append(to_scalar[operand.type.dtype](operand.number))
        elif operand is not None:
            arrays.append((operand.buffer or operand.computed()).array())
    routine = call.routine()
    try:
        results = _watched(call, device, arrays) if observation.watching else quietly(routine.run, *arrays)
    except CheckFailedError:
        return None
    owned = np.asarray if routine.memory == "new" else np.array
    values: list[Lazy] = []
    for output in call.outputs:
        value = Lazy()
        value.type, value.device, value.pending = output, device, None
        value.buffer = ArrayBuffer(device, owned(results[len(values)], order="C"), output)
        values.append(value)
    return values


def _watched(call: CallInfo, device: Device, arrays: Sequence[Any]) -> Any:
    graph, routine, started = call.graph(), call.routine(), time.perf_counter()
    results = quietly(timed(routine.run, routine), *arrays)
    observation.note_tier("direct", REASON)
    for observer in observation.watching:
        observer.note_plan(graph, device, started)
    return results
