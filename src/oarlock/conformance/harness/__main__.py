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
_SUITES = ("tests", "legacy_test")  # the packages that hold PaddleCustomDevice's harness, and Paddle's


class _Finder:
    """Answers for those names with the harness's own modules: at the top, in `_SUITES`, or in any package."""

    def __init__(self, *names: str, anywhere: bool = False) -> None:
        self._names, self._anywhere = names, anywhere

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, module = name.rpartition(".")
        wanted = module in self._names and (
            package != _PACKAGE if self._anywhere else package in ("", *_SUITES)
        )
        return ModuleSpec(name, self) if wanted else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        sys.modules[name] = importlib.import_module(f"{_PACKAGE}.{name.rpartition('.')[2]}")


class _AbsentSuite:
    """Stands in for a suite's package that is not on the path, since a file may want only its harness."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, None, is_package=True) if name in _SUITES else None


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
    sys.meta_path[:0] = _Finder("op_test", "op_test_ipu", "op_test_xpu", anywhere=True), _SuiteCoverage
    sys.meta_path.insert(0, _Finder("op", "testsuite"))
    sys.meta_path += _Finder("utils", "get_test_cover_info"), _AbsentSuite
    vars(np).update({old: getattr(np, new) for old, new in _NUMPY_ALIASES.items()})
    unittest.main = Program
    script: Any = types.ModuleType("__main__")
    vars(script).update(runpy.run_path(sys.argv[0], run_name="__main__"))
    Program(script)


_main()
