"""Runs programs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.formats.model import Declared
from oarlock.graph import Dim, Graph, TensorType, Value, sizes
from oarlock.graph.dtypes import float16
from oarlock.paddle._core.call import converted
from oarlock.paddle._core.nests import leaves, listed
from oarlock.paddle._opset.feeds import fed_tensor
from oarlock.paddle._place import at, device_at, place_of
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.initializer._first_values import Drawing
from oarlock.paddle.static._loaded import LoadedProgram
from oarlock.paddle.static._program import Program, default_main_program
from oarlock.paddle.static._scope import Scope, global_scope
from oarlock.paddle.static._work import Captured, Work
from oarlock.passes.resizing import retype
from oarlock.runtime.capture.lists import TensorList
from oarlock.runtime.tensor import generator, state, tracing
from oarlock.runtime.tensor.dispatch import copy_of
from oarlock.runtime.tensor.placement import moved


class BuildStrategy:
    """Paddle's switches for its graph passes. Any may be set, and none has an effect here."""


class CompiledProgram:
    """The program itself: every program is compiled when it first runs."""

    def __init__(self, program_or_graph: Program, build_strategy: BuildStrategy | None = None) -> None:
        self._program = program_or_graph


class Executor:
    """Runs programs on that place, or else on the current device. Parameters move there when used."""

    def __init__(self, place: Any = None) -> None:
        self.place = None if place is None else place_of(device_at(place))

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
        """One flat list of the fetched values, which are given as tensors, names or lists of those.

        A parameter's value is the one after this run's update.
        """
        program = (
            program._program if isinstance(program, CompiledProgram) else program or default_main_program()
        )
        if not isinstance(program, Program):
            raise TypeError(f"run: needs a Program, not {type(program).__name__}")
        feeds = feed if isinstance(feed, Sequence) else [feed or {}]
        if len(feeds) != 1:
            raise ValueError(f"run: it takes one feed, not a list of {len(feeds)}")
        fetches = [_fetched(program, x) for x in leaves(listed(fetch_list))]
        wanted = [item for x in fetches for item in (x if isinstance(x, list) else [x])]
        if strays := [x for x in wanted if not isinstance(x, Tensor)]:
            raise TypeError(f"run: fetch_list takes tensors and names, not {type(strays[0]).__name__}")
        scope = scope or global_scope()
        with state.isolated(), state.grad_mode(False), at(self.place):
            if program._starts:
                _start(program, scope)
            if isinstance(program, LoadedProgram):
                results = _infer(program, feeds[0], wanted, scope)
            else:  # a program that was compiled for the IPU runs its own micro-batches
                run = getattr(type(program), "_run", functools.partial(_run, use_prune=use_prune))
                results = run(program, feeds[0], wanted, scope)
            state.synchronize()
            found = (x.numpy() if return_numpy else copy_of(x) for x in results)
            return [[next(found) for _ in x] if isinstance(x, list) else next(found) for x in fetches]


def _fetched(program: Program, item: Any) -> Any:
    """The tensor that an item of `fetch_list` stands for, or those of a tensor array."""
    if isinstance(item, TensorList):
        return list(item)
    if not isinstance(item, str):
        return item._latest() if hasattr(item, "_latest") else item
    constant = None if program.has_var(item) else tracing.constants.get(item)
    return program.var(item) if constant is None else constant


def _start(startup: Program, scope: Scope) -> None:
    drawing, seed = Drawing(), startup.random_seed
    with generator.default.borrowed((seed, 0)) if seed else contextlib.nullcontext():
        for program in startup._starts:
            for declared in program._state().values():
                scope._initialize(declared, drawing)
            if program._replicas:
                from oarlock.distributed import averaging, communicator  # only replicas should pay for these

                started = [*map(scope._current, program._state().values())]
                averaging.equalize(started, communicator.among(program._replicas))


def _fed(program: Program, feed: Mapping[str, Any]) -> dict[Value, Tensor]:
    fed = {}
    for name, value in program._feeds.items():
        if name in feed:
            halved = value in program._halving.inputs and getattr(feed[name], "dtype", None) in (
                "float16",
                float16,
            )
            declared = Declared.of(name, TensorType(float16, value.shape) if halved else value.type)
            tensor = moved(
                fed_tensor(declared, feed[name], exact=True, any_rank=True), state.current_device()
            )
            fed[value] = converted(tensor, value.dtype)
    return fed


def _captured(work: Work, feeds: Sequence[Value], all_checks: bool) -> Captured:
    program = work.program
    general = program._needed_for([*work.outputs, *(program._checks() if all_checks else ())])
    missing = {name: value for name, value in program._feeds.items() if value not in feeds}
    _refuse_missing([name for name, value in missing.items() if value in general.inputs])

    def graph_for(fed: list[Tensor]) -> Graph:
        pairs = (pair for value, tensor in zip(feeds, fed) for pair in zip(value.shape, tensor._shape))
        try:
            return retype(general, {sizes.source(own): size for own, size in pairs if isinstance(own, Dim)})
        except NameError as error:
            _refuse_missing(
                [name for name, x in missing.items() if str(error.name) in map(sizes.source, x.shape)]
            )
            raise

    return work.captured(general.inputs, feeds, graph_for)


def _refuse_missing(names: Sequence[str]) -> None:
    if names:
        raise ValueError(f"run: the feed lacks the input {', '.join(map(repr, names))}") from None


def _run(
    program: Program, feed: Mapping[str, Any], wanted: Sequence[Tensor], scope: Scope, use_prune: bool
) -> list[Any]:
    if not feed.keys() <= program._feeds.keys():  # a parameter that is fed keeps that value
        program.set_state_dict({name: x for name, x in feed.items() if name in program._state()}, scope)
    computed = [x for x in wanted if not program._keeps_in_scope(x)]
    work, fed = Work(program, computed), _fed(program, feed)
    # A feed that lacks an input asks for a part of the program, as `use_prune` does.
    is_whole = not use_prune and len(fed) == len(program._feeds)
    key = (len(program._trace.graph.nodes), len(work._stored), is_whole, tuple(fed), *work.outputs)
    captured = program._functions.get(key) or program._functions.put(key, _captured(work, [*fed], is_whole))
    if work.changes_state:
        scope._prepare_to_change()
    scope._catch_up()
    fetched, gradients = captured.run([*fed.values()], scope)
    work.step(gradients, scope)
    found = dict(zip(computed, fetched))
    return [found[x] if x in found else scope._current(x) for x in wanted]


def _infer(
    program: LoadedProgram, feed: Mapping[str, Any], wanted: Sequence[Tensor], scope: Scope
) -> list[Any]:
    model = program._model
    _refuse_missing([x.name for x in model.inputs if x.name not in feed])
    results = model.infer(
        [fed_tensor(x, feed[x.name]) for x in model.inputs], scope._all_current(program._declared)
    )
    found = dict(zip([x.name for x in model.outputs], results))
    if strays := [x.name for x in wanted if x.name not in found and x.name not in model.parameters]:
        raise ValueError(f"run: {strays[0]!r} is not an output of the model in {model.title}")
    return [found[x.name] if x.name in found else scope._current(model.parameters[x.name]) for x in wanted]
