"""Passes values from one piece of a graph to the next, and lets go of each after its last use."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock.devices import Buffer
from oarlock.graph import Graph, Node, Value

Flags = tuple[bool, ...]
Take = Callable[[Sequence[Any]], Sequence[Any]]


def _taking(places: Sequence[int]) -> Take:
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


class Wire(NamedTuple):
    """How one piece finds its operands in a run's list of values, and what it leaves there."""

    take: Take
    spent: Flags  # for each operand: whether nobody needs it afterwards, and it is given only once
    dropped: list[int]  # the values to let go of before the piece runs
    results: slice
    unused: list[int]  # among those


class Wiring:
    """For one choice of the inputs that are `spent`. The caller holds the others.

    A run's values are the inputs and then `blank`.
    """

    def __init__(
        self, inputs: Sequence[Value], pieces: Sequence[Graph | Node], outputs: Sequence[Value], spent: Flags
    ) -> None:
        values = [*inputs, *(y for piece in pieces for y in piece.outputs), None]
        places = {value: n for n, value in enumerate(values)}
        held = {x for x, is_spent in zip(inputs, spent) if not is_spent}
        self.blank = (None,) * (len(values) - len(inputs))
        self.wires: list[Wire] = []
        needed, end = {None, *held, *outputs}, len(values) - 1
        for piece in reversed(pieces):
            uses, start = Counter(piece.inputs), end - len(piece.outputs)
            wire = Wire(
                _taking([places[x] for x in piece.inputs]),
                tuple([x not in needed and uses[x] == 1 for x in piece.inputs]),
                [places[x] for x in uses if x not in needed],
                slice(start, end),
                [places[y] for y in piece.outputs if y not in needed],
            )
            self.wires.insert(0, wire)
            needed.update(uses)
            end = start
        self._take = _taking([places[y] for y in outputs])
        counts = Counter(outputs)
        self._shared = [places[y] for y in counts if y in held or counts[y] > 1]

    def outputs(self, values: Sequence[Any]) -> list[Any]:
        """A graph may give back an input that others hold, or one value twice. That is never donated."""
        for place in self._shared:
            if isinstance(value := values[place], Buffer):
                value.shared = True
        return [*self._take(values)]
