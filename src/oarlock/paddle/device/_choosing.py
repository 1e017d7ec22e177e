"""The current device, and the guard that changes it for a block."""

from __future__ import annotations

import contextlib
import threading
from typing import Any

from oarlock import devices
from oarlock.devices import registry
from oarlock.paddle._place import Place, current_place, device_at
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor import state


def set_device(device: str | Place | int | None) -> Place:
    """Makes new tensors on that device, in every thread. An integer is a card of the current kind."""
    if isinstance(device, int):
        if device < 0:
            raise ValueError(f"Device index must be non-negative, not {device}")
        device = f"{state.current_device().name}:{device}"
    if device is not None:
        state.set_device(device_at(device))
    return current_place()


def get_device(input: Tensor | None = None) -> Any:
    """The current device's name. For a tensor: the index of its card, or -1 on the CPU."""
    if input is not None:
        return input.get_device()
    device = state.current_device()
    return f"ipus:{{0-{device.count() - 1}}}" if device.name == "ipu" else str(device)


def card_or_device(device: str | Place | int | None) -> devices.Device:
    """An integer is a card of the current kind."""
    return devices.find(state.current_device().name, device) if isinstance(device, int) else device_at(device)


def synchronize(device: str | Place | int | None = None) -> None:
    """Runs all the work that this thread has recorded, and waits for the device."""
    found = card_or_device(device)
    state.synchronize()
    found.synchronize()


class _Entered(threading.local):
    """The guards that a thread is inside. They are not kept on the guard, which may be entered twice."""

    def __init__(self) -> None:
        self._blocks: list[contextlib.ExitStack] = []

    def enter(self, device: devices.Device) -> None:
        self._blocks.append(contextlib.ExitStack())
        self._blocks[-1].enter_context(state.on(device))

    def leave(self) -> None:
        self._blocks.pop().close()


_entered = _Entered()


class device_guard(contextlib.ContextDecorator):
    """Makes this thread's new tensors on that device. Operators still run where their inputs are."""

    def __init__(self, device: str | Place) -> None:
        if not isinstance(device, str | Place):
            raise ValueError(
                f"'device' must be a string or an instance of a subclass of Place,"
                f" not {type(device).__name__}"
            )
        self._device = device_at(device)

    def __enter__(self) -> None:
        _entered.enter(self._device)

    def __exit__(self, *error: object) -> None:
        _entered.leave()


class Device(str):
    """A device string with `type` and `index`, as in PyTorch. It is also a guard."""

    type: str
    index: int | None  # type: ignore[assignment]

    def __new__(cls, type: str | Place | int | None = None, index: int | None = None) -> Device:
        if isinstance(type, int):
            return cls("cuda", type)
        text = type if isinstance(type, str) else str(device_at(type))
        name, own = registry.parse(text if index is None else f"{text}:{index}")
        name = "cuda" if name == "gpu" else name
        own = None if name == "cpu" else own or 0
        made = super().__new__(cls, name if own is None else f"{name}:{own}")
        made.type, made.index = name, own
        return made

    def __enter__(self) -> Device:
        _entered.enter(device_at(self))
        return self

    def __exit__(self, *error: object) -> None:
        _entered.leave()
