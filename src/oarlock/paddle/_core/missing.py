"""Names that a module does not hold: they load on first use, or else Oarlock lacks them."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ROOT = "oarlock.paddle."


@functools.cache
def other_paths() -> dict[str, list[tuple[str, list[str]]]]:
    """For each module of `paths.txt`, its homes with their names."""
    rows: dict[str, list[tuple[str, list[str]]]] = {}
    for line in (pkgutil.get_data(__name__, "paths.txt") or b"").decode().splitlines():
        if line and not line.startswith("#"):
            module, _, home, *names = line.split()
            rows.setdefault(_ROOT + module, []).append((_ROOT + home.rstrip(":"), names))
    return rows


def _borrowed(module: str) -> Iterator[tuple[str, str, str]]:
    """Each name that the table gives the module, with its home and its name there."""
    for home, names in other_paths().get(module, ()):
        for name in pkgutil.resolve_name(home).__all__ if names == ["*"] else names:
            yield name.partition("=")[0], home, name.rpartition("=")[2]


def _has_rows_below(module: str) -> bool:
    return any(name.startswith(f"{module}.") for name in other_paths())


class _ModulesOfRows:
    """Makes the table's modules that have no file. It is the last finder to be asked."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.startswith(_ROOT) and (name in other_paths() or _has_rows_below(name)):
            return ModuleSpec(name, self, is_package=_has_rows_below(name))  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        names = [name for name, _, _ in _borrowed(module.__name__)]
        vars(module).update(__all__=names, __getattr__=attribute_reader(module.__name__))
        package, _, own = module.__name__.rpartition(".")
        if own in names:
            _keep_function(sys.modules[package], own)


def _keep_function(package: ModuleType, name: str) -> None:
    """An import binds a module's name in its package, where Paddle has a function of that name."""

    def bind(self: ModuleType, key: str, value: object) -> None:
        if key != name or not isinstance(value, ModuleType):
            base.__setattr__(self, key, value)

    base = type(package)
    package.__class__ = type(base.__name__, (base,), {"__setattr__": bind})


sys.meta_path.append(_ModulesOfRows())


def attribute_reader(module: str, **homes: str) -> Callable[[str], Any]:
    """A module's `__getattr__`. On first use it imports submodules, and names from `homes` or the table."""

    def read(name: str) -> Any:
        if name == "__path__" and _has_rows_below(module):
            return []
        if name.isidentifier() and not name.startswith("__"):
            owner = importlib.import_module(module)
            if name in homes:
                setattr(owner, name, getattr(importlib.import_module(_ROOT + homes[name]), name))
                return getattr(owner, name)
            if hasattr(owner, "__path__") and importlib.util.find_spec(f"{module}.{name}"):
                return importlib.import_module(f"{module}.{name}")
            for _, home, own in (row for row in _borrowed(module) if row[0] == name):
                setattr(owner, name, getattr(pkgutil.resolve_name(home), own))
                return getattr(owner, name)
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
