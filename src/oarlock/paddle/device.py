"""Choosing the device."""

from __future__ import annotations

from oarlock.paddle._place import Place, current_place, device_of
from oarlock.runtime import state

__all__ = [
    "get_device", "is_compiled_with_cuda", "is_compiled_with_rocm", "is_compiled_with_xpu", "set_device",
    "synchronize",
]  # fmt: skip


def set_device(device: str | Place) -> Place:
    """Makes every thread's later work run on that device."""
    state.set_device(device_of(device))
    return current_place()


def get_device() -> str:
    """The name of the current device."""
    return state.current_device().name


def synchronize(device: str | Place | None = None) -> None:
    """Runs all the work that this thread has recorded, whatever its device."""
    device_of(device)
    state.synchronize()


def _started_on(kind: str) -> bool:
    return state.start_up_device.name == kind


def is_compiled_with_cuda() -> bool:
    """Whether the start-up device is a GPU."""
    return _started_on("gpu")


def is_compiled_with_rocm() -> bool:
    """Whether the start-up device is an AMD GPU."""
    return _started_on("rocm")


def is_compiled_with_xpu() -> bool:
    """Whether the start-up device is an XPU."""
    return _started_on("xpu")
