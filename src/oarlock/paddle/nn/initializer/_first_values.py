"""How parameters got their first values in static mode, so that a start-up program can draw those anew."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import NamedTuple

from oarlock.paddle._parameter import Parameter
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import generator, state
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import value_of


class _Recipe(NamedTuple):
    fill: Callable[..., object]
    operands: list[Lazy]
    name: str | None


# By value, so that `set_value` ends the drawing, and a copy of a parameter starts as the original does.
_recipes: weakref.WeakKeyDictionary[Lazy, _Recipe] = weakref.WeakKeyDictionary()


def initialize(fill: Callable[..., object], parameter: Tensor, *sources: Tensor) -> None:
    """Calls `fill(parameter, *sources)`, which writes to the parameter, apart from the thread's work."""
    is_recorded = state.current_program() is not None and state.current_trace() is not None
    with state.isolated(pace="never"), state.grad_mode(False):
        if not is_recorded:
            fill(parameter, *sources)
            return
        operands = [value_of(x) for x in (parameter, *sources)]
        with generator.default.previewing() as keys_given:
            fill(parameter, *sources)
            drew = keys_given() > 0
    is_random = drew or any(value in _recipes for value in operands)
    if is_random and (value := value_of(parameter)) not in operands:
        _recipes[value] = _Recipe(fill, operands, parameter._name)


class Drawing:
    """The first values of one run of a start-up program."""

    def __init__(self) -> None:
        self._drawn: dict[Lazy, Lazy] = {}

    def anew(self, value: Lazy) -> Lazy:
        """What takes the place of a declared first value."""
        if value not in _recipes:
            return value
        if value not in self._drawn:
            fill, operands, name = _recipes[value]
            twins = [Parameter(wrap(self.anew(x)), name=name) for x in operands]  # type: ignore[arg-type]
            with state.isolated(pace="never"), state.grad_mode(False):
                fill(*twins)
            self._drawn[value] = value_of(twins[0])
        return self._drawn[value]
