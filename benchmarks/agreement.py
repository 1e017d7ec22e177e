"""Checks that the engines computed the same thing."""

from typing import NamedTuple

import numpy as np

from .driver import Measurement
from .workloads import CHECKED_LOSSES, Case

# The first of these that ran is the one that the others are compared with.
_REFERENCES = ("torch", "torch-channels-last", "paddle", "onnxruntime", "openvino")
OUTPUT_TOLERANCE = 1e-4
# Peers differ by about this much at worst; a learning rate stuck at its first value moves a loss by 1e-2.
LOSS_TOLERANCE = 1e-3
FIRST_LOSS_TOLERANCE = 1e-5  # no update has yet made rounding errors grow
BFLOAT16_TOLERANCE = 5e-2


class Comparison(NamedTuple):
    reference: str
    error: float
    tolerance: float

    @property
    def agrees(self) -> bool:
        return self.error <= self.tolerance  # False for NaN.


def _relative_error(actual: list, expected: list) -> float:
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


def compare(measurements: list[Measurement]) -> dict[Case, Comparison]:
    """Compare each case's warm-up results with a peer's. The peer itself has no entry."""
    results = {m.case: m.results for m in measurements if not m.failure}
    comparisons = {}
    for case, actual in results.items():
        peers = (case._replace(engine=engine) for engine in _REFERENCES)
        reference = next((peer for peer in peers if peer in results), case)
        if reference != case:
            checks = [
                Comparison(
                    reference.engine, _relative_error(actual[:steps], results[reference][:steps]), most
                )
                for steps, most in _tolerances(case).items()
            ]
            comparisons[case] = next((check for check in checks if not check.agrees), checks[0])
    return comparisons
