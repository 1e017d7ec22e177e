"""After Sandler and others, "MobileNetV2: inverted residuals and linear bottlenecks" (2018)."""

from __future__ import annotations

import functools
from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.vision.models._utils import _make_divisible
from oarlock.paddle.vision.models._weights import HAPI, with_weights
from oarlock.paddle.vision.ops import ConvNormActivation

__all__ = ["MobileNetV2", "mobilenet_v2"]

model_urls = {"mobilenetv2_1.0": (HAPI.format("mobilenet_v2_x1.0"), "0340af0a901346c8d46f4529882fb63d")}

# The paper's table 2: expansion, width, repeats, first stride.
_STAGES = (
    (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1),
)  # fmt: skip

_activated = functools.partial(ConvNormActivation, activation_layer=nn.ReLU6)


class InvertedResidual(nn.Layer):
    """Widens, convolves each channel, and narrows. The input is added if the shapes allow."""

    def __init__(
        self, inp: int, oup: int, stride: int, expand_ratio: float, norm_layer: Any = nn.BatchNorm2D
    ) -> None:
        super().__init__()
        self.stride, self.use_res_connect = stride, stride == 1 and inp == oup
        wide = round(inp * expand_ratio)
        self.conv = nn.Sequential(
            *([] if expand_ratio == 1 else [_activated(inp, wide, 1, norm_layer=norm_layer)]),
            _activated(wide, wide, 3, stride, groups=wide, norm_layer=norm_layer),
            nn.Conv2D(wide, oup, 1, bias_attr=False),
            norm_layer(oup),
        )

    def forward(self, x: Tensor) -> Any:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(nn.Layer):
    """Seventeen inverted residual blocks, with widths multiplied by `scale`."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        channels, self.last_channel = _make_divisible(32 * scale), _make_divisible(1280 * max(scale, 1))
        layers: list[nn.Layer] = [_activated(3, channels, 3, 2)]
        for expansion, width, repeats, first in _STAGES:
            for stride in [first] + [1] * (repeats - 1):
                layers.append(
                    InvertedResidual(channels, channels := _make_divisible(width * scale), stride, expansion)
                )
        self.features = nn.Sequential(*layers, _activated(channels, self.last_channel, 1))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes))

    def forward(self, x: Tensor) -> Any:
        x = self.features(x)
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


def mobilenet_v2(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV2:
    """A `MobileNetV2`. ImageNet weights are published for a scale of 1."""
    return with_weights(MobileNetV2(scale, **kwargs), pretrained, f"mobilenetv2_{float(scale)}", model_urls)
