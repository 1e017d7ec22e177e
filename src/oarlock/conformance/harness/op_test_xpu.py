"""`XPUOpTest`. A pair is recorded as covered only when its check ran on the card and passed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from oarlock.conformance.harness import get_test_cover_info as coverage
from oarlock.conformance.harness._calls import fallbacks
from oarlock.conformance.harness.op_test import OpTest
from oarlock.paddle._place import Place, XPUPlace
from oarlock.paddle.base import core

_HALVES_ATOL = 0.1  # which Paddle's tests are written for


class XPUOpTest(OpTest):
    """An `OpTest` on the first card. A check in which anything fell back to the CPU is skipped."""

    use_xpu = True
    _checks_gradients = True

    def _get_places(self) -> list[Place]:
        return [XPUPlace(0)]

    def _pair(self) -> tuple[str, str]:
        return getattr(self, "_row", self.op_type), getattr(self, "in_type_str", None) or self._dtype_name()

    @contextlib.contextmanager
    def _covering(self, place: Place, suffix: str = "") -> Iterator[None]:
        with fallbacks() as fallen:
            yield
        if fallen:
            self.skipTest(f"{', '.join(fallen)} fell back to the CPU")
        if place.is_xpu_place():
            row, dtype = self._pair()
            coverage.record_op_test(row + suffix, dtype)

    def check_output_with_place(self, place: Place, atol: float = 0.001, *args: Any, **keywords: Any) -> None:
        """Compares each output with `outputs`."""
        halves = self._pair()[1] in ("float16", "bfloat16") or self.is_float16_op() or self.is_bfloat16_op()
        with self._covering(place):
            super().check_output_with_place(place, max(atol, _HALVES_ATOL * halves), *args, **keywords)

    def check_output_with_place_customized(self, checker: Any, place: Place, **_: Any) -> None:
        """Hands the outputs to the test's own function."""
        with self._covering(place):
            super().check_output_with_place_customized(checker, place)

    def check_grad_with_place(self, place: Place, *args: Any, **keywords: Any) -> None:
        """Compares the card's gradients with the test's own, or with those of the references."""
        row, dtype = self._pair()
        if not self._checks_gradients:
            self.skipTest("the class was made with test_grad=False")
        if coverage.is_empty_grad_op_type(core.get_xpu_device_version(0), row, dtype):
            self.skipTest(f"the table has no {row}_grad in {dtype}")
        with self._covering(place, "_grad"):
            super().check_grad_with_place(place, *args, **keywords)
