"""Which calls run, on which values, and when each value is freed. It holds for any sizes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from operator import itemgetter
from typing import Any

from oarlock.devices.cpu.direct.numbers import to_scalar
from oarlock.devices.cpu.direct.routines import Run
from oarlock.graph import DType, Graph, Value
from oarlock.ops.indexing import CheckFailedError

# What takes a call's operands from the values, where its results go, and the values that it uses last.
Step = tuple[Callable[[Sequence[Any]], Sequence[Any]], slice, tuple[int, ...]]


class Listing:
    """Values are numbered: the buffers, then the numbers, and then the results of each call.

    It is written from the last call to the first. `donated` are the inputs that may be overwritten.
    """

    def __init__(self, values: int, outputs: Sequence[int], donated: Collection[int]) -> None:
        self.values, self.outputs, self.donated = values, outputs, donated
        self.needed = set(outputs)  # by the calls so far
        self.steps: list[Step] = []
        self.origins: list[int] = []

    def prepend(self, origin: int, operands: list[int], results: range) -> None:
        needed = self.needed
        ended = (*{*operands, *results} - needed,)
        needed.update(operands)
        take: Callable[[Sequence[Any]], Any]
        if len(operands) > 1:
            take = itemgetter(*operands)
        else:
            take = itemgetter(slice(operands[0], operands[0] + 1) if operands else slice(0))
        self.steps.append((take, slice(results.start, results.stop), ended))
        self.origins.append(origin)

    def finish(self, buffers: int, numbers: Sequence[DType]) -> Listing:
        self.inputs = buffers + len(numbers)
        self.to_scalars = [to_scalar[dtype] for dtype in numbers]
        self.blank = (None,) * (self.values - self.inputs)
        self.steps.reverse()
        self.origins.reverse()
        self.needed.clear()
        return self

    @staticmethod
    def of(graph: Graph, buffers: int, donated: Collection[int]) -> Listing:
        values = [*graph.inputs, *(y for node in graph.nodes for y in node.outputs)]
        numbers: dict[Value, int] = {value: n for n, value in enumerate(values)}
        listing, end = Listing(len(values), [numbers[y] for y in graph.outputs], donated), len(values)
        for node in reversed(graph.nodes):
            listing.prepend(
                node.origin, [numbers[x] for x in node.operands], range(end - len(node.outputs), end)
            )
            end -= len(node.outputs)
        return listing.finish(buffers, [value.dtype for value in graph.inputs[buffers:]])

    def calls(self) -> list[tuple[list[int], range]]:
        """Each step's operands and results."""
        numbers = range(self.values)
        return [([*take(numbers)], numbers[results]) for take, results, _ in self.steps]

    def rewired(
        self, operands: Mapping[int, Sequence[int]], optional: Collection[int]
    ) -> tuple[Listing, list[int]]:
        """With other operands for some steps, less the `optional` ones that are then idle; and the rest."""
        other, kept = copy.copy(self), []
        other.needed, other.steps, other.origins = set(self.outputs), [], []
        for step, (own, results) in reversed([*enumerate(self.calls())]):
            if step not in optional or not other.needed.isdisjoint(results):
                other.prepend(self.origins[step], [*operands.get(step, own)], results)
                kept.append(step)
        other.steps.reverse()
        other.origins.reverse()
        return other, kept[::-1]

    def run(self, runs: Sequence[Run], values: list[Any]) -> None:
        try:
            for run, (take, results, ended) in zip(runs, self.steps):
                values[results] = run(*take(values))
                for n in ended:
                    values[n] = None
        except CheckFailedError as failure:
            failure.origin = next(n for n, step in zip(self.origins, self.steps) if step[1] is results)
            raise
