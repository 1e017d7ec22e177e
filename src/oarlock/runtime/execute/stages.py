"""Runs a graph in stages, where the data decides its sizes, its branches or how often its loops turn.

The nodes that decide are *driven* from here. The work between them is compiled like any other graph.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from oarlock.devices import Buffer, Device, Executable, InputInfo
from oarlock.devices.protocol import Numbers
from oarlock.graph import Graph, ListType, Node, Sizing, Value, sizes
from oarlock.ops.control import hides_control, if_, moving_state, read_sizes, while_
from oarlock.ops.indexing import CheckFailedError
from oarlock.passes import regions
from oarlock.passes.decomposition import decompose
from oarlock.passes.simplify import simplify
from oarlock.passes.speculation import speculate
from oarlock.passes.staging import staged
from oarlock.process import interrupts
from oarlock.runtime.execute import sizing
from oarlock.runtime.execute.stage_work import Setting, work_for
from oarlock.runtime.execute.wiring import Flags, Wiring

# From its operands, which of those are needed no more, and the symbols' values, to its results.
# It may change the list of operands, and adds the symbols that it defines.
_Run = Callable[[list[Any], Flags, dict[str, int]], Sequence[Any]]


def is_driven(node: Node, device: Device) -> bool:
    """A device is offered a branch or a loop only if all the sizes in it are known beforehand."""
    if isinstance(node.op, Sizing):
        return True
    if not (regions := node.regions):
        return False
    inner = [part for graph in regions for part in graph.nodes]
    values = [*node.operands, *node.outputs]
    return (
        not device.can_run(node)
        or any(isinstance(x.type, ListType) for x in values)
        or bool(sizes.data_symbols([*node.symbolic_sizes(), *(n for x in values for n in x.shape)]))
        or any(hides_control(part) or is_driven(part, device) for part in inner)
    )


class Stages:
    def __init__(self, graph: Graph, sources: Sequence[InputInfo], setting: Setting) -> None:
        graph = _opened(graph)
        self._inputs, self._setting, self._donated = graph.inputs, setting, [x.donated for x in sources]
        numbers = {x for x, source in zip(graph.inputs, sources) if source.scalar}
        self._parameters = {x for x, source in zip(graph.inputs, sources) if source.parameter}
        self._parts, self._outputs = staged(
            graph, numbers, functools.partial(is_driven, device=setting.device)
        )
        # What runs each stage, and what a failure in it is put down to.
        self._stages: list[tuple[_Run, Callable[[int], int]]] = [
            (self._driver(part), functools.partial(_origin_of, part))
            if isinstance(part, Node)
            else self._worker(part, len(numbers.intersection(part.inputs)))
            for part in self._parts
        ]
        self._wirings: dict[Flags, Wiring] = {}

    def bind(self, values: Sequence[int]) -> Executable:
        scope = self._setting.scope
        symbols = dict(zip(scope.symbols, values)) if scope else {}
        # Only the last stage may write over the caller's inputs: after any other, a check could still fail.
        ends_in_work = bool(self._parts) and isinstance(self._parts[-1], Graph)
        earlier = {x for part in self._parts[:-1] for x in part.inputs}
        spent = tuple(
            [flag and ends_in_work and x not in earlier for x, flag in zip(self._inputs, self._donated)]
        )

        def run(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
            return self.run([*buffers, *numbers], spent, symbols)

        return run

    def run(self, operands: list[Any], spent: Flags, outer: Mapping[str, int]) -> list[Any]:
        """It empties the list of operands, so that each can be freed after its last use."""
        if (wiring := self._wirings.get(spent)) is None:
            wiring = self._wirings[spent] = Wiring(self._inputs, self._parts, self._outputs, spent)
        values, symbols = [*operands, *wiring.blank], {**outer}
        operands.clear()
        for (run, origin_of), (take, free, dropped, results, unused) in zip(self._stages, wiring.wires):
            interrupts.release()  # the stage before overwrote only what this run had made
            given = [*take(values)]
            for place in dropped:
                values[place] = None
            try:
                values[results] = run(given, free, symbols)
            except CheckFailedError as failure:
                failure.origin = origin_of(failure.origin)
                raise
            for place in unused:
                values[place] = None
        return wiring.outputs(values)

    def _worker(self, part: Graph, numbers: int) -> tuple[_Run, Callable[[int], int]]:
        """Its nodes are numbered afresh, since one call may have become several."""
        nodes = [replace(node, origin=n) for n, node in enumerate(part.nodes)]
        work = work_for(replace(part, nodes=nodes), numbers, self._parameters, self._setting)
        return work.run, [node.origin for node in part.nodes].__getitem__

    def _driver(self, node: Node) -> _Run:
        if node.op is read_sizes:
            return _reading(node, self._setting.device)
        if node.op is while_:
            return self._looping(node)
        run = self._branching(node) if node.op is if_ else _on_host(node, self._setting.device)
        define = _defining(node, node.outputs)

        def defining(operands: list[Any], spent: Flags, symbols: dict[str, int]) -> Sequence[Any]:
            define(results := run(operands, spent, symbols), symbols)
            return results

        return defining if node.defines else run

    def _nested(self, graph: Graph, parameters: Sequence[bool]) -> Callable[[], Stages]:
        """It is prepared when it first runs, which a branch may never do."""
        sources, setting = [InputInfo(parameter=flag) for flag in parameters], self._setting
        return functools.cache(lambda: Stages(graph, sources, setting))

    def _branching(self, node: Node) -> _Run:
        parameters, device = [x in self._parameters for x in node.operands[1:]], self._setting.device
        then, otherwise = (self._nested(node.attrs[name], parameters) for name in ("then", "otherwise"))

        def branch(operands: list[Any], spent: Flags, symbols: dict[str, int]) -> list[Any]:
            chosen = then if device.read(operands.pop(0)).item() else otherwise
            return chosen().run(operands, spent[1:], symbols)

        return branch

    def _looping(self, node: Node) -> _Run:
        whole, device = _opened(node.attrs["body"]), self._setting.device
        moving, define = moving_state(whole), _defining(node, whole.inputs)
        once, step = regions.hoisted(whole, sizes.data_symbols(node.defines))
        changes = tuple([n in moving for n in range(len(step.inputs))])
        # What stays the same is worth packing once, if it always has one shape.
        parameters = [
            not flag and (x in self._parameters or all(isinstance(size, int) for size in x.shape))
            for x, flag in zip([*node.operands, *once.outputs], changes)
        ]
        body = self._nested(replace(step, outputs=[step.outputs[n] for n in moving]), parameters)
        condition, prelude = (self._nested(x, parameters) for x in (node.attrs["condition"], once))
        kept = (False,) * len(changes)

        def loop(state: list[Any], spent: Flags, symbols: dict[str, int]) -> list[Any]:
            free, shared = (*map(operator.and_, spent + kept, changes),), None
            define(state, symbols)
            while device.read(condition().run([*state], kept, symbols)[0]).item():
                shared = prelude().run([*state], kept, symbols) if shared is None else shared
                given = state + shared
                for n in moving:
                    state[n] = None
                for n, result in zip(moving, body().run(given, free, symbols)):
                    state[n] = result
                free = changes
                define(state, symbols)
            for value, was_spent, changed in zip(state, spent, changes):
                if not (was_spent or (changed and free is changes)) and isinstance(value, Buffer):
                    value.shared = True
            return state

        return loop


def _origin_of(node: Node, inner: int) -> int:
    return node.origin


def _opened(graph: Graph) -> Graph:
    plain = simplify(decompose(graph, lambda node: not hides_control(node)))
    return speculate(regions.without_unused_results(plain))


def _defining(node: Node, values: Sequence[Value]) -> Callable[[Sequence[Any], dict[str, int]], None]:
    """What takes the node's symbols from the sizes of the buffers for those values."""
    defined = set(node.defines)
    places = [
        (sizes.source(size), n, axis)
        for n, value in enumerate(values)
        if not isinstance(value.type, ListType)
        for axis, size in enumerate(value.shape)
        if size in defined
    ]

    def define(buffers: Sequence[Any], symbols: dict[str, int]) -> None:
        for name, n, axis in places:
            symbols[name] = buffers[n].type.shape[axis]

    return define


def _reading(node: Node, device: Device) -> _Run:
    names = [*map(sizes.source, node.defines)]

    def read(operands: list[Any], spent: Flags, symbols: dict[str, int]) -> Sequence[Any]:
        symbols.update(zip(names, device.read(operands[0]).ravel().tolist()))
        return ()

    return read


def _on_host(node: Node, device: Device) -> _Run:
    op, dtypes = node.op, [y.dtype for y in node.outputs]
    assert isinstance(op, Sizing)
    attrs = {name: attr for name, attr in node.attrs.items() if name != "defines"}
    return lambda operands, spent, symbols: sizing.run(op, operands, attrs, dtypes, device)
