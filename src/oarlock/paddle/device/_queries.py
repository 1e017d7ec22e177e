"""What hardware there is. The simulators count only if the program was started on one."""

from __future__ import annotations

import contextlib
from typing import Any

from oarlock import devices
from oarlock.devices import AbsentError, Device, registry
from oarlock.devices.protocol import Properties
from oarlock.paddle._place import card_at, device_at, is_custom
from oarlock.runtime.tensor import state


def is_compiled_with_cuda() -> bool:
    """Whether the start-up device is a GPU."""
    return state.start_up_device.name == "gpu"


def is_compiled_with_rocm() -> bool:
    """Whether the start-up device is an AMD GPU."""
    return getattr(state.start_up_device, "is_rocm", False)


def is_compiled_with_xpu() -> bool:
    """Whether the start-up device is the XPU simulator."""
    return state.start_up_device.name == "xpu"


def is_compiled_with_ipu() -> bool:
    """Whether the start-up device is the IPU simulator."""
    return state.start_up_device.name == "ipu"


def is_compiled_with_cinn() -> bool:
    """False: Oarlock does not have Paddle's own compiler."""
    return False


def get_cudnn_version() -> int | None:
    """As in 91900, if the start-up device is an NVIDIA card."""
    versions = getattr(state.start_up_device, "versions", None)
    return versions[1] if versions else None


def _accelerators(names: list[str]) -> list[Device]:
    """The start-up device, unless it is the CPU, and those of the plug-ins that start."""
    found = [state.start_up_device] * (state.start_up_device.name != "cpu")
    for name in names:
        with contextlib.suppress(AbsentError):
            found += [devices.find(name)] * (name != state.start_up_device.name)
    return found


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Whether a plug-in of that name is installed and starts."""
    found = _accelerators([name for name in registry.plug_ins() if name == device_type])
    return is_custom(device_type) and any(device.name == device_type for device in found)


def get_all_device_type() -> list[str]:
    """The names of the start-up device, unless it is the CPU, and of the plug-ins."""
    return [device.name for device in _accelerators(registry.plug_ins())]


def get_all_custom_device_type() -> list[str]:
    """Those of `get_all_device_type` that have a `CustomPlace`."""
    return list(filter(is_custom, get_all_device_type()))


def get_available_device() -> list[str]:
    """A string for each card of `get_all_device_type`."""
    return [f"{x.name}:{index}" for x in _accelerators(registry.plug_ins()) for index in range(x.count())]


def get_available_custom_device() -> list[str]:
    """A string for each card of `get_all_custom_device_type`."""
    return [text for text in get_available_device() if is_custom(text.partition(":")[0])]


def device_count() -> int:
    """How many cards the start-up device has, or 0 if it is the CPU."""
    return sum(device.count() for device in _accelerators([]))


def is_available() -> bool:
    """Whether the start-up device is anything but the CPU."""
    return device_count() > 0


def get_device_name(device: Any = None) -> str:
    """The device's own description."""
    return device_at(device).description


def get_device_properties(device: Any = None) -> Properties:
    """A card's `name`, `major`, `minor`, `total_memory` and `multi_processor_count`."""
    current = state.current_device()
    card = card_at("gpu" if current.host else current.name, device)
    if (properties := card.device_properties()) is None:
        raise ValueError(f"{card} does not report its properties")
    return properties


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """The major and minor number of a card's generation."""
    properties = get_device_properties(device)
    return properties.major, properties.minor
