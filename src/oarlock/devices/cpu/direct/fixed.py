"""Calls the kernels of `codegen/fixed/`, once they are worth loading.

Each gives the same bits as the NumPy code that serves until then, so the moment of the change never shows.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from oarlock.devices.cpu.direct import estimates
from oarlock.devices.cpu.native.lock import compiling
from oarlock.graph import Array
from oarlock.process import cores

if TYPE_CHECKING:
    from oarlock.devices.cpu.native.jit import Code
    from oarlock.devices.cpu.run.threads import StepTable

_SHARED_SECONDS = 100e-6  # of one thread's time, below which waking others does not pay
_Word = ctypes.c_int64
_Entry = ctypes.CFUNCTYPE(None, _Word, ctypes.c_char_p, _Word, _Word, _Word)


@functools.cache
def _loaded(generator: str, variant: tuple[Hashable, ...]) -> tuple[Code, Callable[..., None]]:
    with compiling:
        from oarlock.devices.cpu.ir import target
        from oarlock.devices.cpu.native import jit

        def generate() -> str:
            module, name = generator.split(".")
            text: str = getattr(importlib.import_module(f"oarlock.devices.cpu.codegen.fixed.{module}"), name)(
                *variant, target.select()
            )
            return text

        code = jit.load(f"{generator} {variant}", target.select(), generate)
        return code, _Entry(code.address)


@functools.lru_cache(maxsize=256)
def _shared(code: Code, tasks: int) -> StepTable:
    with compiling:
        from oarlock.devices.cpu.run.steps import Entry, Step, StepTemplate

    return StepTemplate([Step([Entry(code.address, tasks, 1 << 62, ())], 1)], {}).bind(np.zeros(0, np.int64))[
        0
    ]


def is_shared(seconds: float) -> bool:
    return seconds >= _SHARED_SECONDS and cores.allowed() > 1


def share_of(count: int, seconds: float, each: int = 4) -> int:
    """How many of `count` things a task takes, so that a thread has `each` tasks if the work is shared."""
    return -(-count // (each * cores.allowed())) if is_shared(seconds) else count


class Fixed:
    """`generator` is a module and its function, which takes a variant's items and then the target."""

    def __init__(self, generator: str) -> None:
        self._generator, self._forgone = generator, 0.0

    def pays(self, seconds: float) -> bool:
        """Whether to use it for a call that would take NumPy that long."""
        self._forgone += seconds
        return self._forgone > estimates.LOADING

    def __call__(
        self, variant: tuple[Hashable, ...], arrays: Sequence[Array], integers: Sequence[int],
        reals: Sequence[float] = (), tasks: int = 1, seconds: float = 0,
    ) -> None:  # fmt: skip
        """`seconds` is about what all the tasks take."""
        code, entry = _loaded(self._generator, variant)
        words = [*(x.ctypes.data for x in arrays), *integers]
        frame = struct.pack(f"{len(words)}q{len(reals)}d", *words, *reals)
        if tasks > 1 and is_shared(seconds):
            _shared(code, tasks).run(0, 1, frame)
        else:
            entry(0, frame, 0, tasks, 0)
