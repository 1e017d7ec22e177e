"""Judges a gradient by finite differences of the function itself, in float64.

Small inputs are stepped element by element. Of a large one, a sample is, and so are the elements that a
search finds: a step along a random direction tries them all at once, and halving leads to those that are off.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from oarlock.graph import Array

_SAMPLE = 64  # elements, at most
_SAMPLE_WORK = 2**19  # their number, times the size of the input and the outputs
_SEARCHES = 4
_SHRINK, _STEPS = 16, 7  # a step that straddles a kink, or is too coarse for a bend, gives way to finer ones
_SEARCH_STEP = 1e-6  # of an element's size: so short that it crosses hardly any kink


class _Slopes(NamedTuple):
    """Of the weighted sum of the outputs. They are NaN beyond the function's domain."""

    left: float
    right: float
    noise: float  # what rounding may have added to either

    @property
    def central(self) -> float:
        return (self.left + self.right) / 2


class Mismatch(NamedTuple):
    position: int
    claimed: float
    measured: float


class FiniteDifferences:
    """`function` maps a real vector to another, and `weights` are the gradient of its result."""

    def __init__(self, function: Callable[[Array], Array], point: Array, weights: Array) -> None:
        self._function, self._point, self._weights = function, point, weights
        self._results = function(point)
        self._defined = np.isfinite(self._results)
        self._movable = np.flatnonzero(np.isfinite(point))
        self.judged = 0  # how many elements had a slope to compare with

    def mismatch(self, gradient: Array, step: float, rtol: float, atol: float) -> Mismatch | None:
        """An element of the gradient that is not the function's slope, if one is found."""
        if not self._defined.all():  # those results may have left their NaN in the gradient
            self._movable = self._movable[np.isfinite(gradient[self._movable]) & self._defined.any()]
        rng = np.random.default_rng(0)
        count = int(np.clip(_SAMPLE_WORK // max(self._point.size + self._results.size, 1), 4, _SAMPLE))
        suspects = itertools.chain(
            rng.permutation(self._movable)[:count],
            self._movable[~np.isfinite(gradient[self._movable])][:count],
            self._search(gradient, atol, rng) if count < self._movable.size else (),
        )
        with np.errstate(all="ignore"):
            for position in suspects:
                if found := self._judge(int(position), float(gradient[position]), step, rtol, atol):
                    return found
        return None

    def _slopes(self, direction: Array, step: float) -> _Slopes:
        below, above = (self._function(self._point + sign * step * direction) for sign in (-1, 1))
        moved = self._defined & ((below != self._results) | (above != self._results))
        weights, results = self._weights[moved], self._results[moved]
        noise = 8 * np.finfo(np.float64).eps * np.linalg.norm(weights * results)
        rises = weights @ (results - below[moved]), weights @ (above[moved] - results), noise
        return _Slopes(*(float(rise / step) for rise in rises))

    def _judge(self, position: int, claimed: float, step: float, rtol: float, atol: float) -> Mismatch | None:
        unit = np.zeros_like(self._point)
        unit[position] = 1
        start = self._point[position]
        shortest = 1024 * np.spacing(abs(start))
        for _ in range(_STEPS):
            step = max(step, shortest)
            slopes = self._slopes(unit, (start + step) - start)
            allowed = atol + rtol * abs(slopes.central)
            if abs(claimed - slopes.central) <= allowed + slopes.noise < np.inf:
                self.judged += 1
                return None
            if step == shortest or slopes.noise * _SHRINK > allowed:
                break
            step /= _SHRINK
        if not np.isfinite(slopes.central):
            return None  # on the edge of the domain
        self.judged += 1
        # At a kink, anything between the two slopes is right. Elsewhere they have met by now.
        low, high = sorted(slopes[:2])
        if low - atol - rtol * abs(low) <= claimed <= high + atol + rtol * abs(high):
            return None
        return Mismatch(position, claimed, slopes.central)

    def _search(self, gradient: Array, atol: float, rng: np.random.Generator) -> Iterator[int]:
        """The elements that the gradient seems most wrong about, until the rest agree."""
        magnitudes = np.abs(self._point[self._movable])
        signs = rng.uniform(0.5, 1, self._point.size) * rng.choice([-1, 1], self._point.size)
        step = _SEARCH_STEP * (float(np.median(magnitudes[magnitudes > 0])) if magnitudes.any() else 1)

        def error(block: Array) -> float:
            direction = np.zeros_like(self._point)
            direction[block] = (self._point[block] + step * signs[block] - self._point[block]) / step
            return self._slopes(direction, step).central - float(gradient[block] @ direction[block])

        untried = self._movable[np.isfinite(gradient[self._movable])]
        for _ in range(_SEARCHES):
            block, whole = untried, error(untried)
            if abs(whole) <= atol / 2:
                return
            while block.size > 1:
                first, second = np.array_split(block, 2)
                part = error(first)
                rest = whole - part if np.isfinite(whole) else error(second)
                in_first = np.isnan(part) or abs(part) >= abs(rest)
                block, whole = (first, part) if in_first else (second, rest)
            yield int(block[0])
            untried = untried[untried != block[0]]
