"""Oarlock runs programs written for PaddlePaddle, unmodified.

The public interface is what this module exports, `oarlock.paddle`, and the `oarlock` command.
Importing this module loads neither NumPy nor the runtime.
"""

import importlib
from typing import TYPE_CHECKING, Any

from oarlock._import_hook import install

__all__ = ["install", "observe", "paddle"]

if TYPE_CHECKING:
    from oarlock import paddle
    from oarlock.devices.observation import observe
else:

    def __getattr__(name: str) -> Any:
        if name == "observe":
            return importlib.import_module("oarlock.devices.observation").observe
        if name == "paddle":
            return importlib.import_module("oarlock.paddle")
        raise AttributeError(f"module 'oarlock' has no attribute {name!r}")
