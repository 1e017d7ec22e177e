"""Programs, and the switch that makes calls go into one."""

from __future__ import annotations

import contextlib
import copy
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from oarlock.graph import Graph, Node, Rule, Value, prune, rewrite
from oarlock.ops.control import by_phase
from oarlock.paddle._core.arguments import tensors_of
from oarlock.paddle._core.dtypes import DTypeLike, VarKind
from oarlock.paddle._core.nests import listed
from oarlock.paddle._core.saved import SavedByStateDict
from oarlock.paddle._place import device_at
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.autograd import grad
from oarlock.paddle.nn._param_attr import ParamAttr, make_parameter
from oarlock.paddle.static._histories import with_history
from oarlock.paddle.static._operations import Operation, Slots, call_legacy, operations_of
from oarlock.paddle.static._scope import Scope, fits, global_scope
from oarlock.paddle.static.input import InputSpec
from oarlock.paddle.tensor import creation, random
from oarlock.paddle.utils import unique_name
from oarlock.passes.checks import checked_results
from oarlock.passes.decomposition import decompose
from oarlock.passes.precision import Halving
from oarlock.runtime.execute.bounded import BoundedCache
from oarlock.runtime.tensor import state, tracing
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import filled
from oarlock.runtime.tensor.tracing import Trace, Traced, Write, traced

# An optimizer, with the parameters that it updates in each run and their gradients.
Step = tuple[Any, list[tuple[Tensor, Value]]]
Named = Iterable[Tensor | str] | None

_programs: weakref.WeakSet[Program] = weakref.WeakSet()


def _register(program: Program) -> None:
    _programs.add(program)
    tracing.programs.add(program._trace)


