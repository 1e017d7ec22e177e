"""The error for a name of Paddle's that we lack."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any


def attribute_reader(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`: it imports a submodule on first use, and refuses any other name."""

    def read(name: str) -> Any:
        is_package = hasattr(importlib.import_module(module), "__path__") if name != "__path__" else False
        if is_package and name.isidentifier() and importlib.util.find_spec(f"{module}.{name}"):
            return importlib.import_module(f"{module}.{name}")
        public = module.removeprefix("oarlock.")
        raise AttributeError(f"module {public!r} has no attribute {name!r}: Oarlock does not have it")

    return read
