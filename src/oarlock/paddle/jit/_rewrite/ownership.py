"""Tells the user's code, which an export follows, from libraries, which it only calls."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from collections.abc import Mapping
from types import ModuleType
from typing import Any

_STANDARD_LIBRARY = os.path.join(sysconfig.get_path("stdlib"), "")
_INSTALLED = {"site-packages", "dist-packages"}


def is_ours(thing: object) -> bool:
    """Whether this module, class or function is part of Oarlock."""
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return isinstance(name, str) and name.partition(".")[0] == "oarlock"


@functools.lru_cache(maxsize=4096)
def _is_users_module(name: str, file: str | None) -> bool:
    package = name.partition(".")[0]
    if file is None or package == "oarlock":
        return package not in {"oarlock", *sys.stdlib_module_names}
    if _INSTALLED.isdisjoint(file.split(os.sep)):
        return not file.startswith(_STANDARD_LIBRARY)
    # A model zoo is installed as NumPy is, but it imports Paddle.
    modules = [x for key, x in sys.modules.copy().items() if key.partition(".")[0] == package]
    members = [x for module in modules for x in getattr(module, "__dict__", {}).values()]
    return any(is_ours(x) for x in members if type(x) in (ModuleType, type))


def is_users(namespace: Mapping[str, Any]) -> bool:
    """For the globals of a module."""
    return _is_users_module(str(namespace.get("__name__")), namespace.get("__file__"))


def is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return is_users({"__name__": kind.__module__} if module is None else vars(module))
