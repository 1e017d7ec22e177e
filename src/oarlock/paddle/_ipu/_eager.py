"""The eager route: under a strategy, one call of a `to_static` function is one run of a compiled program."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.graph import TensorType
from oarlock.graph.dtypes import float16, float32
from oarlock.paddle._core.call import converted
from oarlock.paddle._core.nests import leaves, map_leaves
from oarlock.paddle._ipu._batching import Batching
from oarlock.paddle._ipu._engine import Engine
from oarlock.paddle._ipu._values import Values
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.autograd import grad
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.static._program import Program
from oarlock.paddle.static._scope import Scope
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.runtime.execute.bounded import BoundedCache
from oarlock.runtime.tensor import placement, state
from oarlock.runtime.tensor.dispatch import filled
from oarlock.runtime.tensor.tracing import traced

_REDUCTIONS: dict[Any, str] = {0: "sum", 1: "mean", 2: "none", "sum": "sum", "mean": "mean", "none": "none"}


class _Marked(threading.local):
    losses: list[Tensor] | None = None  # only while a route records


_marked = _Marked()


def identity_loss(x: Tensor, reduction: str | int = "none") -> Tensor:
    """`x`, reduced by "sum" (0), "mean" (1) or "none" (2), and marked as the loss for the eager route."""
    kind = _REDUCTIONS.get(reduction.lower() if isinstance(reduction, str) else reduction)
    if kind is None:
        raise ValueError(
            f"identity_loss: reduction must be 'sum', 'mean', 'none', 0, 1 or 2, not {reduction!r}"
        )
    loss: Tensor = x.clone() if kind == "none" else getattr(x, kind)()
    if _marked.losses is not None:
        _marked.losses.append(loss)
    return loss


def _as_input(leaf: Any) -> Any:
    return to_tensor(leaf) if isinstance(leaf, np.ndarray) else leaf


def _as_declared(argument: Any, spec: Any) -> Any:
    """Under `enable_fp16`, float16 may be fed where the function is declared to take float32."""
    halved = isinstance(argument, Tensor) and argument.dtype is float16
    return converted(argument, float32) if halved and getattr(spec, "dtype", None) is float32 else argument


def _micro_type(x: Tensor, count: int) -> TensorType:
    if count > 1 and (not x.ndim or x._shape[0] % count):
        raise ValueError(f"Unexpected number of input elements: {x._type} is not {count} micro-batches")
    return TensorType(x.dtype, (x._shape[0] // count, *x._shape[1:])) if count > 1 else x._type


def _train(program: Program, optimizer: Any, marked: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """With no loss marked, the last output that has a gradient is the loss."""
    losses = marked or [x for x in outputs if not x.stop_gradient][-1:]
    if not losses:
        raise ValueError("the function gives no loss to train on: return one, or mark it with identity_loss")
    trainable = [x for x in optimizer._parameter_list if not x.stop_gradient]
    seeds: list[Any] = [filled(1, loss._type) for loss in losses]
    found = grad(list(losses), trainable, seeds, create_graph=True, allow_unused=True)
    pairs = [(x, program._trace.local(by)) for x, by in zip(trainable, found) if by is not None]
    program._backwards += [(traced(seed), [by for _, by in pairs]) for seed in seeds]
    program._steps.append((optimizer, pairs))


class _Step:
    """One function, recorded for one kind of arguments. The model's own tensors are its scope."""

    def __init__(self, function: Callable[..., Any], arguments: Any, options: Values) -> None:
        program, count = Program(), Batching.of(options.held).total
        if (
            options["accumulation_and_replication_reduction_type"] == 2
            and options["replicated_graph_count"] > 1
        ):
            raise NotImplementedError(
                "in eager mode, replicas share the model's weights and need a reduction"
            )

        def declared(x: Any) -> Any:
            if isinstance(x, Tensor):
                x = program._trace.argument(_micro_type(x, count))
                program._feeds[str(len(program._feeds))] = traced(x)
            return x

        marked: list[Tensor] = []
        _marked.losses = marked
        try:
            with program._trace.recording(), state.grad_mode(options["is_training"]):
                args, keywords = map_leaves(declared, arguments)
                self._result = function(*args, **keywords)
                outputs = [x for x in leaves(self._result) if isinstance(x, Tensor)]
                if options["is_training"] and options.optimizer is not None:
                    _train(program, options.optimizer, marked, outputs)
        finally:
            _marked.losses = None
        self._scope, self._optimizer = Scope(), options.optimizer
        self._scope._tensors = program._state()
        self._engine = Engine(program, list(program._feeds), outputs, self._scope, options)

    def __call__(self, tensors: Sequence[Tensor]) -> Any:
        for tensor in self._scope._tensors.values():
            placement.settle(tensor, state.current_device())
        if self._optimizer is not None:
            self._scope._optimizer_states[self._optimizer] = self._optimizer._states
        with state.isolated(), state.grad_mode(False):
            self._engine.load()
            try:
                results = iter(self._engine.run({str(number): x for number, x in enumerate(tensors)}))
            finally:
                self._engine.store()
                self._engine.unload()
        return map_leaves(lambda x: next(results) if isinstance(x, Tensor) else x, self._result)


class Route:
    """It takes over once the strategy has an optimizer, or the current device is the IPU."""

    def __init__(self, strategy: Any) -> None:
        self._strategy = strategy
        self._steps: BoundedCache[_Step] = BoundedCache(16)

    def __call__(self, function: Callable[..., Any], args: Any, keywords: Any, specs: Sequence[Any]) -> Any:
        options: Values = self._strategy._ipu_strategy
        if options.optimizer is None and state.current_device().name != "ipu":
            return function(*args, **keywords)
        # An array would be recorded as a constant, which the key cannot tell from another.
        args, keywords = map_leaves(_as_input, (args, keywords))
        if options["enable_fp16"]:
            args = (*map(_as_declared, args, specs), *args[len(specs) :])
        given, owner = leaves((args, keywords)), getattr(function, "__self__", None)
        modes = [x.training for x in owner.sublayers(include_self=True)] if isinstance(owner, Layer) else []
        settings = {name: x for name, x in options.held.items() if not name.startswith("runtime_options")}
        described = map_leaves(lambda x: x._type if isinstance(x, Tensor) else x, (args, keywords))
        key = function, options.optimizer, repr([described, modes, settings])
        step = self._steps.get(key) or self._steps.put(key, _Step(function, (args, keywords), options))
        self._strategy.need_compile = False
        return step([x for x in given if isinstance(x, Tensor)])
