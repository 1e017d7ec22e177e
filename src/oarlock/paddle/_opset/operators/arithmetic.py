"""Elementwise operators, activations and matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from oarlock import paddle
from oarlock.graph import sizes
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._opset.control import copy_of
from oarlock.paddle._opset.schema import (
    CURRENT,
    Legacy,
    dtype,
    f32,
    f64,
    i32,
    legacy_only,
    number,
    operator,
    plain,
)
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.tensor.math import aligned_at

_UNARY = """abs ceil cos erf exp expm1 floor log log10 log1p log2 reciprocal rsqrt sigmoid sign sin sqrt
square tanh trunc bitwise_not logical_not tan asin acos atan sinh cosh asinh acosh atanh
real imag conj angle as_real as_complex isnan isinf isfinite"""
_BINARY = """bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor equal not_equal less_than
less_equal greater_than greater_equal bmm dot complex add subtract multiply maximum minimum remainder
floor_divide"""


def _binary(function: Callable[[Tensor, Tensor], Tensor], name: str) -> None:
    @operator(name, named=False)
    def aligned(x: Tensor, y: Tensor, *, axis: Legacy = -1) -> Tensor:
        return function(*aligned_at(name, x, y, axis))


def _divide(x: Tensor, y: Tensor) -> Any:
    return x / y if x.dtype.differentiable else paddle.where((x < 0) != (y < 0), -(-x // y), x // y)


plain(1, **{name: getattr(paddle, name) for name in _UNARY.split()})
plain(1, relu=F.relu, silu=F.silu, softsign=F.softsign, logsigmoid=F.log_sigmoid, tanh_shrink=F.tanhshrink)
plain(1, assign=copy_of, share_data=copy_of)
plain(2, atan2=paddle.atan2, swiglu=F.swiglu)
plain(3, where=paddle.where, masked_fill=paddle.masked_fill)

for _name in _BINARY.split():
    _binary(getattr(paddle, _name), _name)
_binary(_divide, "divide")
_binary(paddle.pow, "elementwise_pow")


@operator()
def bitwise_left_shift(x: Tensor, y: Tensor, *, is_arithmetic: bool = True) -> Any:
    return paddle.bitwise_left_shift(x, y, is_arithmetic)


@operator()
def bitwise_right_shift(x: Tensor, y: Tensor, *, is_arithmetic: bool = True) -> Any:
    return paddle.bitwise_right_shift(x, y, is_arithmetic)


@operator()
def round_(x: Tensor, *, decimals: i32 = 0) -> Any:
    return paddle.round(x, decimals)


@operator()
def cast(x: Tensor, *, dtype: dtype) -> Any:
    return paddle.cast(x, dtype)


@operator()
def scale(x: Tensor, factor: Any, *, bias: f32 = 0.0, bias_after_scale: bool = True) -> Any:
    return paddle.scale(x, number(factor), bias, bias_after_scale)


@legacy_only
def scale_by_either(x: Tensor, factor: Any, bias: Any = 0, *, bias_after_scale: Legacy = True) -> Any:
    if not isinstance(bias, Tensor):
        return scale(x, factor, bias=bias, bias_after_scale=bias_after_scale)
    shift = bias.reshape([]).astype(x.dtype)
    return scale(x, factor) + shift if bias_after_scale else scale(x + shift, factor)


@operator()
def increment(x: Tensor, *, value: f32 = 1.0) -> Any:
    return paddle.scale(x, 1, value)


@operator()
def pow_(x: Tensor, *, y: f32) -> Any:
    return x ** (y if x.dtype.differentiable else int(y))


@legacy_only
def power_by_either(x: Tensor, y: Any) -> Any:
    return x ** y.reshape([]).astype(x.dtype) if isinstance(y, Tensor) else pow_(x, y=y)


@operator()
def clip(x: Tensor, *bounds: Any) -> Any:
    low, high = (int(n) if isinstance(n, float) and x.is_integer() else n for n in map(number, bounds))
    return paddle.clip(x, low, high)


@operator()
def add_n(terms: list[Tensor]) -> Any:
    """As in Paddle, terms without elements are left out."""
    return paddle.add_n([x for x in terms if not sizes.surely_equal(x._type.size, 0)] or terms)


@operator()
def gelu(x: Tensor, *, approximate: bool = False) -> Any:
    return F.gelu(x, approximate)


@operator()
def relu6(x: Tensor, *, threshold: Legacy = 6) -> Any:
    return F.relu6(x) if threshold == 6 else F.hardtanh(x, 0, threshold)


@operator()
def mish(x: Tensor, *, threshold: Legacy = 20) -> Any:
    return F.mish(x) if threshold >= 20 or threshold <= 0 else x * F.tanh(F.softplus(x, 1, threshold))


CURRENT["mish"] = CURRENT["mish"]._replace(renamed={"threshold": "lambda"})  # no parameter can have that name


@operator()
def maxout(x: Tensor, *, groups: i32, axis: i32 = 1) -> Any:
    return F.maxout(x, groups, axis)


@operator()
def swish(x: Tensor, *, beta: Legacy = 1) -> Any:
    return F.silu(x) if beta == 1 else x * F.sigmoid(x * beta)


@operator()
def hardswish(x: Tensor, *, threshold: Legacy = 6, scale: Legacy = 6, offset: Legacy = 3) -> Any:
    usual = (threshold, scale, offset) == (6, 6, 3)
    return F.hardswish(x) if usual else x * paddle.clip(x + offset, 0, threshold) / scale


@operator()
def hardsigmoid(x: Tensor, *, slope: f32 = 0.2, offset: f32 = 0.5) -> Any:
    return F.hardsigmoid(x, slope, offset)


@operator()
def hardtanh(x: Tensor, *, t_min: f32 = 0.0, t_max: f32 = 24.0) -> Any:
    return F.hardtanh(x, t_min, t_max)


@operator()
def leaky_relu(x: Tensor, *, negative_slope: f64 = 0.02) -> Any:
    return F.leaky_relu(x, negative_slope)


@operator()
def prelu(x: Tensor, alpha: Tensor, *, data_format: str = "NCHW", mode: str = "all") -> Any:
    if mode == "element":
        return paddle.where(x > 0, x, x * alpha.reshape(x._shape[1:]))
    return F.prelu(x, alpha.flatten(), data_format)


@operator()
def elu(x: Tensor, *, alpha: f32 = 1.0) -> Any:
    return F.elu(x, alpha)


@operator()
def celu(x: Tensor, *, alpha: f32 = 1.0) -> Any:
    return F.celu(x, alpha)


@operator()
def selu(x: Tensor, *, scale: f32 = 1.0507009873554805, alpha: f32 = 1.6732632423543772) -> Any:
    return F.selu(x, scale, alpha)


@operator()
def softplus(x: Tensor, *, beta: f64 = 1.0, threshold: f64 = 20.0) -> Any:
    return F.softplus(x, beta, threshold)


@operator()
def softshrink(x: Tensor, *, threshold: f32 = 0.5) -> Any:
    return F.softshrink(x, threshold)


@operator()
def hardshrink(x: Tensor, *, threshold: f32 = 0.5) -> Any:
    return F.hardshrink(x, threshold)


@operator()
def thresholded_relu(x: Tensor, *, threshold: f32 = 1.0, value: f32 = 0.0) -> Any:
    return F.thresholded_relu(x, threshold, value)


@operator()
def softmax(x: Tensor, *, axis: i32 = -1) -> Any:
    return F.softmax(x, axis)


@operator()
def fused_softmax_mask(x: Tensor, mask: Tensor) -> Any:
    return F.softmax(x + mask.astype(x.dtype))


@operator()
def log_softmax(x: Tensor, *, axis: i32 = -1) -> Any:
    return F.log_softmax(x, axis)


@operator()
def matmul(
    x: Tensor, y: Tensor, *, transpose_x: bool = False, transpose_y: bool = False, alpha: Legacy = 1
) -> Any:
    product = paddle.matmul(x, y, transpose_x, transpose_y)
    return product if alpha == 1 else product * alpha


@legacy_only
def flat_product(x: Tensor, y: Tensor, *, x_num_col_dims: Legacy = 1, y_num_col_dims: Legacy = 1) -> Any:
    product = x.flatten(x_num_col_dims) @ y.flatten(y_num_col_dims).flatten(0, -2)
    return product.reshape([*x._shape[:x_num_col_dims], *y._shape[y_num_col_dims:]])


@legacy_only
def fc(
    x: Tensor, weight: Tensor, bias: Tensor | None, *, in_num_col_dims: Legacy = 1, activation_type: str = "",
    padding_weights: Legacy = False,
) -> Any:  # fmt: skip
    """Padded weights have four spare rows and columns."""
    choice("fc", "activation_type", activation_type, ("", "relu"))
    weight = weight[:-4, :-4] if padding_weights else weight
    y = F.linear(x.flatten(in_num_col_dims), weight, None if bias is None else bias.flatten())
    return F.relu(y) if activation_type else y


@operator()
def addmm(start: Tensor, x: Tensor, y: Tensor, *, beta: f32 = 1.0, alpha: f32 = 1.0) -> Any:
    return paddle.addmm(start, x, y, beta, alpha)


@legacy_only
def activated_product(
    x: Tensor, y: Tensor, bias: Tensor, *, trans_x: Legacy = False, trans_y: Legacy = False,
    activation: Legacy = "none",
) -> Any:  # fmt: skip
    choice("fused_gemm_epilogue", "activation", activation, ("none", "relu", "gelu"))
    total = paddle.matmul(x, y, trans_x, trans_y) + bias
    return total if activation == "none" else F.relu(total) if activation == "relu" else F.gelu(total, True)


@operator()
def einsum(operands: list[Tensor], *, equation: str) -> Any:
    return paddle.einsum(equation, *operands)


@legacy_only
def soft_relu(x: Tensor, *, threshold: f32 = 40.0) -> Any:
    return F.softplus(x.clip(-threshold, threshold), 1, threshold)


@legacy_only
def batch_fc(x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    return x @ weight + bias.unsqueeze(1)


@operator()
def fused_softmax_mask_upper_triangle(x: Tensor) -> Any:
    return F.softmax(x + paddle.full(x._shape[-2:], -math.inf, x.dtype).triu(1))