class Program(SavedByStateDict):
    """A graph of calls. It is its own, only, block."""

    num_blocks, idx = 1, 0
    lr_scheduler: Any  # once an optimizer that has one trains it

    def __init__(self) -> None:
        self._trace = Trace()
        self._feeds: dict[str, Value] = {}
        self._steps: list[Step] = []
        self._after_steps: list[Callable[[Scope], None]] = []  # they see the updated parameters
        self._backwards: list[tuple[Value, list[Value]]] = []  # each pass's first gradient, and its last ones
        self._halving = Halving()  # what `static.amp` has turned into float16
        self._replicas: tuple[int, ...] = ()  # the ranks that train it together
        self._starts: list[Program] = []  # running this one gives their parameters their first values
        self._functions: BoundedCache[Any] = BoundedCache(64)  # what an executor has captured of it
        self._seed = 0
        _register(self)

    @property
    def random_seed(self) -> int:
        """Unless it is 0, setting it is `paddle.seed`, and a start-up program draws from it in every run."""
        return self._seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        self._seed = seed
        if seed:
            random.seed(seed)

    @property
    def program(self) -> Program:
        """Itself, since it is also its own block."""
        return self

    def global_block(self) -> Program:
        """The program itself."""
        return self

    current_block = global_block

    def block(self, index: int) -> Program:
        """The program itself, for 0."""
        return self.blocks[index]

    @property
    def blocks(self) -> list[Program]:
        """The program itself."""
        return [self]

    @property
    def ops(self) -> list[Operation]:
        """The calls, in order."""
        return operations_of(self._trace)

    def num_ops(self) -> int:
        """How many calls `ops` lists."""
        return len(self.ops)

    def append_op(
        self, type: str, inputs: Slots = None, outputs: Slots = None, attrs: Slots = None
    ) -> Operation:
        """Records a legacy operator. The tensors or names in `outputs` become its results."""
        given, made = (
            {k: self._tensors(listed(x)) for k, x in (side or {}).items()} for side in (inputs, outputs)
        )
        with static_mode(True), _current(self, _startup):
            call_legacy(type, given, made, attrs)
        return Operation(type, attrs or {})

    @property
    def vars(self) -> dict[str, Tensor]:
        """`list_vars`, by name."""
        return {x.name: x for x in self.list_vars()}

    def _state(self) -> dict[str, Tensor]:
        """The tensors whose values live in a scope."""
        return {x.name: x for x in self._trace.captured.values() if isinstance(x, Tensor) and x.persistable}

    def all_parameters(self) -> list[Tensor]:
        """The parameters that were made or used in this program."""
        return [x for x in self._state().values() if x._is_parameter]

    def list_vars(self) -> list[Tensor]:
        """The parameters, the inputs, and the values whose names have been asked for."""
        return [self.var(name) for name in (*self._state(), *self._trace.names)]

    def has_var(self, name: str) -> bool:
        """Whether `var` knows the name."""
        return name in self._trace.names or name in self._state()

    def var(self, name: str) -> Tensor:
        """The tensor of that name."""
        if name in self._trace.names:
            found: Any = wrap(Traced(self._trace.names[name]))
            found._name = name
            return found  # type: ignore[no-any-return]
        if name not in self._state():
            raise ValueError(f"the program has no value named {name!r}")
        return self._state()[name]

    def create_var(
        self, name: str | None = None, shape: Sequence[Any] = (), dtype: DTypeLike = None,
        persistable: bool = False, stop_gradient: bool = True, type: VarKind = VarKind.DENSE_TENSOR,
    ) -> Tensor:  # fmt: skip
        """A tensor for `append_op` or `py_func` to write to, or an input of that name."""
        if type is not VarKind.DENSE_TENSOR:
            raise NotImplementedError(f"create_var: Oarlock has dense tensors only, not {type}")
        if name is not None and self.has_var(name):
            return self.var(name)
        result: Any = self._trace.argument(InputSpec(shape, dtype)._type_in(self._trace.sizes))
        result._name, result.persistable, result._tracked = name, persistable, not stop_gradient
        if name is not None:
            self._trace.names[name] = traced(result)
        return result  # type: ignore[no-any-return]

    def create_parameter(
        self, shape: Sequence[int], dtype: DTypeLike = None, name: str | None = None, initializer: Any = None,
        trainable: bool = True,
    ) -> Tensor:  # fmt: skip
        """A parameter of this program."""
        attr = ParamAttr(name, initializer, trainable=trainable)
        with _current(self, _startup):
            parameter: Tensor = make_parameter("parameter", shape, attr, dtype, False, None)
        return parameter

    def state_dict(self, mode: str = "all", scope: Scope | None = None) -> dict[str, Any]:
        """The scope's values: of the parameters in mode "param", of the optimizers in "opt", or all."""
        if mode not in ("param", "opt", "all"):
            raise ValueError(f"state_dict: mode must be 'param', 'opt' or 'all', not {mode!r}")
        scope = scope or global_scope()
        scope._catch_up()
        with state.isolated():
            found: dict[str, Any] = {}
            if mode != "opt":
                found |= {name: copy.deepcopy(scope._current(x)) for name, x in self._state().items()}
                for name, tensor in found.items():
                    tensor._name = name
            for optimizer, pairs in self._steps if mode != "param" else ():
                found |= in_scope(optimizer, [x for x, _ in pairs], scope).state_dict()
        return found

    def set_state_dict(self, state_dict: Mapping[str, Any], scope: Scope | None = None) -> None:
        """Puts values, from `state_dict` or from files, into the scope. A misfit changes nothing."""
        scope, declared = scope or global_scope(), self._state()
        with state.isolated():
            given = {name: creation.to_tensor(x) for name, x in state_dict.items() if name in declared}
            for name, tensor in given.items():
                if not fits(tensor, declared[name]):
                    raise ValueError(
                        f"{name!r} is {declared[name]._type} in the program, but {tensor._type} here"
                    )
            for name, tensor in given.items():
                scope._initialize(declared[name])
                scope._assign(name, tensor)
            for optimizer, pairs in self._steps:
                stems = ("LR_Scheduler", "master_weights", *(f"{x.name}_" for x, _ in pairs))
                own = {
                    key: x for key, x in state_dict.items() if key not in declared and key.startswith(stems)
                }
                if own:
                    twin = in_scope(optimizer, [x for x, _ in pairs], scope)
                    scope._prepare_to_change()
                    twin.set_state_dict(own)
                    scope._optimizer_states[optimizer] = twin._states

    def clone(self, for_test: bool = False) -> Program:
        """A copy. For testing, it does not train, drop out, or use a batch's own statistics."""
        twin = copy.copy(self)
        twin._trace = trace = copy.copy(self._trace)
        vars(trace).update({name: copy.copy(x) for name, x in vars(trace).items()}, owner=None)
        trace.graph = replace(trace.graph, inputs=list(trace.graph.inputs), nodes=list(trace.graph.nodes))
        trace.graph = _for_test(trace.graph) if for_test else trace.graph
        trace.writes = {cell: Write(x.tensor, self._trace.written(cell)) for cell, x in trace.writes.items()}
        twin._feeds, twin._starts, twin._functions = dict(self._feeds), list(self._starts), BoundedCache(64)
        twin._steps, twin._backwards = ([], []) if for_test else (list(self._steps), list(self._backwards))
        twin._after_steps = [] if for_test else list(self._after_steps)
        _register(twin)
        return twin

    def _prune(self, targets: Tensor | str | Sequence[Tensor | str]) -> Program:
        """A copy with only the calls and inputs that the targets need."""
        twin = self.clone()
        outputs = [twin._value_of(x) for x in twin._tensors(listed(targets))]
        used = (graph := prune(replace(twin._trace.graph, outputs=outputs))).used()
        twin._trace.graph, twin._steps, twin._after_steps = replace(graph, outputs=[]), [], []
        twin._trace.names = {name: x for name, x in twin._trace.names.items() if x in used}
        twin._feeds = {name: x for name, x in twin._feeds.items() if x in used}
        return twin

    def _make_input(self, tensor: Tensor) -> None:
        """If a call computes it, in sizes that are known, a feed takes that call's place."""
        graph = self._trace.graph
        node = self._trace.values[traced(tensor)] if self._trace.computes(tensor) else None
        if node is not None and len(node.outputs) == 1 and all(type(n) is int for n in tensor._shape):
            graph.nodes[:] = [x for x in graph.nodes if x.outputs != node.outputs]
            graph.inputs.append(traced(tensor))
            self._feeds[tensor.name] = traced(tensor)

    def _value_of(self, tensor: Tensor) -> Value:
        """What the tensor holds at the end of the program."""
        written = tensor._cell in self._trace.writes
        return self._trace.local(wrap(self._trace.written(tensor._cell)[0]) if written else tensor)

    def _keeps_in_scope(self, tensor: Tensor) -> bool:
        """A computed tensor may be marked as persistable too, but each run computes it afresh."""
        return tensor.persistable and not self._trace.computes(tensor)

    def _checks(self) -> list[Value]:
        """Results that make a run go through every call that can fail."""
        return checked_results(self._trace.graph.nodes)

    def _needed_for(self, outputs: Sequence[Value], rule: Rule | None = None) -> Graph:
        """A `rule` takes the place of the program's own precision."""
        outputs = [self._trace.as_outputs.get(value, value) for value in outputs]
        graph = prune(replace(self._trace.graph, outputs=outputs))
        if rule is not None or self._halving.results:
            graph = rewrite(graph, rule or self._halving)
        graph = decompose(graph, lambda x: x.op is not by_phase)
        used = graph.used()
        return replace(graph, inputs=[value for value in graph.inputs if value in used])

    @staticmethod
    @contextlib.contextmanager
    def _switched_to_owner_of(name: str, tensor: Tensor) -> Iterator[Program]:
        """Makes the program that computes the tensor the main one."""
        require_static(name)
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name}: needs a Tensor, not {type(tensor).__name__}")
        with _current(program := program_of(tensor), _startup):
            yield program

    def _tensors(self, items: Named) -> list[Tensor]:
        return [self.var(item) if isinstance(item, str) else item for item in items or ()]

    def _add_gradients(self, targets: Any, sources: list[Tensor], seeds: Any, blocked: Named) -> list[Any]:
        stops = self._tensors(blocked)
        if not sources:
            return []
        targets = with_history(self._trace, *(tensors_of("gradients", listed(x)) for x in (targets, sources)))
        found = grad(targets, sources, seeds, create_graph=True, allow_unused=True, no_grad_vars=stops)
        for source, gradient in zip(sources, found):
            if gradient is not None:
                name = f"{source.name}@GRAD"
                gradient.name = name if name not in self._trace.names else f"{name}@{gradient.name}"
        return found

    def _add_backward(self, loss: Tensor, parameters: Named, blocked: Named) -> list[tuple[Tensor, Tensor]]:
        """Each of the listed tensors, or else of the parameters, that gets a gradient, with that."""
        chosen = self.all_parameters() if parameters is None else self._tensors(parameters)
        trainable, seed = [x for x in chosen if not x.stop_gradient], filled(1, loss._type)
        found = self._add_gradients(loss, trainable, seed, blocked) if trainable else []
        pairs = [(x, gradient) for x, gradient in zip(trainable, found) if gradient is not None]
        self._backwards.append((traced(seed), [self._value_of(gradient) for _, gradient in pairs]))
        return pairs

    def _add_step(self, optimizer: Any, pairs: Sequence[tuple[Tensor, Tensor | None]]) -> None:
        """Makes the optimizer update these parameters at the end of each run."""
        if state.current_trace() is not self._trace:
            raise NotImplementedError(
                "an optimizer cannot step inside a branch, a loop or a model that is being saved"
            )
        self._steps.append((optimizer, [(x, self._value_of(by)) for x, by in pairs if by is not None]))
        if callable(optimizer._learning_rate):
            self.lr_scheduler = optimizer._learning_rate

    def __str__(self) -> str:
        return str(self._trace.graph)


