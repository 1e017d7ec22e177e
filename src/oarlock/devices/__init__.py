"""The device protocol, and the devices by name."""

import functools
import importlib

from oarlock.devices.protocol import Buffer, Compiled, Device, Executable, Source

__all__ = ["NAMES", "Buffer", "Compiled", "Device", "Executable", "Source", "find"]

_BUILT_IN = {"cpu": "oarlock.devices.cpu.device:Cpu", "reference": "oarlock.devices.reference:Reference"}
NAMES = tuple(_BUILT_IN)


@functools.cache
def find(name: str) -> Device:
    """The device of that name, started on first use."""
    if name not in _BUILT_IN:
        raise ValueError(f"there is no device named {name!r}; the devices are {', '.join(NAMES)}")
    module, _, attribute = _BUILT_IN[name].partition(":")
    device: Device = getattr(importlib.import_module(module), attribute)()
    return device
