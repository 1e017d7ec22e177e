"""Checks that the engines computed the same thing."""

import sys
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .workloads import CHECKED_LOSSES, Case

# The first of these that ran is the one that the others are compared with.
_REFERENCES = ("torch", "torch-channels-last", "paddle", "onnxruntime", "openvino", "paddle-predictor")
OUTPUT_TOLERANCE = 1e-4
# Peers differ by about this much at worst; a learning rate stuck at its first value moves a loss by 1e-2.
LOSS_TOLERANCE = 1e-3
FIRST_LOSS_TOLERANCE = 1e-5  # no update has yet made rounding errors grow
BFLOAT16_TOLERANCE = 5e-2
_SAMPLED = 20_000  # elements of a larger output


class Comparison(NamedTuple):
    reference: str
    error: float
    tolerance: float

    @property
    def agrees(self) -> bool:
        return self.error <= self.tolerance  # False for NaN.


def sample(result: NDArray | float) -> list[float]:
    """The elements of a step's result that are compared."""
    return np.ravel(result)[:: np.size(result) // _SAMPLED + 1].tolist()


def relative_error(actual: list, expected: list) -> float:
    if np.shape(actual) != np.shape(expected):
        return float("inf")
    return float(np.abs(np.subtract(actual, expected)).max() / np.abs(expected).max())


def _tolerances(case: Case) -> dict[int | None, float]:
    """By how many of the first steps are compared."""
    if case.manner == "bfloat16":
        return {None if case.mode == "infer" else CHECKED_LOSSES: BFLOAT16_TOLERANCE}
    if case.mode == "infer":
        return {None: OUTPUT_TOLERANCE}
    return {CHECKED_LOSSES: LOSS_TOLERANCE, 1: FIRST_LOSS_TOLERANCE}


def compare(results: Mapping[Case, list]) -> dict[Case, Comparison]:
    """Compare each case's warm-up results with a peer's. The peer itself has no entry."""
    comparisons = {}
    for case, actual in results.items():
        peers = (case._replace(engine=engine) for engine in _REFERENCES)
        reference = next((peer for peer in peers if peer in results), case)
        if reference != case:
            checks = [
                Comparison(reference.engine, relative_error(actual[:steps], results[reference][:steps]), most)
                for steps, most in _tolerances(case).items()
            ]
            comparisons[case] = next((check for check in checks if not check.agrees), checks[0])
    return comparisons


def exit_status(failures: list[str], comparisons: Mapping[object, Comparison]) -> int:
    """Reports the workers that failed and the results that differ."""
    problems = failures + [
        f"{name}: differs from {c.reference} by {c.error:.1e}; the tolerance is {c.tolerance:.0e}"
        for name, c in comparisons.items()
        if not c.agrees
    ]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0
