"""After Howard and others, "Searching for MobileNetV3" (2019)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.vision.models._utils import Chain, _make_divisible, through
from oarlock.paddle.vision.models._weights import named_alike, with_weights
from oarlock.paddle.vision.ops import ConvNormActivation

__all__ = ["MobileNetV3Large", "MobileNetV3Small", "mobilenet_v3_large", "mobilenet_v3_small"]

model_urls = named_alike(
    {
        "mobilenet_v3_small_x1.0": "34fe0e7c1f8b00b2b056ad6788d0590c",
        "mobilenet_v3_large_x1.0": "118db5792b4e183b925d8e8e334db3df",
    }
)

# The paper's tables 1 and 2: kernel, expanded width, width, squeeze-and-excite, nonlinearity, stride.
_Row = tuple[int, int, int, bool, Any, int]
_RE, _HS = nn.ReLU, nn.Hardswish
_LARGE = (
    (3, 16, 16, False, _RE, 1), (3, 64, 24, False, _RE, 2), (3, 72, 24, False, _RE, 1),
    (5, 72, 40, True, _RE, 2), (5, 120, 40, True, _RE, 1), (5, 120, 40, True, _RE, 1),
    (3, 240, 80, False, _HS, 2), (3, 200, 80, False, _HS, 1), (3, 184, 80, False, _HS, 1),
    (3, 184, 80, False, _HS, 1), (3, 480, 112, True, _HS, 1), (3, 672, 112, True, _HS, 1),
    (5, 672, 160, True, _HS, 2), (5, 960, 160, True, _HS, 1), (5, 960, 160, True, _HS, 1),
)  # fmt: skip
_SMALL = (
    (3, 16, 16, True, _RE, 2), (3, 72, 24, False, _RE, 2), (3, 88, 24, False, _RE, 1),
    (5, 96, 40, True, _HS, 2), (5, 240, 40, True, _HS, 1), (5, 240, 40, True, _HS, 1),
    (5, 120, 48, True, _HS, 1), (5, 144, 48, True, _HS, 1),
    (5, 288, 96, True, _HS, 2), (5, 576, 96, True, _HS, 1), (5, 576, 96, True, _HS, 1),
)  # fmt: skip

_norm = functools.partial(nn.BatchNorm2D, momentum=0.99, epsilon=0.001)


class SqueezeExcitation(nn.Layer):
    """Weighs each channel by a function of all the channels' means."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        activation: Any = nn.ReLU,
        scale_activation: Any = nn.Sigmoid,
    ) -> None:
        super().__init__()
        self.avgpool = nn.AdaptiveAvgPool2D(1)
        self.fc1 = nn.Conv2D(input_channels, squeeze_channels, 1)
        self.fc2 = nn.Conv2D(squeeze_channels, input_channels, 1)
        self.activation, self.scale_activation = activation(), scale_activation()

    def forward(self, input: Tensor) -> Any:
        return input * through(input, self, ["avgpool", "fc1", "activation", "fc2", "scale_activation"])


class InvertedResidual(Chain):
    """MobileNetV2's block, with a choice of kernel and activation, and perhaps squeeze-and-excite."""

    def __init__(
        self,
        in_channels: int,
        expanded_channels: int,
        out_channels: int,
        filter_size: int,
        stride: int,
        use_se: bool,
        activation_layer: Any,
        norm_layer: Any,
    ) -> None:
        super().__init__()
        self.use_res_connect = stride == 1 and in_channels == out_channels
        conv = functools.partial(ConvNormActivation, norm_layer=norm_layer, activation_layer=activation_layer)
        wide = expanded_channels
        if wide != in_channels:
            self.expand_conv = conv(in_channels, wide, 1)
        self.bottleneck_conv = conv(wide, wide, filter_size, stride, groups=wide)
        if use_se:
            self.mid_se = SqueezeExcitation(wide, _make_divisible(wide // 4), scale_activation=nn.Hardsigmoid)
        self.linear_conv = conv(wide, out_channels, 1, activation_layer=None)

    def forward(self, x: Tensor) -> Any:
        return x + super().forward(x) if self.use_res_connect else super().forward(x)


class _MobileNetV3(nn.Layer):
    _rows: Sequence[_Row]
    _hidden: int

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        channels, blocks = _make_divisible(16 * scale), []
        self.conv = ConvNormActivation(3, channels, 3, 2, norm_layer=_norm, activation_layer=_HS)
        for kernel, expanded, width, excited, activation, stride in self._rows:
            wide, narrow = _make_divisible(expanded * scale), _make_divisible(width * scale)
            blocks.append(
                InvertedResidual(channels, wide, narrow, kernel, stride, excited, activation, _norm)
            )
            channels = narrow
        self.blocks = nn.Sequential(*blocks)
        self.lastconv_out_channels, self.last_channel = 6 * channels, _make_divisible(self._hidden * scale)
        self.lastconv = ConvNormActivation(channels, 6 * channels, 1, norm_layer=_norm, activation_layer=_HS)
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(
                nn.Linear(6 * channels, self.last_channel), _HS(), nn.Dropout(0.2),
                nn.Linear(self.last_channel, num_classes),
            )  # fmt: skip

    def forward(self, x: Tensor) -> Any:
        x = self.lastconv(self.blocks(self.conv(x)))
        x = self.avgpool(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


class MobileNetV3Small(_MobileNetV3):
    """Eleven blocks, with widths multiplied by `scale`."""

    _rows, _hidden = _SMALL, 1024


class MobileNetV3Large(_MobileNetV3):
    """Fifteen blocks, with widths multiplied by `scale`."""

    _rows, _hidden = _LARGE, 1280


def mobilenet_v3_small(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV3Small:
    """A `MobileNetV3Small`. ImageNet weights are published for a scale of 1."""
    name = f"mobilenet_v3_small_x{float(scale)}"
    return with_weights(MobileNetV3Small(scale, **kwargs), pretrained, name, model_urls)


def mobilenet_v3_large(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV3Large:
    """A `MobileNetV3Large`. ImageNet weights are published for a scale of 1."""
    name = f"mobilenet_v3_large_x{float(scale)}"
    return with_weights(MobileNetV3Large(scale, **kwargs), pretrained, name, model_urls)
