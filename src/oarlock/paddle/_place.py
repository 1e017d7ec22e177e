"""Places: the names that programs give to devices."""

from __future__ import annotations

from typing import Any

from oarlock import devices
from oarlock.runtime import state


class Place:
    """A device."""

    def __init__(self, name: str = "cpu") -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"Place({self._name})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and other._name == self._name

    def __hash__(self) -> int:
        return hash(self._name)

    def is_cpu_place(self) -> bool:
        return self._name == "cpu"

    def is_gpu_place(self) -> bool:
        return self._name == "gpu"


class CPUPlace(Place):
    """The host's processor."""

    def __init__(self) -> None:
        super().__init__("cpu")


def current_place() -> Place:
    return Place(state.current_device().name)


def device_of(place: Any) -> devices.Device:
    """The device that a string or a place names. None is the current one."""
    if place is None:
        return state.current_device()
    if not isinstance(place, str | Place):
        raise TypeError(f"a device is a string or a Place, not {type(place).__name__}")
    return devices.find(place._name if isinstance(place, Place) else place.lower().removesuffix(":0"))
