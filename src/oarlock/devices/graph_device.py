"""The base of a device that compiles whole graphs, for fixed sizes, over memory of its own."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.devices import observation, timing
from oarlock.devices.built import MIRRORED, Built, HeldBuffer, Runner, require_32_bits
from oarlock.devices.protocol import Buffer, Compiled, Device, InputInfo, UnsupportedError
from oarlock.devices.streams import Stream, Streams, Work
from oarlock.graph import Array, Composite, Graph, Node, SizeScope, TensorType, dtypes
from oarlock.ops.creation import number_array
from oarlock.ops.custom import CustomOperator
from oarlock.ops.indexing import check
from oarlock.passes import conditions, narrowing

_streams: dict[Device, Streams | None] = {}


def streams_of(card: Device) -> Streams | None:
    if card not in _streams:
        first = card.open_stream() if isinstance(card, GraphDevice) else None
        opened: Any = card
        _streams.setdefault(
            card, Streams(first, opened.open_stream(), opened.open_stream()) if first else None
        )
    return _streams[card]


class GraphDevice(Device):
    """A subclass gives `table`, `upload`, `download` and `build`. Memory is any object of its choice."""

    defers_checks = False  # whether its kernels survive any index, so that no launch has to await a check
    narrows_int64 = False  # whether it gets int32 in place of int64
    reuses_inputs = False  # whether `specialize` is offered inputs to overwrite
    fused_operators: Sequence[CustomOperator] = ()  # each replaces its body, wherever a graph has that

    _takes_checks = False  # whether `build` gets them, and raises their errors itself
    _runs_ahead = False  # whether a run returns before it is done, so that a download is a wait

    @abstractmethod
    def upload(self, array: Array) -> Any:
        """New memory with a copy of the array. It is dropped when no tensor holds it."""

    @abstractmethod
    def download(self, memory: Any) -> Array:
        """The elements, in their shape and dtype. With streams, they may arrive later."""

    @abstractmethod
    def build(self, graph: Graph) -> Runner:
        """A function from the memory of each input to that of each output. It leaves its inputs unchanged."""

    def specialize(self, graph: Graph, scalars: int, reused: Sequence[int]) -> Runner:
        """`build`, but the last `scalars` inputs arrive as Python numbers.

        The first outputs may overwrite the `reused` inputs, whose types they have.
        """
        run, count = self.build(graph), len(graph.inputs) - scalars
        kinds = [value.dtype for value in graph.inputs[count:]]
        return lambda *inputs: run(
            *inputs[:count], *(self.upload(number_array(n, dtype)) for n, dtype in zip(inputs[count:], kinds))
        )

    def open_stream(self) -> Stream | None:
        """A new stream, if it has any. Kernels and copies then only queue their work on the current one."""
        return None

    def copy_from(self, card: Any, memory: Any) -> Any:
        """New memory with a copy of some on another card of its kind, or None to go through the host."""
        return None

    def current_stream(self) -> Stream | None:
        """Where a kernel or a copy queues its work. Oarlock has put the waits before it."""
        return streams.current if (streams := streams_of(self)) else None

    def timed(self, kernel: str) -> contextlib.AbstractContextManager[None]:
        """The block's launches count as that kernel, for `oarlock.observe` and the profiler."""
        if not observation.watching:
            return contextlib.nullcontext()
        return timing.timed(self, GraphDevice.current_stream(self), f"{self}: {kernel}")

    def synchronize(self) -> None:
        if streams := streams_of(self):
            streams.synchronize()

    def claims(self, node: Node) -> bool:
        if node.op is check:
            return True
        if self.narrows_int64 and narrowing.is_wide(node):
            (narrowed,) = narrowing.narrowed(Graph(node.operands, [node], [])).nodes
            return narrowing.can_narrow(node) and self._lists(narrowed) and self._can_check(node)
        return self._lists(node) and (not isinstance(node.op, Composite) or self._can_check(node))

    def _can_check(self, node: Node) -> bool:
        added = [graph for find in self._conditions() if (graph := find(node))]
        return all(self.claims(part) for graph in added for part in graph.nodes)

    def _lists(self, node: Node) -> bool:
        return super().claims(node)

    def _conditions(self) -> list[conditions.Conditions]:
        """What Oarlock checks beside a kernel."""
        found: list[conditions.Conditions] = []
        if self.defers_checks:
            found.append(lambda node: conditions.inner_checks(node, self.claims))
        if self.narrows_int64:
            found.append(lambda node: narrowing.overflow_checks(node, UnsupportedError))
        return found

    def write(self, array: Array) -> Buffer:
        type, sent = TensorType(dtypes.of(array), array.shape), array
        if self.narrows_int64 and type.dtype is dtypes.int64:
            require_32_bits(self, array.min(initial=0), array.max(initial=0))
            sent = array.astype(np.int32)
        if streams := streams_of(self):
            memory, work = streams.submit(streams.uploads, lambda: [self.upload(sent)], bytes=sent.nbytes)
            buffer = HeldBuffer(self, memory[0], type, work)
        else:
            buffer = HeldBuffer(self, self.upload(sent), type)
        if self.defers_checks and type.dtype in dtypes.BITS and array.size <= conditions.HOST_ELEMENTS:
            buffer.layout, buffer.mirror = MIRRORED, np.array(array)
        return buffer

    def _start_download(self, memory: Any, work: Work | None) -> Callable[[], Array]:
        if (streams := streams_of(self)) is None:
            return lambda: self.download(memory)
        array, copying = streams.submit(streams.downloads, lambda: self.download(memory), [work], [memory])

        def finish() -> Array:
            copying.finish()
            return array  # type: ignore[no-any-return]

        return finish

    def read(self, buffer: Buffer) -> Array:
        assert isinstance(buffer, HeldBuffer)
        return self._widened(self._start_download(buffer.memory, buffer.work)(), buffer.type)

    def start_reading(self, buffer: Buffer) -> Callable[[], Array] | None:
        assert isinstance(buffer, HeldBuffer)
        if streams_of(self) is None:
            return None
        finish, type = self._start_download(buffer.memory, buffer.work), buffer.type
        return lambda: self._widened(finish(), type)

    def _widened(self, array: Array, type: TensorType) -> Array:
        return array.astype(np.int64) if self.narrows_int64 and type.dtype is dtypes.int64 else array

    def copied(self, buffer: Buffer) -> Buffer | None:
        if type(buffer.device) is not type(self) or type(self).copy_from is GraphDevice.copy_from:
            return None
        assert isinstance(buffer, HeldBuffer)
        source, memory, work = buffer.device, buffer.memory, None
        if streams := streams_of(self):
            (copy,), work = streams.submit(
                streams.uploads, lambda: [self.copy_from(source, memory)], [buffer.work], [memory],
                bytes=int(buffer.type.nbytes),
            )  # fmt: skip
        else:
            copy = self.copy_from(source, memory)
        if copy is None:
            return None
        made = HeldBuffer(self, copy, buffer.type, work)
        made.layout, made.mirror = buffer.layout, buffer.mirror
        return made

    def compile(self, graph: Graph, sources: Sequence[InputInfo], scope: SizeScope) -> Compiled:
        return Built(self, streams_of(self), graph, sources)
