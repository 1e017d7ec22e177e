"""Normalisation layers."""

from __future__ import annotations

import math
from typing import Any

from oarlock.graph import dtypes
from oarlock.paddle._core.arguments import integers, shape_of
from oarlock.paddle._core.dtypes import DTypeLike, dtype_or_default
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn._param_attr import ParamAttr
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Sizes
from oarlock.paddle.nn.initializer import Constant
from oarlock.paddle.nn.layer._spatial import spatial
from oarlock.paddle.nn.layer.activation import activation_named
from oarlock.paddle.nn.layer.layers import Layer

__all__ = [
    "BatchNorm", "BatchNorm1D", "BatchNorm2D", "BatchNorm3D", "GroupNorm", "InstanceNorm1D", "InstanceNorm2D",
    "InstanceNorm3D", "LayerNorm", "LocalResponseNorm",
]  # fmt: skip


class _Norm(Layer):
    def _affine(self, size: int, weight_attr: Any, bias_attr: Any, device: Any = None) -> tuple[Any, Any]:
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        weight = self.create_parameter([size], weight_attr, self._dtype, False, Constant(1), device)
        return weight, self.create_parameter([size], bias_attr, self._dtype, is_bias=True, device=device)


class _RunningNorm(_Norm):
    """The running statistics are parameters that are not trained."""

    def _create(
        self,
        size: int,
        weight_attr: Any,
        bias_attr: Any,
        dtype: DTypeLike,
        names: tuple[str | None, str | None],
    ) -> None:
        self._dtype = dtypes.accumulator(dtype_or_default(dtype)).name
        self.weight, self.bias = self._affine(size, weight_attr, bias_attr)
        self._mean, self._variance = (
            self.create_parameter([size], ParamAttr(name, Constant(start), trainable=False), self._dtype)
            for start, name in enumerate(names)
        )


class _BatchNormBase(_RunningNorm):
    _ranks: tuple[int, ...] = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        arguments.is_channels_last(type(self).__name__, data_format)
        self._num_features, self._momentum, self._epsilon = num_features, momentum, epsilon
        self._data_format, self._use_global_stats, self._name = data_format, use_global_stats, name
        self._create(num_features, weight_attr, bias_attr, None, (None, None))

    def forward(self, input: Tensor) -> Tensor:
        shape_of(type(self).__name__, input, *self._ranks)
        return F.batch_norm(
            input, self._mean, self._variance, self.weight, self.bias, self.training,
            self._momentum, self._epsilon, self._data_format, self._use_global_stats,
        )  # fmt: skip

    def extra_repr(self) -> str:
        layout = "" if self._data_format == "NCHW" else f", data_format={self._data_format}"
        return (
            f"num_features={self._num_features}, momentum={self._momentum}, epsilon={self._epsilon}{layout}"
        )


@spatial(1)
class BatchNorm1D(_BatchNormBase):
    """Normalises each channel of `[N, C]` or `[N, C, L]` inputs over all the other axes.

        y = (x - mean) / sqrt(variance + epsilon) * weight + bias

    `C` is `num_features`, and `weight` and `bias` are `[C]`. In training, the mean and the biased variance
    are the batch's, and they update the running ones, `_mean` and `_variance`, which evaluation uses:

        running = momentum * running + (1 - momentum) * batch

    `BatchNorm2D` explains the arguments.
    """

    _ranks = (2, 3)


class BatchNorm2D(_BatchNormBase):
    """Normalises each channel of `[N, C, H, W]` inputs over all the other axes.

        y = (x - mean) / sqrt(variance + epsilon) * weight + bias

    `C` is `num_features`, and `weight` and `bias` are `[C]`. In training, the mean and the biased variance
    are the batch's, and they update the running ones, `_mean` and `_variance`, which evaluation uses:

        running = momentum * running + (1 - momentum) * batch

    - `momentum` weighs the old value, so 0.9 here is PyTorch's 0.1.
    - `use_global_stats=True` always uses the running statistics and leaves them alone. False always uses the
      batch's.
    - `weight_attr=False` and `bias_attr=False` leave those parameters out.
    - `data_format="NHWC"` takes the channels last.

    The running statistics start at 0 and 1. They are among `parameters()`, but are not trained.

    >>> norm = nn.BatchNorm2D(1)
    >>> _ = norm(paddle.full([2, 1, 4, 4], 10.0))
    >>> round(norm._mean.item(), 4)
    1.0
    """

    _ranks = (4,)


@spatial(3)
class BatchNorm3D(_BatchNormBase):
    """Normalises each channel of `[N, C, D, H, W]` inputs over all the other axes.

        y = (x - mean) / sqrt(variance + epsilon) * weight + bias

    `C` is `num_features`, and `weight` and `bias` are `[C]`. In training, the mean and the biased variance
    are the batch's, and they update the running ones, `_mean` and `_variance`, which evaluation uses:

        running = momentum * running + (1 - momentum) * batch

    `BatchNorm2D` explains the arguments.
    """

    _ranks = (5,)


