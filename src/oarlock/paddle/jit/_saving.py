"""Traces a layer or a function, and writes it as a model."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from oarlock import settings
from oarlock.graph import Graph, Value, prune
from oarlock.ops.elementwise import detach
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.jit._marking import StaticFunction
from oarlock.paddle.jit._tracing import ConcreteProgram
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.static._program import Program
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.tracing import traced

# Paddle's settings that make no difference to what is written here.
_IDLE_SETTINGS = {"with_hook", "combine_params", "clip_extra", "skip_forward"}


class TracedModel(NamedTuple):
    """A graph, and what each of its inputs is: a named input, a tensor to store, or half a random key."""

    graph: Graph
    inputs: dict[str, Value]
    stored: dict[Value, Tensor]
    keys: list[Value]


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


def _completed(given: Any, declared: Any) -> Any:
    """Export tools leave out the inputs that they take to be unused, but the Python may still read them."""
    if isinstance(given, dict) and isinstance(declared, dict):
        return declared | {key: _completed(x, declared.get(key)) for key, x in given.items()}
    if isinstance(given, list) and isinstance(declared, list | tuple):
        return [*map(_completed, given, declared), *given[len(declared) :], *declared[len(given) :]]
    return given


def _has(nest: Any, place: Sequence[Any]) -> bool:
    try:
        for key in place:
            nest = nest[key]
    except LookupError:
        return False
    return True


def _positions(caller: str, output_spec: Sequence[Any], marked: StaticFunction, count: int) -> list[int]:
    programs = marked.program_cache.concrete_programs()
    known = {id(x): n for program in programs for n, x in enumerate(program.outputs)}
    found = [known.get(id(x), x) for x in output_spec]
    if not all(isinstance(n, int) and -count <= n < count for n in found):
        raise ValueError(
            f"{caller}: output_spec must list positions among the {count} outputs,"
            " or members of the marked function's `outputs`"
        )
    return found


def _tested_graph(caller: str, program: Program, results: list[Tensor]) -> Graph:
    """What the results need of the program, as it is cloned for testing. It must not rely on its writes."""
    trace = program._trace
    changed: list[Any] = [write.tensor for write in trace.writes.values() if write.tensor.persistable]
    ends = [*map(traced, results), *map(program._value_of, changed)]
    whole = program.clone(for_test=True)._needed_for(ends)
    graph = prune(replace(whole, inputs=trace.graph.inputs, outputs=whole.outputs[: len(results)]))
    used, copies = graph.used(), {x.outputs[0]: x.inputs[0] for x in whole.nodes if x.op is detach}
    for tensor, new in zip(changed, whole.outputs[len(results) :]):
        old = {value for value, x in trace.captured.items() if x._cell is tensor._cell}
        # Statistics that are only gathered may as well stay as they are.
        if copies.get(new, new) not in old and not used.isdisjoint({new, *old}):
            raise NotImplementedError(
                f"{caller}: the function changes {tensor.name}, which a saved model cannot do"
            )
    return graph


def traced_model(
    caller: str, layer: Any, input_spec: Sequence[Any] | None, output_spec: Sequence[Any] | None = None,
    input_names_after_prune: Sequence[str] | None = None, skip_prune_program: bool = False, **configs: Any,
) -> TracedModel:  # fmt: skip
    """What a layer or a function computes in evaluation mode. The arguments are those of `save`."""
    if refused := sorted(name for name, value in configs.items() if name not in _IDLE_SETTINGS and value):
        raise NotImplementedError(f"{caller}: Oarlock does not have the setting {refused[0]}")
    if not callable(layer):
        raise TypeError(f"{caller}: needs a Layer or a function, not {type(layer).__name__}")
    if not isinstance(input_spec, list | tuple | None):
        raise TypeError(f"{caller}: input_spec must be a list, not {type(input_spec).__name__}")
    function = layer.forward if isinstance(layer, Layer) else layer
    if not isinstance(function, StaticFunction):
        function = StaticFunction(function, getattr(layer, "_saved_spec", None))
    call: tuple[Sequence[Any], dict[str, Any]]
    if input_spec is None:
        call = function._described_call()
    else:
        call = _completed(list(input_spec), function._input_spec), {}
    with _evaluating(layer if isinstance(layer, Layer) else function.class_instance):
        program = ConcreteProgram(layer, *call)
    trace, results = program.main_program._trace, program.outputs
    if output_spec is not None:
        results = [results[n] for n in _positions(caller, output_spec, function, len(results))]
    if not results:
        raise ValueError(f"{caller}: the function gives no tensors")
    graph = _tested_graph(caller, program.main_program, results)
    feeds, used = program.main_program._feeds, graph.used()
    wanted = set(feeds)
    if input_spec is not None and not skip_prune_program:
        wanted = {name for place, name in program._places.items() if _has(input_spec, place)}
    if input_names_after_prune is not None:
        wanted = set(input_names_after_prune)
        if unfit := sorted((wanted - feeds.keys()) | {x for x in feeds.keys() - wanted if feeds[x] in used}):
            raise ValueError(f"{caller}: input_names_after_prune is wrong about the input {unfit[0]!r}")
    inputs = {name: value for name, value in feeds.items() if name in wanted or value in used}
    # A tensor may have been written since it was used, if only in the trace.
    stored: Any = {
        value: x if x._cell.value is trace.contents[value] else wrap(trace.contents[value])
        for value, x in trace.captured.items()
    }
    return TracedModel(graph, inputs, stored, trace.keys)


def save(
    layer: Any, path: str | os.PathLike[str], input_spec: Sequence[Any] | None = None, **configs: Any
) -> None:
    """Writes `path.json` and `path.pdiparams`: what a layer or a function computes in evaluation mode.

    `input_spec` has an `InputSpec`, an example tensor or a fixed Python value for each argument. Inputs that
    were declared to `to_static` and are left out here stay only if they are used. `output_spec` picks outputs
    by position, and `input_names_after_prune` names the inputs that stay.
    """
    from oarlock.paddle._opset import writing

    if not settings.flag("FLAGS_enable_pir_api", True):
        warnings.warn("jit.save: Oarlock writes the model as .json, and never as .pdmodel", stacklevel=2)
    writing.write(path, *traced_model("jit.save", layer, input_spec, **configs))
