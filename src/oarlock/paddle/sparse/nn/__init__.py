"""Layers for sparse tensors."""

from __future__ import annotations

import math
from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._core.arguments import Name, choice
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.sparse._tensor import SparseTensor
from oarlock.paddle.sparse.nn import functional

__all__ = [
    "BatchNorm", "Conv2D", "Conv3D", "LeakyReLU", "MaxPool3D", "ReLU", "ReLU6", "Softmax", "SubmConv2D",
    "SubmConv3D", "functional",
]  # fmt: skip


class _OfFunction(nn.Layer):
    """Hands the arguments that it was made with to a function."""

    _function: str

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__()
        self._args, self._keywords = args, keywords

    def forward(self, x: SparseTensor) -> Any:
        return getattr(functional, self._function)(x, *self._args, **self._keywords)


class ReLU(_OfFunction):
    """`functional.relu`."""

    _function = "relu"


class ReLU6(_OfFunction):
    """`functional.relu6`."""

    _function = "relu6"


class LeakyReLU(_OfFunction):
    """`functional.leaky_relu`, with its `negative_slope`."""

    _function = "leaky_relu"


class Softmax(_OfFunction):
    """`functional.softmax`, with its `axis`."""

    _function = "softmax"


class MaxPool3D(_OfFunction):
    """`functional.max_pool3d`."""

    _function = "max_pool3d"

    def __init__(
        self, kernel_size: Any, stride: Any = None, padding: Any = 0, return_mask: bool = False,
        ceil_mode: bool = False, data_format: str = "NDHWC", name: Name = None,
    ) -> None:  # fmt: skip
        choice("MaxPool3D", "return_mask", return_mask, [False])
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format)


class BatchNorm(nn.BatchNorm1D):
    """Normalises each channel of the stored elements."""

    def __init__(
        self, num_features: int, momentum: float = 0.9, epsilon: float = 1e-5, weight_attr: Any = None,
        bias_attr: Any = None, data_format: str = "NDHWC", use_global_stats: bool | None = None,
        name: Name = None,
    ) -> None:  # fmt: skip
        choice("BatchNorm", "data_format", data_format, [*functional.LAYOUTS.values()])
        super().__init__(
            num_features, momentum, epsilon, weight_attr, bias_attr, "NC", use_global_stats, name
        )

    def forward(self, x: Any) -> Any:
        return x._with(super().forward(x._values))


class _Convolution(_OfFunction):
    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1, padding: Any = 0,
        dilation: Any = 1, groups: int = 1, padding_mode: str = "zeros", weight_attr: Any = None,
        bias_attr: Any = None, data_format: Name = None,
    ) -> None:  # fmt: skip
        rank = int(self._function[-2])
        super().__init__(stride, padding, dilation, groups, data_format or functional.LAYOUTS[rank])
        choice(self._function, "padding_mode", padding_mode, ["zeros"])
        shape = [*functional.for_each_axis(self._function, kernel_size, rank), in_channels, out_channels]
        first = nn.initializer.Normal(0, math.sqrt(2 / math.prod(shape[:-1])))
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=first)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: SparseTensor) -> Any:
        return getattr(functional, self._function)(x, self.weight, self.bias, *self._args)


class _Submanifold(_Convolution):
    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1, padding: Any = 0,
        dilation: Any = 1, groups: int = 1, padding_mode: str = "zeros", key: Name = None,
        weight_attr: Any = None, bias_attr: Any = None, data_format: Name = None, backend: Name = None,
    ) -> None:  # fmt: skip
        """`key` and `backend` only tune Paddle's kernels."""
        window = kernel_size, stride, padding, dilation, groups, padding_mode
        super().__init__(in_channels, out_channels, *window, weight_attr, bias_attr, data_format)


class Conv2D(_Convolution):
    """`functional.conv2d`, with its own weight and bias."""

    _function = "conv2d"


class Conv3D(_Convolution):
    """`functional.conv3d`, with its own weight and bias."""

    _function = "conv3d"


class SubmConv2D(_Submanifold):
    """`functional.subm_conv2d`, with its own weight and bias."""

    _function = "subm_conv2d"


class SubmConv3D(_Submanifold):
    """`functional.subm_conv3d`, with its own weight and bias."""

    _function = "subm_conv3d"


__getattr__ = attribute_reader(__name__)
