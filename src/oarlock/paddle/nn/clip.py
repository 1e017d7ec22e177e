"""Limits on gradients, given to an optimizer as `grad_clip`."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from oarlock.graph import dtypes
from oarlock.ops.arithmetic import clip, square
from oarlock.ops.elementwise import add, divide, maximum, multiply, sqrt
from oarlock.ops.reduction import sum_
from oarlock.paddle._core.call import Scalar, call, converted, reshaped, widened
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.lazy.values import DistributedValue
from oarlock.runtime.tensor import views
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.state import grad_mode

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]


class ClipGradBase:
    """Maps (parameter, gradient) pairs to pairs. Parameters whose `need_clip` is false are passed over."""

    def __call__(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> list[tuple[Tensor, Tensor]]:
        return self._dygraph_clip(params_grads)

    def _dygraph_clip(
        self, params_grads: Iterable[tuple[Tensor, Tensor | None]]
    ) -> list[tuple[Tensor, Tensor]]:
        """What Paddle's programs override."""
        pairs = [(parameter, gradient) for parameter, gradient in params_grads if gradient is not None]
        chosen = [n for n, (parameter, _) in enumerate(pairs) if needs_clip(parameter)]
        if chosen:
            with grad_mode(False):
                for n, gradient in zip(chosen, self._clipped([pairs[n][1] for n in chosen])):
                    pairs[n] = pairs[n][0], gradient
        return pairs

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError(f"{type(self).__name__} must define _dygraph_clip")


class ClipGradByValue(ClipGradBase):
    """Keeps each element between `min` (by default `-max`) and `max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if self.min > self.max:
            raise ValueError(f"ClipGradByValue: min ({self.min}) is above max ({self.max})")

    def __str__(self) -> str:
        return f"Clip Gradient By Value, min = {self.min:f}, max={self.max:f}"

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        return [call(clip, x, Scalar(self.min, x.dtype), Scalar(self.max, x.dtype)) for x in gradients]


class ClipGradByNorm(ClipGradBase):
    """Scales each gradient down, on its own, to a Euclidean norm of at most `clip_norm`.

        gradient = gradient * clip_norm / max(norm(gradient), clip_norm)

    Give it to an optimizer as `grad_clip`.
    """

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = _positive("ClipGradByNorm", clip_norm)

    def __str__(self) -> str:
        return f"Gradient Clip By Norm, clip_norm={self.clip_norm:f}"

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        return [clip_by_norm(gradient, self.clip_norm) for gradient in gradients]


class ClipGradByGlobalNorm(ClipGradBase):
    """Scales all gradients down, in place and by one factor, to a joint norm of at most `clip_norm`.

        norm = sqrt(sum of the squares of all gradients' elements)
        gradient = gradient * clip_norm / max(norm, clip_norm)

    Give it to an optimizer as `grad_clip`. Parameters whose `need_clip` is false are neither counted nor
    scaled.
    """

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        self.clip_norm = _positive("ClipGradByGlobalNorm", clip_norm)
        # Skipping would only save a multiplication by exactly 1.
        self.group_name, self.auto_skip_clip = group_name, auto_skip_clip

    def __str__(self) -> str:
        return f"Gradient Clip By GlobalNorm, global_norm={self.clip_norm:f}"

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        self._scale(gradients, squared_norm(gradients))
        return gradients

    def _scale(self, gradients: list[Tensor], squares: Tensor) -> None:
        for gradient, scaled in zip(gradients, _within_norm(gradients, squares, self.clip_norm)):
            views.write(gradient, scaled, "ClipGradByGlobalNorm")


GradientClipBase, GradientClipByValue = ClipGradBase, ClipGradByValue
GradientClipByNorm, GradientClipByGlobalNorm = ClipGradByNorm, ClipGradByGlobalNorm


def clip_by_norm(x: Tensor, max_norm: float, name: str | None = None) -> Tensor:
    """`x`, scaled down to a Euclidean norm of at most `max_norm`."""
    return _within_norm([x], squared_norm([x]), _positive("clip_by_norm", max_norm))[0]


def _squared_l2_norm(x: Tensor) -> Tensor:
    """The sum of the squares, with shape [1]."""
    return reshaped(converted(_sum_of_squares(widened(x)), x.dtype), 1)


def _sum_of_squares(x: Tensor) -> Tensor:
    return call(sum_, call(square, x), axis=tuple(range(x.ndim)), keepdim=False)


def _positive(name: str, clip_norm: float) -> float:
    if not clip_norm > 0:
        raise ValueError(f"{name}: clip_norm must be positive, not {clip_norm}")
    return float(clip_norm)


def needs_clip(parameter: Tensor) -> bool:
    return getattr(parameter, "need_clip", True)


def squared_norm(gradients: list[Tensor]) -> Tensor:
    """Of one or more tensors together, in at least float32."""
    dtype = dtypes.float64 if any(x.dtype is dtypes.float64 for x in gradients) else dtypes.float32

    def total(tensors: list[Any]) -> Tensor:
        sums = [_sum_of_squares(converted(x, dtype)) for x in tensors]
        return functools.reduce(functools.partial(call, add), sums)

    if not any(isinstance(value_of(x), DistributedValue) for x in gradients):
        return total(gradients)
    from oarlock.distributed.portions import summed

    return summed(total, gradients)  # type: ignore[return-value]


def _within_norm(gradients: list[Tensor], squares: Tensor, limit: float) -> list[Tensor]:
    dtype, norm = squares.dtype, call(sqrt, squares)
    bound = Scalar(min(limit, 1e38), dtype)  # an infinite limit would give inf / inf
    factor = call(divide, bound, call(maximum, norm, bound))
    return [converted(call(multiply, converted(x, dtype), factor), x.dtype) for x in gradients]
