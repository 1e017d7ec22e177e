"""The ordinary nodes of one stage, bound to their sizes once those are known."""

from __future__ import annotations

import itertools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from oarlock.devices import Buffer, Device, Executable, InputInfo
from oarlock.graph import Dim, Graph, Node, SizeScope, TensorType, Value, evaluation, sizes
from oarlock.ops.control import assumed
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import detach
from oarlock.passes.resizing import Substitution, retype
from oarlock.runtime.execute import calls, histories
from oarlock.runtime.execute.bounded import BoundedCache
from oarlock.runtime.execute.compilation import Sources
from oarlock.runtime.execute.patterns import Sizes

Symbols = Mapping[str, int]

_BOUND_CALLS = 1 << 16  # of one stage. A decoder goes through the same lengths for every request.
_PLANS = 64

_traits = operator.attrgetter("type", "layout")


class Setting(NamedTuple):
    """What all the stages of a graph and of its nested graphs share."""

    device: Device
    scope: SizeScope | None  # of the symbols that have examples
    plan_for: Callable[..., Any]  # a `Plan`, from a graph and its sources


class Work(ABC):
    """Its graph takes buffers, and then the `numbers` among its inputs. A node's `origin` is its place."""

    def __init__(self, graph: Graph, numbers: int, parameters: Collection[Value], setting: Setting) -> None:
        self._graph, self._setting = graph, setting
        self._tensors = graph.inputs[: len(graph.inputs) - numbers]
        self._parameters = [x in parameters for x in self._tensors]
        # Each choice of inputs to overwrite is a plan of its own, so only those that could serve are offered.
        written = {y.type for y in graph.outputs}
        self._reusable = [n for n, x in enumerate(self._tensors) if x.type in written and x not in parameters]
        self._bound: BoundedCache[Executable] = BoundedCache(_BOUND_CALLS)
        self._plans: BoundedCache[Any] = BoundedCache(_PLANS)

    def run(self, operands: list[Any], spent: Sequence[bool], symbols: Symbols) -> list[Buffer]:
        """Nobody needs the operands that are `spent` afterwards."""
        buffers, count = operands[: len(self._tensors)], len(self._tensors)
        overwritten: tuple[int, ...] = ()
        for n in self._reusable:
            if spent[n] and not buffers[n].shared:
                overwritten += (n,)
        values, numbers = self._sizes(symbols), [*operands[count:], *self._numbers(symbols)]
        if (run := self._bound.get(key := (values, overwritten, *map(_traits, buffers)))) is None:
            types, layouts = [x.type for x in buffers], [x.layout for x in buffers]
            donated = [n in overwritten for n in range(count)]
            sources = [*map(InputInfo, layouts, [False] * count, self._parameters, donated)]
            sources += [InputInfo(scalar=True)] * len(numbers)
            weight = len(self._graph.nodes) + histories.OVERHEAD // 4
            run = self._bound.put(key, self._bind(values, types, tuple(sources)), weight)
        return run(buffers, numbers)

    def _plan(self, key: Hashable, make: Callable[[], Any]) -> Any:
        return self._plans.get(key) or self._plans.put(key, make())

    def _numbers(self, symbols: Symbols) -> Sequence[Any]:
        """The operands that it adds itself."""
        return ()

    @abstractmethod
    def _sizes(self, symbols: Symbols) -> Sizes:
        """Those that a binding depends on, beside its operands' own."""

    @abstractmethod
    def _bind(self, values: Sizes, types: Sequence[TensorType], sources: Sources) -> Executable: ...


class _SettledWork(Work):
    """No size in it depends on the data, so it is one plan over the scope's symbols."""

    def _sizes(self, symbols: Symbols) -> Sizes:
        scope = self._setting.scope
        return (*map(symbols.__getitem__, scope.symbols),) if scope else ()

    def _bind(self, values: Sizes, types: Sequence[TensorType], sources: Sources) -> Executable:
        _, scope, plan_for = self._setting
        symbols = dict(zip(scope.symbols, values)) if scope else {}
        for value, type in zip(self._tensors, types):
            # An earlier stage may have had unknown sizes, and machine code trusts those that it is given.
            if tuple(evaluation.evaluate(size, symbols) for size in value.shape) != type.shape:
                raise ValueError(f"a value that was recorded as {value.type} has turned out to be {type}")

        def make() -> Any:
            # A branch may have been recorded for unknown sizes, and only one that runs has to fit these.
            return plan_for(self._graph if scope else retype(self._graph, {}), sources, scope=scope)

        return self._plan(sources, make).bind(values)  # type: ignore[no-any-return]


