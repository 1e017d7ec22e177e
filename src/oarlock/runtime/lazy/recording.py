"""A list of calls that is complete, and what runs it."""

from __future__ import annotations

import bisect
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from oarlock.devices import Buffer, Device, Executable, InputInfo, observation
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.direct.listing import Listing
from oarlock.devices.cpu.direct.running import DirectExecutable
from oarlock.graph import DType, Graph, Node, Value, prune
from oarlock.ops.autodiff import Gradient
from oarlock.passes.checks import checked_results
from oarlock.runtime.execute import histories, tiers
from oarlock.runtime.execute.calls import CallInfo
from oarlock.runtime.execute.plans import Plan, observed
from oarlock.runtime.lazy.values import Lazy

# A recorded call is `(its form's number, slot of its first result, *operands)`. An operand is None when
# absent, the slot of a result, `NUMBER` for the next of the numbers, or `FIRST_INPUT - n` for the nth input.
Record = tuple[Any, ...]
NUMBER, FIRST_INPUT = -1, -3  # -2 has the hash of -1


class Demand(NamedTuple):
    """What a run must give, and what it may do."""

    slots: tuple[int, ...]
    checked: tuple[int, ...]  # the calls that make their checks even if no wanted value needs them
    donated: tuple[int, ...]  # the inputs that may be overwritten
    effects: bool


class Context(NamedTuple):
    """What a part of a round must know of the rest. `InputInfo` explains it."""

    model_bytes: int = 0
    trained: tuple[bool, ...] = ()  # for each input, if for any


class Recording(NamedTuple):
    device: Device
    records: tuple[Record, ...]
    calls: tuple[CallInfo, ...]  # one for each record
    traits: tuple[Any, ...]  # each input's layout, and its type if it is a parameter
    buffers: list[Buffer]
    numbers: list[Any]
    pace: tiers.Pace
    context: Context

    def run(
        self,
        wanted: Sequence[Lazy],
        checked: tuple[int, ...] = (),
        donated: tuple[int, ...] = (),
        effects: bool = False,
    ) -> None:
        """Gives those values their buffers. `Demand` explains the other arguments."""
        device, records, _, traits, buffers, numbers, pace, context = self
        demand = tuple([value.slot for value in wanted]), checked, donated, effects
        memory = histories.memory(device, any(parameters := traits[1::2]))
        key = (device, records, parameters, demand, pace, context)
        structure: _Structure = memory.recordings.get(key) or memory.recordings.offer(
            key, _Structure(self, Demand(*demand), memory), len(records) + histories.OVERHEAD
        )
        if observation.watching:  # any compiling counts as part of the run
            run = observed(
                lambda *given: structure.executable(self)(*given), self.pruned(Demand(*demand)), device
            )
        else:
            run = structure.executable(self)
        for value, buffer in zip(wanted, run(buffers, numbers)):
            value.buffer, value.pending = buffer, None

    def graph(self) -> tuple[Graph, dict[int, Value]]:
        """All that was recorded, and its values by slot."""
        graph = Graph([Value(buffer.type) for buffer in self.buffers])
        values = {FIRST_INPUT - position: value for position, value in enumerate(graph.inputs)}
        for origin, (call, (_, first, *references)) in enumerate(zip(self.calls, self.records)):
            operands = []
            for reference, type in zip(references, call.inputs):
                if reference == NUMBER:
                    values[NUMBER] = Value(type)  # type: ignore[arg-type]
                    graph.inputs.append(values[NUMBER])
                operands.append(None if reference is None else values[reference])
            results = tuple(map(Value, call.outputs))
            values.update(enumerate(results, first))
            graph.nodes.append(Node(call.op, tuple(operands), call.attrs, results, origin))
        return graph, values

    def pruned(self, demand: Demand) -> Graph:
        graph, values = self.graph()
        nodes = [
            node for node in graph.nodes if demand.effects or (node.outputs and not node.op.communicates)
        ]
        outputs = [values[slot] for slot in demand.slots]
        needed = outputs + checked_results(graph.nodes[position] for position in demand.checked)
        return replace(prune(replace(graph, nodes=nodes, outputs=needed)), outputs=outputs)

    def sources(self, demand: Demand) -> list[InputInfo]:
        donated, (model_bytes, trained) = set(demand.donated), self.context
        tensors = [
            InputInfo(
                layout,
                False,
                parameter is not None,
                position in donated,
                model_bytes,
                any(trained[position : position + 1]),
            )
            for position, (layout, parameter) in enumerate(zip(self.traits[::2], self.traits[1::2]))
        ]
        return tensors + [InputInfo(scalar=True)] * len(self.numbers)

    def listing(self, demand: Demand) -> tuple[Listing, list[tuple[int, int]]]:
        """The calls that `pruned` would keep, found without a graph; and which result each output is."""
        records, calls, checked = self.records, self.calls, set(demand.checked)
        number = start = len(self.buffers) + len(self.numbers)
        end = start + records[-1][1] + len(calls[-1].outputs)
        listing = Listing(end, [start + slot for slot in demand.slots], set(demand.donated))
        numbers: list[DType] = []
        for origin in range(len(records) - 1, -1, -1):
            call, record, operands = calls[origin], records[origin], []
            for position in range(len(record) - 1, 1, -1):
                if (reference := record[position]) == NUMBER:
                    numbers.append(call.inputs[position - 2].dtype)  # type: ignore[union-attr]
                    operands.append(number := number - 1)
                elif reference is not None:
                    operands.append(start + reference if reference >= 0 else FIRST_INPUT - reference)
            results = range(start + record[1], end)
            end = results.start
            if (
                not listing.needed.isdisjoint(results)
                or (origin in checked and not isinstance(call.op, Gradient))
                or (call.op.effect and demand.effects)
            ):
                listing.prepend(origin, operands[::-1], results)
        makers = [bisect.bisect(records, slot, key=operator.itemgetter(1)) - 1 for slot in demand.slots]
        places = [(origin, slot - records[origin][1]) for origin, slot in zip(makers, demand.slots)]
        return listing.finish(len(self.buffers), numbers[::-1]), places


