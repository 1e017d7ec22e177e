"""Softmax and the normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.graph import Gradients, Value, sizes
from oarlock.graph.dtypes import FLOATS
from oarlock.ops.define import composite, require, require_axes, require_shape
from oarlock.ops.elementwise import exp, log, sqrt, to, widened
from oarlock.ops.movement import along, reshape
from oarlock.ops.reduction import mean, peak, sum_

Axes = tuple[int, ...]


def _shifted(x: Value, axis: int) -> Value:
    require_axes([axis], x.ndim)
    return widened(x) - widened(peak(x, (axis,)))


def _total(x: Value, axis: int) -> Value:
    return sum_(x, axis=(axis,), keepdim=True)


@composite(FLOATS)
def softmax(x: Value, *, axis: int) -> Value:
    """`exp(x) / sum(exp(x))` along `axis`, without overflow."""
    weights = exp(_shifted(x, axis))
    return to(weights * (1 / _total(weights, axis)), x.dtype)


@composite(FLOATS)
def log_softmax(x: Value, *, axis: int) -> Value:
    """`x - log(sum(exp(x)))` along `axis`, without overflow."""
    shifted = _shifted(x, axis)
    return to(shifted - log(_total(exp(shifted), axis)), x.dtype)


softmax.grad = lambda g, out, x, axis: out * (g - _total(g * out, axis))
log_softmax.grad = lambda g, out, x, axis: g - exp(out) * _total(g, axis)


def _moments(x: Value, axes: Axes) -> tuple[Value, Value]:
    center = mean(x, axis=axes, keepdim=True)
    return center, mean((x - center) * (x - center), axis=axes, keepdim=True)


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else x * to(weight, x.dtype)
    return x if bias is None else x + to(bias, x.dtype)


def _standardize_grad(
    g: tuple[Value | None, ...], x: Value, center: Value, variance: Value, axes: Axes, epsilon: float
) -> Value | None:
    """The gradient of `x` from those of its standardised form, its mean and its variance."""
    count = sizes.product(x.shape[axis] for axis in axes)
    by_result, by_center, by_variance = g
    parts = []
    if by_result is not None:
        scale = 1 / sqrt(variance + epsilon)
        drift = sum_(by_result, axis=axes, keepdim=True) / count
        slope = sum_(by_result * (x - center), axis=axes, keepdim=True) * (scale * scale / count)
        parts.append((by_result - drift - (x - center) * slope) * scale)
    if by_center is not None:
        parts.append(by_center / count + (x - x))
    if by_variance is not None:
        parts.append((x - center) * (by_variance * 2 / count))
    return sum(parts[1:], parts[0]) if parts else None


@composite(FLOATS)
def layer_norm(
    x: Value, weight: Value | None, bias: Value | None, *, begin_norm_axis: int, epsilon: float
) -> list[Value]:
    """The result, then the mean and the variance over the axes from `begin_norm_axis` on."""
    require_axes([begin_norm_axis], x.ndim)
    require_shape("weight", weight, x.shape[begin_norm_axis:])
    require_shape("bias", bias, x.shape[begin_norm_axis:])
    center, variance = _moments(widened(x), tuple(range(begin_norm_axis, x.ndim)))
    standard = (widened(x) - center) * (1 / sqrt(variance + epsilon))
    return [to(_affine(standard, weight, bias), x.dtype), center, variance]


@layer_norm.gradient
def _layer_norm_grad(
    g: Gradients,
    out: Sequence[Value],
    x: Value,
    weight: Value | None,
    bias: Value | None,
    *,
    begin_norm_axis: int,
    epsilon: float,
) -> Gradients:
    x, by_y, (_, center, variance) = widened(x), g[0] and widened(g[0]), out
    axes = tuple(range(begin_norm_axis, x.ndim))
    by_x = _standardize_grad(
        (by_y and _affine(by_y, weight, None), *g[1:]), x, center, variance, axes, epsilon
    )
    return by_x, by_y and by_y * (x - center) * (1 / sqrt(variance + epsilon)), by_y


def _per_channel(x: Value, axis: int, **vectors: Value | None) -> list[Any]:
    require_axes([axis], x.ndim)
    for name, vector in vectors.items():
        require_shape(name, vector, x.shape[axis : axis + 1])
    return [vector and along(vector, axis, x.ndim) for vector in vectors.values()]


def _other_axes(x: Value, axis: int) -> Axes:
    return tuple(other for other in range(x.ndim) if other != axis)


@composite(FLOATS)
def batch_norm(
    x: Value,
    center: Value,
    variance: Value,
    weight: Value | None,
    bias: Value | None,
    *,
    axis: int,
    epsilon: float,
) -> Value:
    """Normalises each channel along `axis` with the given statistics."""
    center, variance, weight, bias = _per_channel(
        x, axis, mean=center, variance=variance, weight=weight, bias=bias
    )
    wide = widened(x)
    scale = _affine(1 / sqrt(to(variance, wide.dtype) + epsilon), weight, None)
    return to(_affine((wide - to(center, wide.dtype)) * scale, None, bias), x.dtype)


@composite(FLOATS)
def batch_norm_training(
    x: Value, weight: Value | None, bias: Value | None, *, axis: int, epsilon: float
) -> list[Value]:
    """The result, then the batch's own mean and biased variance for each channel."""
    require_axes([axis], x.ndim)
    moments = _moments(widened(x), _other_axes(x, axis))
    center, variance = (reshape(moment, shape=x.shape[axis : axis + 1]) for moment in moments)
    return [batch_norm(x, center, variance, weight, bias, axis=axis, epsilon=epsilon), center, variance]


