"""`XPUOpTest`. A pair is recorded as covered only when a case checked it on the card, and passed."""

from __future__ import annotations

import unittest
from collections.abc import Collection, Sequence
from typing import Any

from oarlock.conformance.harness import get_test_cover_info as coverage
from oarlock.conformance.harness._calls import TestCall, fallen_since, named
from oarlock.conformance.harness.op_test import OpTest
from oarlock.paddle._place import Place, XPUPlace
from oarlock.paddle.base import core
from oarlock.runtime.execute import fallback

# Where a test gives no tolerance. The cards multiply matrices at a reduced precision.
_ATOL, _HALVES_ATOL = 1e-3, 1e-2


class _Watched:
    """Any runner's result, which also notes whether the case passed."""

    passed = False

    def __init__(self, result: unittest.TestResult) -> None:
        self._result = result

    def __getattr__(self, name: str) -> Any:
        return getattr(self._result, name)

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.passed = True
        self._result.addSuccess(test)


class XPUOpTest(OpTest):
    """An `OpTest` on the first card."""

    use_xpu = True
    _checks_gradients = True

    def __init__(self, methodName: str = "runTest") -> None:
        super().__init__(methodName)
        self._checked: list[tuple[str, str]] = []

    def run(self, result: unittest.TestResult | None = None) -> unittest.TestResult:
        result = self.defaultTestResult() if result is None else result
        earlier, self._checked = fallback.counts.copy(), []
        super().run(watched := _Watched(result))  # type: ignore[arg-type]
        if watched.passed and not fallen_since(earlier):
            for row, dtype in dict.fromkeys(self._checked):
                coverage.record_op_test(row, dtype)
        return result

    def _get_places(self) -> list[Place]:
        return [XPUPlace(0)]

    def _differentiated(
        self, call: TestCall, wanted: str | Sequence[str], frozen: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """These suites name all the inputs once, and take some out again with `no_grad_set`."""
        left = [
            name
            for name in call.names(wanted, inputs=True)
            if name not in ({frozen} if isinstance(frozen, str) else frozen)
        ]
        return super()._differentiated(call, left, frozen)

    def _tested_dtype(self) -> str:
        """The one that the class was made for, provided that the test really uses it."""
        sides = getattr(self, "inputs", {}), getattr(self, "outputs", {})
        used = {x.dtype.name for side in sides for arrays in named(side).values() for x in arrays.values()}
        declared = getattr(self, "in_type_str", "")
        return declared if declared in used else self._dtype_name()

    def _note_checked(self, place: Place, suffix: str = "") -> None:
        if place.is_xpu_place():
            self._checked.append((self.op_type + suffix, self._tested_dtype()))

    def _dtypes_expected_wider(self) -> set[str]:
        """One class serves several dtypes, so it often leaves what it expects in NumPy's own."""
        return {*super()._dtypes_expected_wider(), getattr(self, "in_type_str", "")}

    def _default_atol(self, dtype: str) -> float | None:
        return _HALVES_ATOL if dtype in ("float16", "bfloat16") else _ATOL

    def check_output_with_place(self, place: Place, *args: Any, **keywords: Any) -> None:
        """Compares each output with `outputs`."""
        super().check_output_with_place(place, *args, **keywords)
        self._note_checked(place)

    def check_output_with_place_customized(self, checker: Any, place: Place, **executors: Any) -> None:
        """Hands the outputs to the test's own function."""
        super().check_output_with_place_customized(checker, place, **executors)
        self._note_checked(place)

    def check_grad_with_place(self, place: Place, *args: Any, **keywords: Any) -> None:
        """Compares the card's gradients with the test's own, or with finite differences."""
        dtype = self._tested_dtype()
        if not self._checks_gradients:
            self.skipTest("the class was made with test_grad=False")
        if coverage.is_empty_grad_op_type(core.get_xpu_device_version(0), self.op_type, dtype):
            self.skipTest(f"the table has no {self.op_type}_grad in {dtype}")
        super().check_grad_with_place(place, *args, **keywords)
        self._note_checked(place, "_grad")
