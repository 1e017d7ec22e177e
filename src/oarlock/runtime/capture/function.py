"""The one way to run a captured graph: predictors, loaded models, programs and the IPU all call a `Function`.

Its Python body is traced once for each kind of input. Later calls go from buffers straight to a plan.
"""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from oarlock import devices
from oarlock.devices import Buffer, Device, Executable, InputInfo, observation
from oarlock.graph import Graph, Size, Sizing, TensorType, Value
from oarlock.graph.dtypes import float64
from oarlock.ops.indexing import CheckFailedError
from oarlock.passes.checks import prune_but_checks
from oarlock.passes.constants import lift_constants, split_float64_constants
from oarlock.process import forking, interrupts, overlap
from oarlock.runtime.capture import pinning
from oarlock.runtime.capture.replay import KeySource, random_keys
from oarlock.runtime.execute import tiers
from oarlock.runtime.execute.bounded import BoundedCache
from oarlock.runtime.execute.plans import Plan, observed
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import TensorBase, wrap
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.placement import value_on
from oarlock.runtime.tensor.tracing import Trace, UntraceableError

# From the inputs and the state to the results. It may write to the state.
Body = Callable[[list[Any], list[Any]], Sequence[TensorBase]]
# Rewrites a trace, given the buffers of those inputs that never change.
Tune = Callable[[Graph, Mapping[Value, Buffer], Device], Graph]
Flags = Sequence[Sequence[bool]]

_MISFITS = (ValueError, IndexError, ZeroDivisionError)
_CAPTURES, _BINDINGS = 32, 64
_ATTEMPTS = 8  # at other sizes, before a body that has never been traced is given up on


class _Capture:
    """One trace of the body. It serves all sizes that pass the guards which it gathered."""

    def __init__(
        self,
        body: Body,
        types: Sequence[TensorType],
        free: Flags,
        held: Sequence[TensorBase],
        tune: Tune | None,
    ) -> None:
        trace, self.device = Trace(), state.current_device()
        general = bool(free) and self.device.symbolic

        def symbolic(size: Size, may_vary: bool) -> Size:
            """Sizes 0 and 1 stay as they are, since they change what broadcasting means."""
            return trace.sizes.symbol(int(size)) if may_vary and size > 1 else size

        self._types = list(types)
        for position, (type, flags) in enumerate(zip(types, free) if general else ()):
            self._types[position] = TensorType(type.dtype, tuple(map(symbolic, type.shape, flags)))
        arguments, count = [trace.argument(type) for type in self._types], len(types) - len(held)
        with trace.recording(), state.grad_mode(False):
            outputs = [trace.local(x) for x in body(arguments[:count], arguments[count:])]
            ends = [trace.local(x) for x in arguments[count:]]
        if any(write.tensor.persistable for write in trace.writes.values()):
            raise UntraceableError("the function changes a tensor that is not among its state")
        given = trace.graph.inputs[: len(types)]
        self.written = [n for n, end in enumerate(ends) if end is not given[count + n]]
        self.count, self._results = len(outputs), [*outputs, *(ends[n] for n in self.written)]
        graph = prune_but_checks(replace(trace.graph, outputs=self._results))
        self._parameters = [False] * count + [x._is_parameter for x in held]
        self._scope, self._admits = trace.sizes, trace.sizes.evaluator(())
        self._finish(self._closed(graph, trace, given, general), trace.keys, general, tune)

    def _closed(self, graph: Graph, trace: Trace, given: list[Value], general: bool) -> Graph:
        """The graph whose last inputs are the constant tensors that it needs."""
        used = graph.used()
        captured = [value for value in trace.captured if value in used]
        # Held as values, so that no caller who is given one can overwrite it.
        self.constants = [value_on(trace.contents[x], self.device) for x in captured]
        self._parameters += [general or trace.captured[x]._is_parameter for x in captured]
        graph = replace(graph, inputs=[*given, *captured])
        if not self.device.falls_back and not self.device.computes_in(float64):
            work, graph = split_float64_constants(graph)
            found = Plan(work, [], devices.find("cpu")).run([], [])
            self.constants += [Lazy.of(self.device.adopt(x)) for x in found]
            self._parameters += [False] * len(work.outputs)
        self.buffers = [value.computed() for value in self.constants]
        return graph

    def _finish(self, graph: Graph, keys: list[Value], general: bool, tune: Tune | None) -> None:
        made = [value for value in dict.fromkeys(self._results) if value not in graph.inputs]
        places = {value: n for n, value in enumerate([*graph.inputs, *made])}
        self.picks = [places[value] for value in self._results]
        constants = dict(zip(graph.inputs[::-1], self.buffers[::-1]))
        graph = Graph([*graph.inputs, *keys], graph.nodes, made)
        graph = tune(graph, constants, self.device) if tune else graph
        nodes = [replace(node, origin=n) for n, node in enumerate(graph.nodes)]
        self.graph, self.keys, self.numbers = replace(graph, nodes=nodes), keys, list[Any]()
        if not general:  # as operands, sizes among the constants are no part of the compiled code
            self.graph, self.numbers = lift_constants(self.graph)
        self.ops = [node.op for node in nodes]
        self.is_staged = any(node.regions or isinstance(node.op, Sizing) for node in nodes)
        self._plans: dict[tuple[InputInfo, ...], Plan] = {}

    def symbols_for(self, types: Sequence[TensorType]) -> list[int] | None:
        """The symbols' values, or None if this trace does not hold for those types."""
        symbols: list[Any] = []
        for general, type in zip(self._types, types):
            if (general.dtype, general.ndim) != (type.dtype, type.ndim):
                return None
            for own, size in zip(general.shape, type.shape):
                if not isinstance(own, int) and size > 1:
                    symbols.append(size)
                elif not isinstance(own, int) or size != own:
                    return None
        return None if self._admits(*symbols) is None else symbols

    def donated(self, held: Sequence[TensorBase], values: list[Lazy]) -> tuple[int, ...]:
        """The inputs that a run may overwrite. The last of the `values` are those of `held`."""
        written = [(len(values) - len(held) + n, held[n]) for n in self.written]
        return tuple([n for n, x in written if n not in self.picks and _is_only_holder(x, values, n)])

    def bind(
        self, symbols: Sequence[int], buffers: Sequence[Buffer], donated: Sequence[int], prompt: bool
    ) -> Executable:
        tensors = enumerate(zip([*buffers, *self.buffers], self._parameters))
        infos = [InputInfo(x.layout, parameter=flag, donated=n in donated) for n, (x, flag) in tensors]
        key = (*infos, *[InputInfo(scalar=True)] * (len(self.graph.inputs) - len(infos)))
        if key not in self._plans:
            self._plans[key] = Plan(self.graph, key, self.device, self._scope, prompt)
        return self._plans[key].bind(symbols)


