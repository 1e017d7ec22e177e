"""Runs a pure function of tensors without its Python: traced once for all sizes, and bound for each."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from oarlock.devices import Device, InputInfo
from oarlock.graph import Graph, TensorType, prune
from oarlock.ops.indexing import CheckFailedError
from oarlock.passes.resizing import with_symbols
from oarlock.process import forking
from oarlock.runtime.capture.replay import random_keys, replay
from oarlock.runtime.execute.bounded import BoundedCache
from oarlock.runtime.execute.compilation import compile_graph
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import TensorBase, wrap
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.placement import value_on
from oarlock.runtime.tensor.tracing import Trace, UntraceableError

Body = Callable[[list[TensorBase]], list[TensorBase]]
_Run = Callable[[list[Lazy]], list[Lazy]]

_VARIANTS, _BINDINGS = 32, 16
_type_of = operator.attrgetter("type")


def _on_values(body: Body) -> _Run:
    def run(inputs: list[Lazy]) -> list[Lazy]:
        with state.grad_mode(False):
            results = [value_of(x) for x in body([wrap(value) for value in inputs])]
        for result in results:
            result.computed()
        return results

    return run


class _Variant:
    """One trace. It serves all sizes that pass the guards which it gathered."""

    def __init__(self, body: Body, types: Sequence[TensorType], free: Sequence[Sequence[bool]]) -> None:
        self._trace, self._device = Trace(), state.current_device()
        self._scope = self._trace.sizes
        self._types = [self._general(type, flags) for type, flags in zip(types, free)]
        arguments = [self._trace.argument(type) for type in self._types]
        with self._trace.recording(), state.grad_mode(False):
            outputs = [self._trace.local(x) for x in body(arguments)]
        if any(write.variable.persistable for write in self._trace.writes.values()):
            raise UntraceableError("the function changes its parameters")
        graph = prune(replace(self._trace.graph, outputs=outputs))
        used = graph.used()
        self._captured = [value for value in self._trace.captured if value in used]
        self._graph = replace(graph, inputs=[*graph.inputs[: len(types)], *self._captured, *self._trace.keys])
        self._contents = [value_on(self._trace.contents[value], self._device) for value in self._captured]
        whole = all(self._device.can_run(node) for node in graph.nodes)
        self._compiled = self._compile() if whole and self._device.symbolic else None
        self._admits = self._scope.evaluator(())

    def _general(self, type: TensorType, free: Sequence[bool]) -> TensorType:
        """Sizes 0 and 1 stay as they are, since they change what broadcasting means."""
        shape = (self._scope.symbol(n) if flag and n > 1 else n for n, flag in zip(type.shape, free))  # type: ignore[arg-type]
        return TensorType(type.dtype, tuple(shape))

    def _compile(self) -> Any:
        self._buffers = [value.computed() for value in self._contents]
        sources = [InputInfo()] * len(self._types)
        sources += [InputInfo(buffer.layout, parameter=True) for buffer in self._buffers]
        sources += [InputInfo(scalar=True)] * len(self._trace.keys)
        reason = f"a model met inputs of {', '.join(map(str, self._types))}"
        return compile_graph(self._graph, sources, self._device, self._scope, lambda: reason)

    def bind(self, types: Sequence[TensorType]) -> _Run | None:
        symbols = []
        for general, type in zip(self._types, types):
            if (general.dtype, general.ndim) != (type.dtype, type.ndim):
                return None
            for own, size in zip(general.shape, type.shape):
                if not isinstance(own, int) and size > 1:
                    symbols.append(size)
                elif not isinstance(own, int) or size != own:
                    return None
        if self._device is not state.current_device() or self._admits(*symbols) is None:
            return None
        if self._compiled is None:
            return self._replaying(with_symbols(self._graph, dict(zip(self._scope.symbols, symbols))))
        executable = self._compiled.bind(symbols)
        return executable and self._running(executable)

    def _replaying(self, graph: Graph) -> _Run:
        captured = [wrap(value) for value in self._contents]
        for variable in captured:
            variable._is_parameter = True

        return _on_values(lambda xs: replay(graph, [*xs, *captured, *random_keys(self._trace.keys).values()]))

    def _running(self, executable: Any) -> _Run:
        device, halves, captured = self._device, self._trace.keys, self._buffers

        def run(inputs: list[Lazy]) -> list[Lazy]:
            given = []
            for value in inputs:
                buffer = value.buffer or value.computed()
                given.append(buffer if buffer.layout is None else device.write(device.read(buffer)))
            keys: Any = halves and [x.number for x in random_keys(halves).values()]  # type: ignore[union-attr]
            try:
                return [*map(Lazy.of, executable(given + captured, keys))]
            except CheckFailedError as failure:
                raise failure.kind(str(failure)) from None

        return run


class Function:
    """Safe to call from several threads. `free` marks, for each input, the axes whose sizes may vary.

    The tensors that the body takes from outside must never change. No gradients are recorded.
    """

    def __init__(self, body: Body, free: Sequence[Sequence[bool]]) -> None:
        self._body, self._free = body, free
        self._untraced = _on_values(body)
        self._variants: deque[_Variant] = deque(maxlen=_VARIANTS)
        self._bound: BoundedCache[_Run] = BoundedCache(_BINDINGS)
        self._traceable = True
        self._lock = forking.new_lock()

    def __call__(self, inputs: list[Lazy], device: Device) -> list[Lazy]:
        """The results, computed. `device` must be the current one."""
        key: Any = (device, *map(_type_of, inputs))
        run = self._bound.get(key)
        if run is None:
            with self._lock:
                run = self._bound.put(key, self._bind(key[1:]))
        return run([value_on(x, device) for x in inputs] if state.several_devices else inputs)

    def _bind(self, types: Sequence[Any]) -> _Run:
        for variant in self._variants:
            if (run := variant.bind(types)) is not None:
                return run
        if self._traceable:
            try:
                self._variants.appendleft(_Variant(self._body, types, self._free))
            except UntraceableError:  # some size depends on the data, so the Python has to run each time
                self._traceable = False
            else:
                return self._variants[0].bind(types) or self._untraced
        return self._untraced
