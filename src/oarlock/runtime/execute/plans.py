"""A plan runs one graph on one device: what the device claims is compiled, and the rest falls back."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from oarlock import settings
from oarlock.devices import Buffer, Device, Executable, InputInfo, find, observation
from oarlock.devices.protocol import Numbers
from oarlock.devices.reference import Interpreter
from oarlock.graph import Graph, Node, Size, Value, sizes, types_of
from oarlock.ops.control import hides_branch, if_, while_
from oarlock.ops.creation import number_array
from oarlock.ops.indexing import CheckFailedError, gather, index_get, take_along_axis, take_rows
from oarlock.ops.movement import reshape, set_value, strided_slice
from oarlock.passes.checks import prune_but_checks
from oarlock.passes.decomposition import decompose
from oarlock.passes.resizing import retype
from oarlock.process import interrupts
from oarlock.runtime.execute import fallback
from oarlock.runtime.execute.compilation import Family, executable_for

# With fewer elements than this for each call, NumPy finishes a graph sooner than LLVM would compile it.
_SMALL_WORK = 1 << 17
# A long graph takes seconds to compile, so it must first prove that it keeps coming back.
_LONG, _RUNS_OF_LONG = 512, 16
# In elements: what NumPy gets through in the time of a short compilation, and in that of one call's overhead.
_COMPILATION, _CALL = 1 << 27, 1 << 14
# These cost what they give, however large their first operand is.
_PICKING = (gather, index_get, reshape, strided_slice, take_along_axis, take_rows)

_Control = Callable[[list[Buffer]], list[Buffer]]

always_compile = settings.choice("OARLOCK_COMPILE", ("auto", "always")) == "always"


def _work(node: Node) -> int:
    """Roughly the elements that NumPy goes through."""
    read, written = ([sizes.example(x.type.size) for x in side] for side in (node.operands, node.outputs))
    if node.op is set_value:
        return sum(read[1:])
    return sum(read[1:]) + max(0 if node.op in _PICKING else sum(read[:1]), sum(written))


def _runs_before_compiling(graph: Graph, sources: Sequence[InputInfo], device: Device, patient: bool) -> int:
    """Work on parameters is part of a model and will be repeated, so it is compiled at first sight."""
    if always_compile or not device.host or any(source.parameter for source in sources):
        return 0
    work = sum(map(_work, graph.nodes))
    if patient:
        return max(_COMPILATION // (work + _CALL * (len(graph.nodes) + 1)), _RUNS_OF_LONG)
    if work > _SMALL_WORK * max(len(graph.nodes), 8):
        return 0
    return _RUNS_OF_LONG if len(graph.nodes) > _LONG else 1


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


def _outputs_of(graph: Graph, known: Mapping[Value, Buffer]) -> list[Buffer]:
    """A nested graph may give an input back, or one value twice. Such a buffer must never be donated."""
    held = set(graph.inputs)
    for value in graph.outputs:
        known[value].shared |= value in held
        held.add(value)
    return [known[value] for value in graph.outputs]


class _Nested:
    """A nested graph, with a plan for each way that its operands may lie."""

    def __init__(self, graph: Graph, device: Device, steady: Sequence[bool]) -> None:
        self._graph, self._device, self._steady = prune_but_checks(graph), device, steady
        self._plans: dict[tuple[InputInfo, ...], Plan] = {}

    def __call__(self, operands: Sequence[Buffer], spent: bool = False) -> list[Buffer]:
        """If `spent`, nobody else holds the operands that are not steady."""
        sources = tuple(
            InputInfo(x.layout, parameter=steady, donated=spent and not steady and not x.shared)
            for x, steady in zip(operands, self._steady)
        )
        if sources not in self._plans:
            # It may have been recorded for unknown sizes, and only a graph that runs has to fit these.
            graph = retype(self._graph, {})
            if (found := types_of(graph.outputs)) != (wanted := types_of(self._graph.outputs)):
                raise ValueError(f"a branch or a loop gives {list(found)} in place of {list(wanted)}")
            self._plans[sources] = Plan(graph, sources, self._device)
        return self._plans[sources].run(operands, ())


def _branching(node: Node, parameters: set[Value], device: Device) -> _Control:
    steady = [value in parameters for value in node.operands[1:]]
    then, otherwise = (_Nested(node.attrs[name], device, steady) for name in ("then", "otherwise"))
    return lambda operands: (then if device.read(operands[0]).item() else otherwise)(operands[1:])


def _looping(node: Node, device: Device) -> _Control:
    step: Graph = node.attrs["body"]
    steady = [before is after for before, after in zip(step.inputs, step.outputs)]
    moving = [position for position, stays in enumerate(steady) if not stays]
    body = _Nested(replace(step, outputs=[step.outputs[n] for n in moving]), device, steady)
    condition = _Nested(node.attrs["condition"], device, [False] * len(steady))

    def loop(operands: list[Buffer]) -> list[Buffer]:
        spent = False
        while device.read(condition(operands)[0]).item():
            for position, result in zip(moving, body(operands, spent)):
                operands[position] = result
            spent = True
            interrupts.release()  # an iteration overwrites only what the loop itself has made
        for buffer in operands:
            buffer.shared = True  # it may be one of the inputs
        return operands

    return loop


def _driven(graph: Graph, sources: Sequence[InputInfo], device: Device) -> Executable:
    """Runs the control flow of the graph's one node here, and its nested graphs on the device."""
    (node,) = graph.nodes
    parameters = {value for value, source in zip(graph.inputs, sources) if source.parameter}
    control = _branching(node, parameters, device) if node.op is if_ else _looping(node, device)

    def run(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
        written = [
            device.write(number_array(n, x.dtype)) for x, n in zip(graph.inputs[len(buffers) :], numbers)
        ]
        known = dict(zip(graph.inputs, [*buffers, *written]))
        try:
            known.update(zip(node.outputs, control([known[value] for value in node.operands])))
        except CheckFailedError as failure:
            failure.origin = node.origin
            raise
        return _outputs_of(graph, known)

    return run


class Plan:
    """`run` takes the buffers and then the numbers for the graph's inputs, and gives its outputs.

    A graph whose sizes hold `symbols` has no `run`, and must be bound to their values instead.
    NumPy and compiled code round differently, so a `repeatable` plan keeps to the one that it starts on.
    A `patient` one may come again by mere chance, so it stays on NumPy until that has cost a compilation.
    """

    run: Executable

    def __init__(
        self, graph: Graph, sources: Sequence[InputInfo], device: Device, repeatable: bool = False,
        symbols: Sequence[str] = (), patient: bool = False,
    ) -> None:  # fmt: skip
        if any(map(hides_branch, graph.nodes)):
            graph = decompose(graph, lambda node: not hides_branch(node))
        self.graph, self._sources, self._device, self._symbols = graph, tuple(sources), device, symbols
        claimed = [device.can_run(node) for node in graph.nodes]
        self._family = Family(sources, device) if all(claimed) else None
        self._segments = None
        if not all(claimed) and len(claimed) > 1:
            plan_for = functools.partial(
                Plan, device=device, repeatable=repeatable, symbols=symbols, patient=patient
            )
            self._segments = _Segments(graph, sources, claimed, plan_for)
        if not symbols:
            self.run = self._first_run(repeatable, patient)

    def _first_run(self, repeatable: bool, patient: bool) -> Executable:
        graph, sources, device = self.graph, self._sources, self._device
        if self._segments is not None:
            return self._segments.bind(())
        if self._family is None:
            return (_driven if graph.nodes[0].op in (if_, while_) else _on_cpu)(graph, sources, device)
        self._trials = _runs_before_compiling(graph, sources, device, patient)
        if not self._trials:
            return self._compile_and_run
        on_numpy = _on_numpy(graph, device)
        return on_numpy if repeatable else functools.partial(self._try, on_numpy)

    def bind(self, values: Sequence[int]) -> Executable:
        """What runs the graph for these values of its symbols."""
        if not self._symbols:
            return lambda buffers, numbers: self.run(buffers, numbers)  # `run` changes once it is compiled
        if self._segments is not None:
            return self._segments.bind(values)
        if self._family is None:
            return Plan(self._sized(values), self._sources, self._device).bind(())
        reason = f"a model met inputs with sizes {', '.join(map(str, values))}"
        return self._family.executable(tuple(values), self._sized, lambda: reason, all_vary=True)

    def _sized(self, values: Sequence[Size]) -> Graph:
        return retype(self.graph, dict(zip(self._symbols, values)))

    def _try(self, on_numpy: Executable, buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
        self._trials -= 1
        if self._trials <= 0:
            self.run = self._compile_and_run
        return on_numpy(buffers, numbers)

    def _compile_and_run(self, buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
        self.run = executable_for(self.graph, self._sources, self._device)
        return self.run(buffers, numbers)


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
        self._parts: list[tuple[Graph, set[Value]]] = []
        for nodes in reversed(segments):
            made = dict.fromkeys(value for node in nodes for value in node.outputs)
            taken = dict.fromkeys(value for node in nodes for value in node.operands if value not in made)
            inputs = sorted(taken, key=lambda value: self._source(value).scalar)
            self._parts.insert(
                0, (Graph(inputs, nodes, [v for v in made if v in needed]), taken.keys() - needed)
            )
            needed.update(taken)

    def _source(self, value: Value) -> InputInfo:
        return self._sources.get(value, InputInfo())

    def bind(self, values: Sequence[int]) -> Executable:
        bound: dict[Hashable, Executable] = {}  # a segment's operands have layouts only once it is reached

        def run(buffers: Sequence[Buffer], numbers: Numbers) -> list[Buffer]:
            known: dict[Value, Any] = dict(zip(self._graph.inputs, [*buffers, *numbers]))
            for part, finished in self._parts:
                given = [known[value] for value in part.inputs if not self._source(value).scalar]
                key = (part, *((buffer.layout, buffer.shared) for buffer in given))
                if key not in bound:
                    if key not in self._plans:
                        self._plans[key] = self._plan_for(part, self._part_sources(part, given))
                    bound[key] = self._plans[key].bind(values)
                scalars = [known[value] for value in part.inputs[len(given) :]]
                known.update(zip(part.outputs, bound[key](given, scalars)))
                for value in finished:
                    del known[value]
            return _outputs_of(self._graph, known)

        return run

    def _part_sources(self, part: Graph, given: Sequence[Buffer]) -> list[InputInfo]:
        # Only the last part may write over its inputs: after any other, a check could still fail.
        last = part is self._parts[-1][0]
        sources = [self._source(value) for value in part.inputs]
        for position, (value, source, buffer) in enumerate(zip(part.inputs, sources, given)):
            donated = source.donated and last and not buffer.shared and value not in self._graph.outputs
            sources[position] = source._replace(layout=buffer.layout, donated=donated)
        return sources