def _for_test(graph: Graph) -> Graph:
    def turned(node: Node) -> Node:
        nested = {name: _for_test(x) for name, x in node.attrs.items() if isinstance(x, Graph)}
        return replace(node, attrs={"training": False} if node.op is by_phase else node.attrs | nested)

    return replace(graph, nodes=[turned(node) for node in graph.nodes])


def in_scope(optimizer: Any, parameters: Sequence[Tensor], scope: Scope) -> Any:
    """The optimizer as it acts on the scope's tensors, with the state that it has there."""
    own = {x: scope._current(x) for x in parameters}
    twin = copy.copy(optimizer)
    twin._groups = [
        group | {"params": [own[x] for x in group["params"] if x in own]} for group in twin._groups
    ]
    twin._parameter_list, twin._states = list(own.values()), scope._optimizer_states.setdefault(optimizer, {})
    return twin


_main, _startup = Program(), Program()
_startup._starts.append(_main)


def default_main_program() -> Program:
    """The program that calls go into in static mode."""
    return _main


def default_startup_program() -> Program:
    """The program that gives the main one's parameters their first values."""
    return _startup


def enable_static() -> None:
    """From here on, calls in every thread go into the main program."""
    _main._trace.owner = _main
    state.set_program(_main._trace)


def disable_static(place: Any = None) -> None:
    """From here on, calls run, and new tensors are made on that place."""
    device = device_at(place)
    state.set_program(None)
    if place is not None:
        state.set_device(device)


