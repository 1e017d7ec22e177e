"""A moving average of a program's parameters."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from oarlock.paddle._core.arguments import Name
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.static._program import create_global_var, default_main_program, require_static
from oarlock.paddle.static._scope import Scope, global_scope
from oarlock.paddle.tensor.creation import assign
from oarlock.paddle.utils import unique_name
from oarlock.runtime.tensor import state


class ExponentialMovingAverage:
    """Averages the parameters that the main program has so far. The averages live in the scope.

    With `thres_steps`, a tensor, the decay is at most `(1 + thres_steps) / (10 + thres_steps)`.
    """

    def __init__(self, decay: float = 0.999, thres_steps: Tensor | None = None, name: Name = None) -> None:
        require_static("ExponentialMovingAverage")

        def kept(stem: str, shape: Any = (), value: float = 0, dtype: Any = "float32") -> Tensor:
            return create_global_var(
                shape, value, dtype, name=unique_name.generate(f"{name or ''}{stem}_ema")
            )

        averaged = [x for x in default_main_program().all_parameters() if x.is_floating_point()]
        self._averages = {x: kept(x.name, x.shape, 0, x.dtype) for x in averaged}
        # The average of the constant 1, which undoes the bias of starting from zero.
        self._weight, self._decay = kept("weight"), kept("decay", value=decay)
        self._replaced: dict[Tensor, Tensor] = {}
        if thres_steps is not None:
            steps = thres_steps.astype("float32").reshape([])
            assign(((1 + steps) / (10 + steps)).minimum(decay), self._decay)

    def update(self) -> None:
        """Makes each run of the main program end by moving the averages."""
        default_main_program()._after_steps.append(self._move)

    def _move(self, scope: Scope) -> None:
        decay = scope._current(self._decay)
        for parameter, declared in (*self._averages.items(), (None, self._weight)):
            average, latest = scope._current(declared), 1 if parameter is None else scope._current(parameter)
            scope._assign(declared.name, average * decay + latest * (1 - decay))

    @contextlib.contextmanager
    def apply(self, executor: Any, need_restore: bool = True) -> Iterator[None]:
        """Inside the block, the parameters hold their averages, if there has been an update."""
        scope = global_scope()
        with state.isolated(), state.grad_mode(False):
            scope._catch_up()
            weight = scope._current(self._weight)
            self._replaced = {x: scope._current(x).clone() for x in self._averages}
            for parameter, average in self._averages.items() if weight > 0 else ():
                scope._assign(parameter.name, scope._current(average) / weight)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Any) -> None:
        """Gives the parameters the values that they had before `apply`."""
        for parameter, value in self._replaced.items():
            global_scope()._assign(parameter.name, value)
