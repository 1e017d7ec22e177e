"""Descriptions of operands, from which seeded arrays of any dtype are drawn."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock.graph import Array, DType
from oarlock.graph.dtypes import bool_, int64
from oarlock.ops.creation import number_array


@dataclass(frozen=True)
class Domain:
    """Where elements come from."""

    draw: Callable[[np.random.Generator, int, DType], Any]  # that many elements
    smooth: bool = True  # no ties and no values on a kink, so finite differences mean something
    tame: bool = True  # finite and moderate, so gradients can be compared


def between(low: float, high: float) -> Domain:
    """Uniform. Integers include both ends and stay inside their dtype; bools are fair coins."""

    def draw(rng: np.random.Generator, count: int, dtype: DType) -> Any:
        if dtype.kind == "bool":
            return rng.random(count) < 0.5
        if dtype.kind == "int":
            least, greatest = dtype.bounds
            ends = math.ceil(max(low, least)), math.floor(min(high, greatest))
            return rng.integers(*ends, count, endpoint=True)
        real = rng.uniform(low, high, count)
        return real + 1j * rng.uniform(low, high, count) if dtype.kind == "complex" else real

    return Domain(draw)


def _halves(rng: np.random.Generator, count: int, dtype: DType) -> Any:
    return rng.integers(-3, 4, count) / 2


def _nonzero(rng: np.random.Generator, count: int, dtype: DType) -> Any:
    return POSITIVE.draw(rng, count, dtype) * rng.choice([-1, 1], count)


def special_values(dtype: DType) -> list[Any]:
    if dtype.kind == "bool":
        return [False, True]
    if dtype.kind == "int":
        least, greatest = dtype.bounds
        return [0, 1, -1, 2, -7, least, least + 1, greatest]
    info = dtype.limits
    sizes = [0.0, float(info.tiny), 0.5, 1.0, 2.5, 100.0, float(info.max), math.inf]
    return [math.nan, *sizes, *(-size for size in sizes)]


def _special(rng: np.random.Generator, count: int, dtype: DType) -> Any:
    return np.resize(rng.permutation(special_values(dtype)), count)


def _spoiled(rng: np.random.Generator, count: int, dtype: DType) -> Any:
    elements = ANY.draw(rng, count, dtype)
    if dtype.kind == "float":
        elements[rng.choice(count, 3, replace=False)] = math.nan, math.inf, -math.inf
    return elements


ANY = between(-3, 3)
POSITIVE = between(0.25, 3)
UNIT = between(0.05, 0.95)
NONZERO = Domain(_nonzero)
TIES = Domain(_halves, smooth=False)  # few distinct values, zero among them
SPECIAL = Domain(_special, smooth=False, tame=False)  # NaN, infinities, zeros and extremes: 17 in all
SPOILED = Domain(_spoiled, smooth=False, tame=False)  # ordinary, but for one NaN and two infinities


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    domain: Domain
    dtype: DType | None = None  # None is the dtype under test
    scalar: bool = False  # reaches the device as a Python number
    grad: bool = True  # its gradient is checked, if its dtype has one

    def draw(self, rng: np.random.Generator, tested: DType) -> Array:
        dtype = self.dtype or tested
        return number_array(self.domain.draw(rng, math.prod(self.shape), dtype), dtype).reshape(self.shape)


def tensor(*shape: int, domain: Domain = ANY, dtype: DType | None = None, grad: bool = True) -> Operand:
    """Random elements."""
    return Operand(shape, domain, dtype, grad=grad)


def index(*shape: int, below: int, least: int = 0, dtype: DType = int64) -> Operand:
    """Random positions from `least` up to, but not including, `below`."""
    return Operand(shape, between(least, below - 1), dtype)


def mask(*shape: int) -> Operand:
    """Random bools."""
    return Operand(shape, ANY, bool_)


def exactly(elements: ArrayLike, dtype: DType | None = None, smooth: bool = False) -> Operand:
    """These very elements. Unless `smooth`, they are taken to lie on kinks."""
    array = np.asarray(elements)
    domain = Domain(lambda rng, count, _: np.resize(array, count), smooth, bool(np.isfinite(array).all()))
    return Operand(array.shape, domain, dtype)


def scalar(number: float, dtype: DType | None = None) -> Operand:
    """A Python number, as the public API passes it in a `Scalar`."""
    return Operand((), exactly(number, smooth=math.isfinite(number)).domain, dtype, scalar=True, grad=False)
