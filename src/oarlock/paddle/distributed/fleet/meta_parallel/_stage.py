"""Carries out any schedule on one stage of a pipeline."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from oarlock.distributed.schedules import Action
from oarlock.paddle._core.nests import leaves, map_leaves
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.autograd._backward import backward
from oarlock.paddle.distributed.fleet.meta_parallel._mailbox import Mailbox
from oarlock.paddle.tensor.creation import clone


def _wants_gradient(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and not leaf.stop_gradient


class Stage:
    """`run(chunk, x)` is its part of the model, and `finish(micro_batch, y)` gives what to differentiate."""

    def __init__(
        self, mailbox: Mailbox, stages: int, chunks: int, inputs: Sequence[Any],
        run: Callable[[int, Any], Any], finish: Callable[[int, Any], Tensor | None],
    ) -> None:  # fmt: skip
        self._mailbox, self._stages, self._last = mailbox, stages, stages * chunks - 1
        self._inputs, self._run, self._finish = inputs, run, finish
        # The ends of each forward pass that has yet to be gone back through.
        self._open: dict[Action, tuple[list[Tensor], list[Tensor]]] = {}

    def carry_out(self, schedule: Iterable[Action]) -> None:
        for action in schedule:
            (self._forward if action.forward else self._backward)(action)

    def _take(self, action: Action) -> Any:
        return self._mailbox.take(action.following(-1).segment % self._stages, tuple(action))

    def _pass_on(self, action: Action, result: Any) -> None:
        self._mailbox.send((taker := action.following()).segment % self._stages, tuple(taker), result)

    def _forward(self, action: Action) -> None:
        if action.segment == 0:
            x, sources = self._inputs[action.micro_batch], []
        else:
            sources = list(filter(_wants_gradient, leaves(x := self._take(action))))
            x = map_leaves(
                lambda leaf: clone(leaf) if _wants_gradient(leaf) else leaf, x
            )  # it may be written to
        y = self._run(action.segment // self._stages, x)
        if action.segment == self._last:
            y = self._finish(action.micro_batch, y)
        else:
            self._pass_on(action, y)
        self._open[action._replace(forward=False)] = sources, list(filter(_wants_gradient, leaves(y)))

    def _backward(self, action: Action) -> None:
        sources, results = self._open.pop(action)
        if action.segment == self._last:
            backward(results)
        elif reached := [pair for pair in zip(results, self._take(action)) if pair[1] is not None]:
            backward(*zip(*reached))
        if action.segment > 0:
            self._pass_on(action, [x.grad for x in sources])
