"""Records calls into a graph without running them: for programs, exports, predictors and branches."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from oarlock.devices import Buffer
from oarlock.graph import Array, Attrs, Dim, Graph, ListType, Node, Op, SizeScope, TensorType, Value, types_of
from oarlock.graph.dtypes import int32
from oarlock.graph.location import user_call, user_line
from oarlock.graph.sizes import Assumption, data_symbols
from oarlock.ops import control, creation, elementwise, movement
from oarlock.runtime.lazy.values import ELSEWHERE, Cell, Lazy, Scalar
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import Edge, TensorBase, edge_of, wrap
from oarlock.runtime.tensor.host_constants import HostConstant


class UntraceableError(TypeError):
    """The program needs something that is known only once it runs."""


class Traced(Lazy):
    """A value of a graph that is being recorded."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value, self.type, self.pending, self.buffer = value, value.type, ELSEWHERE, None
        self.device = state.current_device()

    def computed(self) -> Buffer:
        raise UntraceableError(
            f"{user_line()}: Python needs the value of a {self.type} tensor, which has none while a graph is"
            " recorded. Keep it a tensor;"
            " where Python's control flow is not captured, use static.nn.cond or while_loop"
        )


@dataclass
class Write:
    """A tensor that outlives the trace, and the contents and history that it does not have just now."""

    tensor: TensorBase
    other: tuple[Lazy, Edge | None, bool]

    def swap(self, cell: Cell) -> None:
        tensor = self.tensor
        mine = cell.value, tensor._edge, tensor._tracked
        cell.value, tensor._edge, tensor._tracked = self.other
        cell.version += 1
        self.other = mine


