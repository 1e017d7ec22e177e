"""Normalisation. The statistics among the results are worked out apart, and only if they are read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.paddle._core.call import widened
from oarlock.paddle._opset.schema import (
    Legacy,
    f32,
    f64,
    i32,
    is_channels_last,
    layout_of,
    legacy_only,
    operator,
)
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.layer._spectral_norm import spectrally_normalized


def _moments(rows: Callable[[], Tensor], epsilon: float | None = None) -> tuple[Any, Any]:
    """The mean and variance along the last axis. With `epsilon`, the second is the reciprocal deviation."""

    def spread() -> Any:
        variance = widened(rows()).var(-1, unbiased=False)
        return variance if epsilon is None else 1 / (variance + epsilon).sqrt()

    return lambda: widened(rows()).mean(-1), spread


@operator("sync_batch_norm")
def batch_norm(
    x: Tensor, mean: Tensor, variance: Tensor, weight: Any, bias: Any, given_momentum: Any = None, *,
    is_test: bool = True, momentum: f32 = 0.9, epsilon: f32 = 1e-5, data_format: str = "NCHW",
    use_global_stats: bool = False, trainable_statistics: bool = False,
) -> Any:  # fmt: skip
    momentum = momentum if given_momentum is None else float(given_momentum)
    training = (trainable_statistics or not is_test) and not use_global_stats
    axis = -1 if is_channels_last(data_format) else 1
    layout, always = layout_of(data_format), False if training and trainable_statistics else None
    y = F.batch_norm(x, mean, variance, weight, bias, training, momentum, epsilon, layout, always)
    saved = _moments(lambda: x.moveaxis(axis, 0).flatten(1), epsilon) if training else ()
    return y, mean, variance, *saved


@operator()
def layer_norm(x: Tensor, weight: Any, bias: Any, *, epsilon: f32 = 1e-5, begin_norm_axis: i32 = 1) -> Any:
    y = F.layer_norm(x, x._shape[begin_norm_axis:], weight, bias, epsilon)
    return y, *_moments(lambda: x.flatten(begin_norm_axis))


@operator()
def group_norm(
    x: Tensor, weight: Any, bias: Any, *, epsilon: f64 = 1e-5, groups: i32, data_format: str = "NCHW"
) -> Any:
    y = F.group_norm(x, groups, epsilon, weight, bias, layout_of(data_format))
    axis = -1 if is_channels_last(data_format) else 1
    return y, *_moments(lambda: x.moveaxis(axis, 1).reshape([0, groups, -1]))


@operator()
def instance_norm(x: Tensor, weight: Any, bias: Any, *, epsilon: f32 = 1e-5) -> Any:
    y = F.instance_norm(x, weight=weight, bias=bias, eps=epsilon)
    return y, *_moments(lambda: x.reshape([x._shape[0] * x._shape[1], -1]), epsilon)


@legacy_only
def rms_norm(x: Tensor, weight: Any, *, normalized_shape: Legacy = (), epsilon: Legacy = 1e-5) -> Any:
    tail = normalized_shape or x._shape[-1:]
    y = F.rms_norm(x, tail, weight, epsilon)
    return y, lambda: (widened(x).flatten(-len(tail)).square().mean(-1) + epsilon).rsqrt()


@legacy_only
def lrn(
    x: Tensor, *, n: Legacy = 5, k: Legacy = 2.0, alpha: Legacy = 1e-4, beta: Legacy = 0.75,
    data_format: str = "AnyLayout",
) -> Any:  # fmt: skip
    """`alpha` weighs the sum of the squares, where the public function takes their mean.

    The second result is what is raised to `beta`.
    """

    def divisors() -> Any:
        axis = -1 if is_channels_last(data_format) else 1
        squares = F.pad(x.square().moveaxis(axis, -1), [0] * (2 * x.ndim - 2) + [n // 2, (n - 1) // 2])
        return (k + alpha * squares.unfold(-1, n, 1).sum(-1)).moveaxis(-1, axis)

    return F.local_response_norm(x, n, alpha * n, beta, k, layout_of(data_format)), divisors


@operator()
def spectral_norm(
    weight: Tensor, u: Tensor, v: Tensor, *, dim: i32 = 0, power_iters: i32 = 1, eps: f32 = 1e-12
) -> Any:
    return spectrally_normalized(weight, u, v, dim, power_iters, eps)


@operator()
def affine_channel(x: Tensor, weight: Tensor, bias: Tensor, *, data_layout: str = "AnyLayout") -> Any:
    shape = [-1, *[1] * (0 if is_channels_last(data_layout) else x.ndim - 2)]
    return x * weight.reshape(shape) + bias.reshape(shape)
