"""The types in the optimizers' signatures."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from oarlock.paddle._tensor import Tensor
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.regularizer import L1Decay, L2Decay

Group = dict[str, Any]
Pairs = list[tuple[Tensor, Tensor]]
Parameters = Iterable[Tensor] | Iterable[Group] | None
Decay = float | L1Decay | L2Decay | None
Clip = Callable[[Pairs], Pairs] | None
# Called with the parameter, its state and the leading operands that all updates share: the value to update,
# the gradient, the rate, and the L1 and L2 coefficients. Gives the new value and then the new state tensors.
Rule = Callable[[Tensor, State, tuple[Any, ...]], list[Tensor]]


class Program(Protocol):
    """What an optimizer asks of a `static.Program`."""

    def _switched_to_owner_of(self, name: str, tensor: Tensor) -> AbstractContextManager[Program]: ...
    def _add_backward(self, loss: Tensor, parameters: Any, no_grad_set: Any) -> Pairs: ...
    def _add_step(self, optimizer: Any, pairs: list[tuple[Tensor, Tensor | None]]) -> None: ...
