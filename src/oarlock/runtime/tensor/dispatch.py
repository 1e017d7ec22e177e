"""The one point through which every operator call on tensors passes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.graph import Array, Attrs, Op, TensorType, types_of
from oarlock.ops.elementwise import add
from oarlock.ops.movement import expand
from oarlock.runtime.execute import calls
from oarlock.runtime.execute.calls import CallInfo
from oarlock.runtime.lazy.pending import Pending
from oarlock.runtime.lazy.values import DistributedValue, Lazy, Scalar
from oarlock.runtime.tensor.base import Edge, TapeNode, TensorBase, wrap
from oarlock.runtime.tensor.host_constants import HostConstant, fold
from oarlock.runtime.tensor.integer_steps import IntegerStep, numbers_among
from oarlock.runtime.tensor.placement import device_for, device_of, moved
from oarlock.runtime.tensor.state import on, thread
from oarlock.runtime.tensor.tracing import Trace, Traced

Operand = TensorBase | Scalar | None


def apply(op: Op, operands: Sequence[Operand], attrs: Attrs) -> list[TensorBase]:
    """Checks the call, records it, and puts it on the tape if a gradient may be wanted."""
    dispatch = thread.dispatch
    if dispatch.autocast is not None:
        operands = dispatch.autocast(op, operands, attrs)
    if dispatch.trace is not None:
        return _trace(dispatch.trace, op, operands, attrs)
    pending = dispatch.pending
    recorder: Pending | DistributedValue = pending
    values: list[Any] = []
    key: list[Any] = [op]
    tracked, parameters = False, 0
    for operand in operands:
        if isinstance(operand, TensorBase):
            if operand._view is not None:
                operand._view.refresh(operand)
            value = operand._cell.value
            if value.pending is not pending:
                if value.device is not pending.device:
                    return _apply_on_device(op, operands, attrs)
                if value.pending is not None:
                    if (
                        value.__class__ is HostConstant
                        and not (thread.grad_enabled and any(getattr(x, "_tracked", False) for x in operands))
                        and (folded := _folded(op, operands, attrs)) is not None
                    ):
                        return [wrap(folded)]
                    if isinstance(value, DistributedValue):
                        if recorder is pending or not recorder.records_first:  # type: ignore[union-attr]
                            recorder = value
                    else:
                        value = pending.admit(value)
            if operand._tracked:
                tracked = True
            if operand._is_parameter:
                parameters |= 1 << len(values)
            values.append(value)
            key.append(value.type)
        elif operand is None:
            values.append(None)
            key.append(None)
        elif type(operand) is Scalar:
            values.append(operand)
            key.append(operand.type)
        else:
            raise _not_a_tensor(op, len(values), operand)
    if attrs:
        key += attrs.items()
    call = calls.known.get(signature := tuple(key)) or calls.learn(
        signature, op, (*key[1 : len(values) + 1],), attrs
    )
    results = recorder.record(call, values, parameters)
    if tracked and thread.grad_enabled:
        return _taped(call, operands, values, results, parameters)
    return [wrap(results[0])] if len(results) == 1 else [*map(wrap, results)]


def _apply_on_device(op: Op, operands: Sequence[Operand], attrs: Attrs) -> list[TensorBase]:
    """A call runs where its operands are, whatever the current device."""
    device, dispatch = device_for(operands), thread.dispatch
    assert device is not None
    gathered = [moved(x, device) if isinstance(x, TensorBase) else x for x in operands]
    outer = dispatch.guard
    dispatch.choose(device)
    try:
        return apply(op, gathered, attrs)
    finally:
        dispatch.choose(outer)


def _folded(op: Op, operands: Sequence[Operand], attrs: Attrs) -> HostConstant | None:
    folded = fold(op, [value_of(x) if isinstance(x, TensorBase) else x for x in operands], attrs)
    if folded is not None:
        folded.device = device_for(operands) or folded.device
    return folded


def _not_a_tensor(op: Op, position: int, operand: object) -> TypeError:
    return TypeError(f"{op.name}: operand {position} must be a Tensor, not {type(operand).__name__}")


def _trace(trace: Trace, op: Op, operands: Sequence[Operand], attrs: Attrs) -> list[TensorBase]:
    for position, operand in enumerate(operands):
        if not isinstance(operand, TensorBase | Scalar | None):
            raise _not_a_tensor(op, position, operand)
    tensors = [x for x in operands if isinstance(x, TensorBase)]
    constant = tensors and not any(x.persistable for x in tensors)
    if constant and (folded := _folded(op, operands, attrs)) is not None:
        return [wrap(folded)]
    inputs = [None if x is None else trace.local(x) for x in operands]
    outputs = trace.record(op, inputs, attrs)
    results: list[Lazy] = [*map(Traced, outputs)]
    cuts = [n for n, x in enumerate(operands) if not thread.grad_enabled or getattr(x, "_cut", False)]
    if cuts and outputs:
        trace.cuts[outputs[0]] = cuts
    if not thread.grad_enabled or not any(x._tracked for x in tensors):
        return [wrap(result) for result in results]
    types = types_of(inputs)
    signature = (op, *types, *attrs.items())
    call = calls.known.get(signature) or calls.learn(signature, op, types, attrs, traced=True)
    return _taped(call, operands, [value and Traced(value) for value in inputs], results, 0)


def _taped(
    call: CallInfo, operands: Sequence[Any], values: list[Any], results: list[Lazy], parameters: int
) -> list[TensorBase]:
    edges: list[Edge | None] = []
    wanted = 0  # bit n marks operand n
    dispatch = thread.dispatch
    round = dispatch.pending.round if parameters else None
    for x, takes_gradient in zip(operands, call.differentiable_inputs):
        if takes_gradient and type(x) is not Scalar and x._tracked:
            if round and x._has_optimizer and round.training:
                round.trained.add(values[len(edges)].buffer)
            wanted |= 1 << len(edges)
            edges.append(x if x._edge is None else x._edge)
        else:
            edges.append(None)
    if not wanted or not call.differentiable:
        if not (numbers := numbers_among(call, operands)):
            return [*map(wrap, results)]
        step = IntegerStep(call, operands, values, numbers, apply)
        return [wrap(result, (step, n)) for n, result in enumerate(results)]
    saved = values + results
    for position in call.unsaved(wanted):
        saved[position] = None
    if (saved_tensor_hook := dispatch.saved_tensor_hook) is not None:
        saved = [*map(functools.partial(_handed_to, saved_tensor_hook), saved)]
    node = _OpNode(edges, call.outputs)
    node.call, node.saved, node.parameters = call, saved, parameters
    if len(results) == 1:
        return [wrap(results[0], (node, 0))]
    tensors: list[TensorBase] = []
    for result in results:
        tensors.append(wrap(result, (node, len(tensors)) if result.type.dtype.differentiable else None))
    return tensors


def _handed_to(hook: Callable[[Lazy], object], value: object) -> object:
    return hook(value) if isinstance(value, Lazy) else value


class _OpNode(TapeNode):
    """Saved values are immutable, so a later write to a tensor cannot spoil its gradient."""

    __slots__ = ("call", "parameters", "saved")
    call: CallInfo
    parameters: int
    saved: list[Any] | None

    def name(self) -> str:
        return f"{self.call.op.name.title().replace('_', '')}GradNode"

    def backward(
        self, given: Sequence[TensorBase | None], wanted: tuple[bool, ...]
    ) -> list[TensorBase | None]:
        if self.saved is None:
            raise RuntimeError(
                f"backward: the graph through {self.call.op.name} was freed by an earlier backward pass;"
                " pass retain_graph=True to that one"
            )
        flags = (True,) if len(given) == 1 and given[0] is not None else tuple([x is not None for x in given])
        call, dispatch = self.call, thread.dispatch
        backward = call.backward(wanted, flags)
        is_plain = not thread.grad_enabled and dispatch.trace is None and dispatch.autocast is None
        if is_plain and (values := self._operands(dispatch.pending, backward.saves, given)) is not None:
            pending = dispatch.pending
            if call.op is add and call.inputs[0] is call.inputs[1] and pending.has_direct_tier:
                return [given[0], given[0]]  # as the call would; other devices may want to see it
            results = pending.record(call.gradient(wanted, flags), values, self.parameters & call.present)
            found: list[Any] = [*map(wrap, results)]
        else:
            operands = [self._restored(n) if read else None for n, read in enumerate(backward.saves)]
            found = apply(backward.op, [*operands, *given], backward.attrs)
        if len(found) < len(backward.reaches):
            for position, reached in enumerate(backward.reaches):
                if not reached:
                    found.insert(position, None)
        return found

    def _operands(
        self, pending: Pending, saves: Sequence[bool], given: Sequence[TensorBase | None]
    ) -> list[Any] | None:
        """The gradient's operands, if the list can take them as they are."""
        values = []
        for value, read in zip(self.saved or (), saves):
            values.append(value if read else None)
        for tensor in given:
            values.append(None if tensor is None else value_of(tensor))
        for value in values:
            if value is None or type(value) is Scalar:
                continue
            if type(value) is not Lazy:
                return None
            if value.pending is not pending and (value.pending or value.device is not pending.device):
                return None
        return values

    def _restored(self, position: int) -> Operand:
        assert self.saved is not None
        value = self.saved[position]
        if value.__class__ is Scalar:
            return value
        if not isinstance(value, Lazy):
            value = value()
        result = position - len(self.edges)
        tensor = wrap(value, self.edges[position] if result < 0 else (self, result))
        tensor._is_parameter = bool(self.parameters >> position & 1)
        return tensor

    def release(self) -> None:
        self.saved = None

    def is_released(self) -> bool:
        return self.saved is None


def value_of(tensor: TensorBase) -> Lazy:
    if tensor._view is not None:
        tensor._view.refresh(tensor)
    return tensor._cell.value


def copy_of(tensor: TensorBase) -> TensorBase:
    """A tensor with the same elements, and no history."""
    value, trace = value_of(tensor), thread.dispatch.trace
    if trace is None:
        return wrap(value)
    # A program finds its state by cell, which a copy does not share.
    copy = wrap(Traced(trace.local(tensor)) if tensor.persistable else value)
    copy._cut = tensor._cut or not thread.grad_enabled  # no node records the copy, so none could be cut
    return copy


def from_array(array: Array) -> TensorBase:
    """A tensor with a copy of the array."""
    return wrap(thread.dispatch.pending.copy_in(array))


def filled(number: complex, type: TensorType, beside: TensorBase | None = None) -> TensorBase:
    if beside is not None and device_of(beside) is not thread.dispatch.pending.device:
        with on(device_of(beside)):
            return filled(number, type)
    return apply(expand, [Scalar(number, type.dtype)], {"shape": type.shape})[0]
