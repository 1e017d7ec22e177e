"""Layers as functions. Each call makes new parameters, whose sizes follow from its input."""

from __future__ import annotations

import math
from typing import Any

from oarlock.paddle._arguments import Name, choice, shape_of
from oarlock.paddle._dtypes import DTypeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn._param_attr import ParamAttr, make_parameter
from oarlock.paddle.nn.functional._arguments import Sizes, is_channels_last, per_axis
from oarlock.paddle.nn.initializer import Constant, Initializer, Normal
from oarlock.paddle.utils import unique_name


class _Maker:
    """Makes one call's parameters."""

    def __init__(self, kind: str, name: Name, dtype: DTypeLike) -> None:
        self._scope, self._dtype = name or unique_name.generate(kind), dtype

    def weight(self, shape: Any, attr: Any, default: Initializer | None = None) -> Any:
        return make_parameter(self._scope, shape, attr, self._dtype, False, default)

    def bias(self, shape: Any, attr: Any) -> Any:
        return make_parameter(self._scope, shape, attr, self._dtype, True, None)


def _activated(x: Tensor, activation: Name) -> Any:
    return x if activation is None else getattr(F, activation)(x)


def _channels(name: str, x: Tensor, data_format: str) -> int:
    return int(shape_of(name, x)[-1 if is_channels_last(name, data_format) else 1])


def fc(
    x: Any,
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    activation: Name = None,
    name: Name = None,
) -> Any:
    """A linear map of the axes from `num_flatten_dims` on. The maps of a list of tensors are summed."""
    parts = x if isinstance(x, list | tuple) else [x]
    attrs = weight_attr if isinstance(weight_attr, list | tuple) else [weight_attr] * len(parts)
    make, rows = _Maker("fc", name, parts[0].dtype), [part.flatten(num_flatten_dims) for part in parts]
    first, *rest = (
        F.linear(row, make.weight([row._shape[-1], size], attr))
        for row, attr in zip(rows, attrs, strict=True)
    )
    total, bias = sum(rest, first), make.bias([size], bias_attr)
    return _activated(total if bias is None else total + bias, activation)


def conv2d(
    input: Tensor,
    num_filters: int,
    filter_size: Sizes,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
    use_cudnn: bool = True,
    act: Name = None,
    name: Name = None,
    data_format: str = "NCHW",
) -> Any:
    """`nn.Conv2D`."""
    make, channels = _Maker("conv2d", name, input.dtype), _channels("conv2d", input, data_format)
    kernel = per_axis("conv2d", "filter_size", filter_size, 2)
    spread = Normal(0.0, math.sqrt(2 / (channels * math.prod(kernel))))
    weight = make.weight([num_filters, channels // (groups or 1), *kernel], param_attr, spread)
    bias = make.bias([num_filters], bias_attr)
    return _activated(F.conv2d(input, weight, bias, stride, padding, dilation, groups or 1, data_format), act)


def conv2d_transpose(
    input: Tensor,
    num_filters: int,
    output_size: Sizes | None = None,
    filter_size: Sizes | None = None,
    padding: Any = 0,
    stride: Sizes = 1,
    dilation: Sizes = 1,
    groups: int | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
    use_cudnn: bool = True,
    act: Name = None,
    name: Name = None,
    data_format: str = "NCHW",
) -> Any:
    """`nn.Conv2DTranspose`. Without `filter_size`, the filters are as large as `output_size` needs."""
    title, groups = "conv2d_transpose", groups or 1
    if filter_size is None:
        image = input._shape[1:3] if is_channels_last(title, data_format) else input._shape[2:]
        settings = (per_axis(title, "each size", x, 2) for x in (output_size, stride, padding, dilation))
        filter_size = [
            (out - (n - 1) * step + 2 * side - 1) // gap + 1
            for n, out, step, side, gap in zip(image, *settings)
        ]
    make, kernel = _Maker(title, name, input.dtype), per_axis(title, "filter_size", filter_size, 2)
    weight = make.weight([_channels(title, input, data_format), num_filters // groups, *kernel], param_attr)
    bias = make.bias([num_filters], bias_attr)
    y = F.conv2d_transpose(
        input, weight, bias, stride, padding, 0, dilation, groups, output_size, data_format
    )
    return _activated(y, act)


def batch_norm(
    input: Tensor,
    act: Name = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    param_attr: Any = None,
    bias_attr: Any = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: Name = None,
    moving_mean_name: Name = None,
    moving_variance_name: Name = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Any:
    """`nn.BatchNorm`."""
    make, shape = _Maker("batch_norm", name, input.dtype), [_channels("batch_norm", input, data_layout)]
    weight, bias = make.weight(shape, param_attr, Constant(1)), make.bias(shape, bias_attr)
    mean, variance = (
        make.weight(shape, ParamAttr(own, trainable=False), Constant(first))
        for own, first in ((moving_mean_name, 0), (moving_variance_name, 1))
    )
    training = not is_test and not use_global_stats
    return _activated(
        F.batch_norm(input, mean, variance, weight, bias, training, momentum, epsilon, data_layout), act
    )


def layer_norm(
    input: Tensor,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-05,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: Name = None,
    name: Name = None,
) -> Any:
    """`nn.LayerNorm` over the axes from `begin_norm_axis` on."""
    make, tail = _Maker("layer_norm", name, input.dtype), input._shape[begin_norm_axis:]
    weight = make.weight([math.prod(tail)], scale and param_attr, Constant(1))
    return _activated(
        F.layer_norm(input, tail, weight, make.bias([math.prod(tail)], shift and bias_attr), epsilon), act
    )


def group_norm(
    input: Tensor,
    groups: int,
    epsilon: float = 1e-05,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: Name = None,
    data_layout: str = "NCHW",
    name: Name = None,
) -> Any:
    """`nn.GroupNorm`."""
    make, shape = _Maker("group_norm", name, input.dtype), [_channels("group_norm", input, data_layout)]
    weight, bias = make.weight(shape, param_attr, Constant(1)), make.bias(shape, bias_attr)
    return _activated(F.group_norm(input, groups, epsilon, weight, bias, data_layout), act)


def instance_norm(
    input: Tensor, epsilon: float = 1e-05, param_attr: Any = None, bias_attr: Any = None, name: Name = None
) -> Any:
    """`nn.InstanceNorm2D`, for any rank."""
    scope = name or unique_name.generate("instance_norm")
    return group_norm(
        input, _channels("instance_norm", input, "NCHW"), epsilon, param_attr, bias_attr, name=scope
    )


def embedding(
    input: Tensor,
    size: Any,
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Any = None,
    dtype: DTypeLike = "float32",
) -> Any:
    """`nn.Embedding`, with a table of that `size`."""
    return F.embedding(input, _Maker("embedding", None, dtype).weight(size, param_attr), padding_idx)


def prelu(x: Tensor, mode: str, param_attr: Any = None, data_format: str = "NCHW", name: Name = None) -> Any:
    """`nn.PReLU`, with one slope for "all", for each "channel" or for each "element" of a sample."""
    choice("prelu", "mode", mode, ("all", "channel", "element"))
    make = _Maker("prelu", name, x.dtype)
    if mode == "element":
        return (x > 0).where(x, x * make.weight([1, *x._shape[1:]], param_attr, Constant(0.25)))
    count = 1 if mode == "all" else _channels("prelu", x, data_format)
    return F.prelu(x, make.weight([count], param_attr, Constant(0.25)), data_format)
