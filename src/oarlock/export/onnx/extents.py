"""Finds unknown sizes while a model runs: in the shape of a tensor if one has it, and else by arithmetic."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Iterable
from typing import Any

from oarlock.export.onnx.nodes import emit, has, ints, known
from oarlock.graph import Dim, Size, TensorType, Value, sizes
from oarlock.graph.dtypes import float64, int64
from oarlock.ops.elementwise import minimum, to

_ONE = TensorType(int64, (1,))


def _offset(size: Dim) -> int:
    return size.terms.get((), 0)


def length_of(x: Value, axis: int) -> Value:
    if has("Shape", "start"):
        return emit("Shape", _ONE, x, start=axis, end=axis + 1)
    return emit("Gather", _ONE, emit("Shape", TensorType(int64, (x.ndim,)), x), known([axis], int64))


def _evaluated(size: Dim) -> Value:
    symbols: dict[str, Any] = {
        name: ints([size.scope._atom(name, None, True)]) for name in size.scope.symbols
    }
    symbols["scaled"] = lambda vector, factor: to(to(vector, float64) * factor, int64)
    return sizes.evaluate(size, symbols, minimum)  # type: ignore[no-any-return]


class Extents:
    """What one graph knows of sizes so far. A nested graph starts with a `copy`."""

    def __init__(self) -> None:
        self._holders: dict[Size, tuple[Value, int]] = {}  # by the size, less its constant term
        self.found: dict[Size, Value] = {}

    def copy(self) -> Extents:
        made = copy.copy(self)
        made._holders, made.found = dict(self._holders), dict(self.found)
        return made

    def notice(self, values: Iterable[Value]) -> None:
        """The latest holder of a size is taken, so that no tensor is kept for the sake of its shape."""
        for value in values:
            for axis, size in enumerate(value.shape):
                if isinstance(size, Dim):
                    self._holders[size - _offset(size)] = value, axis

    def vector(self, size: Dim) -> Value:
        """Nodes for an int64 vector that holds the size."""
        if size in self.found:
            return self.found[size]
        if (holder := self._holders.get(size - _offset(size))) is not None:
            held = holder[0].shape[holder[1]]
            return length_of(*holder) if sizes.surely_equal(held, size) else ints([held]) + (size - held)
        (atoms, factor), *others = size.terms.items()
        if others:
            terms = (Dim(size.scope, {part: n}) if part else n for part, n in size.terms.items())
            return functools.reduce(operator.add, (ints([term]) for term in terms))
        if factor != 1 or len(atoms) > 1:
            factors: list[Size] = [Dim(size.scope, {(atom,): 1}) for atom in atoms]
            return functools.reduce(operator.mul, (ints([n]) for n in factors + [factor] * (factor != 1)))
        if atoms[0].division:
            inner, divisor = atoms[0].division
            dividend = ints([Dim(size.scope, inner)])
            return emit("Div", _ONE, dividend, ints([divisor])) if atoms[0].natural else dividend // divisor
        if sizes.source(size) in size.scope.symbols:
            raise ValueError("the outputs depend on the size of an input that is not among those to be saved")
        return _evaluated(size)
