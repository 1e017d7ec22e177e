"""Holds NumPy's and SciPy's BLAS, which have threads of their own, to the number that a caller may use."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

from oarlock.process import cores

_CORES = os.cpu_count() or 1
_UNCHANGED = contextlib.nullcontext()
_lowering = threading.Lock()


@functools.cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """The search takes milliseconds, so it is repeated only once SciPy has brought its own."""
    return ThreadpoolController().select(user_api="blas")


def limited() -> contextlib.AbstractContextManager[None]:
    """BLAS has one count for the whole process. One call at a time lowers it, and puts it back."""
    if (limit := cores.allowed()) < _CORES:
        libraries = _libraries("scipy.linalg" in sys.modules)
        counts = [library.num_threads for library in libraries.lib_controllers]
        if counts and max(counts) > limit:
            return _lowered(libraries, min(limit, *counts))
    return _UNCHANGED


@contextlib.contextmanager
def _lowered(libraries: ThreadpoolController, limit: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if _lowering.acquire(blocking=False):
            stack.callback(_lowering.release)
            stack.enter_context(libraries.limit(limits=limit))
        yield