class _Structure:
    """The recordings that differ only in their sizes and layouts.

    On the CPU they run straight from the list, until they have cost enough to repay making a plan.
    """

    def __init__(self, recording: Recording, demand: Demand, memory: histories.Memory) -> None:
        self._demand, self._executables = demand, memory.executables
        self._weight = len(recording.records) + histories.OVERHEAD
        self._is_general = recording.device.symbolic and not any(x.controls for x in recording.calls)
        direct = self._is_general and isinstance(recording.device, Cpu) and tiers.mode != "always"
        self._listing = recording.listing(demand) if direct else None
        self._last: tuple[tuple[CallInfo, ...], DirectExecutable] | None = None
        self._account = tiers.Account()
        self._name = object()  # for keys, where the structure itself would make a cycle
        self._recent: tuple[object, Executable] | None = None
        self._graph: Graph | None = None
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def executable(self, recording: Recording) -> Executable:
        if self._listing is not None and (direct := self._unplanned(recording, *self._listing)) is not None:
            return tiers.Telling(direct, "direct", tiers.why_unplanned()) if observation.watching else direct
        key = (self._name, recording.calls, recording.traits)
        if (recent := self._recent) is not None and recent[0] == key:
            return recent[1]
        found: Executable = self._executables.get(key) or self._executables.offer(
            key, self._bound(recording), self._weight
        )
        self._recent = key, found
        return found

    def _unplanned(
        self, recording: Recording, listing: Listing, outputs: list[tuple[int, int]]
    ) -> DirectExecutable | None:
        calls, last = recording.calls, self._last
        if last is None or last[0] != calls:
            routines = [calls[origin].routine() for origin in listing.origins]
            types = [calls[origin].outputs[n] for origin, n in outputs]
            last = self._last = calls, DirectExecutable(recording.device, listing, routines, types)
        direct = last[1]
        self._account.add(tiers.cost(direct))
        if not tiers.repays_planning(direct, self._account, recording.pace):
            return direct
        self._listing = self._last = None
        return None

    def _bound(self, recording: Recording) -> Executable:
        demand, device, prompt = self._demand, recording.device, recording.pace == "prompt"
        if not self._is_general:
            return Plan(recording.pruned(demand), recording.sources(demand), device, prompt=prompt).run
        if (plan := self._plans.get(recording.traits)) is None:
            self._graph = self._graph or recording.pruned(demand)
            plan = self._plans[recording.traits] = Plan(
                self._graph, recording.sources(demand), device, prompt=prompt
            )
        return plan.bind_calls(recording.calls, [buffer.type for buffer in recording.buffers])
