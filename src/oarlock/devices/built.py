"""A graph as a `GraphDevice` has built it, with the work that Oarlock does around each run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.devices import observation, timing
from oarlock.devices.protocol import (
    Buffer,
    Compiled,
    Device,
    Executable,
    InputInfo,
    Numbers,
    UnsupportedError,
)
from oarlock.devices.streams import Streams, Work
from oarlock.graph import Array, Graph, Node, TensorType, Value, dtypes
from oarlock.ops.indexing import CheckFailedError, check
from oarlock.passes import conditions, narrowing, patterns
from oarlock.passes.deferring import aliased_outputs, defer_checks, early_verdict
from oarlock.process import interrupts

if TYPE_CHECKING:
    from oarlock.devices.graph_device import GraphDevice

Runner = Callable[..., Sequence[Any]]

MIRRORED = "also on the host"  # a layout, so that a graph is compiled for the checks that the host can make


class HeldBuffer(Buffer):
    __slots__ = ("memory", "mirror", "work")

    def __init__(self, device: Device, memory: Any, type: TensorType, work: Work | None = None) -> None:
        self.device, self.memory, self.type, self.layout, self.shared = device, memory, type, None, False
        self.work = work  # that makes it, on a card with streams
        self.mirror: Array | None = None


class _LostBuffer(HeldBuffer):
    __slots__ = ()

    @property
    def memory(self) -> Any:
        raise RuntimeError("this tensor has no value, because a step failed while it was overwriting it")


class OverwrittenError(Exception):
    """A run stopped at this error's cause, after it had overwritten the inputs at these `positions`."""

    def __init__(self, positions: Sequence[int]) -> None:
        self.positions = positions


def require_32_bits(card: Device, *numbers: Any) -> None:
    for number in numbers:
        if not -narrowing.LIMIT <= number < narrowing.LIMIT:
            raise UnsupportedError(f"{card} keeps integers in 32 bits, and {number} does not fit")


def _note_sharing(buffers: Sequence[HeldBuffer]) -> None:
    first: dict[int, HeldBuffer] = {}
    for buffer in buffers:
        if (other := first.setdefault(id(buffer.memory), buffer)) is not buffer:
            other.shared = buffer.shared = True


def _taking(part: Graph, inputs: list[Value], run: Runner) -> Runner:
    """`run`, which takes the part's inputs, as a function of all the inputs."""
    taken = [*map(inputs.index, part.inputs)]
    return lambda *given: run(*[given[n] for n in taken])


