"""The device protocol, and the devices by name."""

from oarlock.devices.protocol import (
    AbsentError,
    Buffer,
    Compiled,
    Device,
    Executable,
    InputInfo,
    UnsupportedError,
)
from oarlock.devices.registry import find

__all__ = [
    "AbsentError",
    "Buffer",
    "Compiled",
    "Device",
    "Executable",
    "InputInfo",
    "UnsupportedError",
    "find",
]
