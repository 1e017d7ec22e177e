"""The base of a device that compiles whole graphs, for fixed sizes, over memory of its own."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from oarlock.devices import observation
from oarlock.devices.protocol import Buffer, Compiled, Device, Executable, InputInfo, Numbers
from oarlock.graph import Array, Graph, Node, SizeScope, TensorType, Value, dtypes
from oarlock.ops.creation import number_array
from oarlock.ops.indexing import CheckFailedError, check
from oarlock.passes.deferring import aliased_outputs, defer_checks, early_verdict
from oarlock.process import interrupts

Runner = Callable[..., Sequence[Any]]


class HeldBuffer(Buffer):
    __slots__ = ("memory",)

    def __init__(self, device: Device, memory: Any, type: TensorType) -> None:
        self.device, self.memory, self.type, self.layout, self.shared = device, memory, type, None, False


class GraphDevice(Device):
    """A subclass gives `table`, `upload`, `download` and `build`. Memory is any object of its choice."""

    _takes_checks = False  # whether `build` gets them, and raises their errors itself
    _reuses_inputs = False
    _runs_ahead = False  # whether a run returns before it is done, so that a download is a wait

    @abstractmethod
    def upload(self, array: Array) -> Any:
        """New memory with a copy of the array. It is dropped when no tensor holds it."""

    @abstractmethod
    def download(self, memory: Any) -> Array:
        """The elements, in their shape and dtype."""

    @abstractmethod
    def build(self, graph: Graph) -> Runner:
        """A function from the memory of each input to that of each output. It leaves its inputs unchanged."""

    def _build(self, graph: Graph, scalars: int, reused: Sequence[int]) -> Runner:
        """The last inputs arrive as Python numbers. The first outputs may overwrite the `reused` inputs."""
        run, count = self.build(graph), len(graph.inputs) - scalars
        kinds = [value.dtype for value in graph.inputs[count:]]
        return lambda *inputs: run(
            *inputs[:count], *(self.upload(number_array(n, dtype)) for n, dtype in zip(inputs[count:], kinds))
        )

    def claims(self, node: Node) -> bool:
        return node.op is check or super().claims(node)

    def write(self, array: Array) -> Buffer:
        type = TensorType(dtypes.of(array), array.shape)
        return HeldBuffer(self, self.upload(array), type)

    def read(self, buffer: Buffer) -> Array:
        assert isinstance(buffer, HeldBuffer)
        return self.download(buffer.memory)

    def compile(self, graph: Graph, sources: Sequence[InputInfo], scope: SizeScope) -> Compiled:
        return _Built(self, graph, sources)


class _Built(Compiled):
    def __init__(self, device: GraphDevice, graph: Graph, sources: Sequence[InputInfo]) -> None:
        donated = {x for x, source in zip(graph.inputs, sources) if source.donated and device._reuses_inputs}
        reused = aliased_outputs(graph, donated)
        self._device, self._reused = device, [n for n, x in enumerate(graph.inputs) if x in reused]
        self._made: list[Value] = list(dict.fromkeys([*reused.values(), *graph.outputs]))
        self._outputs = list(map({value: n for n, value in enumerate(self._made)}.__getitem__, graph.outputs))
        self._title = f"{device}: {', '.join(dict.fromkeys(node.op.name for node in graph.nodes))}"
        graph = replace(graph, outputs=self._made)
        ahead, count = device._runs_ahead, sum(not source.scalar for source in sources)
        graph, self._checks = (graph, []) if device._takes_checks else defer_checks(graph, reused, ahead)
        self._run = device._build(graph, len(sources) - count, self._reused)
        # If the checks run by themselves, ahead of the work, Python need not wait for the work.
        self._judge: Runner | None = None
        if ahead and self._checks and (early := early_verdict(graph)) is not None:
            taken = [*map(graph.inputs.index, early.inputs)]
            judge = device._build(early, sum(n >= count for n in taken), ())
            self._judge = lambda *inputs: judge(*[inputs[n] for n in taken])

    def bind(self, symbols: Sequence[int]) -> Executable:
        return self._execute

    def _execute(self, buffers: Sequence[Any], numbers: Numbers) -> list[Buffer]:
        if self._reused:
            interrupts.hold()
        started = time.perf_counter()
        inputs = [*[buffer.memory for buffer in buffers], *numbers]
        verdict = self._judge(*inputs) if self._judge else None
        found = self._run(*inputs)
        if observation.watching:
            self._device.synchronize()
            observation.note_kernel(self._title, time.perf_counter() - started)
        if self._checks and not (self._device._runs_ahead and self._device.download((verdict or found)[-1])):
            self._raise_if_failed(buffers, found)
        made = [HeldBuffer(self._device, memory, value.type) for memory, value in zip(found, self._made)]
        results: list[Buffer] = [made[position] for position in self._outputs]
        if len(results) > len(made):
            for position, buffer in enumerate(made):
                buffer.shared = self._outputs.count(position) > 1
        return results

    def _raise_if_failed(self, buffers: Sequence[Any], found: Sequence[Any]) -> None:
        for number, node in enumerate(self._checks):
            x, valid, limit = found[len(self._made) + 3 * number :][:3]
            if not (flags := self._device.download(valid)).all():
                for position, memory in zip(self._reused, found):
                    buffers[position].memory = memory
                worst = self._device.download(x)[~flags].max()
                raise CheckFailedError(node.attrs, int(worst), int(self._device.download(limit)), node.origin)
