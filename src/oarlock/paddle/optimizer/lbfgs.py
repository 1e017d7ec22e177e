"""Limited-memory BFGS (Nocedal and Wright, 2006, section 7.2)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from oarlock.graph import Array, dtypes
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._core.nests import map_leaves
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.optimizer._line_search import Trial, strong_wolfe
from oarlock.paddle.optimizer._types import Clip, Decay, Parameters
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.paddle.optimizer.optimizer import Optimizer, _penalty, _with_gradients
from oarlock.runtime.tensor import state as runtime

_Vector = Array
_HISTORY = ("old_sk", "old_yk", "ro")  # moves, the gradient's changes, and 1 over their products


class LBFGS(Optimizer):
    """Estimates the curvature from the last `history_size` moves. One `step` makes up to `max_iter` moves.

    It decides what to do next from each loss, so its own arithmetic is done on the host.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        choice("LBFGS", "line_search_fn", line_search_fn, (None, "strong_wolfe"))
        if history_size < 1:
            raise ValueError(f"LBFGS: history_size must be positive, not {history_size}")
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self.max_iter, self.max_eval = max_iter, max_iter * 5 // 4 if max_eval is None else max_eval
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.history_size, self.line_search_fn = history_size, line_search_fn
        self.state: dict[str, Any] = {}

    def step(self, closure: Callable[[], Tensor]) -> Tensor:  # type: ignore[override]
        """Gives the first loss. `closure` clears the gradients, calls a loss's `backward`, and returns it."""
        state = self.state
        state |= {"func_evals": 0, "n_iter": 0} | state
        last_evaluation = state["func_evals"] + self.max_eval
        first, loss, gradient = self._evaluate(closure)
        for left in reversed(range(self.max_iter)):
            if _peak(gradient) <= self.tolerance_grad:
                break
            direction, length = self._direction(gradient), self.get_lr()
            if state["n_iter"] == 0:
                length *= min(1.0, 1 / float(np.abs(gradient).sum()))
            state.update(n_iter=state["n_iter"] + 1, d=direction, alpha=length)
            state.update(prev_flat_grad=gradient, prev_loss=loss)
            start = Trial(0.0, loss, float(gradient @ direction), gradient)
            if start.slope > -self.tolerance_change:
                break
            origin = self._flat({x: x for x in self._parameter_list})
            evaluate = functools.partial(self._trial, closure, origin, direction)
            if self.line_search_fn is not None:
                reached = strong_wolfe(evaluate, start, length, self.tolerance_change / _peak(direction))
                state["alpha"] = length = reached.length
                self._move_to(origin + length * direction)
            elif left:
                reached = evaluate(length)
            else:
                self._move_to(origin + length * direction)
                break
            change = min(length * _peak(direction), abs(reached.loss - loss))
            if state["func_evals"] >= last_evaluation or change < self.tolerance_change:
                break
            loss, gradient = reached.loss, reached.gradient
        return first

    def _direction(self, gradient: _Vector) -> _Vector:
        """Learns from the last move, and multiplies the downhill direction by the inverse curvature."""
        state = self.state
        if state["n_iter"] == 0:
            state |= {key: [] for key in _HISTORY} | {"H_diag": 1.0}
            return -gradient
        move, change = state["d"] * state["alpha"], gradient - state["prev_flat_grad"]
        if (curvature := float(move @ change)) > 1e-10:
            for key, latest in zip(_HISTORY, (move, change, 1 / curvature)):
                state[key] = [*state[key], latest][-self.history_size :]
            state["H_diag"] = curvature / float(change @ change)
        history, direction, shares = list(zip(*(state[key] for key in _HISTORY))), -gradient, []
        for move, change, weight in reversed(history):
            shares.append(weight * (move @ direction))
            direction -= shares[-1] * change
        direction *= state["H_diag"]
        for move, change, weight in history:
            direction += (shares.pop() - weight * (change @ direction)) * move
        return direction

    def _trial(
        self, closure: Callable[[], Tensor], origin: _Vector, direction: _Vector, length: float
    ) -> Trial:
        self._move_to(origin + length * direction)
        _, loss, gradient = self._evaluate(closure)
        return Trial(length, loss, float(gradient @ direction), gradient)

    def _evaluate(self, closure: Callable[[], Tensor]) -> tuple[Tensor, float, _Vector]:
        """The closure's result, and the objective and its gradient, with any penalties."""
        with runtime.grad_mode(True):
            result = closure()
        self.state["func_evals"] += 1
        with runtime.grad_mode(False):
            pairs = [
                x for group in self._groups for x in self._clipped(group, _with_gradients(group["params"]))
            ]
            gradient = self._flat(dict(self.append_regularization_ops(pairs, self.regularization)))
        loss = float(result)
        for parameter, _ in pairs:
            if (penalty := self._regularizer(_penalty(parameter, self.regularization))) is not None:
                size = (np.abs(np.asarray(parameter, float)) ** penalty._power).sum()
                loss += penalty._coeff * float(size) / penalty._power
        return result, loss, gradient

    def _flat(self, tensors: Mapping[Tensor, Tensor]) -> _Vector:
        """What is given for each parameter, or else zeros, in one vector."""

        def part(x: Tensor) -> _Vector:
            dtype = dtypes.accumulator(x.dtype).numpy
            return np.asarray(tensors[x], dtype).ravel() if x in tensors else np.zeros(x.size, dtype)

        return np.concatenate([part(x) for x in self._parameter_list])

    def _move_to(self, point: _Vector) -> None:
        ends = np.cumsum([x.size for x in self._parameter_list])
        for parameter, part in zip(self._parameter_list, np.split(point, ends)):
            parameter.set_value(
                tensor_from_array(part.reshape(parameter._shape).astype(parameter.dtype.numpy))
            )

    def minimize(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused: the loss must be computed many times."""
        raise NotImplementedError("LBFGS.minimize: call step(closure) instead")

    def state_dict(self) -> dict[str, Any]:
        """The counts and the history, under "state"."""
        state = map_leaves(lambda x: tensor_from_array(x) if isinstance(x, np.ndarray) else x, self.state)
        return super().state_dict() | {"state": state}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continues from a `state_dict`."""

        def on_host(x: Any) -> Any:
            return x if not hasattr(x, "ndim") else np.array(x) if x.ndim else x.item()

        if "state" not in state_dict:
            raise ValueError("set_state_dict: this is not the state of an LBFGS, which has the key 'state'")
        state, size = (
            map_leaves(on_host, dict(state_dict["state"])),
            sum(x.size for x in self._parameter_list),
        )
        if "d" in state and state["d"].size != size:
            raise ValueError(f"set_state_dict: the state is for {state['d'].size} elements, not {size}")
        super().set_state_dict({key: x for key, x in state_dict.items() if key != "state"})
        self.state = state


def _peak(vector: _Vector) -> float:
    return float(np.abs(vector).max(initial=0))
