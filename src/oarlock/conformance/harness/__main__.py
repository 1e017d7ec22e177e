"""Runs one test file as a script. If it does not call `unittest.main`, that is done for it."""

import importlib
import os
import runpy
import sys
import types
import unittest
from importlib.machinery import ModuleSpec
from typing import Any

import numpy as np

_NO_TESTS = 5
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
        sys.modules[module.__name__] = importlib.import_module(
            f"oarlock.conformance.harness.{module.__name__}"
        )


class _Program(unittest.TestProgram):
    def runTests(self) -> None:
        self.exit = False
        super().runTests()
        if not self.result.wasSuccessful():
            sys.exit(1)
        sys.exit(0 if self.result.testsRun or self.result.skipped else _NO_TESTS)


def _main() -> None:
    del sys.argv[0]
    sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))
    # Paddle's own harnesses need its internals, so ours win. A suite's own helpers win over ours.
    sys.meta_path.insert(0, _Finder("op_test", "op_test_ipu", "op_test_xpu"))
    sys.meta_path.append(_Finder("utils", "get_test_cover_info"))
    vars(np).update({old: getattr(np, new) for old, new in _NUMPY_ALIASES.items()})
    unittest.main = _Program
    script: Any = types.ModuleType("__main__")
    vars(script).update(runpy.run_path(sys.argv[0], run_name="__main__"))
    _Program(script)


_main()
