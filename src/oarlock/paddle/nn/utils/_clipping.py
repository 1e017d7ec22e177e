"""Limits on gradients, applied in place between `backward` and the optimizer's step."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from oarlock.graph import dtypes
from oarlock.paddle._core.call import converted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import stack
from oarlock.paddle.tensor.creation import zeros
from oarlock.paddle.tensor.linalg import vector_norm
from oarlock.runtime.tensor import state, views


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Any]:
    listed: Any = [parameters] if isinstance(parameters, Tensor) else parameters
    return [parameter.grad for parameter in listed if parameter.grad is not None]


@state.grad_mode(False)
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales the gradients down to a joint norm of at most `max_norm`. Gives the norm that they had."""
    gradients, norm = _gradients(parameters), functools.partial(vector_norm, p=float(norm_type))
    if not gradients:
        return zeros([])
    wide = dtypes.float64 if any(x.dtype is dtypes.float64 for x in gradients) else dtypes.float32
    total = norm(stack([norm(converted(x, wide)) for x in gradients]))
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"clip_grad_norm_: the gradients' norm is {total.item()}")
    factor = (float(max_norm) / (total + 1e-6)).clip(max=1)
    for x in gradients:
        views.write(x, converted(converted(x, wide) * factor, x.dtype), "clip_grad_norm_")
    return total


@state.grad_mode(False)
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Keeps each element of the gradients between `-clip_value` and `clip_value`."""
    if clip_value < 0:
        raise ValueError(f"clip_grad_value_: clip_value must be at least 0, not {clip_value}")
    for x in _gradients(parameters):
        x.clip_(-clip_value, clip_value)
