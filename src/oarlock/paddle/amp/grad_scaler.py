"""Scaling the loss up, so that small half-precision gradients do not vanish."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from oarlock.graph import dtypes
from oarlock.paddle._core.arguments import shape_of
from oarlock.paddle._core.call import converted, widened
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.amp.auto_cast import has_effect
from oarlock.runtime.tensor import state, views

__all__ = ["AmpScaler", "GradScaler"]

_STORED = (
    "incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf", "incr_count", "decr_count",
    "use_dynamic_loss_scaling",
)  # fmt: skip


class GradScaler:
    """Scales the loss up, so that small float16 gradients do not vanish. A step that overflowed is skipped.

        scaler.scale(loss).backward()
        scaler.step(optimizer)        # divides the gradients by the scale, and steps if all are finite
        scaler.update()
        optimizer.clear_grad()

    The scale starts at `init_loss_scaling`. `update` multiplies it by `decr_ratio` after
    `decr_every_n_nan_or_inf` overflows in a row, and by `incr_ratio` after `incr_every_n_steps` steps without
    one. To read or clip the true gradients yourself, call `unscale_(optimizer)` before `step`.
    """

    _factor: float
    _on_any_rank: Callable[[bool], bool] = bool  # `distributed_scaler` has it ask the other ranks

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**16,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        self._enable = bool(enable) and has_effect(type(self).__name__, dtypes.float16)
        self.set_init_loss_scaling(init_loss_scaling if self._enable else 1.0)
        self.set_incr_ratio(incr_ratio)
        self.set_decr_ratio(decr_ratio)
        self._incr_every_n_steps, self._decr_every_n_nan_or_inf = incr_every_n_steps, decr_every_n_nan_or_inf
        self._use_dynamic_loss_scaling = self._enable and use_dynamic_loss_scaling
        self._incr_count = self._decr_count = 0
        self._overflowed: dict[Any, bool] = {}  # for each optimizer that was unscaled since the last update
        self._stepped: set[Any] = set()
        self._found_inf = False

    @property
    def _scale(self) -> Tensor:
        return tensor_from_array(np.array([self._factor], np.float32))

    @property
    def _cache_found_inf(self) -> bool:
        """Trainers read here whether the last step was skipped."""
        return self._found_inf

    def scale(self, var: Tensor) -> Tensor:
        """The loss times the scale, in at least float32."""
        shape_of("scale", var)
        if not self._enable:
            return var
        with state.autocast(None):
            return widened(var) * self._factor

    def unscale_(self, optimizer: Any) -> None:
        """Divides the gradients by the scale. `step` does so, unless this was called to clip them first."""
        if not self._enable:
            return
        if optimizer in self._overflowed:
            raise RuntimeError(
                "unscale_: this optimizer has been unscaled or stepped since the last update()"
            )
        held = (getattr(x, "main_grad", x.grad) for x in dict.fromkeys(optimizer._parameter_list))
        gradients = [x for x in held if x is not None]
        with state.grad_mode(False), state.autocast(None):
            for gradient in gradients:
                wide = widened(gradient)
                views.write(gradient, converted(wide / self._factor, gradient.dtype), "unscale_")
            finite = [x.isfinite().all() for x in gradients if x._is_initialized()]
        self._found_inf = self._overflowed[optimizer] = self._on_any_rank(not all(finite))

    _unscale = unscale_

    def _may_step(self, optimizer: Any) -> bool:
        if not self._enable:
            return True
        if optimizer in self._stepped:
            raise RuntimeError("step: this optimizer has been stepped since the last update()")
        if optimizer not in self._overflowed:
            self.unscale_(optimizer)
        may = not self._overflowed[optimizer]
        self._stepped.add(optimizer)
        if not self._use_dynamic_loss_scaling:  # then a program need not call `update`
            self._stepped.remove(optimizer)
            del self._overflowed[optimizer]
        return may

    def step(self, optimizer: Any) -> None:
        """Steps the optimizer on the unscaled gradients, if they are all finite."""
        if self._may_step(optimizer):
            optimizer.step()

    def update(self) -> None:
        """Adjusts the scale by whether the steps since the last call overflowed."""
        overflowed = any(self._overflowed.values())
        self._overflowed, self._stepped = {}, set()
        if not self._use_dynamic_loss_scaling:
            return
        self._incr_count = 0 if overflowed else self._incr_count + 1
        self._decr_count = self._decr_count + 1 if overflowed else 0
        if self._decr_count >= self._decr_every_n_nan_or_inf:
            self._factor, self._decr_count = self._factor * self._decr_ratio, 0
        elif self._incr_count >= self._incr_every_n_steps:
            raised, self._incr_count = self._factor * self._incr_ratio, 0
            self._factor = raised if raised <= float(dtypes.float32.limits.max) else self._factor

    def minimize(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """`step` and `update`, through the optimizer's own `minimize`."""
        result = optimizer.minimize(*args, **kwargs) if self._may_step(optimizer) else (None, None)
        self.update()
        return result

    def is_enable(self) -> bool:
        """Whether anything is scaled."""
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        """Whether `update` changes the scale."""
        return self._use_dynamic_loss_scaling

    def get_init_loss_scaling(self) -> float:
        """The scale that was last set."""
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Sets the scale."""
        self._factor = self._init_loss_scaling = float(new_init_loss_scaling)

    def get_incr_ratio(self) -> float:
        """What the scale grows by."""
        return self._incr_ratio

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        """Sets what the scale grows by."""
        if not new_incr_ratio > 1:
            raise ValueError(f"GradScaler: incr_ratio must exceed 1, not {new_incr_ratio}")
        self._incr_ratio = new_incr_ratio

    def get_decr_ratio(self) -> float:
        """What the scale shrinks by."""
        return self._decr_ratio

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        """Sets what the scale shrinks by."""
        if not 0 < new_decr_ratio < 1:
            raise ValueError(f"GradScaler: decr_ratio must lie between 0 and 1, not {new_decr_ratio}")
        self._decr_ratio = new_decr_ratio

    def get_incr_every_n_steps(self) -> int:
        """How many good steps in a row raise the scale."""
        return self._incr_every_n_steps

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        """Sets how many good steps in a row raise the scale."""
        self._incr_every_n_steps = new_incr_every_n_steps

    def get_decr_every_n_nan_or_inf(self) -> int:
        """How many overflows in a row lower the scale."""
        return self._decr_every_n_nan_or_inf

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        """Sets how many overflows in a row lower the scale."""
        self._decr_every_n_nan_or_inf = new_decr_every_n_nan_or_inf

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings and the counts. It is empty if nothing is scaled."""
        saved = {"scale": self._scale.numpy()} | {key: getattr(self, f"_{key}") for key in _STORED}
        return saved if self._enable else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores a `state_dict`."""
        if not self._enable:
            return
        if missing := [key for key in ("scale", *_STORED) if key not in state_dict]:
            raise RuntimeError(f"load_state_dict: the state has no {missing[0]}; was its scaler disabled?")
        self.set_init_loss_scaling(np.asarray(state_dict["scale"]).item())
        for key in _STORED:
            setattr(self, f"_{key}", state_dict[key])


class AmpScaler(GradScaler):
    """`GradScaler` with its older defaults."""

    def __init__(
        self, enable: bool = True, init_loss_scaling: float = 2.0**15, incr_ratio: float = 2.0,
        decr_ratio: float = 0.5, incr_every_n_steps: int = 1000, decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(
            enable, init_loss_scaling, incr_ratio, decr_ratio, incr_every_n_steps, decr_every_n_nan_or_inf,
            use_dynamic_loss_scaling,
        )  # fmt: skip