class BatchNorm(_RunningNorm):
    """The older form of `BatchNorm2D`, for `[N, C, ...]` inputs of any rank.

        y = act((x - mean) / sqrt(variance + epsilon) * weight + bias)

    `act` names an activation such as "relu", or is None. Training uses the batch's statistics, and sets
    `running = momentum * running + (1 - momentum) * batch`. Evaluation, `is_test` and `use_global_stats` use
    the running ones. `trainable_statistics` uses the batch's even in evaluation.
    """

    _spared_from_halves = True

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        param_attr: Any = None,
        bias_attr: Any = None,
        dtype: DTypeLike = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        super().__init__()
        if act is not None:
            activation_named("BatchNorm", act)
        self._act, self._is_test, self._momentum, self._epsilon = act, is_test, momentum, epsilon
        self._data_layout, self._in_place = data_layout, in_place
        self._use_global_stats, self._trainable_statistics = use_global_stats, trainable_statistics
        self._create(num_channels, param_attr, bias_attr, dtype, (moving_mean_name, moving_variance_name))

    def forward(self, input: Tensor) -> Tensor:
        always = self._use_global_stats if self._use_global_stats or self._trainable_statistics else None
        y = F.batch_norm(
            input, self._mean, self._variance, self.weight, self.bias,
            self.training and not self._is_test, self._momentum, self._epsilon, self._data_layout, always,
        )  # fmt: skip
        return y if self._act is None else activation_named("BatchNorm", self._act)(y)


class LayerNorm(_Norm):
    """Normalises each sample over its last axes, in training and evaluation alike.

        y = (x - mean) / sqrt(variance + epsilon) * weight + bias

    The mean and the biased variance are taken over the last axes of `x`, which must have `normalized_shape`.
    `weight` and `bias` are flat, `[prod(normalized_shape)]`, and start at 1 and 0. `elementwise_affine=False`
    leaves both out.

    >>> nn.LayerNorm(2)(paddle.to_tensor([[0.0, 20.0]])).numpy().round(3).tolist()
    [[-1.0, 1.0]]
    """

    @public
    def __init__(
        self,
        normalized_shape: Sizes,
        epsilon: float = 1e-05,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_or_default(dtype).name)
        self._normalized_shape = list(integers("LayerNorm", "normalized_shape", normalized_shape))
        self._epsilon = epsilon
        weight_attr = weight_attr if elementwise_affine else False
        bias_attr = bias_attr if elementwise_affine and bias else False
        self.weight, self.bias = self._affine(
            math.prod(self._normalized_shape), weight_attr, bias_attr, device
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)

    def extra_repr(self) -> str:
        return f"normalized_shape={self._normalized_shape}, epsilon={self._epsilon}"


class GroupNorm(_Norm):
    """Normalises each sample over groups of channels, in training and evaluation alike.

        y = (x - mean) / sqrt(variance + epsilon) * weight + bias

    `x` is `[N, C, ...]`, or has its channels last if `data_format` says so. The channels are split into
    `num_groups` equal runs. Each run of each sample has its own mean and biased variance, over its channels
    and all positions. `weight` and `bias` are `[C]`. `affine=False` leaves both out.
    """

    @public
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-05,
        *,
        affine: bool = True,
        device: Any = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_or_default(dtype).name)
        arguments.is_channels_last("GroupNorm", data_format)
        self._num_groups, self._num_channels = num_groups, num_channels
        self._epsilon, self._data_format = epsilon, data_format
        if not affine:
            weight_attr = bias_attr = False
        self.weight, self.bias = self._affine(num_channels, weight_attr, bias_attr, device)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format)

    def extra_repr(self) -> str:
        return f"num_groups={self._num_groups}, num_channels={self._num_channels}, epsilon={self._epsilon}"


class _InstanceNormBase(_Norm):
    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-05,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype_or_default(None).name)
        self._num_features, self._epsilon = num_features, epsilon
        self._momentum, self._data_format = momentum, data_format
        self.scale, self.bias = self._affine(num_features, weight_attr, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        shape_of(type(self).__name__, input, *self._ranks)
        return F.instance_norm(
            input, weight=self.scale, bias=self.bias, eps=self._epsilon, data_format=self._data_format
        )

    def extra_repr(self) -> str:
        return f"num_features={self._num_features}, epsilon={self._epsilon}"


@spatial(1)
class InstanceNorm1D(_InstanceNormBase):
    """Normalises each channel of each sample in `[N, C, L]` inputs on its own.

        y = (x - mean) / sqrt(variance + epsilon) * scale + bias

    `scale` and `bias` are `[num_features]`, and the variance is biased. Training and evaluation are the same:
    there are no running statistics, and `momentum` has no effect.
    """

    _ranks = (2, 3)


class InstanceNorm2D(_InstanceNormBase):
    """Normalises each channel of each sample in `[N, C, H, W]` inputs on its own.

        y = (x - mean) / sqrt(variance + epsilon) * scale + bias

    `scale` and `bias` are `[num_features]`, and the variance is biased. Training and evaluation are the same:
    there are no running statistics, and `momentum` has no effect.
    """

    _ranks = (4,)


@spatial(3)
class InstanceNorm3D(_InstanceNormBase):
    """Normalises each channel of each sample in `[N, C, D, H, W]` inputs on its own.

        y = (x - mean) / sqrt(variance + epsilon) * scale + bias

    `scale` and `bias` are `[num_features]`, and the variance is biased. Training and evaluation are the same:
    there are no running statistics, and `momentum` has no effect.
    """

    _ranks = (5,)


class LocalResponseNorm(Layer):
    """Applies `local_response_norm`."""

    def __init__(
        self,
        size: int,
        alpha: float = 0.0001,
        beta: float = 0.75,
        k: float = 1.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k
        self.data_format, self.name = data_format, name

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k, self.data_format)

    def extra_repr(self) -> str:
        layout = "" if self.data_format == "NCHW" else f", data_format={self.data_format}"
        return f"size={self.size}, alpha={self.alpha}, beta={self.beta}, k={self.k}{layout}"
