"""Scopes hold the values of programs' parameters, by name."""

from __future__ import annotations

import contextlib
import copy
import weakref
from collections.abc import Iterator
from typing import Any, Protocol

from oarlock.graph.dtypes import float16, float32
from oarlock.paddle._core.saved import SavedAsArray
from oarlock.paddle._parameter import Parameter
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.initializer._first_values import Drawing
from oarlock.paddle.tensor._dense import DenseTensor, SelectedRows
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.placement import settle


class Borrower(Protocol):
    """A compiled program that keeps copies of a scope's values on its device."""

    def store(self) -> None:
        """Writes back what it has trained."""

    def unload(self) -> None:
        """Drops its copies, so that it takes new ones when it next runs."""


class ScopeEntry(DenseTensor, SavedAsArray):
    """One name in a scope. It is both Paddle's variable and that variable's tensor."""

    def __init__(self, scope: Scope, name: str) -> None:
        self._scope, self._name = scope, name

    @property
    def _tensor(self) -> Tensor:
        return self._scope._get(self._name)

    def get_tensor(self) -> ScopeEntry:
        """What `set` and `numpy.array` take."""
        return self

    def set(self, array: Any, place: Any = None, zero_copy: bool = False) -> None:
        """Replaces the elements with a copy of the array."""
        self._scope._assign(self._name, array)

    def get_selected_rows(self) -> SelectedRows:
        """From now on the tensor holds only some rows. Only the test harness's `Operator` heeds that."""
        selected = self._scope._selected.setdefault(self._name, SelectedRows())
        selected._elements = self
        return selected

    def shape(self) -> list[int]:
        """The sizes. Until it has some, it is an empty vector."""
        return super().shape() if self._name in self._scope._tensors else [0]

    def _hold(self, source: Tensor) -> None:
        self._scope._hold(self._name, source)

    def _is_initialized(self) -> bool:
        return self._name in self._scope._tensors and super()._is_initialized()


class Scope:
    """Parameter values, and the state of the optimizers that train them."""

    def __init__(self) -> None:
        self._tensors: dict[str, Tensor] = {}
        self._selected: dict[str, SelectedRows] = {}
        self._optimizer_states: dict[Any, dict[Tensor, Any]] = {}
        self._first_values: dict[Tensor, Lazy] = {}  # what each declared parameter held when it was copied
        self._borrowers: weakref.WeakSet[Borrower] = weakref.WeakSet()
        self._trainer: Borrower | None = None  # the one whose copies are newer than the values here
        self._checked: tuple[list[Tensor], list[Lazy], list[Tensor]] | None = None

    def var(self, name: str) -> ScopeEntry:
        """The entry of that name, which may not have a value yet."""
        return ScopeEntry(self, name)

    def find_var(self, name: str) -> ScopeEntry | None:
        """The entry of that name, if it has a value."""
        return ScopeEntry(self, name) if name in self._tensors else None

    def _get(self, name: str) -> Tensor:
        if name not in self._tensors:
            raise RuntimeError(
                f"{name!r} has no value in this scope: run the start-up program first, or load it"
            )
        return self._tensors[name]

    def _catch_up(self) -> None:
        """Makes the values here the latest."""
        if self._trainer is not None:
            self._trainer.store()

    def _prepare_to_change(self) -> None:
        self._catch_up()
        for borrower in list(self._borrowers):
            borrower.unload()

    def _assign(self, name: str, elements: Any) -> None:
        with state.isolated():
            self._hold(name, to_tensor(elements))

    def _hold(self, name: str, given: Tensor) -> None:
        self._prepare_to_change()
        if name in self._tensors and self._tensors[name]._type is given._type:
            self._tensors[name]._cell.write(given._cell.value)
        else:
            self._tensors[name], self._checked = Parameter(given, name=name), None

    def _initialize(self, declared: Tensor, drawing: Drawing | None = None) -> None:
        """Gives the parameter the first value that it was declared with, or one from the `drawing`."""
        self._prepare_to_change()
        old, self._checked = self._tensors.get(declared.name), None
        for states in self._optimizer_states.values():
            states.pop(old, None)  # type: ignore[arg-type]
        own = self._tensors[declared.name] = copy.deepcopy(declared)
        own._name = declared.name
        first = self._first_values[declared] = _first_value(declared)
        own._cell.value = first if drawing is None else drawing.anew(first)

    def _current(self, declared: Tensor) -> Tensor:
        """The parameter's tensor here. It follows a `set_value` of the declared one."""
        if self._first_values.get(declared, first := _first_value(declared)) is not first:
            self._initialize(declared)
        own = self._get(declared.name)
        if not fits(own, declared):
            raise ValueError(
                f"{declared.name!r} is {declared._type} in the program, but {own._type} in the scope"
            )
        return own

    def _all_current(self, declared: list[Tensor]) -> list[Tensor]:
        """`_current` of each, on the current device. It is quick while the same list finds no change."""
        firsts = [x._cell.value for x in declared]
        if self._checked is None or self._checked[0] is not declared or self._checked[1] != firsts:
            own = [*map(self._current, declared)]
            self._checked = declared, firsts, own
        for tensor in self._checked[2] if state.several_devices else ():
            settle(tensor, state.current_device())
        return self._checked[2]


def fits(held: Tensor, declared: Tensor) -> bool:
    """`static.amp` may have cast a float32 parameter to float16."""
    halved = (held.dtype, declared.dtype) == (float16, float32)
    return held._shape == declared._shape and (held.dtype is declared.dtype or halved)


def _first_value(declared: Tensor) -> Lazy:
    program = state.current_program()
    write = program and program.writes.get(declared._cell)
    return write.other[0] if write else declared._cell.value


_scope = Scope()


def global_scope() -> Scope:
    """The scope that programs run in by default."""
    return _scope


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Makes `scope` the global one inside the block."""
    global _scope
    outer, _scope = _scope, scope
    try:
        yield
    finally:
        _scope = outer
