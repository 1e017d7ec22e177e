"""A plan runs one graph on one device: the segments that the device claims, and the nodes between them."""

from __future__ import annotations

import functools
import itertools
import operator
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from oarlock.devices import Buffer, Device, Executable, InputInfo, find, observation
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.direct.listing import Listing
from oarlock.devices.cpu.direct.running import DirectExecutable
from oarlock.devices.protocol import Numbers
from oarlock.devices.reference import Interpreter
from oarlock.graph import Graph, Node, SizeScope, TensorType, Value
from oarlock.ops.control import hides_control
from oarlock.passes.decomposition import decompose
from oarlock.runtime.execute import fallback, histories, tiers
from oarlock.runtime.execute.calls import CallInfo, split_type
from oarlock.runtime.execute.compilation import Template
from oarlock.runtime.execute.families import Family
from oarlock.runtime.execute.patterns import Sizes
from oarlock.runtime.execute.routines import GraphRoutines
from oarlock.runtime.execute.stage_work import Setting
from oarlock.runtime.execute.stages import Stages, is_driven
from oarlock.runtime.execute.wiring import Wiring

_traits = operator.attrgetter("layout", "shared")


def _on_numpy(graph: Graph, device: Device) -> Executable:
    title = f"NumPy: {', '.join(dict.fromkeys(node.op.name for node in graph.nodes))}"
    interpreter = Interpreter(graph)

    def run(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
        started = time.perf_counter()
        results = [device.write(array) for array in interpreter(*map(device.read, buffers), *numbers)]
        observation.note_kernel(title, time.perf_counter() - started)
        return results

    return run


def _on_cpu(graph: Graph, sources: Sequence[InputInfo], device: Device) -> Executable:
    """Runs the graph's one node, which the device lacks. The results go back to the device."""
    if not fallback.lacking(graph.nodes, device):
        return _on_numpy(graph, device)
    cpu = find("cpu")
    plan = Plan(graph, [InputInfo(scalar=source.scalar) for source in sources], cpu)

    def run(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
        fallback.note(graph.nodes[0], device)
        return [device.adopt(result) for result in plan.run([cpu.adopt(x) for x in buffers], numbers)]

    return run


class Plan:
    """`run` takes the buffers and then the numbers for the graph's inputs, and gives its outputs.

    A graph whose sizes hold the symbols of a `scope` must be bound to their values instead. A `prompt` plan
    takes compiled code as soon as there is some, so its results need not repeat bit for bit.
    """

    def __init__(
        self, graph: Graph, sources: Sequence[InputInfo], device: Device, scope: SizeScope | None = None,
        prompt: bool = False,
    ) -> None:  # fmt: skip
        if any(map(hides_control, graph.nodes)):
            graph = decompose(graph, lambda node: not hides_control(node))
        self.graph, self._sources, self._device, self._prompt = graph, tuple(sources), device, prompt
        self._scope = scope if scope and scope.symbols else None
        plan_for = functools.partial(Plan, device=device, prompt=prompt)
        self.stages, self._segments = None, None
        if any(is_driven(node, device) for node in graph.nodes):
            self.stages = Stages(graph, sources, Setting(device, self._scope, plan_for))
            return
        claimed = [device.can_run(node) for node in graph.nodes]
        self._claimed = all(claimed)
        if not self._claimed and len(claimed) > 1:
            self._segments = _Segments(graph, sources, claimed, functools.partial(plan_for, scope=scope))

    @functools.cached_property
    def run(self) -> Executable:
        return self.bind(())

    def bind(self, values: Sequence[int]) -> Executable:
        """What runs the graph for these values of its symbols."""
        if self.stages is not None:
            return self.stages.bind(values)
        if self._segments is not None:
            return self._segments.bind(lambda plan, _: plan.bind(values))
        graph, sources, device = self.graph, self._sources, self._device
        if not self._claimed and not isinstance(device, Cpu):
            if self._scope:
                return Plan(self._template.sized(values), sources, device, prompt=self._prompt).run
            return _on_cpu(graph, sources, device)
        sizes = tuple(values) if self._scope else self._template.sizes
        return self._executable(sizes, lambda: self._direct(*self._routines(values)))

    def bind_calls(self, calls: Sequence[CallInfo], inputs: Sequence[TensorType]) -> Executable:
        """What runs the graph with other sizes, if the device takes symbols. `calls` go by `origin`."""
        if self._segments is not None:
            return self._segments.bind(lambda plan, given: plan.bind_calls(calls, [x.type for x in given]))
        varying = [split_type(type)[1] for type, source in zip(inputs, self._sources) if not source.parameter]
        sizes = tuple(itertools.chain(*varying, *[calls[n].attr_sizes for n in self._sized_calls]))
        if not self._claimed and not isinstance(self._device, Cpu):
            return _on_cpu(self._template.sized(sizes), self._sources, self._device)

        def direct() -> DirectExecutable:
            routines = [calls[node.origin].routine() for node in self.graph.nodes]
            return self._direct(routines, [calls[origin].outputs[n] for origin, n in self._output_places])

        return self._executable(sizes, direct)

    def _executable(self, sizes: Sizes, direct: Callable[[], DirectExecutable]) -> Executable:
        if not self._claimed:
            return tiers.Telling(direct(), "direct", "the compiler leaves its operator to NumPy")
        if isinstance(self._device, Cpu):
            return self._history.executable(sizes, self._sources, direct)
        return self._history.family.compiled(sizes, self._sources)

    def _direct(self, routines: Any, outputs: Sequence[TensorType]) -> DirectExecutable:
        return DirectExecutable(self._device, self._listing, routines, outputs)

    @functools.cached_property
    def _keyed(self) -> tuple[Any, Template]:
        return histories.keyed(self.graph, self._sources, self._device, self._prompt)

    @property
    def _template(self) -> Template:
        return Template(self.graph, self._scope.symbols, (), ()) if self._scope else self._keyed[1]

    @functools.cached_property
    def _history(self) -> tiers.History:
        if not self._scope:
            return histories.shared(*self._keyed)
        family = Family(self._template, self._device, lambda: "a model met its first inputs")
        return tiers.History(family, self._prompt)

    @functools.cached_property
    def _routines(self) -> GraphRoutines:
        return GraphRoutines(self.graph, self._scope)

    @functools.cached_property
    def _listing(self) -> Listing:
        donated = [n for n, source in enumerate(self._sources) if source.donated]
        buffers = sum(not source.scalar for source in self._sources)
        return Listing.of(self.graph, buffers, donated)

    @functools.cached_property
    def _sized_calls(self) -> list[int]:
        return [node.origin for node in self.graph.nodes if node.op.size_attrs]

    @functools.cached_property
    def _output_places(self) -> list[tuple[int, int]]:
        places = {y: (node.origin, n) for node in self.graph.nodes for n, y in enumerate(node.outputs)}
        return [places[y] for y in self.graph.outputs]


def observed(run: Executable, graph: Graph, device: Device) -> Executable:
    """`run`, which tells whoever is watching that it ran the graph."""

    def telling(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
        started = time.perf_counter()
        results = run(buffers, numbers)
        for observer in observation.watching:
            observer.note_plan(graph, device, started)
        return results

    return telling


class _Segments:
    """A graph cut into segments that the device runs, and single nodes that it does not."""

    def __init__(
        self, graph: Graph, sources: Sequence[InputInfo], claimed: Sequence[bool],
        plan_for: Callable[[Graph, list[InputInfo]], Plan],
    ) -> None:  # fmt: skip
        self._graph, self._plan_for = graph, plan_for
        self._sources = dict(zip(graph.inputs, sources))
        self._plans: dict[Hashable, Plan] = {}
        segments: list[list[Node]] = []
        for is_claimed, group in itertools.groupby(zip(claimed, graph.nodes), key=lambda pair: pair[0]):
            nodes = [node for _, node in group]
            segments += [nodes] if is_claimed else [[node] for node in nodes]
        needed = set(graph.outputs)
        self._parts: list[Graph] = []
        for nodes in reversed(segments):
            made = dict.fromkeys(value for node in nodes for value in node.outputs)
            taken = dict.fromkeys(value for node in nodes for value in node.operands if value not in made)
            inputs = sorted(taken, key=lambda value: self._source(value).scalar)
            self._parts.insert(0, Graph(inputs, nodes, [v for v in made if v in needed]))
            needed.update(taken)
        self._counts = [
            sum(not self._source(x).scalar for x in part.inputs) for part in self._parts
        ]  # of buffers
        self._wiring = Wiring(graph.inputs, self._parts, graph.outputs, (False,) * len(graph.inputs))

    def _source(self, value: Value) -> InputInfo:
        return self._sources.get(value, InputInfo())

    def bind(self, bind_part: Callable[[Plan, Sequence[Buffer]], Executable]) -> Executable:
        bound: dict[Hashable, Executable] = {}  # a segment's operands have layouts only once it is reached

        def run(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
            values: list[Any] = [*buffers, *numbers, *self._wiring.blank]
            for part, count, wire in zip(self._parts, self._counts, self._wiring.wires):
                operands = wire.take(values)
                given = operands[:count]
                if (key := (part, *map(_traits, given))) not in bound:
                    if key not in self._plans:
                        self._plans[key] = self._plan_for(part, self._part_sources(part, given))
                    bound[key] = bind_part(self._plans[key], given)
                values[wire.results] = bound[key](given, operands[count:])
                for place in wire.dropped:
                    values[place] = None
            return self._wiring.outputs(values)

        return run

    def _part_sources(self, part: Graph, given: Sequence[Buffer]) -> list[InputInfo]:
        # Only the last part may write over its inputs: after any other, a check could still fail.
        last = part is self._parts[-1]
        sources = [self._source(value) for value in part.inputs]
        for position, (value, source, buffer) in enumerate(zip(part.inputs, sources, given)):
            donated = source.donated and last and not buffer.shared and value not in self._graph.outputs
            sources[position] = source._replace(layout=buffer.layout, donated=donated)
        return sources
