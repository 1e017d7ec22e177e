"""Reading the ranges that random transforms draw from."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def ordered(name: str, argument: str, value: Any, least: float = -math.inf, most: float = math.inf) -> Any:
    """The value, which must be two numbers in order between the limits."""
    if np.shape(value) != (2,) or not least <= value[0] <= value[1] <= most:
        raise ValueError(
            f"{name}: {argument} must be two numbers in order, from {least} to {most}, not {value!r}"
        )
    return value


def around(
    name: str, argument: str, value: Any, middle: float = 0, least: float = -math.inf, most: float = math.inf
) -> list[float]:
    """A range as given, or the one that reaches that far on both sides of `middle`."""
    if np.ndim(value):
        return list(ordered(name, argument, value, least, most))
    if not 0 <= value <= most:
        raise ValueError(f"{name}: {argument} must be from 0 to {most}, not {value}")
    return [max(middle - float(value), least), middle + float(value)]


def probability(name: str, argument: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name}: {argument} must be from 0 to 1, not {value}")
    return value
