"""Branches and loops. They run as Python in eager mode, and become nested graphs in a trace."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from oarlock.graph import Graph, TensorType, Value, dtypes, sizes
from oarlock.graph.location import user_line
from oarlock.ops import control, elementwise, movement
from oarlock.runtime.lazy.values import Scalar
from oarlock.runtime.tensor import state, views
from oarlock.runtime.tensor.base import TensorBase, wrap
from oarlock.runtime.tensor.dispatch import apply, value_of
from oarlock.runtime.tensor.host_constants import HostConstant
from oarlock.runtime.tensor.tracing import Trace, UntraceableError, traced

T = TypeVar("T", bound=TensorBase)
Tensors = list[TensorBase]

_ODD = 0x2545F491  # takes successive iterations far apart among the keys


class _Loop(Trace):
    """A loop's body, which must draw other random numbers in each iteration."""

    def __init__(self, parent: Trace, counter: TensorBase) -> None:
        super().__init__(parent)
        self._counter = counter

    def random_key(self) -> tuple[TensorBase, TensorBase]:
        low, high = super().random_key()
        views.write(
            self._counter, apply(elementwise.add, [self._counter, Scalar(_ODD, dtypes.int32)], {})[0], ""
        )
        return low, apply(elementwise.add, [high, self._counter], {})[0]


class _Region(NamedTuple):
    trace: Trace
    arguments: list[Value]
    results: list[Value]
    written: dict[TensorBase, Value]  # tensors from outside, and what it leaves in them

    def closed(self, results: Sequence[Value], types: Sequence[TensorType], shared: _Shared) -> Graph:
        """The graph that takes the arguments and then all the shared operands, and gives those types."""
        outputs = [self._as(value, type) for value, type in zip(results, types, strict=True)]
        own = {shared.key(outer): value for value, outer in self.trace.captured.items()}
        inputs = [own.get(key) or Value(value_of(outer).type) for key, outer in shared.operands.items()]
        return Graph([*self.arguments, *inputs], self.trace.graph.nodes, outputs)

    def _as(self, value: Value, type: TensorType) -> Value:
        if value.type is type:
            return value
        problem = (
            f"a result is {type} one way and {value.type} the other; in a recorded graph,"
            " branches and the iterations of a loop must agree in dtype and shape"
        )
        if value.dtype is not type.dtype or not sizes.shapes_agree(value.shape, type.shape, problem):
            raise UntraceableError(f"{user_line()}: {problem}")
        value = self.trace.assuming(value, self.trace.sizes.take_assumptions())
        return self.trace.record(movement.reshape, [value], {"shape": type.shape})[0]


class _Shared:
    """The tensors that any of some regions take from the graph around them."""

    def __init__(self, *regions: _Region) -> None:
        self.operands = {self.key(x): x for region in regions for x in region.trace.captured.values()}

    @staticmethod
    def key(outer: TensorBase) -> object:
        return traced(outer), outer._edge if isinstance(outer._edge, tuple) else id(outer._edge)


def _record(
    trace: Trace,
    function: Callable[..., Tensors],
    given: Sequence[TensorBase] = (),
    carried: Sequence[TensorBase] = (),
) -> _Region:
    """Traces `function` on stand-ins for `given`. The `carried` tensors hold stand-ins meanwhile."""
    with trace.recording():
        stand_ins = [trace.argument(value_of(x).type) for x in (*given, *carried)]
        arguments = [traced(x) for x in stand_ins]
        for tensor, stand_in in zip(carried, stand_ins[len(given) :]):
            trace.note_write(tensor)
            tensor._cell.write(value_of(stand_in))
        results = [trace.local(x) for x in function(*stand_ins[: len(given)])]
        written = {write.tensor: trace.local(write.tensor) for write in trace.writes.values()}
    return _Region(trace, arguments, results, written)


def _write_back(tensors: Tensors, results: Tensors) -> None:
    for tensor, result in zip(tensors, results, strict=True):
        is_state = tensor.persistable or (tensor._tracked and tensor._edge is None)
        with state.grad_mode(state.thread.grad_enabled and not is_state):
            views.write(tensor, result, "cond")


def _type_of(condition: TensorBase) -> TensorType:
    type = value_of(condition).type
    if not sizes.maybe_equal(type.size, 1):
        raise ValueError(f"a condition must have one element, but this one is {type}")
    return type


def _flag(condition: TensorBase) -> TensorBase:
    type = _type_of(condition)
    flag = apply(movement.reshape, [condition], {"shape": ()})[0]
    return flag if type.dtype is dtypes.bool_ else apply(elementwise.cast, [flag], {"dtype": dtypes.bool_})[0]


def _is_true(condition: TensorBase) -> bool:
    _type_of(condition)
    return bool(value_of(condition).to_numpy().item())


def branch(condition: TensorBase, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]) -> Tensors:
    parent = state.current_trace()
    if parent is None:
        return then() if _is_true(condition) else otherwise()
    flag = _flag(condition)
    regions = [_record(Trace(parent), function) for function in (then, otherwise)]
    if len(regions[0].results) != len(regions[1].results):
        raise ValueError(
            f"cond: the branches give {len(regions[0].results)} and {len(regions[1].results)} tensors"
        )
    written = list({x._cell: x for region in regions for x in region.written}.values())
    ends = []
    for region in regions:
        left = {x._cell: value for x, value in region.written.items()}
        ends.append([*region.results, *(left.get(x._cell) or region.trace.local(x) for x in written)])
    shared, types = _Shared(*regions), [value.type for value in ends[0]]
    for n, (own, other) in enumerate(zip(types, ends[1])):  # `x + y` in one branch, and `x` in the other
        if own.ndim == other.ndim:
            types[n] = TensorType(own.dtype, tuple(map(sizes.narrower, own.shape, other.shape)))
    graphs = [region.closed(end, types, shared) for region, end in zip(regions, ends)]
    results = apply(control.if_, [flag, *shared.operands.values()], dict(zip(("then", "otherwise"), graphs)))
    count = len(regions[0].results)
    _write_back(written, results[count:])
    return results[:count]


def loop(test: Callable[..., TensorBase], body: Callable[..., Tensors], first: Tensors) -> Tensors:
    parent = state.current_trace()
    if parent is None:
        while _is_true(test(*first)):
            first = body(*first)
            state.synchronize()  # so that every iteration is the same plan
        return first
    counter = wrap(HostConstant(0, dtypes.int32))
    step = _record(_Loop(parent, counter), body, first)
    # What the body overwrites outside itself is state too, which only a first look can reveal.
    carried = list(step.written)
    if carried:
        step = _record(_Loop(parent, counter), body, first, carried)
    check = _record(Trace(parent), lambda *xs: [_flag(test(*xs))], first, carried)
    shared, types = _Shared(step, check), [value.type for value in step.arguments]
    moved = step.closed([*step.results, *(step.written[x] for x in carried)], types, shared)
    moved.outputs += moved.inputs[len(types) :]
    attrs = {"condition": check.closed(check.results, [check.results[0].type], shared), "body": moved}
    results = apply(control.while_, [*first, *carried, *shared.operands.values()], attrs)
    _write_back(carried, results[len(first) : len(types)])
    return results[: len(first)]


def only_in_training(result: T, in_inference: Callable[[], TensorBase]) -> T:
    """`result`, with a note of what takes its place when a program is cloned for testing."""
    if state.current_trace() is None:
        return result
    with state.grad_mode(False):
        other = apply(elementwise.detach, [in_inference()], {})[0]
    return apply(control.by_phase, [result, other], {"training": True})[0]  # type: ignore[return-value]
