"""Runs a file's cases, and says which of them passed, were skipped, or fell back to the CPU."""

from __future__ import annotations

import sys
import unittest
from collections import Counter
from typing import Any

from oarlock.conformance.harness._calls import fallen_since
from oarlock.conformance.harness._verdicts import Verdict
from oarlock.runtime.execute import fallback
from oarlock.runtime.tensor import state


class _Result(unittest.TextTestResult):
    """A case has also fallen back if its class did so while it was set up, or the file while it was read."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self.passed = 0
        self.fell_back: dict[unittest.TestCase, list[str]] = {}
        self._of_file = fallen_since(Counter())
        self._of_class: dict[type, list[str]] = {}
        self._earlier = fallback.counts.copy()

    def startTest(self, test: unittest.TestCase) -> None:
        self._of_class.setdefault(type(test), []).extend(fallen_since(self._earlier))
        self._earlier = fallback.counts.copy()
        test.addCleanup(state.synchronize)  # or a later case would answer for this one's work
        super().startTest(test)

    def stopTest(self, test: unittest.TestCase) -> None:
        self._earlier = fallback.counts.copy()
        super().stopTest(test)

    def addSuccess(self, test: unittest.TestCase) -> None:
        if fallen := [*self._of_file, *self._of_class[type(test)], *fallen_since(self._earlier)]:
            self._add_fallback(test, fallen)
        else:
            self.passed += 1
            super().addSuccess(test)

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        if fallen := fallen_since(self._earlier):
            self._add_fallback(test, fallen)
        else:
            super().addSkip(test, reason)

    def _add_fallback(self, test: unittest.TestCase, operators: list[str]) -> None:
        self.fell_back[test] = list(dict.fromkeys(operators))
        self.stream.write("fell back to the CPU\n" if self.showAll else "c" * self.dots)
        self.stream.flush()

    def printErrors(self) -> None:
        super().printErrors()
        for test, operators in self.fell_back.items():
            self.stream.write(f"FELL BACK: {test}: the CPU ran {', '.join(operators)}\n")

    def wasSuccessful(self) -> bool:
        return super().wasSuccessful() and not self.fell_back

    def verdict(self) -> Verdict:
        if not super().wasSuccessful():
            return Verdict.FAILED
        if self.fell_back:
            return Verdict.FELL_BACK
        if self.passed:
            return Verdict.PASSED
        return Verdict.SKIPPED if self.testsRun or self.skipped else Verdict.EMPTY

    def tally(self) -> str:
        counts = {
            "passed": self.passed,
            "failed": len(self.failures) + len(self.errors) + len(self.unexpectedSuccesses),
            "fell back to the CPU": len(self.fell_back),
            "skipped": len(self.skipped),
            "failed as expected": len(self.expectedFailures),
        }
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


class _Runner(unittest.TextTestRunner):
    resultclass = _Result


class Program(unittest.TestProgram):
    """Stands in for `unittest.main`, and ends the process with the file's verdict."""

    def runTests(self) -> None:
        self.exit, self.testRunner = False, _Runner
        super().runTests()
        assert isinstance(self.result, _Result)
        if tally := self.result.tally():
            print(tally, file=sys.stderr)
        sys.exit(self.result.verdict())
