"""The one point through which every operator call on tensors passes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.graph import Array, Attrs, Op, TensorType, types_of
from oarlock.ops.movement import expand
from oarlock.runtime.execute import calls
from oarlock.runtime.execute.calls import Call
from oarlock.runtime.lazy.pending import Pending
from oarlock.runtime.lazy.values import Lazy, Scalar, Spread
from oarlock.runtime.tensor.base import Edge, TapeNode, Variable, edge_of, holding
from oarlock.runtime.tensor.host_constants import Known, fold
from oarlock.runtime.tensor.placement import device_of, home_of, moved
from oarlock.runtime.tensor.state import on, thread
from oarlock.runtime.tensor.tracing import Trace, Traced

Operand = Variable | Scalar | None


def apply(op: Op, operands: Sequence[Operand], attrs: Attrs) -> list[Variable]:
    """Checks the call, records it, and puts it on the tape if a gradient may be wanted."""
    desk = thread.desk
    if desk.casting is not None:
        operands = desk.casting(op, operands, attrs)
    if desk.trace is not None:
        return _trace(desk.trace, op, operands, attrs)
    pending = desk.pending
    recorder: Pending | Spread = pending
    values: list[Any] = []
    key: list[Any] = [op]
    tracked, parameters = False, 0
    for operand in operands:
        if isinstance(operand, Variable):
            if operand._view is not None:
                operand._view.refresh(operand)
            value = operand._cell.value
            if value.pending is not pending:
                if value.device is not pending.device:
                    return _apply_at_home(op, operands, attrs)
                if value.pending is not None:
                    if value.__class__ is Known and (folded := _folded(op, operands, attrs)) is not None:
                        return [holding(folded)]
                    if isinstance(value, Spread):
                        recorder = value
                    else:
                        value = pending.admit(value)
            if operand._tracked:
                tracked = True
            if operand._is_parameter:
                parameters |= 1 << len(values)
            values.append(value)
            key.append(value.type)
        elif operand is None or operand.__class__ is Scalar:
            values.append(operand)
            key.append(operand and operand.type)
        else:
            raise _not_a_tensor(op, len(values), operand)
    signature = (*key, *attrs.items()) if attrs else tuple(key)
    call = calls.known.get(signature) or calls.learn(signature, op, tuple(key[1:]), attrs)
    results = recorder.record(call, values, parameters)
    if tracked and thread.grad_enabled:
        return _taped(call, operands, values, results, parameters)
    return [holding(results[0])] if len(results) == 1 else [holding(result) for result in results]


def _apply_at_home(op: Op, operands: Sequence[Operand], attrs: Attrs) -> list[Variable]:
    """A call runs where its operands are, whatever the current device."""
    home, desk = home_of(operands), thread.desk
    assert home is not None
    gathered = [moved(x, home) if isinstance(x, Variable) else x for x in operands]
    outer = desk.guard
    desk.choose(home)
    try:
        return apply(op, gathered, attrs)
    finally:
        desk.choose(outer)


def _folded(op: Op, operands: Sequence[Operand], attrs: Attrs) -> Known | None:
    folded = fold(op, [value_of(x) if isinstance(x, Variable) else x for x in operands], attrs)
    if folded is not None:
        folded.device = home_of(operands) or folded.device
    return folded


def _not_a_tensor(op: Op, position: int, operand: object) -> TypeError:
    return TypeError(f"{op.name}: operand {position} must be a Tensor, not {type(operand).__name__}")


def _trace(trace: Trace, op: Op, operands: Sequence[Operand], attrs: Attrs) -> list[Variable]:
    for position, operand in enumerate(operands):
        if not isinstance(operand, Variable | Scalar | None):
            raise _not_a_tensor(op, position, operand)
    tensors = [x for x in operands if isinstance(x, Variable)]
    constant = tensors and not any(x.persistable for x in tensors)
    if constant and (folded := _folded(op, operands, attrs)) is not None:
        return [holding(folded)]
    inputs = [None if x is None else trace.local(x) for x in operands]
    results: list[Lazy] = [Traced(value) for value in trace.record(op, inputs, attrs)]
    if not thread.grad_enabled or not any(x._tracked for x in tensors):
        return [holding(result) for result in results]
    types = types_of(inputs)
    signature = (op, *types, *attrs.items())
    call = calls.known.get(signature) or calls.learn(signature, op, types, attrs)
    return _taped(call, operands, [value and Traced(value) for value in inputs], results, 0)


def _taped(
    call: Call, operands: Sequence[Operand], values: list[Any], results: list[Lazy], parameters: int
) -> list[Variable]:
    edges = [
        edge_of(x) if isinstance(x, Variable) and x._tracked and value.type.dtype.differentiable else None
        for x, value in zip(operands, values)
    ]
    wanted = tuple([edge is not None for edge in edges])
    if True not in wanted or not call.differentiable:
        return [holding(result) for result in results]
    saved = [value if kept else None for value, kept in zip(values + results, call.saves(wanted))]
    if (keeper := thread.desk.keeper) is not None:
        saved = [keeper(value) if isinstance(value, Lazy) else value for value in saved]
    node = _OpNode(call, edges, saved, parameters)
    return [holding(x, (node, n) if x.type.dtype.differentiable else None) for n, x in enumerate(results)]


class _OpNode(TapeNode):
    """Saved values are immutable, so a later write to a tensor cannot spoil its gradient."""

    __slots__ = ("_call", "_parameters", "_saved")

    def __init__(self, call: Call, edges: Sequence[Edge | None], saved: list[Any], parameters: int) -> None:
        super().__init__(edges, call.outputs)
        self._call, self._parameters = call, parameters
        self._saved: list[Any] | None = saved

    def name(self) -> str:
        return f"{self._call.op.name.title().replace('_', '')}GradNode"

    def backward(self, given: Sequence[Variable | None], wanted: tuple[bool, ...]) -> list[Variable | None]:
        if self._saved is None:
            raise RuntimeError(
                f"backward: the graph through {self._call.op.name} was freed by an earlier backward pass;"
                " pass retain_graph=True to that one"
            )
        backward = self._call.backward(wanted, tuple([by is not None for by in given]))
        operands = [self._restored(n) if read else None for n, read in enumerate(backward.saves)]
        found = iter(apply(backward.op, [*operands, *given], backward.attrs))
        return [next(found) if reached else None for reached in backward.reaches]

    def _restored(self, position: int) -> Operand:
        assert self._saved is not None
        value = self._saved[position]
        if value.__class__ is Scalar:
            return value
        if not isinstance(value, Lazy):
            value = value()
        result = position - len(self.edges)
        variable = holding(value, self.edges[position] if result < 0 else (self, result))
        variable._is_parameter = bool(self._parameters >> position & 1)
        return variable

    def release(self) -> None:
        self._saved = None

    def is_released(self) -> bool:
        return self._saved is None


def value_of(variable: Variable) -> Lazy:
    if variable._view is not None:
        variable._view.refresh(variable)
    return variable._cell.value


def copy_of(variable: Variable) -> Variable:
    """A tensor with the same elements, and no history."""
    value, trace = value_of(variable), thread.desk.trace
    # A program finds its state by cell, which a copy does not share.
    return holding(Traced(trace.local(variable)) if trace and variable.persistable else value)


def from_array(array: Array) -> Variable:
    """A tensor with a copy of the array."""
    return holding(thread.desk.pending.copy_in(array))


def filled(number: Any, type: TensorType, beside: Variable | None = None) -> Variable:
    if beside is not None and device_of(beside) is not thread.desk.pending.device:
        with on(device_of(beside)):
            return filled(number, type)
    return apply(expand, [Scalar(number, type.dtype)], {"shape": type.shape})[0]
