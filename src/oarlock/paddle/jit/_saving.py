"""Traces a layer or a function, and writes it as a model."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from oarlock.graph import Value
from oarlock.paddle._core.nests import leaves, map_leaves
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.jit._marking import StaticFunction
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.static.input import InputSpec
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.tracing import Trace, traced

# Paddle's settings that make no difference to what is written here.
_IDLE_SETTINGS = {"with_hook", "combine_params", "clip_extra", "skip_forward", "skip_prune_program"}


@contextlib.contextmanager
def _evaluating(owner: Any) -> Iterator[None]:
    layers = owner.sublayers(include_self=True) if isinstance(owner, Layer) else []
    modes = [layer.training for layer in layers]
    if layers:
        owner.eval()
    try:
        yield
    finally:
        for layer, training in zip(layers, modes):
            layer.training = training


def _described_call(function: Any, input_spec: Sequence[Any] | None) -> tuple[Sequence[Any], dict[str, Any]]:
    marked = isinstance(function, StaticFunction)
    input_spec = function._input_spec if input_spec is None and marked else input_spec
    if input_spec is not None:
        if not isinstance(input_spec, list | tuple):
            raise TypeError(f"jit.save: input_spec must be a list, not {type(input_spec).__name__}")
        return input_spec, {}
    if marked and function._last_call is not None:
        return function._last_call  # type: ignore[no-any-return]
    raise ValueError("jit.save: give an input_spec, here or to to_static, or call the marked function first")


def _argument_names(function: Callable[..., Any], count: int) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"x{n}" for n in range(len(names), count))][:count]


class _Inputs:
    """Makes a trace's inputs from their descriptions."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.named: dict[str, Value] = {}

    def argument(self, name: str, nest: Any) -> Any:
        several = sum(isinstance(leaf, InputSpec | Tensor) for leaf in leaves(nest)) > 1

        def stand_in(spec: Any) -> Any:
            spec = InputSpec(spec._shape, spec.dtype) if isinstance(spec, Tensor) else spec
            if not isinstance(spec, InputSpec):
                return spec
            tensor: Any = self._trace.argument(spec._type_in(self._trace.sizes))
            tensor._name = spec.name or (f"{name}_{len(self.named)}" if several else name)
            tensor._tracked = not spec.stop_gradient and spec.dtype.differentiable
            if self.named.setdefault(tensor._name, traced(tensor)) is not traced(tensor):
                raise ValueError(f"jit.save: two inputs are named {tensor._name!r}")
            return tensor

        return map_leaves(stand_in, nest)


def save(
    layer: Any, path: str | os.PathLike[str], input_spec: Sequence[Any] | None = None, **configs: Any
) -> None:
    """Writes `path.json` and `path.pdiparams`: what a layer or a function computes in evaluation mode.

    `input_spec` has an `InputSpec`, an example tensor or a fixed Python value for each argument.
    """
    from oarlock.paddle._opset import writing

    if refused := sorted(name for name, value in configs.items() if name not in _IDLE_SETTINGS and value):
        raise NotImplementedError(f"jit.save: Oarlock does not have the setting {refused[0]}")
    if not callable(layer):
        raise TypeError(f"jit.save: needs a Layer or a function, not {type(layer).__name__}")
    function = layer.forward if isinstance(layer, Layer) else layer
    args, keywords = _described_call(
        function, getattr(layer, "_saved_spec", None) if input_spec is None else input_spec
    )
    trace = Trace()
    inputs = _Inputs(trace)
    args = list(map(inputs.argument, _argument_names(function, len(args)), args))
    keywords = {name: inputs.argument(name, nest) for name, nest in keywords.items()}
    owner = getattr(getattr(function, "dygraph_function", function), "__self__", layer)
    with _evaluating(owner), trace.recording():
        results = [leaf for leaf in leaves(layer(*args, **keywords)) if leaf is not None]
        outputs = [trace.local(x if isinstance(x, Tensor) else to_tensor(x)) for x in results]
    if not outputs:
        raise ValueError("jit.save: the function gives no tensors")
    if changed := [write.tensor for write in trace.writes.values() if write.tensor.persistable]:
        name = getattr(changed[0], "name")  # noqa: B009
        raise NotImplementedError(f"jit.save: the function changes {name}, which a saved model cannot do")
    # A tensor may have been written since it was used, if only in the trace.
    stored: Any = {
        value: x if x._cell.value is trace.contents[value] else wrap(trace.contents[value])
        for value, x in trace.captured.items()
    }
    outputs = [trace.as_outputs.get(value, value) for value in outputs]
    writing.write(path, replace(trace.graph, outputs=outputs), inputs.named, stored, trace.keys)
