"""Runs a graph on a `KernelDevice`, kernel by kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oarlock.devices import observation
from oarlock.devices.built import OverwrittenError
from oarlock.devices.graph_device import GraphDevice
from oarlock.devices.protocol import dtypes_of
from oarlock.devices.reference import run_primitive
from oarlock.graph import Graph, Node, Value
from oarlock.ops.creation import constant, number_array
from oarlock.ops.elementwise import ELEMENTWISE, detach
from oarlock.ops.indexing import CheckFailedError, check
from oarlock.ops.movement import expand
from oarlock.passes.checks import can_fail

if TYPE_CHECKING:
    from oarlock.devices.kernel_device import KernelDevice

Kernel = Callable[..., Any]


class _Step(NamedTuple):
    kernel: str  # empty for the host's own work
    call: Kernel
    operands: Sequence[Value | None]
    results: Sequence[Value]
    spent: Sequence[Value] = ()


def _cell(node: Node) -> tuple[str, str]:
    return node.op.name, dtypes_of(node)[0].name


def _folded(node: Node, *numbers: Any) -> Any:
    return run_primitive(node, [*map(np.asarray, numbers)], node.attrs)[0][()]


class Launches:
    """Numbers stay on the host, with the arithmetic among them, until a kernel needs one as memory."""

    def __init__(self, card: KernelDevice, graph: Graph, scalars: int, reused: Sequence[int]) -> None:
        self._card, self._kernels, self._inputs = card, card.kernels, graph.inputs
        self._scalars = graph.inputs[len(graph.inputs) - scalars :]
        self._fixed: dict[Value | None, Any] = {None: None}  # what is the same in every run
        self._numbers: dict[Value, Value | None] = dict.fromkeys(
            self._scalars
        )  # each with its copy on the card
        self._steps: list[_Step] = []
        nodes, outputs = _without_aliases(graph)
        given = set(outputs)
        self._last_use: dict[Value, Node | None] = {x: node for node in nodes for x in node.operands}
        self._last_use.update(dict.fromkeys(outputs))
        # An input must outlast whatever can still refuse the run.
        refusing = [n for n, node in enumerate(nodes) if reused and not card.defers_checks and can_fail(node)]
        self._kept, free_from = set(graph.inputs), max(refusing, default=-1) + 1
        for number, node in enumerate(nodes):
            if number == free_from:
                self._kept -= {graph.inputs[n] for n in reused}
            if node.op is constant:
                self._fixed[node.outputs[0]] = constant.reference(**node.attrs)[()]
                self._numbers[node.outputs[0]] = None
            elif node.op is check:
                self._steps.append(_Step("", functools.partial(self._check, node), node.inputs, ()))
            elif self._folds(node) and given.isdisjoint(node.outputs):
                self._fold(node)
            else:
                self._add_launch(node)
        self._outputs = [self._on_card(y, fresh=bool(self._kernels.in_place)) for y in outputs]
        last = {x: n for n, step in enumerate(self._steps) for x in (*step.results, *step.operands) if x}
        self._finished: list[list[Value]] = [[] for _ in self._steps]
        for value in last.keys() - set(self._outputs):
            self._finished[last[value]].append(value)

    def _folds(self, node: Node) -> bool:
        among_numbers = node.op in ELEMENTWISE and all(x in self._numbers for x in node.operands)
        return among_numbers and _cell(node) in self._kernels.by_value

    def _fold(self, node: Node) -> None:
        self._numbers[node.outputs[0]] = None
        if all(x in self._fixed for x in node.operands):
            self._fixed[node.outputs[0]] = _folded(node, *[self._fixed[x] for x in node.operands])
        else:
            self._steps.append(_Step("", functools.partial(_folded, node), node.inputs, node.outputs))

    def _on_card(self, value: Value, fresh: bool = False) -> Value:
        """A number is filled in by `expand`, if that takes it by value, and else uploaded."""
        if value not in self._numbers:
            return value
        if not fresh and (copy := self._numbers[value]) is not None:
            return copy
        copy = Value(value.type)
        node, name = Node(expand, (value,), {"shape": ()}, (copy,)), ""
        place: Kernel = lambda number: self._card.upload(np.asarray(number))  # noqa: E731
        if (cell := _cell(node)) in self._kernels.by_value:
            place, name = self._bound(node, cell, ()), expand.name
        if value in self._fixed and not fresh:
            self._fixed[copy] = place(self._fixed[value])
        else:
            self._steps.append(_Step(name, place, [value], [copy]))
        self._numbers[value] = copy
        return copy

    def _bound(self, node: Node, cell: tuple[str, str], spent: tuple[int, ...]) -> Kernel:
        name, dtype = cell
        types = [value.type for value in node.outputs]
        attrs = node.attrs | ({"spent": spent} if cell in self._kernels.in_place else {})
        return functools.partial(
            self._kernels.rows[name][dtype], self._card, types[0] if len(types) == 1 else types, **attrs
        )

    def _add_launch(self, node: Node) -> None:
        by_value, in_place = (cell := _cell(node)) in self._kernels.by_value, cell in self._kernels.in_place
        operands = [x if x is None or by_value else self._on_card(x) for x in node.inputs]
        spent = {
            n: x
            for n, x in enumerate(node.inputs if in_place else ())
            if x and self._last_use[x] is node and node.inputs.count(x) == 1
            if x not in self._kept and x not in self._numbers
        }
        self._steps.append(
            _Step(node.op.name, self._bound(node, cell, (*spent,)), operands, node.outputs, [*spent.values()])
        )

    def _check(self, node: Node, *operands: Any) -> tuple[()]:
        """Done on the host, so that no kernel ever meets a bad index."""
        arrays = [
            np.asarray(x) if value in self._numbers else self._card.download(x)
            for x, value in zip(operands, node.operands)
        ]
        if stream := GraphDevice.current_stream(self._card):
            stream.record().synchronize()
        try:
            check.reference(*arrays, **node.attrs)
        except CheckFailedError as failure:
            failure.origin = node.origin
            raise
        return ()

    def __call__(self, *inputs: Any) -> list[Any]:
        held = self._fixed | dict(zip(self._inputs, inputs))
        for value in self._scalars:
            held[value] = number_array(held[value], value.dtype)[()]
        done = 0
        try:
            for (kernel, call, operands, results, _), finished in zip(self._steps, self._finished):
                if observation.watching and kernel:
                    with GraphDevice.timed(self._card, kernel):
                        found = call(*[held[x] for x in operands])
                else:
                    found = call(*[held[x] for x in operands])
                done += 1
                if len(results) == 1:
                    held[results[0]] = found
                elif results:
                    held.update(zip(results, found, strict=True))
                for value in finished:
                    del held[value]
        except BaseException as error:
            spent = {x for step in self._steps[:done] for x in step.spent}
            if lost := [n for n, x in enumerate(self._inputs) if x in spent]:
                raise OverwrittenError(lost) from error
            raise
        return [held[value] for value in self._outputs]


def _without_aliases(graph: Graph) -> tuple[list[Node], list[Value]]:
    """The nodes and the outputs, with each operand in place of a result that is only that operand."""
    same: dict[Value, Value] = {}
    nodes = []
    for node in graph.nodes:
        inputs = tuple(x and same.get(x, x) for x in node.inputs)
        if node.op in (check, detach):
            same[node.outputs[0]] = same.get(node.operands[0], node.operands[0])
        if node.op is not detach:
            nodes.append(Node(node.op, inputs, node.attrs, node.outputs, node.origin))
    return nodes, [same.get(y, y) for y in graph.outputs]
