"""The backward pass."""

from __future__ import annotations

import heapq
import math
import threading
import weakref
from collections.abc import Callable, Container, Hashable, Sequence
from typing import Protocol

from oarlock.devices.cpu.native import memory
from oarlock.graph.dtypes import float32
from oarlock.ops.elementwise import add, cast
from oarlock.process import collector
from oarlock.runtime.lazy.values import ELSEWHERE, DistributedValue
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import Edge, Hooks, TapeNode, TensorBase, edge_of, wrap
from oarlock.runtime.tensor.dispatch import apply, filled, value_of
from oarlock.runtime.tensor.placement import device_of, moved

Reached = dict[Hashable, tuple[Edge, TensorBase]]  # gradients, by `_key` of where they arrived


class Reach:
    """How far a backward pass has gone, with those inside it."""

    def __init__(self) -> None:
        self.leaves: set[Hashable] = set()  # their `id`s
        self.oldest: float = math.inf  # the least serial of a step


class Watcher(Protocol):
    def watch(self, reach: Reach, awaited: Container[int]) -> None: ...


# Each is called, in the order of their making, when an outermost backward pass has added to the gradients.
listeners: weakref.WeakValueDictionary[int, Callable[[Reach], None]] = weakref.WeakValueDictionary()
# These are called during such a pass, with the `id`s of the leaves whose gradients may still change.
watchers: weakref.WeakValueDictionary[int, Watcher] = weakref.WeakValueDictionary()
# Whether each leaf gets its gradient once that is complete. That repays a walk if ranks communicate.
hands_over_early = False
# May replace the gradient that any parameter is about to get.
parameter_hook: Callable[[TensorBase, TensorBase], TensorBase] | None = None


class _Running(threading.local):
    reach: Reach | None = None


_running = _Running()


def _key(edge: Edge) -> Hashable:
    return edge if isinstance(edge, tuple) else id(edge)  # `==` on tensors compares elements


def _sum(total: TensorBase, more: TensorBase) -> TensorBase:
    return apply(add, (total, more), {})[0]


def _hooked(gradient: TensorBase, hooks: Hooks | None) -> TensorBase:
    for hook in list(hooks.values()) if hooks else ():
        expected = value_of(gradient).type
        gradient = _copy(gradient)  # the hook may write to it, and other edges may share it
        replacement = hook(gradient)
        if replacement is not None:
            if not isinstance(replacement, TensorBase) or value_of(replacement).type is not expected:
                raise ValueError(f"a gradient hook must return None or a {expected} tensor")
            gradient = replacement
    return gradient


def _copy(gradient: TensorBase) -> TensorBase:
    value = value_of(gradient)
    return wrap(value, edge_of(gradient) if gradient._tracked and state.thread.grad_enabled else None)


def _steps_behind(roots: Sequence[Edge]) -> list[TapeNode]:
    """The oldest first."""
    found: dict[TapeNode, None] = {}
    waiting: list[Edge | None] = list(roots)
    while waiting:
        edge = waiting.pop()
        if isinstance(edge, tuple) and edge[0] not in found:
            found[edge[0]] = None
            waiting += edge[0].edges
    return sorted(found, key=lambda node: node.serial)


def _leading_to(
    roots: Sequence[Edge], targets: set[Hashable], blocked: set[Hashable]
) -> Callable[[Edge], bool]:
    """A test of whether a gradient sent along an edge would reach one of the targets."""
    useful: set[TapeNode] = set()

    def leads(edge: Edge) -> bool:
        return _key(edge) not in blocked and (
            _key(edge) in targets or (isinstance(edge, tuple) and edge[0] in useful)
        )

    for node in _steps_behind(roots):
        if any(edge is not None and leads(edge) for edge in node.edges):
            useful.add(node)
    return leads


class _Handover:
    """Gives each leaf its gradient as soon as the pass has gone by the oldest step that used it."""

    def __init__(self, roots: Sequence[Edge], reach: Reach, is_outermost: bool) -> None:
        steps = _steps_behind(roots)
        self._due = {id(edge): -1 for edge in roots if not isinstance(edge, tuple)}  # the next one last
        for node in steps:
            for edge in node.edges:
                if edge is not None and not isinstance(edge, tuple):
                    self._due.setdefault(id(edge), node.serial)
        self._reach = reach
        # A pass inside this one may add to any leaf.
        nesting = (node.serial for node in steps if node.may_nest)
        self._certain_before = next(nesting, math.inf) if is_outermost else -1

    def before(self, serial: int, reached: Reached) -> None:
        count = len(self._due)
        while self._due and next(reversed(self._due.values())) > serial:
            if (key := self._due.popitem()[0]) in reached:
                _accumulate_all(_with_hooks({key: reached.pop(key)}), self._reach)
        if len(self._due) < count and serial < self._certain_before:
            for watcher in list(watchers.values()):
                watcher.watch(self._reach, self._due)


def _with_hooks(reached: Reached) -> Reached:
    for key, (target, total) in reached.items():
        if isinstance(target, TensorBase) and target._hooks:
            reached[key] = target, _hooked(total, target._hooks)
    return reached