@batch_norm_training.gradient
def _batch_norm_grad(
    g: Any,
    out: Any,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    *,
    axis: int,
    epsilon: float,
) -> Gradients | Value | None:
    x, by_y, axes = widened(x), g[0] and widened(g[0]), _other_axes(x, axis)
    center, variance, by_center, by_variance = (v and along(v, axis, x.ndim) for v in (*out[1:], *g[1:]))
    by_moments = _standardize_grad((None, by_center, by_variance), x, center, variance, axes, epsilon)
    if by_y is None:
        return by_moments
    # The weight is applied last, so that these sums are the ones inside the gradient of `x`.
    by_standard: Any = _standardize_grad((by_y, None, None), x, center, variance, axes, epsilon)
    by_x = _affine(by_standard, weight and along(weight, axis, x.ndim), by_moments)
    by_weight = sum_(by_y * (x - center), axis=axes, keepdim=True) * (1 / sqrt(variance + epsilon))
    by_bias = sum_(by_y, axis=axes, keepdim=True)
    return by_x, reshape(by_weight, shape=out[1].shape), reshape(by_bias, shape=out[1].shape)


@composite(FLOATS)
def running_average(old: Value, new: Value, momentum: Value) -> Value:
    """`old * momentum + new * (1 - momentum)`."""
    return old * momentum + to(new, old.dtype) * (1 - momentum)


@composite(FLOATS)
def group_norm(x: Value, weight: Value | None, bias: Value | None, *, groups: int, epsilon: float) -> Value:
    """Normalises each sample over groups of the channels in axis 1."""
    weight, bias = _per_channel(x, 1, weight=weight, bias=bias)
    divides = groups > 0 and sizes.maybe_equal(x.shape[1] % groups, 0)
    require(divides, f"{x.shape[1]} channels do not divide into {groups} groups")
    grouped = reshape(widened(x), shape=(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    standard = layer_norm.results(grouped, None, None, begin_norm_axis=2, epsilon=epsilon)[0]
    return to(_affine(reshape(standard, shape=x.shape), weight, bias), x.dtype)


@composite(FLOATS)
def rms_norm(x: Value, weight: Value | None, *, begin_norm_axis: int, epsilon: float) -> Value:
    """`x / sqrt(mean(x * x) + epsilon) * weight`, with the mean over the axes from `begin_norm_axis` on."""
    require_axes([begin_norm_axis], x.ndim)
    require_shape("weight", weight, x.shape[begin_norm_axis:])
    wide = widened(x)
    power = mean(wide * wide, axis=tuple(range(begin_norm_axis, x.ndim)), keepdim=True)
    return to(_affine(wide * (1 / sqrt(power + epsilon)), weight, None), x.dtype)
