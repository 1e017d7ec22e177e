"""A list of calls that is complete, and the plans that run it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from oarlock.devices import Buffer, Device, InputInfo, observation
from oarlock.graph import Graph, Node, Value, prune
from oarlock.passes.checks import checked_results
from oarlock.runtime.execute.bounded import BoundedCache
from oarlock.runtime.execute.plans import Plan, observed
from oarlock.runtime.lazy.values import Lazy

# A recorded call is `(Call, slot of its first result, *operands)`. An operand is None when absent, the slot
# of a result, `NUMBER` for the next of the numbers, or `FIRST_INPUT - n` for the nth input.
Record = tuple[Any, ...]
NUMBER, FIRST_INPUT = -1, -3  # -2 has the hash of -1

_plans: BoundedCache[Plan] = BoundedCache(512)
# Apart, so that a batch of samples that all differ does not push out a model's plans.
_patient_plans: BoundedCache[Plan] = BoundedCache(256)


class Recording(NamedTuple):
    device: Device
    records: tuple[Record, ...]
    traits: tuple[Any, ...]  # each input's layout, and whether it is a parameter
    buffers: list[Buffer]
    numbers: list[Any]
    repeatable: bool  # see `Plan`, for this and the next
    patient: bool

    def run(
        self,
        wanted: Sequence[Lazy],
        checked: tuple[int, ...] = (),
        donated: tuple[int, ...] = (),
        effects: bool = False,
    ) -> None:
        """Gives those values their buffers.

        The calls at the positions `checked` make their checks even if no such value needs them. `donated` are
        the positions of inputs that may be overwritten.
        """
        device, records, traits, buffers, numbers, repeatable, patient = self
        slots = tuple([value.slot for value in wanted])
        key = (device, records, traits, slots, checked, donated, effects, repeatable)
        plans = _patient_plans if patient else _plans
        plan = plans.get(key) or plans.put(key, self._plan(slots, checked, set(donated), effects))
        run = observed(plan.run, plan.graph, device) if observation.watching else plan.run
        for value, buffer in zip(wanted, run(buffers, numbers)):
            value.buffer, value.pending = buffer, None

    def graph(self) -> tuple[Graph, dict[int, Value]]:
        """All that was recorded, and its values by slot."""
        graph = Graph([Value(buffer.type) for buffer in self.buffers])
        values = {FIRST_INPUT - position: value for position, value in enumerate(graph.inputs)}
        for origin, (call, first, *references) in enumerate(self.records):
            operands = []
            for reference, type in zip(references, call.inputs):
                if reference == NUMBER:
                    values[NUMBER] = Value(type)
                    graph.inputs.append(values[NUMBER])
                operands.append(None if reference is None else values[reference])
            results = tuple(map(Value, call.outputs))
            values.update(enumerate(results, first))
            graph.nodes.append(Node(call.op, tuple(operands), call.attrs, results, origin))
        return graph, values

    def _plan(self, slots: Sequence[int], checked: Sequence[int], donated: set[int], effects: bool) -> Plan:
        graph, values = self.graph()
        nodes = [node for node in graph.nodes if effects or node.outputs]
        sources = [
            InputInfo(layout, parameter=bool(parameter), donated=position in donated)
            for position, (layout, parameter) in enumerate(zip(self.traits[::2], self.traits[1::2]))
        ]
        sources += [InputInfo(scalar=True)] * len(self.numbers)
        outputs = [values[slot] for slot in slots]
        needed = outputs + checked_results(graph.nodes[position] for position in checked)
        graph = prune(replace(graph, nodes=nodes, outputs=needed))
        return Plan(
            replace(graph, outputs=outputs), sources, self.device, self.repeatable, patient=self.patient
        )
