"""Makes each `paddle.X` the same module object as `oarlock.paddle.X`."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

_PREFIX = "oarlock."


def _replace(placeholder: dict[str, Any]) -> None:
    """Puts Oarlock's module in the place of the one that is being imported, which has those globals."""
    alias = placeholder["__name__"]
    target = _PREFIX + alias
    module = importlib.import_module(target)
    # An import yields whatever `sys.modules` holds afterwards, but a thread that has been waiting for this
    # one keeps the placeholder.
    placeholder["__getattr__"] = functools.partial(getattr, module)
    sys.modules[alias] = module
    # Submodules are aliased now: a later first import of one would rebind its name in the parent,
    # which may be that of a function.
    for name, loaded in list(sys.modules.items()):
        if name.startswith(f"{target}."):
            sys.modules.setdefault(name.removeprefix(_PREFIX), loaded)


class _AliasLoader:
    def __init__(self, target: ModuleSpec) -> None:
        self._target = target

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _replace(vars(module))

    def get_code(self, name: str) -> CodeType | None:
        """What `python -m` runs."""
        loader: Any = self._target.loader
        code: CodeType | None = loader.get_code(self._target.name)
        return code


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "paddle":
            return None
        found = importlib.util.find_spec(_PREFIX + name)
        if found is None:
            # Only an import gets the error. A program that probes with `find_spec` expects None.
            caller = sys._getframe(1).f_back
            if caller is not None and caller.f_code.co_name == "_find_and_load_unlocked":
                raise ModuleNotFoundError(f"No module named {name!r}: Oarlock does not have it", name=name)
            return None
        loader: Any = _AliasLoader(found)
        spec = ModuleSpec(name, loader, origin=found.origin)
        spec.submodule_search_locations = found.submodule_search_locations
        spec.has_location = found.has_location
        return spec


_finder = _Finder()


def _put_finder_first() -> None:
    sys.meta_path[:] = [_finder, *(finder for finder in sys.meta_path if finder is not _finder)]


def install() -> None:
    """From here on, `import paddle` in this process gives Oarlock, even if Paddle is installed."""
    present = sys.modules.get("paddle")
    if present is not None and present is not sys.modules.get("oarlock.paddle"):
        raise RuntimeError(
            f"install: another paddle is already imported, from {getattr(present, '__file__', present)};"
            " call oarlock.install() before the first `import paddle`"
        )
    _put_finder_first()


def take_over(placeholder: dict[str, Any]) -> None:
    """What the `paddle` package of the companion distribution does, given its globals."""
    _put_finder_first()
    _replace(placeholder)
