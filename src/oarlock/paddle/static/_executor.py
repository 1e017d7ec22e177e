"""Runs programs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.formats.model import Declared
from oarlock.graph import Dim, Graph, TensorType, Value, sizes
from oarlock.graph.dtypes import float16
from oarlock.paddle._dispatch import converted
from oarlock.paddle._models.feeds import fed_tensor
from oarlock.paddle._nests import leaves, refilled
from oarlock.paddle._place import CPUPlace, CUDAPlace, Place, XPUPlace, at, card_at, device_at, place_of
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.static._program import Program, default_main_program, in_scope
from oarlock.paddle.static._scope import Scope, global_scope
from oarlock.passes.resizing import checked, with_symbols
from oarlock.runtime import state
from oarlock.runtime.dispatch import Operand, copy_of, value_of
from oarlock.runtime.placement import moved, settle, value_on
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


def cuda_places(device_ids: Sequence[int] | None = None) -> list[Place]:
    """Those GPUs, by default all."""
    return [*map(CUDAPlace, range(card_at("gpu", None).count()) if device_ids is None else device_ids)]


def xpu_places(device_ids: Sequence[int] | None = None) -> list[Place]:
    """Those cards of the XPU simulator, by default all."""
    return [*map(XPUPlace, range(card_at("xpu", None).count()) if device_ids is None else device_ids)]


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
        with state.set_aside(), state.grad_mode(False), at(self.place):
            for started in program._starts:
                for declared in started._state().values():
                    scope._initialize(declared)
            results = getattr(type(program), "_run", _run)(program, fed, wanted, scope)
            state.synchronize()
            return list(refilled(fetches, [x.numpy() if return_numpy else copy_of(x) for x in results]))


def _fed(program: Program, feed: Mapping[str, Any]) -> dict[Value, Tensor]:
    fed = {}
    for name, value in program._feeds.items():
        if name in feed:
            halved = value in program._halving.inputs and getattr(feed[name], "dtype", None) in (
                "float16",
                float16,
            )
            declared = Declared.of(name, TensorType(float16, value.shape) if halved else value.type)
            tensor = moved(fed_tensor(declared, feed[name], exact=True), state.current_device())
            fed[value] = converted(tensor, value.dtype)
    return fed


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


class Work:
    """One run of a program: the values that it must compute, and what it then does with them."""

    def __init__(self, program: Program, fetches: Sequence[Tensor], trains: bool = True) -> None:
        self.program, self.steps = program, program._steps if trains else []
        self._trains = trains
        by_cell = {x._cell: x for x in program._state().values()}
        self._stored = {
            value: by_cell[x._cell] for value, x in program._trace.captured.items() if x._cell in by_cell
        }
        self._updated = [by_cell[cell] for cell in program._trace.writes if trains and cell in by_cell]
        self._ends = len(fetches), len(fetches) + len(self._updated)
        self.outputs = [program._value_of(x) for x in (*fetches, *self._updated)]
        self.outputs += [gradient for _, pairs in self.steps for _, gradient in pairs]

    @property
    def changed(self) -> set[str]:
        """The names of the tensors that a run writes to."""
        return {x.name for x in (*self._updated, *(x for _, pairs in self.steps for x, _ in pairs))}

    def operands(
        self, inputs: Sequence[Value], given: Mapping[Value, Operand], scope: Scope
    ) -> list[Operand]:
        """What `given` lacks is a parameter or a constant, which from now on is on the current device."""
        trace, device = self.program._trace, state.current_device()

        def operand(value: Value) -> Operand:
            if (declared := self._stored.get(value)) is None:
                trace.contents[value] = value_on(trace.contents[value], device)
                return holding(trace.contents[value])
            settle(tensor := scope._current(declared), device)
            return converted(tensor, value.dtype)

        return [given[value] if value in given else operand(value) for value in inputs]

    def split(self, results: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """The fetches, the new values of the state that the program writes, and the gradients."""
        fetched, written = self._ends
        return results[:fetched], results[fetched:written], results[written : len(self.outputs)]

    def write_state(self, values: Sequence[Tensor], scope: Scope) -> None:
        for declared, value in zip(self._updated, values):
            tensor = scope._current(declared)
            tensor._cell.write(value_of(converted(value, tensor.dtype)))

    def step(self, gradients: Sequence[Tensor], scope: Scope, **overrides: Any) -> None:
        """`overrides` are attributes that the optimizers have for this step."""
        supply = iter(gradients)
        for optimizer, pairs in self.steps:
            twin = in_scope(optimizer, [x for x, _ in pairs], scope)
            vars(twin).update(overrides)
            twin.apply_gradients(list(zip(twin._parameter_list, supply)))
        for finish in self.program._after_steps if self._trains else ():
            finish(scope)


def _run(program: Program, feed: Mapping[str, Any], wanted: Sequence[Tensor], scope: Scope) -> list[Any]:
    computed = [x for x in wanted if not x.persistable]
    work, fed = Work(program, computed), _fed(program, feed)
    general, sized = _graph_for(program, work.outputs, fed)
    operands = work.operands(general.inputs, {**random_keys(program._trace.keys), **fed}, scope)
    fetched, written, gradients = work.split(replay(sized, operands))
    work.write_state(written, scope)
    work.step(gradients, scope)
    found = dict(zip(computed, fetched))
    return [found[x] if x in found else scope._current(x) for x in wanted]