# A trace, its symbols' values, and what runs it for each choice of inputs to overwrite.
# With no trace, the body runs as eager code.
_Binding = tuple[_Capture | None, list[int], dict[tuple[int, ...], Executable]]


class Function:
    """Any number of threads may call it at once. It records no gradients.

    `free` marks, for each input, the axes whose sizes may vary within one trace. Without it, new sizes are
    traced again. Tensors that the body takes from outside must never change: pass those that do as state.
    A `prompt` function takes compiled code as soon as there is some: see `Plan`.
    """

    def __init__(self, body: Body, free: Flags = (), prompt: bool = False, tune: Tune | None = None) -> None:
        self._body, self._free, self._prompt, self._tune = body, free, prompt, tune
        self._captures: deque[_Capture] = deque(maxlen=_CAPTURES)
        self._bound: BoundedCache[_Binding] = BoundedCache(_BINDINGS)
        self._pins = pinning.Pins()
        self._failures = 0  # traces that the body refused
        self._lock = forking.new_lock()

    @property
    def traceable(self) -> bool:
        return not self._failures

    @property
    def ignores_data(self) -> bool:
        """Whether the calls so far would have run the same code on other data of their sizes."""
        return self.traceable and not any(capture.is_staged for capture in self._captures)

    def __call__(
        self, inputs: Sequence[Lazy], held: Sequence[TensorBase] = (), draw: KeySource = state.random_key,
        writes: bool = True,
    ) -> list[Lazy]:  # fmt: skip
        """The results, computed on the current device. `held` is the state, and `draw` gives random keys.

        Unless it `writes`, the state stays as it is.
        """
        device, values = state.thread.dispatch.pending.device, [*inputs]
        may_pin = self._prompt and not (held or observation.watching or overlap.running)
        if may_pin and (found := self._pins.call(inputs, device, self._pin)) is not None:
            return found
        for tensor in held:
            values.append(tensor._cell.value if tensor._view is None else value_of(tensor))
        if state.several_devices:
            values = [*map(value_on, values, itertools.repeat(device))]
        buffers: list[Buffer] = []
        traits: list[Hashable] = [device]
        for value in values:
            buffers.append(buffer := value.buffer or value.computed())
            traits += buffer.type, buffer.layout
        value = None  # type: ignore[assignment]  # or the last could never be overwritten
        key = (*traits,)
        capture, symbols, executables = self._bound.get(key) or self._bind(key, buffers, held, device)
        if capture is None:
            return self._untraced(values[: len(inputs)], held)
        written = capture.written if writes else ()
        donated = capture.donated(held, values) if written else ()
        if (run := executables.get(donated)) is None:
            with self._lock:
                run = executables[donated] = capture.bind(symbols, buffers, donated, self._prompt)
        numbers = capture.numbers
        if capture.keys:
            numbers = [x.number for x in random_keys(capture.keys, draw).values()] + numbers  # type: ignore[union-attr]
        try:
            run = observed(run, capture.graph, device) if observation.watching else run
            values += capture.constants
            for made in run(buffers + capture.buffers, numbers):
                values.append(Lazy.of(made))
            results = []
            for n in capture.picks:
                results.append(values[n])
            if capture.written:
                for n, result in zip(written, results[capture.count :]):
                    held[n]._cell.write(result)
                del results[capture.count :]
            return results
        except CheckFailedError as failure:
            raise failure.error_of(capture.ops[failure.origin]) from None
        except _MISFITS:
            if not (self._free and capture.is_staged):
                raise
        finally:
            interrupts.release()
        # The trace had to guess at sizes that the data decides. The body gets them right, or says why not.
        return self._untraced(values[: len(inputs)], held)

    def _pin(self, inputs: Sequence[Lazy], device: Device) -> pinning.Pinned | None:
        """For a call that has been made before, once it has compiled code."""
        key = (device, *itertools.chain(*[(x.type, None) for x in inputs]))
        capture, _, executables = self._bound.get(key) or (None, [], {})
        if capture is None or capture.keys or () not in executables:
            return None
        if not (pinned := getattr(tiers.code_of(executables[()]), "pinned", None)):
            return None
        buffers = [device.write(x.to_numpy()) for x in inputs] + capture.buffers
        if (found := pinned(buffers, capture.numbers)) is None:
            return None
        results = [[*buffers, *found[1]][n] for n in capture.picks]
        if any(x.type.nbytes > pinning.MOST_BYTES for x in results):
            return None
        arrays = [*map(device.read, buffers[: len(inputs)])]
        return pinning.Pinned(arrays, found[0], [(device.read(x), x.type) for x in results])

    def _bind(
        self, key: Hashable, buffers: Sequence[Buffer], held: Sequence[TensorBase], device: Device
    ) -> _Binding:
        types = [buffer.type for buffer in buffers]
        with self._lock:
            for capture in self._captures:
                if capture.device is device and (symbols := capture.symbols_for(types)) is not None:
                    return self._bound.put(key, (capture, symbols, {}))
            try:
                if self._captures or self._failures < _ATTEMPTS:
                    capture = _Capture(self._body, types, self._free, held, self._tune)
                    self._captures.appendleft(capture)
                    return self._bound.put(key, (capture, capture.symbols_for(types) or [], {}))
            except UntraceableError:
                self._failures += 1
            return self._bound.put(key, (None, [], {}))

    def _untraced(self, inputs: Sequence[Lazy], held: Sequence[TensorBase]) -> list[Lazy]:
        with (
            state.isolated(pace="prompt") if self._prompt else contextlib.nullcontext(),
            state.grad_mode(False),
        ):
            results = [value_of(x) for x in self._body([*map(wrap, inputs)], [*held])]
            state.synchronize()
        for result in results:
            result.computed()
        return results


def _is_only_holder(tensor: TensorBase, values: list[Lazy], position: int) -> bool:
    """Whether nothing but the tensor, and that place in the list, refers to its value."""
    buffer, old = values[position].computed(), weakref.ref(values[position])
    if buffer.shared or tensor._cell.value is not values[position]:
        return False
    values[position] = tensor._cell.value = Lazy.of(buffer)
    if (survivor := old()) is not None:
        values[position] = tensor._cell.value = survivor
    return survivor is None
