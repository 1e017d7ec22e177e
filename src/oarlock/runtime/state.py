"""The current device, which is process-wide, and each thread's pending calls and gradient mode."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator

from oarlock import devices, settings
from oarlock.devices import Device
from oarlock.runtime.pending import HARD_CALLS, Pending

_limit = 1 if settings.choice("OARLOCK_SYNC", ("0", "1")) == "1" else HARD_CALLS
_device = start_up_device = devices.find(settings.choice("OARLOCK_DEVICE", devices.NAMES))
_of_threads: weakref.WeakSet[Pending] = weakref.WeakSet()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.pending = Pending(_device, _limit)
        self.grad_enabled = True
        _of_threads.add(self.pending)


thread = _Thread()


def current_device() -> Device:
    return _device


def set_device(device: Device) -> None:
    global _device
    _device = device
    for pending in list(_of_threads):
        pending.move_to(device)


def synchronize() -> None:
    """Runs all that this thread has recorded."""
    thread.pending.flush()


def flush_if_large() -> None:
    thread.pending.flush_if_large()


@contextlib.contextmanager
def set_aside() -> Iterator[None]:
    """Records the block apart from the thread's other work. It runs on first use, or never if it is not used.

    That keeps parameter initialisation out of a model's first plan, and skips it if weights are loaded.
    """
    outer, thread.pending = thread.pending, Pending(_device, _limit)
    try:
        yield
    finally:
        thread.pending = outer


@contextlib.contextmanager
def grad_mode(enabled: bool) -> Iterator[None]:
    outer, thread.grad_enabled = thread.grad_enabled, enabled
    try:
        yield
    finally:
        thread.grad_enabled = outer


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=synchronize)
