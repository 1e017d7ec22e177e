"""Where tensors are, and how they move between devices."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from oarlock.devices import Device
from oarlock.graph import TensorType
from oarlock.runtime.lazy.values import Deferred, DistributedValue, Lazy
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import Edge, TapeNode, TensorBase, edge_of, wrap
from oarlock.runtime.tensor.host_constants import HostConstant

F = TypeVar("F", bound=Callable[..., Any])
V = TypeVar("V", bound=TensorBase)


def device_of(tensor: TensorBase) -> Device:
    return (tensor._cell if tensor._view is None else tensor._view.cell).device()


def device_for(items: Iterable[object]) -> Device | None:
    """Where a call on these arguments runs: with its first tensor that is not on the CPU."""
    found = None
    for item in items:
        if isinstance(item, TensorBase):
            found = device_of(item)
        elif isinstance(item, list | tuple) and item and isinstance(item[0], TensorBase):
            found = device_for(item)
        if found is not None and found.name != "cpu":
            break
    return found


def call_on_device(function: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Whatever the function makes on the way, such as a mask or an index, is made beside its arguments."""
    device = device_for((*args, *keywords.values()))
    if device is None or device is state.current_device():
        return function(*args, **keywords)
    with state.on(device):
        return function(*args, **keywords)


def follows_inputs(function: F) -> F:
    @functools.wraps(function)
    def following(*args: Any, **keywords: Any) -> Any:
        return (
            call_on_device(function, args, keywords) if state.several_devices else function(*args, **keywords)
        )

    return following  # type: ignore[return-value]


def value_on(value: Lazy, device: Device, blocking: bool = True) -> Lazy:
    if value.device is device:
        return value
    pending = state.thread.dispatch.list_for(device)
    if isinstance(value, HostConstant):
        return HostConstant(value.elements, value.type.dtype, device)
    if isinstance(value, DistributedValue):
        return value.with_piece(lambda piece: value_on(piece, device), value.type.dtype, device)
    if not value.device.host:
        buffer = value.computed()
        if (copy := device.copied(buffer)) is not None:
            return Lazy.of(copy)
        if not blocking and (finish := buffer.device.start_reading(buffer)) is not None:
            return Deferred(value.type, device, lambda: Lazy.of(device.write(finish())))
    return pending.copy_in(value.read())


class _Transfer(TapeNode):
    __slots__ = ("_source",)

    def __init__(self, edge: Edge, type: TensorType, source: Device) -> None:
        super().__init__([edge], [type])
        self._source = source

    def backward(
        self, given: Sequence[TensorBase | None], wanted: tuple[bool, ...]
    ) -> list[TensorBase | None]:
        return [None if gradient is None else moved(gradient, self._source) for gradient in given]


def moved(tensor: V, device: Device, blocking: bool = True) -> V:
    """The tensor if it is there, or else a copy that gradients flow back from. A trace has no places."""
    if device_of(tensor) is device or state.current_trace() is not None:
        return tensor
    if tensor._view is not None:
        tensor._view.refresh(tensor)
    value, edge = tensor._cell.value, None
    if tensor._tracked and state.thread.grad_enabled and value.type.dtype.differentiable:
        edge = _Transfer(edge_of(tensor), value.type, value.device), 0
    return wrap(value_on(value, device, blocking), edge)  # type: ignore[return-value]


def settle(tensor: TensorBase, device: Device) -> None:
    """Moves the tensor itself, and its gradient. Tensors that shared its memory keep that memory."""
    if device_of(tensor) is not device:
        with state.isolated(), state.grad_mode(False):
            tensor._cell, tensor._view = moved(tensor, device)._cell, None
    if tensor._grad is not None:
        settle(tensor._grad, device)
