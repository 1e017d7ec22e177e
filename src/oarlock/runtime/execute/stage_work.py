"""The ordinary nodes of one stage, bound to their sizes once those are known."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from oarlock.devices import Buffer, Device, Executable, InputInfo
from oarlock.devices.cpu.device import Cpu
from oarlock.graph import Dim, Graph, Node, SizeScope, TensorType, Value, sizes
from oarlock.ops.control import assumed
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import detach
from oarlock.passes.resizing import Substitution
from oarlock.runtime.execute import calls, histories
from oarlock.runtime.execute.bounded import BoundedCache

Symbols = Mapping[str, int]

_BOUND_CALLS = 1 << 16  # of one stage. A decoder goes through the same lengths for every request.
_PLANS = 64


class Setting(NamedTuple):
    """What all the stages of a graph and of its nested graphs share."""

    device: Device
    scope: SizeScope | None  # of the symbols that have examples
    plan_for: Callable[..., Any]  # a `Plan`, from a graph and its sources


class Work:
    """Its graph takes buffers, and then the `numbers` among its inputs. A node's `origin` is its place.

    If no size in it depends on the data, it is one plan over the scope's symbols. Otherwise its calls are
    looked up for each set of sizes, as eager calls are, and so share their code in the same way.
    """

    def __init__(self, graph: Graph, numbers: int, parameters: Collection[Value], setting: Setting) -> None:
        self._setting, self._whole = setting, graph
        self._tensors = graph.inputs[: len(graph.inputs) - numbers]
        self._parameters = [x in parameters for x in self._tensors]
        # Each choice of inputs to overwrite is a plan of its own, so only those that could serve are offered.
        written = {y.type for y in graph.outputs}
        self._reusable = [x.type in written and x not in parameters for x in self._tensors]
        self._graph, constants, self._assumptions = _bare(graph)
        self._constants = [(n, x) for n, x in enumerate(constants) if isinstance(x, Dim)]
        self._numbers, self._constants_for = constants, sizes.evaluating([x for _, x in self._constants])
        self._sized = {node for node in self._graph.nodes if any(True for _ in node.symbolic_sizes())}
        found = [x for node in self._sized for x in node.symbolic_sizes()]
        self._sizes = [
            *dict.fromkeys([*found, *(x.excess for x in self._assumptions if isinstance(x.excess, Dim))])
        ]
        self._sizes_for = sizes.evaluating(self._sizes)
        mentioned = [*self._sizes, *constants, *(size for x in graph.inputs for size in x.shape)]
        self._is_settled = setting.scope is not None and not sizes.data_symbols(mentioned)
        self._bound: BoundedCache[Executable] = BoundedCache(_BOUND_CALLS)
        self._plans: BoundedCache[Any] = BoundedCache(_PLANS)

    def __call__(self, operands: Sequence[Any], spent: Sequence[bool], symbols: Symbols) -> list[Buffer]:
        """Nobody needs the operands that are `spent` afterwards."""
        buffers, numbers = operands[: len(self._tensors)], [*operands[len(self._tensors) :]]
        donated = tuple([a and b and not x.shared for a, b, x in zip(self._reusable, spent, buffers)])
        types, layouts = tuple([x.type for x in buffers]), tuple([x.layout for x in buffers])
        if self._is_settled:
            assert self._setting.scope is not None
            values = tuple([symbols[name] for name in self._setting.scope.symbols])
            bind = self._bind_whole
        else:
            values, bind = self._sizes_for(symbols), self._bind_calls
            start = len(numbers)
            numbers += self._numbers
            for (n, _), number in zip(self._constants, self._constants_for(symbols)):
                numbers[start + n] = number
        if (run := self._bound.get(key := (values, types, layouts, donated))) is None:
            sources = [*map(InputInfo, layouts, [False] * len(types), self._parameters, donated)]
            sources += [InputInfo(scalar=True)] * len(numbers)
            weight = len(self._graph.nodes) + histories.OVERHEAD // 4
            run = self._bound.put(key, bind(values, types, tuple(sources)), weight)
        return run(buffers, numbers)

    def _plan(self, key: Hashable, make: Callable[[], Any]) -> Any:
        return self._plans.get(key) or self._plans.put(key, make())

    def _bind_whole(
        self, values: Sequence[int], types: Sequence[TensorType], sources: Sequence[InputInfo]
    ) -> Executable:
        _, scope, plan_for = self._setting
        assert scope is not None
        symbols = dict(zip(scope.symbols, values))
        for value, type in zip(self._tensors, types):
            # An earlier stage had unknown sizes, and machine code trusts those that it is given.
            if tuple(sizes.evaluate(size, symbols) for size in value.shape) != type.shape:
                raise ValueError(f"a value that was recorded as {value.type} has turned out to be {type}")
        plan = self._plan(sources, functools.partial(plan_for, self._whole, sources, scope=scope))
        return plan.bind(values)  # type: ignore[no-any-return]

    def _bind_calls(
        self, values: Sequence[int], types: Sequence[TensorType], sources: Sequence[InputInfo]
    ) -> Executable:
        graph, (device, _, plan_for) = self._graph, self._setting
        sized = Substitution(dict(zip(self._sizes, values)).__getitem__)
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
            copies = {x: x and Value(type) for x, type in known.items()}

            def copied(values: Sequence[Value | None]) -> Any:
                return tuple([copies[x] for x in values])

            nodes = [
                Node(x.op, copied(x.inputs), found[x.origin].attrs, copied(x.outputs), x.origin)
                for x in graph.nodes
            ]
            return plan_for(Graph([*copied(graph.inputs)], nodes, [*copied(graph.outputs)]), sources)

        if not isinstance(device, Cpu):
            return make().run  # type: ignore[no-any-return]
        held = [type for type, parameter in zip(types, self._parameters) if parameter]
        plan = self._plan((sources, *held, *[call.form for call in found.values()]), make)
        return plan.bind_calls(found, types)  # type: ignore[no-any-return]


def _bare(graph: Graph) -> tuple[Graph, list[Any], list[sizes.Assumption]]:
    """The graph with its constants as further inputs, and without its assumptions; and both of those."""
    same: dict[Value | None, Any] = {}
    constants, assumptions, nodes = {}, [], []
    for node in graph.nodes:
        inputs = tuple([same.get(x, x) for x in node.inputs])
        if node.op is constant:
            constants[node.outputs[0]] = node.attrs["value"]
        elif node.op is assumed and node.outputs[0] not in graph.outputs:
            assumptions.append(node.attrs["assumption"])
            same[node.outputs[0]] = inputs[0]
        elif node.op is assumed:
            assumptions.append(node.attrs["assumption"])
            nodes.append(replace(node, op=detach, inputs=inputs, attrs={}))
        else:
            nodes.append(replace(node, inputs=inputs))
    return Graph([*graph.inputs, *constants], nodes, graph.outputs), [*constants.values()], assumptions