class _OpenWork(Work):
    """Its calls are looked up for each set of sizes, as eager calls are, and share code in the same way."""

    def __init__(self, graph: Graph, numbers: int, parameters: Collection[Value], setting: Setting) -> None:
        super().__init__(graph, numbers, parameters, setting)
        self._graph, self._constants, self._assumptions = _bare(graph)
        self._symbolic = [n for n, x in enumerate(self._constants) if isinstance(x, Dim)]
        self._evaluate_constants = evaluation.evaluating([self._constants[n] for n in self._symbolic])
        self._sized = {node: found for node in self._graph.nodes if (found := [*node.symbolic_sizes()])}
        excesses = [x.excess for x in self._assumptions if isinstance(x.excess, Dim)]
        self._dims = [*dict.fromkeys(itertools.chain(*self._sized.values(), excesses))]
        self._evaluate = evaluation.evaluating(self._dims)

    def _sizes(self, symbols: Symbols) -> Sizes:
        return self._evaluate(symbols)

    def _numbers(self, symbols: Symbols) -> Sequence[Any]:
        numbers = [*self._constants]
        for n, number in zip(self._symbolic, self._evaluate_constants(symbols)):
            numbers[n] = number
        return numbers

    def _bind(self, values: Sizes, types: Sequence[TensorType], sources: Sources) -> Executable:
        graph, (device, _, plan_for) = self._graph, self._setting
        sized = Substitution(dict(zip(self._dims, values)).__getitem__)
        for assumption in self._assumptions:
            sized(assumption).judge()
        known: dict[Value | None, Any] = {None: None} | {x: x.type for x in graph.inputs}
        known.update(zip(graph.inputs, types))
        found: dict[int, calls.CallInfo] = {}
        for node in graph.nodes:
            inputs, attrs = tuple([known[x] for x in node.inputs]), node.attrs
            if node in self._sized:
                attrs = {name: sized(attr) for name, attr in attrs.items()}
            signature = (node.op, *inputs, *attrs.items())
            call = calls.known.get(signature) or calls.learn(signature, node.op, inputs, attrs)
            found[node.origin] = call
            known.update(zip(node.outputs, call.outputs))

        def make() -> Any:
            return plan_for(_typed(graph, known, found), sources)

        if not device.symbolic:
            return make().run  # type: ignore[no-any-return]
        held = [type for type, parameter in zip(types, self._parameters) if parameter]
        plan = self._plan((sources, *held, *[call.form for call in found.values()]), make)
        return plan.bind_calls(found, types)  # type: ignore[no-any-return]


def work_for(graph: Graph, numbers: int, parameters: Collection[Value], setting: Setting) -> Work:
    mentioned = itertools.chain(*(x.shape for x in graph.inputs), *(x.symbolic_sizes() for x in graph.nodes))
    return (_OpenWork if sizes.data_symbols(mentioned) else _SettledWork)(graph, numbers, parameters, setting)


def _typed(graph: Graph, types: Mapping[Value | None, Any], found: Mapping[int, calls.CallInfo]) -> Graph:
    copies = {x: x and Value(type) for x, type in types.items()}

    def copied(values: Sequence[Value | None]) -> Any:
        return tuple([copies[x] for x in values])

    nodes = [
        Node(x.op, copied(x.inputs), found[x.origin].attrs, copied(x.outputs), x.origin) for x in graph.nodes
    ]
    return Graph([*copied(graph.inputs)], nodes, [*copied(graph.outputs)])


def _bare(graph: Graph) -> tuple[Graph, list[Any], list[sizes.Assumption]]:
    """The graph with its constants as further inputs, and with no assumptions; and both of those."""
    constants, assumptions, nodes = {}, [], []
    for node in graph.nodes:
        if node.op is constant:
            constants[node.outputs[0]] = node.attrs["value"]
        elif node.op is assumed:
            assumptions.append(node.attrs["assumption"])
            nodes.append(replace(node, op=detach, attrs={}))
        else:
            nodes.append(node)
    return Graph([*graph.inputs, *constants], nodes, graph.outputs), [*constants.values()], assumptions
