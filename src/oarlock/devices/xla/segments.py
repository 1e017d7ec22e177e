"""Runs a graph that communicates: each collective by itself, and the work between two as one executable.

Ranks may record different work and cut it at different points, so a collective cannot be part of that work.
Unlike the runtime's segments, these share one scope of sizes, so what crosses a collective keeps its padding.
"""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from oarlock.devices import observation
from oarlock.devices.protocol import Buffer, Compiled, Device, Executable, InputInfo, Numbers
from oarlock.graph import Dim, Graph, Node, SizeScope, Value
from oarlock.graph.evaluation import evaluate
from oarlock.ops.collectives import COLLECTIVES, Communication
from oarlock.ops.creation import number_array
from oarlock.ops.indexing import CheckFailedError
from oarlock.passes.resizing import Substitution


class _Segment(NamedTuple):
    graph: Graph
    compiled: Compiled
    buffers: int  # how many of its inputs are no numbers
    dropped: list[Value]  # which nothing needs after it


class _Call(Compiled):
    """One node that communicates."""

    def __init__(self, device: Device, graph: Graph, scope: SizeScope) -> None:
        self._device, self._inputs, (self._node,), self._scope = device, graph.inputs, graph.nodes, scope

    def bind(self, symbols: Sequence[int]) -> Executable:
        device, node, values = self._device, self._node, dict(zip(self._scope.symbols, symbols))
        sized = Substitution(lambda size: evaluate(size, values))
        attrs = {name: sized(attr) for name, attr in node.attrs.items()}
        op = node.op
        assert isinstance(op, Communication)

        def run(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
            started, given = time.perf_counter(), dict(zip(self._inputs, [*buffers, *numbers]))
            operands: list[Any] = [given[x] for x in node.operands]
            for n, (x, value) in enumerate(zip(operands, node.operands)):
                if n == 0 and op.name not in COLLECTIVES:  # a ticket
                    operands[n] = device.read(x) if isinstance(x, Buffer) else x
                elif not isinstance(x, Buffer):
                    operands[n] = device.write(number_array(x, value.dtype))
            try:
                results = op.on_card(device, *operands, **attrs)
            except CheckFailedError as failure:
                failure.origin = node.origin
                raise
            observation.note_kernel(f"{device}: {op.name}", time.perf_counter() - started)
            return results

        return run


def _runs(graph: Graph) -> list[list[Node]]:
    runs: list[list[Node]] = []
    for node in graph.nodes:
        if not runs or node.op.communicates or runs[-1][0].op.communicates:
            runs.append([])
        runs[-1].append(node)
    return runs


def _is_symbolic(graph: Graph) -> bool:
    shapes = (x.shape for node in graph.nodes for x in (*node.operands, *node.outputs))
    in_attrs = (size for node in graph.nodes for size in node.symbolic_sizes())
    return any(isinstance(size, Dim) for size in itertools.chain(in_attrs, *shapes))


class Segmented(Compiled):
    def __init__(self, device: Device, graph: Graph, sources: Sequence[InputInfo], scope: SizeScope) -> None:
        self._device, self._graph = device, graph
        self._segments: list[_Segment] = []
        known, needed = dict(zip(graph.inputs, sources)), set(graph.outputs)
        for nodes in reversed(_runs(graph)):
            made = dict.fromkeys(y for node in nodes for y in node.outputs)
            taken = {x: known.get(x, InputInfo()) for node in nodes for x in node.operands if x not in made}
            inputs = sorted(taken, key=lambda x: taken[x].scalar)
            compiled: Compiled
            if nodes[0].op.communicates:
                compiled = _Call(device, part := Graph(inputs, nodes, [*made]), scope)
            else:
                part = Graph(inputs, nodes, [y for y in made if y in needed])
                # Only the last may write over its inputs: after any other, something could still fail.
                spent = set() if self._segments else taken.keys() - needed
                given = [taken[x]._replace(donated=taken[x].donated and x in spent) for x in inputs]
                compiled = device.compile(part, given, scope if _is_symbolic(part) else SizeScope())
            dropped = [x for x in (*inputs, *part.outputs) if x not in needed]
            self._segments.insert(
                0, _Segment(part, compiled, sum(not x.scalar for x in taken.values()), dropped)
            )
            needed.update(inputs)
        self._shared = {y for y, count in Counter(graph.outputs).items() if count > 1 or y in known}
        self._guards = scope.evaluator([])

    def bind(self, symbols: Sequence[int]) -> Executable | None:
        if self._guards(*symbols) is None:
            return None
        bound: list[Any] = [segment.compiled.bind(symbols) for segment in self._segments]
        if None in bound:
            return None

        def run(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
            values: dict[Value, Any] = dict(zip(self._graph.inputs, [*buffers, *numbers]))
            for (part, _, count, dropped), executable in zip(self._segments, bound):
                operands = [values[x] for x in part.inputs]
                values.update(zip(part.outputs, executable(operands[:count], operands[count:])))
                for x in dropped:
                    del values[x]
            for y in self._shared:
                if not isinstance(values[y], Buffer):
                    values[y] = self._device.write(number_array(values[y], y.dtype))
                values[y].shared = True
            return [values[y] for y in self._graph.outputs]

        return run
