"""A fork waits until no other thread is inside one of our locks, so the child finds all state whole."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable

_locks: dict[weakref.ref[threading.RLock], None] = {}
_preparations: list[Callable[[], None]] = []
_last_preparations: list[Callable[[], None]] = []
_child_repairs: list[Callable[[], None]] = []


class _Forker(threading.local):
    def __init__(self) -> None:
        self.held: list[threading.RLock] = []


_forker = _Forker()


def new_lock() -> threading.RLock:
    lock = threading.RLock()
    _locks[weakref.ref(lock, _locks.pop)] = None
    return lock


def before(prepare: Callable[[], None]) -> None:
    """Those that are given first run first."""
    _preparations.append(prepare)


def once_locked(prepare: Callable[[], None]) -> None:
    """For what no other thread may undo before the fork."""
    _last_preparations.append(prepare)


def in_child(repair: Callable[[], None]) -> None:
    _child_repairs.append(repair)


def _take_locks() -> None:
    """Newer locks are mostly outer ones. One that does not come may be waiting for ours, and goes first."""
    order = [lock for reference in reversed(_locks.copy()) if (lock := reference())]
    held, patience = _forker.held, 0.1
    while len(held) < len(order):
        lock = order[len(held)]
        if lock.acquire(timeout=patience if held else -1):
            held.append(lock)
        else:
            order.insert(0, order.pop(len(held)))
            patience *= 2
            _release_locks()


def _release_locks() -> None:
    while _forker.held:
        _forker.held.pop().release()


def _prepare() -> None:
    try:
        for prepare in _preparations:
            prepare()
    finally:
        _take_locks()
        for prepare in _last_preparations:
            prepare()


def _repair_child() -> None:
    _release_locks()
    for repair in _child_repairs:
        repair()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare, after_in_parent=_release_locks, after_in_child=_repair_child)
