"""The two steps of dynamic loss scaling, for programs that take them by hand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.paddle._core.arguments import Name
from oarlock.paddle._opset.operators import training
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor import views
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = ["check_finite_and_unscale", "update_loss_scaling"]


def _overwrite(name: str, targets: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for target, value in zip(targets, values, strict=True):
        views.write(target, value, name)


@follows_inputs
def check_finite_and_unscale(
    x: Sequence[Tensor], scale: Tensor, name: Name = None, float_status: Any = None
) -> tuple[Sequence[Tensor], Tensor]:
    """Divides each of `x` by `scale` in place. Gives them, and whether any held an infinity or a NaN."""
    unscaled, found = training.check_finite_and_unscale(list(x), scale)
    _overwrite("check_finite_and_unscale", x, unscaled)
    return x, found


@follows_inputs
def update_loss_scaling(
    x: Sequence[Tensor], found_inf: Tensor, prev_loss_scaling: Tensor, num_good_steps: Tensor,
    num_bad_steps: Tensor, incr_every_n_steps: int, decr_every_n_nan_or_inf: int, incr_ratio: float,
    decr_ratio: float, stop_update: Any = False, name: Name = None,
) -> Sequence[Tensor]:  # fmt: skip
    """Zeroes each of `x` if `found_inf`, and gives them. Unless `stop_update`, moves the scale and counts on.

    The scale is multiplied by `incr_ratio` after `incr_every_n_steps` good steps in a row, and by
    `decr_ratio` after `decr_every_n_nan_or_inf` bad ones. All the tensors change in place.
    """
    state = prev_loss_scaling, num_good_steps, num_bad_steps
    zeroed, *moved = training.update_loss_scaling(
        list(x), found_inf, *state, stop_update, incr_every_n_steps=incr_every_n_steps,
        decr_every_n_nan_or_inf=decr_every_n_nan_or_inf, incr_ratio=incr_ratio, decr_ratio=decr_ratio,
    )  # fmt: skip
    _overwrite("update_loss_scaling", [*x, *state], [*zeroed, *moved])
    return x