def _propagate(
    outputs: Sequence[TensorBase],
    seeds: Sequence[TensorBase | None],
    wants: Callable[[Edge], bool] | None,
    targets: set[Hashable],
    retain: bool,
    handover: _Handover | None = None,
) -> Reached:
    """The gradients of the `targets`, and of the leaves that were reached and not handed over."""
    totals: dict[TapeNode, list[TensorBase | None]] = {}
    queue: list[tuple[int, TapeNode]] = []
    reached: Reached = {}

    def send(edge: Edge, gradient: TensorBase) -> None:
        if isinstance(edge, tuple):
            node, position = edge
            if (given := totals.get(node)) is None:
                given = totals[node] = [None] * len(node.types)
                heapq.heappush(queue, (-node.serial, node))
            total = given[position]
            given[position] = gradient if total is None else _sum(total, gradient)
        else:
            key = id(edge)
            reached[key] = edge, _sum(reached[key][1], gradient) if key in reached else gradient

    for output, seed in zip(outputs, seeds, strict=True):
        type = value_of(output).type
        if seed is not None and value_of(seed).type is not type:
            raise ValueError(f"backward: the gradient is {value_of(seed).type}, but the tensor is {type}")
        if output._tracked:
            send(edge_of(output), filled(1, type, output) if seed is None else moved(seed, device_of(output)))
    # Every user of a node's results is later than it, so its gradients are complete when its turn comes.
    end_part = state.thread.dispatch.pending.end_part
    while queue:
        end_part()
        node = heapq.heappop(queue)[1]
        if handover is not None:
            handover.before(node.serial, reached)
        given = totals.pop(node)
        for position, gradient in enumerate(given) if node.hooks or targets else ():
            if gradient is not None:
                given[position] = gradient = _hooked(gradient, (node.hooks or {}).get(position))
                if (node, position) in targets:
                    reached[node, position] = (node, position), gradient
        wanted: tuple[bool, ...] = ()
        for edge in node.edges:
            wanted += (edge is not None and (wants is None or wants(edge)),)
        if True in wanted:
            for edge, want, gradient in zip(node.edges, wanted, node.backward(given, wanted)):
                if want and edge is not None and gradient is not None:
                    send(edge, gradient)
            if not retain:
                node.release()
        if not queue and _running.reach is not None:
            _running.reach.oldest = min(_running.reach.oldest, node.serial)
    return _with_hooks(reached)


def accumulate(tensor: TensorBase, gradient: TensorBase) -> None:
    """Adds to a tensor's `grad`, in place for anyone who holds that."""
    if state.several_devices:
        gradient = moved(gradient, device_of(tensor))
    if tensor._grad_widened:
        gradient = apply(cast, (gradient,), {"dtype": float32})[0]
    if parameter_hook is not None and tensor._is_parameter:
        gradient = parameter_hook(tensor, gradient)
    if tensor._sharding is not None and tensor._sharding.takes_gradients:
        return tensor._sharding.accumulate(tensor, gradient)
    value, own = gradient._cell.value, tensor._cell.value
    if value.pending is ELSEWHERE or own.pending is ELSEWHERE:
        if isinstance(value := value_of(gradient), DistributedValue):
            gradient = wrap(value.as_gradient_of(own))
        elif isinstance(own, DistributedValue):
            gradient = wrap(own.arranged(value))
    if tensor._grad is None:
        tensor._grad, tensor._grad_cleared = wrap(value_of(gradient)), False
    else:
        tensor._grad._cell.write(value_of(_sum(tensor._grad, gradient)))


def backward(outputs: Sequence[TensorBase], seeds: Sequence[TensorBase | None], retain: bool) -> None:
    """Adds the gradient of `outputs` to the `grad` of every leaf that they depend on."""
    collector.adapt(memory.peak_bytes())
    outer = _running.reach
    reach = _running.reach = outer or Reach()
    try:
        with state.grad_mode(False), state.autocast(None):
            handover = _Handover(_roots(outputs), reach, outer is None) if hands_over_early else None
            _accumulate_all(_propagate(outputs, seeds, None, set(), retain, handover), reach)
            for listener in list(listeners.values()) if outer is None and listeners else ():
                listener(reach)
    finally:
        _running.reach = outer
    if outer is None:
        state.end_backward()
    state.flush_if_large()


def _roots(tensors: Sequence[TensorBase]) -> list[Edge]:
    for tensor in tensors:
        value_of(tensor)  # a stale view has a stale edge
    return [*map(edge_of, tensors)]


def _accumulate_all(reached: Reached, reach: Reach) -> None:
    for leaf, gradient in reached.values():
        if isinstance(leaf, TensorBase) and leaf._tracked:
            accumulate(leaf, gradient)
    reach.leaves.update(reached)


def gradients(
    outputs: Sequence[TensorBase],
    seeds: Sequence[TensorBase | None],
    inputs: Sequence[TensorBase],
    *,
    retain: bool,
    create_graph: bool,
    blocked: Sequence[TensorBase] = (),
) -> list[TensorBase | None]:
    """The gradient for each input, or None where there is no path. No gradient flows through `blocked`."""
    keys = [*map(_key, _roots(inputs))]
    wants = _leading_to(_roots(outputs), set(keys), {*map(_key, _roots(blocked))})
    with state.grad_mode(create_graph), state.autocast(None):
        reached = _propagate(outputs, seeds, wants, set(keys), retain)
        return [_copy(reached[key][1]) if key in reached else None for key in keys]


def now() -> int:
    """A serial after that of every step so far, and before that of every later one."""
    return TapeNode((), ()).serial


def hooks_of(tensor: TensorBase) -> Hooks:
    """The functions that see, and may replace, this tensor's gradient."""
    value_of(tensor)
    edge = edge_of(tensor)
    if isinstance(edge, tuple):
        node, position = edge
        node.hooks = node.hooks or {}
        return node.hooks.setdefault(position, {})
    if edge._hooks is None:
        edge._hooks = {}
    return edge._hooks
