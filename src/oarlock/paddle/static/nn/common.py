"""Layers as functions. Each call makes new parameters, whose sizes follow from its input."""

from __future__ import annotations

import math
from typing import Any

from oarlock.paddle._core.arguments import Name, axis_of, choice, shape_of
from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.nests import listed
from oarlock.paddle._opset.operators.many_classes import SAMPLERS, noise_contrast
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn._param_attr import ParamAttr
from oarlock.paddle.nn.initializer import Constant, Normal
from oarlock.paddle.nn.layer._spectral_norm import spectrally_normalized
from oarlock.paddle.static._parameters import Maker, activated, channels_of
from oarlock.paddle.utils import unique_name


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
    parts = listed(x)
    attrs = weight_attr if isinstance(weight_attr, list | tuple) else [weight_attr] * len(parts)
    make, rows = Maker("fc", name, parts[0].dtype), [part.flatten(num_flatten_dims) for part in parts]
    first, *rest = (
        F.linear(row, make.weight([row._shape[-1], size], attr))
        for row, attr in zip(rows, attrs, strict=True)
    )
    total, bias = sum(rest, first), make.bias([size], bias_attr)
    return activated(total if bias is None else total + bias, activation)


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
    make, shape = Maker("batch_norm", name, input.dtype), [channels_of("batch_norm", input, data_layout)]
    weight, bias = make.weight(shape, param_attr, Constant(1)), make.bias(shape, bias_attr)
    mean, variance = (
        make.weight(shape, ParamAttr(own, trainable=False), Constant(first))
        for own, first in ((moving_mean_name, 0), (moving_variance_name, 1))
    )
    training = not is_test and not use_global_stats
    return activated(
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
    make, tail = Maker("layer_norm", name, input.dtype), input._shape[begin_norm_axis:]
    weight = make.weight([math.prod(tail)], scale and param_attr, Constant(1))
    return activated(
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
    make, shape = Maker("group_norm", name, input.dtype), [channels_of("group_norm", input, data_layout)]
    weight, bias = make.weight(shape, param_attr, Constant(1)), make.bias(shape, bias_attr)
    return activated(F.group_norm(input, groups, epsilon, weight, bias, data_layout), act)


def instance_norm(
    input: Tensor, epsilon: float = 1e-05, param_attr: Any = None, bias_attr: Any = None, name: Name = None
) -> Any:
    """`nn.InstanceNorm2D`, for any rank."""
    scope = name or unique_name.generate("instance_norm")
    return group_norm(
        input, channels_of("instance_norm", input, "NCHW"), epsilon, param_attr, bias_attr, name=scope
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
    return F.embedding(input, Maker("embedding", None, dtype).weight(size, param_attr), padding_idx)


def prelu(x: Tensor, mode: str, param_attr: Any = None, data_format: str = "NCHW", name: Name = None) -> Any:
    """`nn.PReLU`, with one slope for "all", for each "channel" or for each "element" of a sample."""
    choice("prelu", "mode", mode, ("all", "channel", "element"))
    make = Maker("prelu", name, x.dtype)
    if mode == "element":
        return (x > 0).where(x, x * make.weight([1, *x._shape[1:]], param_attr, Constant(0.25)))
    count = 1 if mode == "all" else channels_of("prelu", x, data_format)
    return F.prelu(x, make.weight([count], param_attr, Constant(0.25)), data_format)


def bilinear_tensor_product(
    x: Tensor, y: Tensor, size: int, act: Name = None, name: Name = None, param_attr: Any = None,
    bias_attr: Any = None,
) -> Any:  # fmt: skip
    """`nn.Bilinear`."""
    make = Maker("bilinear_tensor_product", name, x.dtype)
    weight = make.weight([size, *(shape_of("bilinear_tensor_product", z, 2)[1] for z in (x, y))], param_attr)
    return activated(F.bilinear(x, y, weight, make.bias([1, size], bias_attr)), act)


def spectral_norm(
    weight: Tensor, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: Name = None
) -> Any:
    """`nn.SpectralNorm`."""
    make, dim = Maker("spectral_norm", name, weight.dtype), axis_of("spectral_norm", weight, dim)
    rows = weight._shape[dim]
    v, u = (make.weight([n], ParamAttr(trainable=False), Normal(0, 1)) for n in (weight.size // rows, rows))
    return spectrally_normalized(weight, u, v, dim, power_iters, eps)


def nce(
    input: Tensor, label: Tensor, num_total_classes: int, sample_weight: Tensor | None = None,
    param_attr: Any = None, bias_attr: Any = None, num_neg_samples: int | None = None, name: Name = None,
    sampler: str = "uniform", custom_dist: Any = None, seed: int = 0, is_sparse: bool = False,
) -> Any:  # fmt: skip
    """Each row's loss in telling its labels from `num_neg_samples` random classes, by default 10.

    As in Paddle, a class's score is the sigmoid of its logit.
    """
    choice("nce", "sampler", sampler, SAMPLERS)
    width, count = shape_of("nce", input, 2)[1], 10 if num_neg_samples is None else num_neg_samples
    make = Maker("nce", name, input.dtype)
    weight = make.weight([num_total_classes, width], param_attr)
    bias = make.bias([num_total_classes, 1], bias_attr)
    settings: dict[str, Any] = {
        "num_total_classes": num_total_classes,
        "num_neg_samples": count,
        "seed": seed,
    }
    operands = input, label, weight, bias, sample_weight, custom_dist
    return noise_contrast(*operands, sampler=SAMPLERS.index(sampler), **settings)[0] / (count + 1)


__getattr__ = attribute_reader(__name__)
