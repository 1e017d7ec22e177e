"""A step length that meets the strong Wolfe conditions (Nocedal and Wright, 2006, section 3.5)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from oarlock.graph import Array

_DECREASE, _FLATNESS, _MOST_TRIALS = 1e-4, 0.9, 25


class Trial(NamedTuple):
    """The objective at some length along a direction."""

    length: float
    loss: float
    slope: float
    gradient: Array


def _cubic_minimum(a: Trial, b: Trial, low: float, high: float) -> float:
    """Where, within the bounds, the cubic through both trials is least. With no minimum, their middle."""
    bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.length - b.length)
    square = bend * bend - a.slope * b.slope
    if not 0 <= square < math.inf:
        return (low + high) / 2
    root = math.copysign(math.sqrt(square), b.length - a.length)
    divisor = b.slope - a.slope + 2 * root
    if divisor == 0:
        return (low + high) / 2
    return min(max(b.length - (b.length - a.length) * (b.slope + root - bend) / divisor, low), high)


def strong_wolfe(evaluate: Callable[[float], Trial], start: Trial, length: float, resolution: float) -> Trial:
    """Begins at `length`. Lengths closer than `resolution` count as one. If it gives up, the best so far."""
    best, beyond, crowded = start, None, False  # an acceptable length lies between `best` and `beyond`
    for _ in range(_MOST_TRIALS + 1):
        trial = evaluate(length)
        if not (trial.loss <= start.loss + _DECREASE * length * start.slope and trial.loss < best.loss):
            beyond = trial
        elif abs(trial.slope) <= -_FLATNESS * start.slope:
            return trial
        elif trial.slope * (1 if beyond is None else beyond.length - best.length) >= 0:
            best, beyond = trial, best
        elif beyond is None:
            length = _cubic_minimum(best, trial, length + (length - best.length) / 100, 10 * length)
            best = trial
        else:
            best = trial
        if beyond is not None:
            low, high = sorted((best.length, beyond.length))
            if high - low <= resolution:
                break
            length, margin = _cubic_minimum(best, beyond, low, high), (high - low) / 10
            inside = min(max(length, low + margin), high - margin)
            # A guess next to an end gains little, so two in a row are not allowed.
            if crowded or length in (low, high):
                length = inside
            crowded = length != inside
    return best
