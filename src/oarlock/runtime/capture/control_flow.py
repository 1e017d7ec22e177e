"""Branches and loops. They run as Python in eager mode, and become nested graphs in a trace.

Their results and their state are tensors and `TensorList`s. A size that differs between the branches, or
from one iteration to the next, becomes a data symbol.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from oarlock.graph import Attrs, Dim, Graph, ListType, Size, TensorType, Value, dtypes, sizes
from oarlock.graph.location import user_line
from oarlock.ops import control, elementwise, lists, movement
from oarlock.runtime.capture.lists import TensorList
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

    def closed(self, results: Sequence[Value], shared: _Shared) -> Graph:
        """The graph that takes the arguments and then all the shared operands."""
        own = {shared.key(outer): value for value, outer in self.trace.captured.items()}
        inputs = [own.get(key) or Value(value_of(outer).type) for key, outer in shared.operands.items()]
        return Graph([*self.arguments, *inputs], self.trace.graph.nodes, [*results])

    def respelled(self, value: Value, type: TensorType, defined: Sequence[Dim]) -> Value:
        """`value`, with the sizes of `type` wherever those are the same in other terms."""
        shape = tuple(own if size in set(defined) else size for own, size in zip(value.shape, type.shape))
        if isinstance(type, ListType) or value.type is TensorType(type.dtype, shape):
            return value
        return self.trace.record(movement.reshape, [value], {"shape": shape})[0]

    def left_in(self, tensor: TensorBase) -> Value:
        found = (value for x, value in self.written.items() if x._cell is tensor._cell)
        return next(found, None) or self.trace.local(tensor)


class _Shared:
    """The tensors that any of some regions take from the graph around them."""

    def __init__(self, *regions: _Region) -> None:
        self.operands = {self.key(x): x for region in regions for x in region.trace.captured.values()}

    @staticmethod
    def key(outer: TensorBase) -> object:
        return traced(outer), outer._edge if isinstance(outer._edge, tuple) else id(outer._edge)


def _record(
    trace: Trace, function: Callable[..., Tensors], types: Sequence[TensorType] = (),
    carried: Sequence[TensorBase] = (),
) -> _Region:  # fmt: skip
    """Traces `function` on stand-ins of those types. The `carried` tensors hold the last ones meanwhile."""
    with trace.recording():
        stand_ins = [*map(trace.argument, types)]
        arguments, count = [traced(x) for x in stand_ins], len(types) - len(carried)
        for tensor, stand_in in zip(carried, stand_ins[count:]):
            trace.note_write(tensor)
            tensor._cell.write(value_of(stand_in))
        results = [trace.local(x) for x in function(*stand_ins[:count])]
        written = {write.tensor: trace.local(write.tensor) for write in trace.writes.values()}
    return _Region(trace, arguments, results, written)


def _widened(one: TensorType, other: TensorType, trace: Trace, defined: list[Dim]) -> TensorType:
    """A type for values of both. Where they differ, it has symbols, which are added to `defined`."""
    if one is other:
        return one
    if (one.__class__, one.dtype, one.ndim) != (other.__class__, other.dtype, other.ndim):
        raise UntraceableError(
            f"{user_line()}: a result is {one} one way and {other} the other; in a recorded graph,"
            " branches and the iterations of a loop must agree in dtype and rank"
        )
    if isinstance(one, ListType):
        return lists.covering(one, other)

    def common(size: Size, another: Size) -> Size:
        if size in set(defined) or sizes.alike(size, another):
            return size
        defined.append(trace.sizes.data_symbol())
        return defined[-1]

    return TensorType(one.dtype, tuple(map(common, one.shape, other.shape)))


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
    flag = apply(movement.reshape, [condition], {"shape": ()})[0] if type.shape else condition
    return flag if type.dtype is dtypes.bool_ else apply(elementwise.cast, [flag], {"dtype": dtypes.bool_})[0]


def _is_true(condition: TensorBase) -> bool:
    _type_of(condition)
    return bool(value_of(condition).to_numpy().item())


class _Places:
    """Values of which some are lists. A list passes through a region as a write to one outside."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._lists: list[TensorList | None] | None = None

    def tensors(self, values: Sequence[Any]) -> Tensors:
        if self._lists is None:
            with state.isolated(self._trace):
                self._lists = [TensorList() if isinstance(x, TensorList) else None for x in values]
        if len(values) != len(self._lists):
            raise ValueError(f"cond: the branches give {len(self._lists)} and {len(values)} tensors")
        if any((own is None) == isinstance(x, TensorList) for own, x in zip(self._lists, values)):
            raise UntraceableError(f"{user_line()}: a result is a list one way, and a tensor the other")
        # Copies, since one list may take the place of another.
        changed = [(own, x.copy()) for own, x in zip(self._lists, values) if own is not None and own is not x]
        for own, x in changed:
            own.assign(x)
        return [x for x in values if not isinstance(x, TensorList)]

    def refilled(self, tensors: Sequence[TensorBase]) -> list[Any]:
        supply = iter(tensors)
        return [next(supply) if own is None else own for own in self._lists or ()]


