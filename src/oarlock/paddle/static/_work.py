"""What one run of a program computes, and what becomes of the results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock.graph import Graph, Value
from oarlock.paddle._core.call import converted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.static._program import Program, in_scope
from oarlock.paddle.static._scope import Scope
from oarlock.runtime.capture.function import Function
from oarlock.runtime.capture.replay import KeySource, random_keys, replay
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import copy_of, value_of

GraphMaker = Callable[[list[Tensor]], Graph]


class Captured(NamedTuple):
    function: Function
    declared: list[Tensor]  # its state
    fetches: int

    def run(
        self, fed: Sequence[Tensor], scope: Scope, draw: KeySource = state.random_key, writes: bool = True
    ) -> tuple[list[Any], list[Any]]:
        """The fetches and the gradients. Unless it `writes`, the scope stays as it is."""
        held = scope._all_current(self.declared)
        results = self.function([*map(value_of, fed)], held, draw, writes)
        tensors = [*map(wrap, results)]
        return tensors[: self.fetches], tensors[self.fetches :]


def _averaged(gradients: Sequence[Tensor], ranks: tuple[int, ...]) -> list[Any]:
    from oarlock.distributed import averaging, communicator  # only replicas should pay for these

    holders = [*map(copy_of, gradients)]
    for holder in holders:
        holder._grad = copy_of(holder)
    averaging.average_gradients(holders, communicator.among(ranks), averaging.BUCKET_BYTES)
    return [holder._grad for holder in holders]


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

    def captured(self, inputs: Sequence[Value], feeds: Sequence[Value], graph_for: GraphMaker) -> Captured:
        """`graph_for` gets the tensors for the `feeds`, and gives the work's graph over those `inputs`."""
        trace, (fetched, written) = self.program._trace, self._ends
        declared = [*dict.fromkeys([*(self._stored[x] for x in inputs if x in self._stored), *self._updated])]

        def body(fed: list[Tensor], held: list[Tensor]) -> list[Any]:
            own, known = dict(zip(declared, held)), random_keys(trace.keys) | dict(zip(feeds, fed))
            known |= {x: converted(own[self._stored[x]], x.dtype) for x in inputs if x in self._stored}
            results: list[Any] = replay(
                graph_for(fed), [known[x] if x in known else wrap(trace.contents[x]) for x in inputs]
            )
            for tensor, value in zip(map(own.__getitem__, self._updated), results[fetched:written]):
                tensor._cell.write(value_of(converted(value, tensor.dtype)))
            return results[:fetched] + results[written : len(self.outputs)]

        return Captured(Function(body), declared, fetched)

    def step(self, gradients: Sequence[Tensor], scope: Scope, **overrides: Any) -> None:
        """`overrides` are attributes that the optimizers have for this step."""
        if self.program._replicas:
            gradients = _averaged(gradients, self.program._replicas)
        supply = iter(gradients)
        for optimizer, pairs in self.steps:
            twin = in_scope(optimizer, [x for x, _ in pairs], scope)
            vars(twin).update(overrides)
            twin.apply_gradients(list(zip(twin._parameter_list, supply)))
        for finish in self.program._after_steps if self._trains else ():
            finish(scope)
