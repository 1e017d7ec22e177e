"""Finds unknown sizes while a model runs: in the shape of a tensor if one has it, and else by arithmetic."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from oarlock.export.onnx.nodes import ONE_INT, emit, has, ints, known
from oarlock.graph import Dim, ListType, Size, TensorType, Value, evaluation, sizes
from oarlock.graph.dtypes import float64, int64
from oarlock.ops.elementwise import minimum, to


def _without_offset(size: Dim) -> Size:
    return size - size.terms.get((), 0)


def _length(x: Value, axis: int) -> Value:
    if has("Shape", "start"):
        return emit("Shape", ONE_INT, x, start=axis, end=axis + 1)
    return emit("Gather", ONE_INT, emit("Shape", TensorType(int64, (x.ndim,)), x), known([axis], int64))


def _total(size: Dim) -> Value:
    (atoms, factor), *others = sorted(size.terms.items(), key=lambda term: (term[1] < 0, not term[0]))
    total = ints([Dim(size.scope, {atoms: factor}) if atoms else factor])
    for atoms, factor in others:
        term = ints([Dim(size.scope, {atoms: abs(factor)}) if atoms else abs(factor)])
        total = total + term if factor > 0 else total - term
    return total


@dataclass
class Extents:
    """What one graph knows of sizes so far. A nested graph starts with a `copy`."""

    found: dict[Size, Value] = field(default_factory=dict)  # vectors of one element
    checked: dict[Size, None] = field(default_factory=dict)  # those that the model has seen to be 0
    _holders: dict[Size, tuple[Value, int]] = field(default_factory=dict)  # by `_without_offset`
    _read: dict[Size, Value] = field(default_factory=dict)  # the elements that data symbols stand for
    _symbols: dict[Size, None] = field(default_factory=dict)

    def copy(self) -> Extents:
        return Extents(*map(dict, vars(self).values()))

    def notice(self, values: Iterable[Value]) -> None:
        """The latest holder of a size is taken, so that no tensor is kept for the sake of its shape."""
        for value in values:
            for axis, size in enumerate(() if isinstance(value.type, ListType) else value.shape):
                if isinstance(size, Dim):
                    self._holders[_without_offset(size)] = value, axis

    def define(
        self, symbols: Sequence[Dim], holders: Sequence[Value], elements: Sequence[Value] = ()
    ) -> None:
        """Each symbol is a size of one of the `holders`, or is its vector among the `elements`."""
        if not self._symbols.keys().isdisjoint(symbols):  # as in each iteration of a loop, and after it
            names = sizes.data_symbols(symbols)
            for table in vars(self).values():
                for size in [size for size in table if names & sizes.data_symbols([size])]:
                    del table[size]
        self._symbols |= dict.fromkeys(symbols)
        self._read.update(zip(symbols, elements))
        self.notice(holders)

    def vector(self, size: Dim) -> Value:
        """Nodes for an int64 vector that holds the size."""
        if size in self.found:
            return self.found[size]
        if (holder := self._holders.get(_without_offset(size))) is not None:
            held = holder[0].shape[holder[1]]
            return _length(*holder) if sizes.surely_equal(held, size) else ints([held]) + (size - held)
        if size in self._read:
            return self._read[size]
        (atoms, factor), *others = size.terms.items()
        if others:
            return _total(size)
        if factor != 1 or len(atoms) > 1:
            factors: list[Size] = [Dim(size.scope, {(atom,): 1}) for atom in atoms]
            return functools.reduce(operator.mul, (ints([n]) for n in factors + [factor] * (factor != 1)))
        if atoms[0].division:
            inner, divisor = atoms[0].division
            dividend = ints([Dim(size.scope, inner)])
            return (
                emit("Div", ONE_INT, dividend, ints([divisor])) if atoms[0].natural else dividend // divisor
            )
        return self._evaluated(size)

    def _evaluated(self, size: Dim) -> Value:
        symbols: dict[str, Any] = {sizes.source(symbol): ints([symbol]) for symbol in self._symbols}
        symbols["scaled"] = lambda vector, factor: to(to(vector, float64) * factor, int64)
        try:
            vector: Value = evaluation.evaluate(size, symbols, minimum)
        except NameError:
            raise ValueError(
                "the outputs depend on the size of an input that is not among those to be saved"
            ) from None
        assert isinstance(vector, Value), f"nothing defines {sizes.source(size)}"
        return vector
