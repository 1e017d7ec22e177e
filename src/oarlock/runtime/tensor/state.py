"""The process's device and static program, and each thread's guard, pending calls and gradient mode."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from oarlock import settings
from oarlock.devices import Device, registry
from oarlock.process import forking, overlap
from oarlock.runtime.execute.tiers import Pace
from oarlock.runtime.lazy import parts
from oarlock.runtime.lazy.pending import HARD_CALLS, Pending
from oarlock.runtime.tensor import generator

if TYPE_CHECKING:
    from oarlock.graph import Attrs, Op
    from oarlock.runtime.lazy.values import Lazy, Scalar
    from oarlock.runtime.tensor.base import TensorBase
    from oarlock.runtime.tensor.tracing import Trace

    # Gives the operands that a call really takes, under automatic mixed precision.
    Autocast = Callable[[Op, Sequence[Any], Attrs], Sequence[Any]]
    # Takes over a value that the tape would save, and gives the function that brings it back.
    SavedTensorHook = Callable[[Lazy], Callable[[], Lazy]]

Block = contextlib.AbstractContextManager[None]

_limit = 1 if settings.choice("OARLOCK_SYNC", ("0", "1")) == "1" else HARD_CALLS
_device = start_up_device = registry.start_up()
_program: Trace | None = None

# Until a second device is used, nothing has to ask where a tensor is.
several_devices = False
static_mode = False  # whether there is a `current_program`, for the paths that cannot afford a call


class DispatchState:
    """Where a thread's calls go: into its trace, or else onto a pending list for each device."""

    __slots__ = (
        "__weakref__",
        "autocast",
        "guard",
        "lists",
        "pace",
        "pending",
        "saved_tensor_hook",
        "trace",
    )

    def __init__(self, trace: Trace | None, guard: Device | None, pace: Pace = "steady") -> None:
        self.trace, self.pace = trace, pace
        self.autocast: Autocast | None = None
        self.saved_tensor_hook: SavedTensorHook | None = None
        self.lists: dict[Device, Pending] = {}
        self.choose(guard)

    def choose(self, guard: Device | None) -> None:
        """With None, the thread follows the process's device."""
        self.guard, self.pending = guard, self.list_for(guard or _device)

    def list_for(self, device: Device) -> Pending:
        global several_devices
        if device not in self.lists:
            several_devices |= device is not start_up_device
            self.lists.setdefault(device, Pending(device, 1 if device.immediate else _limit, self.pace))
        return self.lists[device]


_of_threads: weakref.WeakSet[DispatchState] = weakref.WeakSet()
_joining = forking.new_lock()


def _all_states() -> list[DispatchState]:
    with _joining:
        return list(_of_threads)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True
        self.labels: Mapping[str, Any] = {}  # for the calls that go into a trace
        with _joining:
            self.dispatch = DispatchState(_program, None)
            _of_threads.add(self.dispatch)


thread = _Thread()


def current_device() -> Device:
    return thread.dispatch.pending.device


def set_device(device: Device) -> None:
    """Sets the process's device. Inside a guard, it sets that guard's."""
    global _device
    if thread.dispatch.guard is not None:
        return thread.dispatch.choose(device)
    _device = device
    for dispatch in (thread.dispatch, *_all_states()):
        dispatch.choose(dispatch.guard)


@contextlib.contextmanager
def on(device: Device) -> Iterator[None]:
    """Makes this thread's new tensors on that device."""
    dispatch = thread.dispatch
    outer = dispatch.guard
    dispatch.choose(device)
    try:
        yield
    finally:
        dispatch.choose(outer)


def current_trace() -> Trace | None:
    return thread.dispatch.trace


def transforms_calls(tensors: Iterable[TensorBase]) -> bool:
    """Whether calls on these would be traced, cast or put on the tape, and not simply run."""
    taped = thread.grad_enabled and any(x._tracked for x in tensors)
    return taped or thread.dispatch.trace is not None or thread.dispatch.autocast is not None


def current_program() -> Trace | None:
    return _program


def set_program(program: Trace | None) -> None:
    """Makes every thread record into the program. With None, they run their calls."""
    global _program, static_mode
    for trace in _program, program:
        if trace is not None:
            trace.swap_writes()
    _program, static_mode = program, program is not None
    for dispatch in _all_states():
        dispatch.trace = program


def random_key() -> tuple[Scalar, Scalar] | tuple[TensorBase, TensorBase]:
    """The two operands of a random operator."""
    trace = thread.dispatch.trace
    return generator.default.next_key() if trace is None else trace.random_key()


def synchronize() -> None:
    """Runs all that this thread has recorded."""
    for pending in tuple(thread.dispatch.lists.values()):
        pending.flush()
    overlap.finish()


def launch() -> None:
    """`synchronize`, but the workers may still be at work on what can no longer fail."""
    for pending in tuple(thread.dispatch.lists.values()):
        pending.flush(waits=False)


def _own_lists() -> tuple[Pending, ...]:
    dispatch = thread.dispatch
    return tuple(dispatch.lists.values()) if several_devices else (dispatch.pending,)


def flush_if_large() -> None:
    for pending in _own_lists():
        pending.flush_if_large()


def begin_model_call(model: parts.Model, training: bool) -> None:
    """A training step may call one model several times, so there only a `backward` ends a round."""
    if thread.dispatch.trace is None:
        training = training and thread.grad_enabled
        for pending in _own_lists():
            pending.begin_model(model, training, not training or pending.has_passed(end_backward))


def end_model_call(training: bool) -> None:
    for pending in _own_lists():
        if training and thread.grad_enabled:  # a loss and `backward` are to come
            pending.end_part(ends_pass=True)
        pending.flush_if_large()


def end_backward() -> None:
    if thread.dispatch.trace is None:
        for pending in _own_lists():
            pending.pass_seam(end_backward, may_cut=True)
            pending.end_part(ends_pass=True)


@contextlib.contextmanager
def _setting(owner: object, name: str, value: object) -> Iterator[None]:
    outer = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, outer)


def isolated(trace: Trace | None = None, pace: Pace = "steady") -> Block:
    """Records the block apart from the thread's other work. It runs on first use, or never if it is not used.

    That keeps parameter initialisation out of a model's first plan, and skips it if weights are loaded.
    With a `trace`, the block is recorded into that. Without, it is not traced even if the thread was.
    """
    return _setting(thread, "dispatch", DispatchState(trace, thread.dispatch.guard, pace))


@contextlib.contextmanager
def preparing_data() -> Iterator[None]:
    """Runs the block's work by its end, apart from the thread's other work."""
    outer = thread.dispatch
    inner = DispatchState(outer.trace, outer.guard)
    inner.autocast, inner.saved_tensor_hook = outer.autocast, outer.saved_tensor_hook
    with _setting(thread, "dispatch", inner):
        yield
        synchronize()


@contextlib.contextmanager
def grad_mode(enabled: bool) -> Iterator[None]:
    outer, thread.grad_enabled = thread.grad_enabled, enabled
    try:
        yield
    finally:
        thread.grad_enabled = outer


def autocast(rule: Autocast | None) -> Block:
    return _setting(thread.dispatch, "autocast", rule)


def saved_tensor_hook(hook: SavedTensorHook | None) -> Block:
    return _setting(thread.dispatch, "saved_tensor_hook", hook)


def labelled(**labels: object) -> Block:
    """Puts these labels on the calls that the block traces. None takes one off."""
    kept = {name: value for name, value in {**thread.labels, **labels}.items() if value is not None}
    return _setting(thread, "labels", kept)


forking.before(synchronize)
