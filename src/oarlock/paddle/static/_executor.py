"""Runs programs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.formats.model import Declared
from oarlock.graph import Dim, Graph, Value, sizes
from oarlock.paddle._models.feeds import fed_tensor
from oarlock.paddle._nests import leaves, refilled
from oarlock.paddle._place import CPUPlace, device_of
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.static._program import Program, default_main_program, in_scope
from oarlock.paddle.static._scope import Scope, global_scope
from oarlock.paddle.static.io import LoadedProgram
from oarlock.passes.resizing import checked, with_symbols
from oarlock.runtime import state
from oarlock.runtime.dispatch import Operand, copy_of, value_of
from oarlock.runtime.replay import random_keys, replay
from oarlock.runtime.variables import holding


class BuildStrategy:
    """Paddle's switches for its graph passes. Any may be set, and none has an effect here."""


class CompiledProgram:
    """The program itself: every program is compiled when it first runs."""

    def __init__(self, program_or_graph: Program, build_strategy: BuildStrategy | None = None) -> None:
        self._program = program_or_graph


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """That many places, by default one."""
    return [CPUPlace() for _ in range(device_count or 1)]


class Executor:
    """Runs programs on the current device."""

    def __init__(self, place: Any = None) -> None:
        device_of(place)
        self.place = place

    def close(self) -> None:
        """An executor holds nothing, so there is nothing to do."""

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """The fetched values, given as tensors or names. A parameter's is the one after this run's update."""
        program = (
            program._program if isinstance(program, CompiledProgram) else program or default_main_program()
        )
        if not isinstance(program, Program):
            raise TypeError(f"run: needs a Program, not {type(program).__name__}")
        (fed,) = feed if isinstance(feed, Sequence) else [feed or {}]
        fetches = (
            [] if fetch_list is None else fetch_list if isinstance(fetch_list, list | tuple) else [fetch_list]
        )
        wanted = [program.var(x) if isinstance(x, str) else x for x in leaves(fetches)]
        if strays := [x for x in wanted if not isinstance(x, Tensor)]:
            raise TypeError(f"run: fetch_list takes tensors and names, not {type(strays[0]).__name__}")
        scope = scope or global_scope()
        with state.set_aside(), state.grad_mode(False):
            for started in program._starts:
                for declared in started._state().values():
                    scope._initialize(declared)
            run: Any = LoadedProgram._run if isinstance(program, LoadedProgram) else _run
            results = run(program, fed, wanted, scope)
            state.synchronize()
            return list(refilled(fetches, [x.numpy() if return_numpy else copy_of(x) for x in results]))


def _fed(program: Program, feed: Mapping[str, Any]) -> dict[Value, Tensor]:
    return {
        value: fed_tensor(Declared.of(name, value.type), feed[name], exact=True)
        for name, value in program._feeds.items()
        if name in feed
    }


def _graph_for(
    program: Program, outputs: Sequence[Value], fed: Mapping[Value, Tensor]
) -> tuple[Graph, Graph]:
    """What has to run, with its symbols and with this feed's sizes."""
    key = (len(program._trace.graph.nodes), *outputs)
    general = program._graphs.get(key) or program._graphs.put(key, program._needed_for(outputs))
    pairs = (pair for value, tensor in fed.items() for pair in zip(value.shape, tensor._shape))
    symbols = {sizes.source(own): size for own, size in pairs if isinstance(own, Dim)}
    missing = {name: value for name, value in program._feeds.items() if value not in fed}
    needed = [name for name, value in missing.items() if value in general.inputs]
    if not needed:
        try:
            sized = (key, *symbols.items())
            return general, program._graphs.get(sized) or program._graphs.put(
                sized, checked(with_symbols(general, symbols))
            )
        except NameError as error:
            needed = [
                name for name, value in missing.items() if str(error.name) in map(sizes.source, value.shape)
            ]
    raise ValueError(f"run: the feed lacks the input {', '.join(map(repr, needed))}")


def _run(program: Program, feed: Mapping[str, Any], wanted: Sequence[Tensor], scope: Scope) -> list[Any]:
    trace, stored = program._trace, {x._cell: x for x in program._state().values()}
    updated = [stored[cell] for cell in trace.writes if cell in stored]
    computed = [x for x in wanted if not x.persistable]
    outputs = [program._value_of(x) for x in (*computed, *updated)]
    outputs += [gradient for _, pairs in program._steps for _, gradient in pairs]
    fed = _fed(program, feed)
    general, sized = _graph_for(program, outputs, fed)

    given: dict[Value, Operand] = {**random_keys(trace.keys), **fed}

    def operand(value: Value) -> Operand:
        if value in given:
            return given[value]
        cell = trace.captured[value]._cell
        return scope._current(stored[cell]) if cell in stored else holding(trace.contents[value])

    results = iter(replay(sized, [operand(value) for value in general.inputs]))
    found = {x: next(results) for x in computed}
    for declared, result in zip(updated, results):
        scope._current(declared)._cell.write(value_of(result))
    for optimizer, pairs in program._steps:
        twin = in_scope(optimizer, [x for x, _ in pairs], scope)
        twin.apply_gradients(list(zip(twin._parameter_list, results)))
    return [found[x] if x in found else scope._current(x) for x in wanted]
