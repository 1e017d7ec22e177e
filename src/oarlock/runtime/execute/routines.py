"""The direct tier's routines for the nodes of a graph whose sizes may be symbolic."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence

from oarlock.devices.cpu.direct.routines import Routine, SizeBoundError, routine_maker
from oarlock.graph import Graph, SizeScope, TensorType, types_of
from oarlock.passes.resizing import retype


class GraphRoutines:
    def __init__(self, graph: Graph, scope: SizeScope | None) -> None:
        self._graph, self._symbols = graph, tuple(scope.symbols) if scope else ()
        self._makers: list[Callable[..., Routine]] | None = None
        with contextlib.suppress(SizeBoundError):
            self._makers = [
                routine_maker(node.op, types_of(node.inputs), (*node.attrs.items(),), self._symbols)
                for node in graph.nodes
            ]
        self._sizes = scope and scope.evaluator(size for y in graph.outputs for size in y.shape)

    def __call__(self, values: Sequence[int]) -> tuple[list[Routine], list[TensorType]]:
        """The routines for these values of the symbols, and the outputs' types."""
        types = [y.type for y in self._graph.outputs]
        sizes = self._sizes(*values) if self._sizes else []
        if self._makers is None or sizes is None:
            return GraphRoutines(retype(self._graph, dict(zip(self._symbols, values))), None)(())
        if self._sizes:
            supply = iter(sizes)
            types = [TensorType(y.dtype, (*itertools.islice(supply, y.ndim),)) for y in types]
        made = {make: make(*values) for make in set(self._makers)}
        return [made[make] for make in self._makers], types