@contextlib.contextmanager
def static_mode(wanted: bool) -> Iterator[None]:
    """Turns static mode on or off for the block."""
    before = state.current_program() is not None
    (enable_static if wanted else disable_static)()
    try:
        yield
    finally:
        (enable_static if before else disable_static)()


class _ModeError(RuntimeError, AssertionError):
    """Paddle asserts the mode."""


def require_static(name: str) -> None:
    if state.current_program() is None:
        raise _ModeError(f"{name} needs static mode: call paddle.enable_static() first")


def _switch(main: Program, startup: Program) -> tuple[Program, Program]:
    """Makes these the default programs, and returns the former ones."""
    global _main, _startup
    former = _main, _startup
    _main._trace.owner = None  # or only the cycle collector could free the program
    _main, _startup = main, startup
    if state.current_program() is not None:
        enable_static()
    return former


def _pair(main: Program, startup: Program) -> tuple[Program, Program]:
    for program in main, startup:
        if not isinstance(program, Program):
            raise TypeError(f"a default program must be a Program, not {type(program).__name__}")
    if main not in startup._starts:
        startup._starts.append(main)
    return main, startup


def switch_main_program(program: Program) -> Program:
    """Makes it the main program, and returns the former one."""
    return _switch(*_pair(program, _startup))[0]


def switch_startup_program(program: Program) -> Program:
    """Makes it the start-up program, and returns the former one."""
    return _switch(*_pair(_main, program))[1]


@contextlib.contextmanager
def _current(main: Program, startup: Program) -> Iterator[None]:
    outer = _switch(main, startup)
    try:
        yield
    finally:
        _switch(*outer)


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Makes these the default programs inside the block."""
    with _current(*_pair(main_program, _startup if startup_program is None else startup_program)):
        yield


def program_of(tensor: Tensor) -> Program:
    return next((x for x in (_main, *_programs) if x._trace.holds(tensor._cell.value)), _main)


def name_scope(prefix: str | None = None) -> contextlib.AbstractContextManager[None]:
    """Paddle's label for a part of a graph's picture. It changes no name."""
    return contextlib.nullcontext()


def data(name: str, shape: Sequence[Any], dtype: DTypeLike = None, lod_level: int = 0) -> Tensor:
    """An input of the main program. A size of None or -1 may vary."""
    require_static("data")
    if lod_level:
        raise NotImplementedError("data: Oarlock does not have ragged inputs, so lod_level must be 0")
    spec = InputSpec(shape, dtype)
    if name in _main._feeds:
        result: Any = wrap(Traced(_main._feeds[name]))
        if InputSpec(result._shape, result.dtype) != spec:
            raise ValueError(f"data: the program already has an input {name!r}, which is {result._type}")
    else:
        result = _main._trace.argument(spec._type_in(_main._trace.sizes))
    _main._feeds[name] = _main._trace.names[name] = traced(result)
    result._name = name
    return result  # type: ignore[no-any-return]


def create_global_var(
    shape: Sequence[int], value: float, dtype: DTypeLike, persistable: bool = False, force_cpu: bool = False,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """A tensor whose value lives in the scope, and starts as `value` throughout."""
    with state.isolated():
        result: Tensor = creation.full(shape, value, dtype)
    result.persistable = True
    result.name = name or unique_name.generate("global_var")
    _main._trace.local(result)
    return result
