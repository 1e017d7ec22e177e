"""What one run of a program computes, and what becomes of the results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.graph import Value
from oarlock.paddle._core.call import converted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.static._program import Program, in_scope
from oarlock.paddle.static._scope import Scope
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import Operand, value_of
from oarlock.runtime.tensor.placement import settle, value_on


class Work:
    """One run of a program: the values that it must compute, and what it then does with them."""

    def __init__(self, program: Program, fetches: Sequence[Tensor], trains: bool = True) -> None:
        self.program, self.steps = program, program._steps if trains else []
        self._trains = trains
        by_cell = {x._cell: x for x in program._state().values()}
        self._stored = {
            value: by_cell[x._cell] for value, x in program._trace.captured.items() if x._cell in by_cell
        }
        self._updated = [by_cell[cell] for cell in program._trace.writes if trains and cell in by_cell]
        self._ends = len(fetches), len(fetches) + len(self._updated)
        self.outputs = [program._value_of(x) for x in (*fetches, *self._updated)]
        self.outputs += [gradient for _, pairs in self.steps for _, gradient in pairs]

    @property
    def changes_state(self) -> bool:
        return bool(self._updated or self.steps)

    @property
    def changed(self) -> set[str]:
        """The names of the tensors that a run writes to."""
        return {x.name for x in (*self._updated, *(x for _, pairs in self.steps for x, _ in pairs))}

    def operands(
        self, inputs: Sequence[Value], given: Mapping[Value, Operand], scope: Scope
    ) -> list[Operand]:
        """What `given` lacks is a parameter or a constant, which from now on is on the current device."""
        trace, device = self.program._trace, state.current_device()

        def operand(value: Value) -> Operand:
            if (declared := self._stored.get(value)) is None:
                trace.contents[value] = value_on(trace.contents[value], device)
                return wrap(trace.contents[value])
            settle(tensor := scope._current(declared), device)
            return converted(tensor, value.dtype)

        return [given[value] if value in given else operand(value) for value in inputs]

    def split(self, results: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """The fetches, the new values of the state that the program writes, and the gradients."""
        fetched, written = self._ends
        return results[:fetched], results[fetched:written], results[written : len(self.outputs)]

    def write_state(self, values: Sequence[Tensor], scope: Scope) -> None:
        for declared, value in zip(self._updated, values):
            tensor = scope._current(declared)
            tensor._cell.write(value_of(converted(value, tensor.dtype)))

    def step(self, gradients: Sequence[Tensor], scope: Scope, **overrides: Any) -> None:
        """`overrides` are attributes that the optimizers have for this step."""
        supply = iter(gradients)
        for optimizer, pairs in self.steps:
            twin = in_scope(optimizer, [x for x, _ in pairs], scope)
            vars(twin).update(overrides)
            twin.apply_gradients(list(zip(twin._parameter_list, supply)))
        for finish in self.program._after_steps if self._trains else ():
            finish(scope)
