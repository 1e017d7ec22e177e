"""Places: the names that programs give to devices."""

from __future__ import annotations

import contextlib
from typing import Any

from oarlock import devices
from oarlock.devices import AbsentError, Device, registry
from oarlock.runtime.tensor import state

_PADDLE_KINDS = ("cpu", "gpu", "xpu", "ipu")
_PINNED = ("gpu_pinned", "xpu_pinned")


def is_custom(name: str) -> bool:
    return name not in (*_PADDLE_KINDS, *_PINNED, "undefined")


def _found(name: str, index: int | None) -> Device:
    """A program that was started on `xla` or on a plug-in means that device when it asks for a GPU."""
    if name == "gpu" and is_custom(state.start_up_device.name):
        name = state.start_up_device.name
    if index is None and name == state.start_up_device.name:
        return state.start_up_device
    return devices.find(name, index)


class Place:
    """A kind of device and an index. Places are equal if those are, whatever their classes."""

    def __init__(self) -> None:
        self._name, self._index = "undefined", 0

    def _become(self, name: str, index: int) -> None:
        try:
            device = _found(name, index)
        except AbsentError as error:
            raise AbsentError(f"{type(self).__name__}: you use wrong place: {error}") from None
        self._name, self._index = device.name, device.index

    def __repr__(self) -> str:
        return f"Place({self._name}{'' if self._name in ('cpu', *_PINNED) else f':{self._index}'})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and (other._name, other._index) == (self._name, self._index)

    _equals = __eq__

    def __hash__(self) -> int:
        return hash((self._name, self._index))

    def set_place(self, other: Place) -> None:
        """Makes this place equal to the other."""
        self._name, self._index = other._name, other._index

    def is_cpu_place(self) -> bool:
        return self._name == "cpu"

    def is_gpu_place(self) -> bool:
        return self._name == "gpu"

    def is_xpu_place(self) -> bool:
        return self._name == "xpu"

    def is_ipu_place(self) -> bool:
        return self._name == "ipu"

    def is_custom_place(self) -> bool:
        return is_custom(self._name)

    def is_cuda_pinned_place(self) -> bool:
        return self._name == "gpu_pinned"

    def is_xpu_pinned_place(self) -> bool:
        return self._name == "xpu_pinned"

    def get_device_id(self) -> int:
        """The card's index."""
        return self._index

    def get_device_type(self) -> str:
        """The device's name."""
        return self._name

    gpu_device_id = xpu_device_id = ipu_device_id = custom_device_id = get_device_id
    custom_device_type = get_device_type


class CPUPlace(Place):
    """The host's processor."""

    def __init__(self) -> None:
        self._become("cpu", 0)


class CUDAPlace(Place):
    """A GPU."""

    def __init__(self, device_id: int) -> None:
        self._become("gpu", device_id)


class XPUPlace(Place):
    """A card of the XPU simulator."""

    def __init__(self, dev_id: int) -> None:
        self._become("xpu", dev_id)


class IPUPlace(Place):
    """The IPU simulator."""

    def __init__(self) -> None:
        self._become("ipu", 0)


class CustomPlace(Place):
    """A card of a plug-in, or of `xla`, `tpu` or `reference`."""

    def __init__(self, device_type: str, device_id: int = 0) -> None:
        self._become(device_type, device_id)


class CUDAPinnedPlace(Place):
    """Host memory for a GPU. A tensor that is put there is on the CPU."""

    def __init__(self) -> None:
        try:
            _found("gpu", None)
        except AbsentError as error:
            raise RuntimeError(f"Cannot use CUDAPinnedPlace: {error}") from None
        self._name, self._index = "gpu_pinned", 0


class XPUPinnedPlace(Place):
    """Host memory for an XPU. A tensor that is put there is on the CPU."""

    def __init__(self) -> None:
        self._name, self._index = "xpu_pinned", 0


def place_of(device: Device) -> Place:
    """Of the class that Paddle has for that kind."""
    classes = {"cpu": CPUPlace, "gpu": CUDAPlace, "xpu": XPUPlace, "ipu": IPUPlace}
    place: Place = object.__new__(classes.get(device.name, CustomPlace))
    place._name, place._index = device.name, device.index
    return place


def current_place() -> Place:
    return place_of(state.current_device())


def device_at(place: Any) -> Device:
    """The device that a string or a place names. None is the current one."""
    if isinstance(place, Place):
        if place._name not in (*_PINNED, "undefined"):
            return devices.find(place._name, place._index)
        place = None if place._name == "undefined" else place._name
    if place is None:
        return state.current_device()
    if not isinstance(place, str):
        raise ValueError(f"place only support string and Place, not {type(place).__name__}")
    return _found(*registry.parse("cpu" if place.lower() in _PINNED else place))


def card_at(name: str, place: Any) -> Device:
    """A device of that kind, given by its index too. None is the current one if that is of the kind."""
    if place is None and state.current_device().name == _found(name, None).name:
        return state.current_device()
    return _found(name, place) if place is None or isinstance(place, int) else device_at(place)


def at(place: Any) -> contextlib.AbstractContextManager[None]:
    """Makes the block's new tensors there. None changes nothing."""
    return contextlib.nullcontext() if place is None else state.on(device_at(place))
