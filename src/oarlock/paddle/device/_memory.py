"""How much of a device's memory is in use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.paddle._place import card_at
from oarlock.runtime.tensor import state


def reader(figure: str, kind: str | None = None) -> Callable[..., int]:
    def read(device: Any = None) -> int:
        card = card_at(kind or state.current_device().name, device)
        state.synchronize()
        card.synchronize()
        if figure not in (known := card.memory()):
            raise ValueError(f"{card} does not report its {figure.replace('_', ' ')} memory")
        return known[figure]

    read.__doc__ = f"The {figure.replace('max_', 'most ')} bytes, as the device reports them."
    return read


def resetter(figure: str, kind: str | None = None) -> Callable[..., None]:
    def reset(device: Any = None) -> None:
        card = card_at(kind or state.current_device().name, device)
        state.synchronize()
        card.synchronize()
        card.reset_peak(figure)

    reset.__doc__ = f"Starts the {figure.replace('max_', 'most ')} bytes again, from those in use now."
    return reset


reset_max_memory_allocated, reset_max_memory_reserved = resetter("max_allocated"), resetter("max_reserved")
memory_allocated, max_memory_allocated = reader("allocated"), reader("max_allocated")
memory_reserved, max_memory_reserved = reader("reserved"), reader("max_reserved")


def empty_cache() -> None:
    """Has no effect: each device manages its own pool."""
