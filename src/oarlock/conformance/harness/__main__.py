"""Runs one test file as a script. If it does not call `unittest.main`, that is done for it."""

import importlib
import os
import runpy
import sys
import types
import unittest
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from typing import Any

import numpy as np

from oarlock.conformance.harness._reporting import Program

_PACKAGE = "oarlock.conformance.harness"
# Many suites are older than NumPy 2, which dropped these aliases and which Oarlock needs.
_NUMPY_ALIASES = {
    "product": "prod", "cumproduct": "cumprod", "alltrue": "all", "sometrue": "any", "round_": "round",
    "float_": "float64", "Inf": "inf", "NaN": "nan",
}  # fmt: skip


class _Finder:
    """Answers for those names with the harness's own modules."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._names else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"{_PACKAGE}.{module.__name__}")


class _SuiteCoverage(SourceFileLoader):
    """Loads a suite's own `get_test_cover_info`, for its white lists and helpers, but lets it record nothing.

    Paddle's records a pair when a test's class is made. `XPUOpTest` does so when the test has passed.
    """

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        package, _, module = name.rpartition(".")
        if module != "get_test_cover_info" or package == _PACKAGE:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is not None and spec.origin is not None:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: types.ModuleType) -> None:
        super().exec_module(module)
        vars(module)["record_op_test"] = lambda op_name, test_type: None


def _main() -> None:
    del sys.argv[0]
    sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))
    # Paddle's own harnesses need its internals, so ours win. A suite's own helpers win over ours.
    sys.meta_path[:0] = _Finder("op_test", "op_test_ipu", "op_test_xpu"), _SuiteCoverage
    sys.meta_path.append(_Finder("utils", "get_test_cover_info"))
    vars(np).update({old: getattr(np, new) for old, new in _NUMPY_ALIASES.items()})
    unittest.main = Program
    script: Any = types.ModuleType("__main__")
    vars(script).update(runpy.run_path(sys.argv[0], run_name="__main__"))
    Program(script)


_main()
