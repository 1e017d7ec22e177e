"""Measures what this machine can do at most, on all cores: multiply-adds, and bytes from memory."""

import ctypes
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from oarlock.devices.cpu.codegen import functions
from oarlock.devices.cpu.codegen.builder import I64, PTR, Builder, Type
from oarlock.devices.cpu.ir import target
from oarlock.devices.cpu.native import jit

from .processes import cores

_CHAINS = 12  # independent sums: enough to hide the latency, few enough for 16 registers
_TURNS = 20_000_000
_BYTES = 512 << 20  # for each core, far more than any cache holds


class Limits(NamedTuple):
    """Both for each second."""

    multiply_adds: float
    bytes: float


def _summing(chosen: target.Target, reading: bool) -> str:
    """`entry(memory, turns)` multiplies and adds, on operands from memory or from registers."""
    b, vector = Builder(), Type("float", chosen.lanes)
    width = f'"min-legal-vector-width"="{8 * chosen.vector_bytes}"'
    with b.function(jit.ENTRY, [PTR, I64], width) as (memory, turns):
        places = [b.offset(memory, "float", n * vector.lanes) for n in range(_CHAINS)]
        factor, starts = b.load(memory, vector), [b.load(place, vector) for place in places]
        with b.loop(0, turns, carried=starts) as loop:
            ahead = loop.index * (_CHAINS * vector.lanes)
            terms = [b.load(b.offset(p, "float", ahead), vector) if reading else factor for p in places]
            loop.carried = [functions.fma(factor, x, total) for x, total in zip(terms, loop.carried)]
        for place, total in zip(places, loop.carried):
            b.store(place, total)
    return b.module()


def _best_seconds(work: Callable[[int], None]) -> float:
    durations = []
    with ThreadPoolExecutor(cores()) as pool:
        for _ in range(10):
            start = time.perf_counter()
            list(pool.map(work, range(cores())))
            durations.append(time.perf_counter() - start)
    return min(durations)


def measure() -> Limits:
    """The best of ten runs of each loop, in the instruction set that Oarlock would use."""
    chosen = target.select()
    memories = [np.full(_BYTES // 4, 0, np.float32) for _ in range(cores())]

    def elements_a_second(reading: bool, turns: int) -> float:
        code = jit.Code(jit.object_code(_summing(chosen, reading), chosen))
        entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(code.address)
        seconds = _best_seconds(lambda core: entry(memories[core].ctypes.data, turns))
        return cores() * turns * _CHAINS * chosen.lanes / seconds

    return Limits(
        elements_a_second(False, _TURNS),
        4 * elements_a_second(True, _BYTES // (_CHAINS * chosen.vector_bytes)),
    )