class Trace:
    """Tensors from outside become inputs of the graph. A nested trace takes those from its `parent`."""

    def __init__(self, parent: Trace | None = None) -> None:
        self.parent, self.graph = parent, Graph()
        self.owner: object = None  # the `static.Program` of this trace, while that is the main one
        self.sizes: SizeScope = parent.sizes if parent else SizeScope()
        # For each such input, a tensor that stands for it: in the parent, or else the one outside.
        self.captured: dict[Value, TensorBase] = {}
        self.contents: dict[Value, Lazy] = {}  # what the ones outside held
        self.keys: list[Value] = []  # halves of random keys, which must be new in each run
        self.writes: dict[Cell, Write] = {}
        self.names: dict[str, Value] = {}
        self.labels: dict[Value, Mapping[str, Any]] = {}  # those of each labelled call, by its first result
        # The positions of the operands that a call must send no gradient to, by its first result.
        self.cuts: dict[Value, list[int]] = {}
        self.values: dict[Value, Node | None] = {}  # with the nodes that make them
        self.elements: dict[Value, Array] = {}  # of the integer tensors that have served as sizes
        self.as_outputs: dict[Value, Value] = {}  # forms that assume less, and that only an output may take
        # The data symbols that all nested traces have defined, and those that this one has.
        self._nested_symbols: set[str] = parent._nested_symbols if parent else set()
        self._symbols: set[str] = set()
        self._checked: dict[Value, tuple[object, Value]] = {}
        self._inputs: dict[Hashable, Value] = {}
        self._active: set[Value] = set()  # what depends on a captured tensor that needs a gradient

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Takes this thread's calls in the block, and then undoes their writes to tensors from outside."""
        with state.isolated(self):
            try:
                yield
            finally:
                self.swap_writes()

    def argument(self, type: TensorType) -> TensorBase:
        return wrap(Traced(self._input(type)))

    def _input(self, type: TensorType) -> Value:
        self.graph.inputs.append(value := Value(type))
        self.values[value] = None
        return value

    def record(self, op: Op, inputs: Sequence[Value | None], attrs: Attrs) -> tuple[Value, ...]:
        outputs = tuple(map(Value, op.infer(types_of(inputs), attrs)))
        node = Node(op, tuple(inputs), attrs, outputs)
        if self.sizes.data_symbols:
            self._check_symbols(node)
        self.graph.nodes.append(node)
        self.values.update(dict.fromkeys(outputs, node))
        if outputs and state.thread.labels:
            self.labels[outputs[0]] = state.thread.labels
        if not self._active.isdisjoint(inputs) and op is not elementwise.detach:
            self._active.update(value for value in outputs if value.dtype.differentiable)
        return outputs

    def _check_symbols(self, node: Node) -> None:
        """Python can carry a size out of the branch that defines it, as it can a tensor."""
        own = data_symbols(node.defines)
        if self.parent is not None:
            self._nested_symbols |= own
            self._symbols |= own
        if node.regions or control.hides_control(node):
            return
        unseen, trace = data_symbols(node.symbolic_sizes()) & self._nested_symbols, self
        while trace.parent is not None:
            unseen, trace = unseen - trace._symbols, trace.parent
        if unseen:
            raise ValueError(f"{user_line()}: a size comes from inside a branch or a loop")

    def holds(self, value: Lazy) -> bool:
        return isinstance(value, Traced) and value.value in self.values

    def computes(self, tensor: TensorBase) -> bool:
        """Whether the tensor is one of the graph's own, and not one from outside that it has written to."""
        return self.holds(tensor._cell.value) and tensor._cell not in self.writes

    def local(self, operand: TensorBase | Scalar) -> Value:
        """The graph's value for a number, or for what a tensor holds now."""
        assumptions, value = self.sizes.take_assumptions(), self._local(operand)
        # A function may use its operand for several results, and each needs what the function assumed.
        call, checked = self._checked.get(value, (None, value))
        checked = self.assuming(checked if call and call == user_call() else value, assumptions)
        if assumptions:
            self._checked[value] = user_call(), checked
        return checked

    def peek(self, operand: TensorBase) -> Value:
        """`local`, for a value that may go unused."""
        assumptions, value = self.sizes.take_assumptions(), self._local(operand)
        self.sizes.assumptions += assumptions
        return value

    def assuming(self, value: Value, assumptions: Sequence[Assumption]) -> Value:
        """`value`, which cannot be computed unless the assumptions hold."""
        for assumption in assumptions:
            (value,) = self.record(control.assumed, [value], {"assumption": assumption})
        return value

    def _local(self, operand: TensorBase | Scalar) -> Value:
        if isinstance(operand, Scalar):
            return self._number(operand)
        if operand._view is not None:
            operand._view.refresh(operand)
        held = operand._cell.value
        if (
            isinstance(held, HostConstant)
            and not operand.persistable
            and (held.symbolic or held.type.size == 1)
        ):
            return self._spelled(held)
        value = held.value if isinstance(held, Traced) and self.holds(held) else self._capture(operand, held)
        # A nested graph is differentiated whole, without the tape, so it has to show where gradients stop.
        stopped = not (operand._tracked and state.thread.grad_enabled)
        if stopped and value in self._active and not isinstance(value.type, ListType):
            return self.record(elementwise.detach, [value], {})[0]
        return value

    def _number(self, number: Scalar) -> Value:
        if isinstance(number.number, Dim) and self.parent is not None and not data_symbols([number.number]):
            # As an operand, a size leaves the nested graph's structure the same for all its values.
            return self.local(wrap(Traced(self.parent.local(number))))
        return self.record(creation.constant, [], {"value": number.number, "dtype": number.type.dtype})[0]

    def _spelled(self, known: HostConstant) -> Value:
        numbers = [self._number(Scalar(element, known.type.dtype)) for element in known.elements.flat]
        if len(numbers) > 1:
            rows = [self.record(movement.reshape, [number], {"shape": (1,)})[0] for number in numbers]
            numbers = list(self.record(movement.concat, rows, {"axis": 0}))
        if numbers[0].type is known.type:
            return numbers[0]
        return self.record(movement.reshape, numbers, {"shape": known.type.shape})[0]

    def _capture(self, tensor: TensorBase, held: Lazy) -> Value:
        edge = edge_of(tensor) if tensor._tracked else None
        key: Hashable = (tensor._cell, held)
        if self.parent is not None:
            outer = self.parent.local(tensor)
            key, is_parameter = (outer, edge if isinstance(edge, tuple) else id(edge)), tensor._is_parameter
            tensor = wrap(Traced(outer), edge)
            tensor._is_parameter = is_parameter
        elif isinstance(held, Traced):
            raise ValueError(
                f"{user_line()}: a {held.type} tensor comes from another program, or from inside a branch"
            )
        if key not in self._inputs:
            self._inputs[key] = value = self._input(held.type)
            self.captured[value], self.contents[value] = tensor, held
            if self.parent is not None and edge is not None:
                self._active.add(value)
        return self._inputs[key]

    def random_key(self) -> tuple[TensorBase, TensorBase]:
        if self.parent is not None:
            return self.parent.random_key()
        self.keys += [self._input(TensorType(int32, ())) for _ in range(2)]
        return wrap(Traced(self.keys[-2])), wrap(Traced(self.keys[-1]))

    def note_write(self, tensor: TensorBase) -> None:
        """Called before a write, so that one to a tensor from outside can be undone."""
        cell = tensor._cell
        if cell not in self.writes and not self.holds(cell.value):
            self.writes[cell] = Write(tensor, (cell.value, tensor._edge, tensor._tracked))

    def written(self, cell: Cell) -> tuple[Lazy, Edge | None, bool]:
        """The contents and history that the trace has left in a tensor from outside."""
        write = self.writes[cell]
        if state.current_program() is self:
            return cell.value, write.tensor._edge, write.tensor._tracked
        return write.other

    def swap_writes(self) -> None:
        """Undoes the writes to tensors from outside, or does them again."""
        for cell, write in self.writes.items():
            write.swap(cell)


programs: weakref.WeakSet[Trace] = weakref.WeakSet()  # the traces whose values are fetched by name
# Constants and shapes belong to no program, so any may fetch them.
constants: weakref.WeakValueDictionary[str, TensorBase] = weakref.WeakValueDictionary()


def give_name(tensor: TensorBase, name: str) -> None:
    """Names a tensor in all programs that compute it, or else in the trace that is being recorded."""
    owners = [x for x in programs if x.computes(tensor)] if isinstance(tensor._cell.value, Traced) else []
    if not owners and not tensor.persistable:
        constants[name] = tensor
        owners = [] if (trace := state.current_trace()) is None else [trace]
    for owner in owners:
        owner.names[name] = owner.local(tensor)


def traced(tensor: TensorBase) -> Value:
    """The graph's value behind a tensor that is known to be traced."""
    return cast(Traced, tensor._cell.value).value
