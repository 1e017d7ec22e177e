"""Holds NumPy's and SciPy's BLAS, which have threads of their own, to the number that a caller may use."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import Any

from threadpoolctl import ThreadpoolController

from oarlock.process import cores, forking

_CORES = os.cpu_count() or 1
_UNCHANGED = contextlib.nullcontext()


@functools.cache
def _libraries(with_scipy: bool) -> list[Any]:
    """The search takes milliseconds, so it is repeated only once SciPy has brought its own."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


_lock = forking.new_lock()
_holders: list[_Limit] = []
_former: dict[Any, int] = {}  # the count of each library that has been lowered


class _Limit:
    """BLAS has one count for the whole process. Overlapping calls share the lowest, until the last ends."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __enter__(self) -> None:
        with _lock:
            for library in _libraries("scipy.linalg" in sys.modules):
                if (count := library.num_threads) > self._count:
                    _former.setdefault(library, count)
                    library.set_num_threads(self._count)
            _holders.append(self)

    def __exit__(self, *_: object) -> None:
        with _lock:
            if self in _holders:  # not if this is the child of a fork
                _holders.remove(self)
            if not _holders:
                _restore()


def _restore() -> None:
    _holders.clear()
    while _former:
        library, count = _former.popitem()
        library.set_num_threads(count)


def limited() -> contextlib.AbstractContextManager[None]:
    return _Limit(limit) if (limit := cores.allowed()) < _CORES else _UNCHANGED


def serial() -> contextlib.AbstractContextManager[None]:
    return _Limit(1) if _CORES > 1 else _UNCHANGED


forking.in_child(_restore)
