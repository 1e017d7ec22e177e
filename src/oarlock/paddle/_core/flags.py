"""Paddle's flags. Most only tune Paddle's own engines, and have no effect."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from oarlock import settings
from oarlock.devices.xla import modes
from oarlock.runtime.execute import fallback
from oarlock.runtime.tensor import state

_SWITCHES = {
    fallback.FLAG: True,
    "FLAGS_set_to_1d": False,
    "FLAGS_enable_pir_api": True,
    "FLAGS_enable_pir_with_pt_in_dy2st": True,
    "FLAGS_new_executor_sequential_run": False,
    "FLAGS_check_nan_inf": False,
    "FLAGS_enable_pir_in_executor": False,
    "FLAGS_use_autotune": False,
    "FLAGS_use_stride_kernel": True,
    **modes.FLAGS,
}


def set_flags(flags: Mapping[str, Any]) -> None:
    """Sets flags by name."""
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags: needs a dict, not {type(flags).__name__}")
    if strays := [name for name in flags if not str(name).startswith("FLAGS_")]:
        raise ValueError(f"set_flags: there is no flag {strays[0]!r}")
    state.synchronize()  # what was recorded runs under the flags that it was recorded under
    settings.flags.update(flags)


def _value(name: str) -> Any:
    if name in _SWITCHES:
        return settings.flag(name, _SWITCHES[name])
    if name not in settings.flags and not (name.startswith("FLAGS_") and name in os.environ):
        raise ValueError(f"get_flags: {name!r} has not been set, and Oarlock has no default for it")
    return settings.flags.get(name, os.environ.get(name))


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The values of one flag or of several, by name."""
    return {name: _value(name) for name in ([flags] if isinstance(flags, str) else flags)}
