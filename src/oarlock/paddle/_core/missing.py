"""Names that a module does not hold: they load on first use, or else Oarlock lacks them."""

from __future__ import annotations

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any


def attribute_reader(module: str, **homes: str) -> Callable[[str], Any]:
    """A module's `__getattr__`. It imports submodules, and names from their `homes`, on first use."""

    def read(name: str) -> Any:
        if name in homes:
            found = getattr(importlib.import_module(f"oarlock.paddle.{homes[name]}"), name)
            setattr(importlib.import_module(module), name, found)
            return found
        is_package = hasattr(importlib.import_module(module), "__path__") if name != "__path__" else False
        if is_package and name.isidentifier() and importlib.util.find_spec(f"{module}.{name}"):
            return importlib.import_module(f"{module}.{name}")
        public = module.removeprefix("oarlock.")
        raise AttributeError(f"module {public!r} has no attribute {name!r}: Oarlock does not have it")

    return read


def share_names(package: str, names: Mapping[str, Any]) -> None:
    """Paddle sorts names into modules differently, so each module of the package answers for them all.

    A module's `__all__` defaults to those that it defines, which leaves out its helpers.
    """

    def reader(module: str) -> Callable[[str], Any]:
        lacking = attribute_reader(module)
        return lambda name: names[name] if name in names else lacking(name)

    for found in pkgutil.iter_modules(sys.modules[package].__path__):
        members = vars(importlib.import_module(module := f"{package}.{found.name}"))
        members.setdefault("__all__", [n for n in members if n in names and names[n].__module__ == module])
        members["__getattr__"] = reader(module)


def make_callable(module: str, function: Callable[..., Any]) -> None:
    """For a name that is a module in Paddle and a function in PyTorch."""
    sys.modules[module].__class__ = type(
        "CallableModule", (ModuleType,), {"__call__": staticmethod(function)}
    )


def public_names(members: dict[str, Any]) -> list[str]:
    """The `__all__` of a package that gathers the functions and classes of its modules."""
    found = [name for name, member in members.items() if callable(member) and not name.startswith("_")]
    return sorted(set(found) - {"attribute_reader", "public_names", "share_names"})
