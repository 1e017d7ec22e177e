"""Normalisation, with the sums that come before it in a transformer."""

from __future__ import annotations

from oarlock.paddle._core.arguments import Name, axis_of, shape_of
from oarlock.paddle._core.call import as_constant, converted, widened
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F


def _summed(
    name: str, x: Tensor, bias: Tensor | None, residual: Tensor | None, quant_scale: float, alpha: float = 1
) -> Tensor:
    """`x + bias + alpha * residual`, in the dtype that sums are carried out in."""
    if quant_scale > 0:
        raise NotImplementedError(f"{name}: Oarlock does not have quant_scale")
    total = widened(x)
    if bias is not None:
        total = total + converted(bias, total.dtype)
    if residual is not None:
        total = total + converted(residual, total.dtype) * alpha
    return total


def _like(x: Tensor, weight: Tensor | None) -> Tensor | None:
    return None if weight is None else converted(weight, x.dtype)


def fused_rms_norm(
    x: Tensor, norm_weight: Tensor, norm_bias: Tensor | None, epsilon: float, begin_norm_axis: int = 1,
    bias: Tensor | None = None, residual: Tensor | None = None, quant_scale: float = -1,
    quant_round_type: int = 0, quant_max_bound: float = 0, quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`rms_norm(s) * norm_weight + norm_bias` and `s`, where `s = x + bias + residual`.

    The mean is over the axes from `begin_norm_axis` on.
    """
    shape = shape_of("fused_rms_norm", x)[axis_of("fused_rms_norm", x, begin_norm_axis) :]
    total = _summed("fused_rms_norm", x, bias, residual, quant_scale)
    y = F.rms_norm(total, shape, _like(total, norm_weight), epsilon)
    if norm_bias is not None:
        y = y + converted(norm_bias, y.dtype).reshape(shape)
    return converted(y, x.dtype), converted(total, x.dtype)


def fused_rms_norm_ext(
    x: Tensor, scale: Tensor, epsilon: float = 1e-05, name: Name = None
) -> tuple[Tensor, Tensor]:
    """`x * r * scale` in the dtype of `scale`, and `r = 1 / sqrt(mean(x**2, -1) + epsilon)` as a constant."""
    shape, wide = shape_of("fused_rms_norm_ext", x), widened(x)
    y = F.rms_norm(wide, shape[-1:], _like(wide, scale), epsilon)
    return converted(y, scale.dtype), (as_constant(wide).square().mean(-1) + epsilon).rsqrt()


def fused_layer_norm(
    x: Tensor, norm_weight: Tensor | None, norm_bias: Tensor | None, epsilon: float,
    residual_alpha: float = 1.0, begin_norm_axis: int = 1, bias: Tensor | None = None,
    residual: Tensor | None = None, quant_scale: float = -1, quant_round_type: int = 0,
    quant_max_bound: float = 0, quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """`layer_norm(s)`, then `s = x + bias + residual_alpha * residual`, and each row's mean and variance.

    A row has the axes from `begin_norm_axis` on. With neither `norm_weight` nor `norm_bias`, the first result
    is `s` too.
    """
    first = axis_of("fused_layer_norm", x, begin_norm_axis)
    y = total = _summed("fused_layer_norm", x, bias, residual, quant_scale, residual_alpha)
    if norm_weight is not None or norm_bias is not None:
        y = F.layer_norm(total, x._shape[first:], _like(total, norm_weight), _like(total, norm_bias), epsilon)
    rows = as_constant(total).flatten(first)
    mean, variance = rows.mean(-1).flatten(), rows.var(-1, unbiased=False).flatten()
    return converted(y, x.dtype), converted(total, x.dtype), mean, variance