class Built(Compiled):
    def __init__(
        self, device: GraphDevice, streams: Streams | None, graph: Graph, sources: Sequence[InputInfo]
    ) -> None:
        self._device, self._streams = device, streams
        self._count = sum(not source.scalar for source in sources)
        wide = [x.dtype is dtypes.int64 and device.narrows_int64 for x in graph.inputs[self._count :]]
        self._wide_numbers = [n for n, flag in enumerate(wide) if flag]
        prepared = self._prepared(graph, sources)
        self._title = ", ".join(dict.fromkeys(node.op.name for node in prepared.nodes))
        self._checks: list[Node] = []
        self._ahead = device._runs_ahead or device.defers_checks
        donated = {x for x, source in zip(graph.inputs, sources) if source.donated and device.reuses_inputs}
        final = self._arranged(prepared, aliased_outputs(prepared, donated))
        if self._checks and device.defers_checks and not all(map(device.claims, final.nodes)):
            self._ahead = False  # it has no kernels for the verdict, so each check is read by itself
            final = self._arranged(prepared, {})
        passed = {*graph.inputs, *(node.outputs[0] for node in prepared.nodes if node.op is check)}
        self._may_alias = device.reuses_inputs and not passed.isdisjoint(self._made)
        self._listing = "" if prepared is graph else final
        self._bytes = sum(int(x.type.nbytes) for x in (*graph.inputs, *self._made)) if streams else 0
        # If the checks run by themselves, ahead of the work, Python need not wait for the work.
        early = early_verdict(final) if self._ahead and self._checks else None
        self._run: Runner
        self._built: Work | None = None  # building may upload constants
        if streams:
            (self._run, self._judge), self._built = streams.submit(
                streams.current, lambda: self._runners(final, early)
            )
        else:
            self._run, self._judge = self._runners(final, early)

    def _prepared(self, graph: Graph, sources: Sequence[InputInfo]) -> Graph:
        from oarlock.devices.reference import Interpreter  # that device is one of these

        device = self._device
        graph = patterns.fuse(graph, device.fused_operators, device.claims)
        for find in device._conditions():
            graph = conditions.with_conditions(graph, find)
        self._on_host: Runner | None = None
        self._mirroring: tuple[Runner, list[int]] | None = None  # for results that may become indices
        if device.defers_checks:
            known = [
                x for x, source in zip(graph.inputs, sources) if source.scalar or source.layout == MIRRORED
            ]
            part, graph = conditions.split_checks(graph, known)
            self._on_host = _taking(part, graph.inputs, Interpreter(part)) if part else None
            if part := conditions.known_integers(graph, known):
                places = [*map(graph.outputs.index, part.outputs)]
                self._mirroring = _taking(part, graph.inputs, Interpreter(part)), places
        return graph

    def _arranged(self, graph: Graph, reused: dict[Value, Value]) -> Graph:
        """Its outputs are those that take the place of inputs, the others, and what the checks give."""
        self._reused = [n for n, x in enumerate(graph.inputs) if x in reused]
        self._made: list[Value] = list(dict.fromkeys([*reused.values(), *graph.outputs]))
        self._outputs = list(map({value: n for n, value in enumerate(self._made)}.__getitem__, graph.outputs))
        graph = replace(graph, outputs=self._made)
        if self._device.defers_checks or not self._device._takes_checks:
            graph, self._checks = defer_checks(graph, reused, self._ahead)
        return graph

    def _runners(self, graph: Graph, early: Graph | None) -> tuple[Runner, Runner | None]:
        numbers = set(graph.inputs[self._count :])

        def runner(part: Graph, reused: Sequence[int]) -> Runner:
            scalars = len(numbers.intersection(part.inputs))
            narrowed = narrowing.narrowed(part) if self._device.narrows_int64 else part
            return self._device.specialize(narrowed, scalars, reused)

        return runner(graph, self._reused), _taking(early, graph.inputs, runner(early, ())) if early else None

    def listing(self) -> str:
        return str(self._listing)

    def bind(self, symbols: Sequence[int]) -> Executable:
        return self._execute

    def _launch(
        self, run: Runner, buffers: Sequence[Any], inputs: list[Any], reused: Sequence[int] = ()
    ) -> tuple[Sequence[Any], Work | None]:
        if (streams := self._streams) is None:
            return run(*inputs), None
        after, overwritten = [self._built, *[x.work for x in buffers]], [inputs[n] for n in reused]
        return streams.submit(
            streams.current, lambda: run(*inputs), after, [run, *inputs], overwritten, self._bytes
        )

    def _timed(self, *inputs: Any) -> Sequence[Any]:
        with timing.timed(
            self._device, self._streams.current if self._streams else None, f"{self._device}: {self._title}"
        ):
            return self._run(*inputs)

    def _execute(self, buffers: Sequence[Any], numbers: Numbers) -> list[Buffer]:
        if self._wide_numbers:
            require_32_bits(self._device, *[numbers[n] for n in self._wide_numbers])
        if self._on_host:
            self._on_host(*[buffer.mirror for buffer in buffers], *numbers)
        inputs = [*[buffer.memory for buffer in buffers], *numbers]
        if self._reused:
            interrupts.hold()
        verdict = self._launch(self._judge, buffers, inputs) if self._judge else None
        try:
            found, work = self._launch(
                self._timed if observation.watching else self._run, buffers, inputs, self._reused
            )
        except OverwrittenError as error:
            for position in error.positions:
                buffers[position].__class__ = _LostBuffer
            raise error.__cause__ or error from None
        if self._checks:
            flags, judging = verdict or (found, work)
            if not (self._ahead and self._device._start_download(flags[-1], judging)()):
                self._raise_if_failed(buffers, found, work)
        made = [
            HeldBuffer(self._device, memory, value.type, work) for memory, value in zip(found, self._made)
        ]
        if len(self._outputs) > len(made):
            for position, buffer in enumerate(made):
                buffer.shared = self._outputs.count(position) > 1
        if self._mirroring:
            compute, places = self._mirroring
            for place, array in zip(places, compute(*[buffer.mirror for buffer in buffers], *numbers)):
                buffer = made[self._outputs[place]]
                buffer.layout, buffer.mirror = MIRRORED, np.array(array)
        if self._may_alias:
            _note_sharing([*(x for n, x in enumerate(buffers) if n not in self._reused), *made])
        return [made[position] for position in self._outputs]

    def _raise_if_failed(self, buffers: Sequence[Any], found: Sequence[Any], work: Work | None) -> None:
        def read(memory: Any) -> Array:
            return self._device._start_download(memory, work)()

        for number, node in enumerate(self._checks):
            x, valid, limit = found[len(self._made) + 3 * number :][:3]
            if not (flags := read(valid)).all():
                for position, memory in zip(self._reused, found):
                    buffers[position].memory, buffers[position].work = memory, work
                raise CheckFailedError(node.attrs, int(read(x)[~flags].max()), int(read(limit)), node.origin)
