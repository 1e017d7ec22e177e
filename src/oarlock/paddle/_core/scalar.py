"""A number of any kind, as an attribute of a legacy operator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Scalar:
    """It equals its number."""

    _number: complex

    def value(self) -> complex:
        """The Python number."""
        return self._number

    def __eq__(self, other: object) -> bool:
        return self._number == (other._number if isinstance(other, Scalar) else other)

    def __hash__(self) -> int:
        return hash(self._number)


def wrap_as_scalar(number: Any) -> Scalar:
    """From a number of Python or NumPy, or a `Scalar`."""
    number = number.item() if isinstance(number, np.generic) else number
    if not isinstance(number, int | float | complex | Scalar):
        raise TypeError(f"wrap_as_scalar: needs a number, not {type(number).__name__}")
    return number if isinstance(number, Scalar) else Scalar(number)


def wrap_as_scalars(array: Any) -> list[Scalar]:
    """From a list, or all the elements of an array."""
    return [*map(wrap_as_scalar, array.flat if isinstance(array, np.ndarray) else array)]


def extract_plain_list(array: Any) -> list[complex]:
    """The Python numbers of what `wrap_as_scalars` takes."""
    return [x.value() for x in wrap_as_scalars(array)]
