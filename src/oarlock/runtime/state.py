"""The process's device and static program, and each thread's pending calls and gradient mode."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from oarlock import devices, settings
from oarlock.devices import Device
from oarlock.runtime import generator
from oarlock.runtime.pending import HARD_CALLS, Pending

if TYPE_CHECKING:
    from oarlock.runtime.tracing import Trace

_limit = 1 if settings.choice("OARLOCK_SYNC", ("0", "1")) == "1" else HARD_CALLS
_device = start_up_device = devices.find(settings.choice("OARLOCK_DEVICE", devices.NAMES))
_program: Trace | None = None
_of_threads: weakref.WeakSet[Pending] = weakref.WeakSet()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.pending = Pending(_device, _limit)
        self.pending.trace = _program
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


def current_trace() -> Trace | None:
    return thread.pending.trace


def current_program() -> Trace | None:
    return _program


def set_program(program: Trace | None) -> None:
    """Makes every thread record into the program. With None, they run their calls."""
    global _program
    for trace in _program, program:
        if trace is not None:
            trace.swap_writes()
    _program = program
    for pending in list(_of_threads):
        pending.trace = program


def random_key() -> tuple[Any, Any]:
    """The two operands of a random operator."""
    trace = thread.pending.trace
    return generator.default.next_key() if trace is None else trace.random_key()


def synchronize() -> None:
    """Runs all that this thread has recorded."""
    thread.pending.flush()


def flush_if_large() -> None:
    thread.pending.flush_if_large()


@contextlib.contextmanager
def set_aside(trace: Trace | None = None) -> Iterator[None]:
    """Records the block apart from the thread's other work. It runs on first use, or never if it is not used.

    That keeps parameter initialisation out of a model's first plan, and skips it if weights are loaded.
    With a `trace`, the block is recorded into that. Without, it is not traced even if the thread was.
    """
    outer, thread.pending = thread.pending, Pending(_device, _limit)
    thread.pending.trace = trace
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
