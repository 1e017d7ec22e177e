"""The state behind a tensor: its cell, how it views another tensor, and its place on the tape."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias

from oarlock.graph import TensorType, dtypes
from oarlock.runtime.lazy.values import Cell, Lazy

if TYPE_CHECKING:
    from oarlock.runtime.tensor.views import View

# Where a gradient goes next: to one result of a tape node, or to a leaf.
Edge: TypeAlias = "tuple[TapeNode, int] | TensorBase"
Hooks: TypeAlias = "dict[object, Callable[[Any], Any]]"

_serials, _new = itertools.count(), object.__new__


class ParameterSharding(Protocol):
    """Shares out among ranks the work of updating a parameter, and the memory that this takes."""

    stage: int
    takes_gradients: bool  # or else they add up as ever until the step

    def accumulate(self, parameter: TensorBase, gradient: TensorBase) -> None:
        """Adds to its `grad`, in the tape's place."""

    def place_state(self, parameter: TensorBase, tensors: Iterable[TensorBase]) -> None:
        """Of those that have its shape, only this rank's portions are kept."""

    def buckets(self, parameters: Sequence[TensorBase]) -> list[list[Any]]:
        """Those that are updated together."""

    def stepping(self, parameters: Sequence[TensorBase]) -> AbstractContextManager[None]:
        """Inside, each parameter of the bucket is a portion too."""

    def for_step(self, parameter: TensorBase, gradient: TensorBase) -> TensorBase:
        """That gradient, as a portion."""


class TensorBase:
    """The base of `paddle.Tensor`. Defaults live on the class, so making one sets a single attribute."""

    _result_class: ClassVar[type[TensorBase]]

    persistable = False  # part of a model's state, which outlives a run of a program

    _cell: Cell
    _view: View | None = None
    _edge: Edge | None = None  # None for a leaf
    _tracked = False  # the opposite of `stop_gradient`
    _cut = False  # the program has detached it or set its `stop_gradient`, while a graph was recorded
    _tracked_from = 0  # how many calls the graph had when the program cleared its `stop_gradient`
    _is_parameter = False
    _has_optimizer: bool = False
    _grad: TensorBase | None = None
    _grad_cleared = False  # the gradient is zeros that have not been made
    _grad_widened = False  # a half-precision tensor whose gradients add up in float32
    _sharding: ParameterSharding | None = None
    _hooks: Hooks | None = None
    _lent: object = None  # keeps the memory whose address a view has given out


TensorBase._result_class = TensorBase


def wrap(value: Lazy, edge: Edge | None = None) -> TensorBase:
    """A new tensor with a cell of its own."""
    tensor = _new(TensorBase._result_class)
    tensor._cell = cell = Cell()
    cell.value, cell.version = value, 0
    if edge is not None:
        tensor._edge, tensor._tracked = edge, True
    return tensor


def gradient_type(tensor: TensorBase) -> TensorType:
    type = tensor._cell.value.type
    return TensorType(dtypes.float32, type.shape) if tensor._grad_widened else type


def edge_of(tensor: TensorBase) -> Edge:
    return tensor if tensor._edge is None else tensor._edge


class TapeNode:
    """One step that gradients flow back through. Later steps have greater serials."""

    __slots__ = ("edges", "hooks", "serial", "types")
    may_nest = False  # whether its `backward` may run a backward pass of its own

    def __init__(self, edges: Sequence[Edge | None], types: Sequence[TensorType]) -> None:
        self.edges, self.types, self.serial = edges, types, next(_serials)
        self.hooks: dict[int, Hooks] | None = None

    def name(self) -> str:
        return type(self).__name__.lstrip("_")

    @property
    def next_functions(self) -> list[TapeNode]:
        """The steps that made the operands, where those are no leaves."""
        return [edge[0] for edge in self.edges if isinstance(edge, tuple)]

    def backward(
        self, given: Sequence[TensorBase | None], wanted: tuple[bool, ...]
    ) -> Sequence[TensorBase | None]:
        """The gradient for each edge, from those of the results."""
        raise NotImplementedError

    def release(self) -> None:
        """Lets go of what was saved."""

    def is_released(self) -> bool:
        """Whether a gradient can no longer pass."""
        return False