def _finished(results: Any) -> list[Any]:
    return results() if callable(results) else results  # type: ignore[no-any-return]


def branch(condition: TensorBase, then: Callable[[], Any], otherwise: Callable[[], Any]) -> list[Any]:
    """A branch gives its results, or a function for them, which is called once both have been traced."""
    parent = state.current_trace()
    if parent is None:
        return _finished(then() if _is_true(condition) else otherwise())
    flag, places = _flag(condition), _Places(parent)
    begun = []
    for function in then, otherwise:
        with (trace := Trace(parent)).recording():
            begun.append((trace, function()))
    regions = []
    for trace, results in begun:
        trace.swap_writes()
        regions.append(_record(trace, lambda: places.tensors(_finished(results))))  # noqa: B023
    written = list({x._cell: x for region in regions for x in region.written}.values())
    ends = [[*region.results, *map(region.left_in, written)] for region in regions]
    defined: list[Dim] = []
    types = [_widened(x.type, y.type, parent, defined) for x, y in zip(*ends)]
    ends = [
        [region.respelled(*pair, defined) for pair in zip(end, types)] for region, end in zip(regions, ends)
    ]
    shared = _Shared(*regions)
    attrs: Attrs = {name: x.closed(end, shared) for name, x, end in zip(("then", "otherwise"), regions, ends)}
    if any(x.type is not type for end in ends for x, type in zip(end, types)):
        attrs |= {"shapes": tuple(type.shape for type in types), "defines": tuple(defined)}
    results = apply(control.if_, [flag, *shared.operands.values()], attrs)
    count = len(regions[0].results)
    _write_back(written, results[count:])
    return places.refilled(results[:count])


def loop(test: Callable[..., TensorBase], body: Callable[..., list[Any]], first: list[Any]) -> list[Any]:
    """In a trace, `body` is called until the types of the state have settled."""
    parent = state.current_trace()
    if parent is None:
        while _is_true(test(*first)):
            first = body(*first)
            state.synchronize()  # so that every iteration is the same plan
        return first
    counter, places = wrap(HostConstant(0, dtypes.int32)), _Places(parent)
    given = places.tensors(first)
    carried: Tensors = []  # what the body overwrites outside itself is state too
    defined: list[Dim] = []
    types = [value_of(x).type for x in given]
    while True:
        step = _record(
            _Loop(parent, counter), lambda *xs: places.tensors(body(*places.refilled(xs))), types, carried
        )
        found = [x for x in step.written if all(x._cell is not other._cell for other in carried)]
        carried += found
        ends = [*step.results, *map(step.left_in, carried)]
        starts = [*types, *(value_of(x).type for x in found)]
        wider = [_widened(type, end.type, parent, defined) for type, end in zip(starts, ends)]
        if wider == types:
            break
        types = wider
    check = _record(Trace(parent), lambda *xs: [_flag(test(*places.refilled(xs)))], types, carried)
    if [*check.written.values()] != check.arguments[len(given) :]:
        raise UntraceableError(
            f"{user_line()}: the condition of a recorded loop cannot change a tensor or a list"
        )
    ends = [step.respelled(*pair, defined) for pair in zip(ends, types)]
    shared = _Shared(step, check)
    moved = step.closed(ends, shared)
    moved.outputs += moved.inputs[len(types) :]
    attrs: Attrs = {"condition": check.closed(check.results, shared), "body": moved}
    operands = [*given, *carried, *shared.operands.values()]
    results = apply(control.while_, operands, attrs | {"defines": tuple(defined)} if defined else attrs)
    _write_back(carried, results[len(given) : len(types)])
    return places.refilled(results)


def only_in_training(result: T, in_inference: Callable[[], TensorBase]) -> T:
    """`result`, with a note of what takes its place when a program is cloned for testing."""
    if state.current_trace() is None:
        return result
    with state.grad_mode(False):
        other = apply(elementwise.detach, [in_inference()], {})[0]
    return apply(control.by_phase, [result, other], {"training": True})[0]  # type: ignore[return-value]
