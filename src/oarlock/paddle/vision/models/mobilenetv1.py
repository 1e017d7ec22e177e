"""After Howard and others, "MobileNets: efficient convolutional neural networks for mobile vision" (2017)."""

from __future__ import annotations

from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.vision.models._utils import Chain, through
from oarlock.paddle.vision.models._weights import named_alike, with_weights
from oarlock.paddle.vision.ops import ConvNormActivation

__all__ = ["MobileNetV1", "mobilenet_v1"]

model_urls = named_alike({"mobilenetv1_1.0": "3033ab1975b1670bef51545feb65fc45"})

# Each block's width and stride.
_BLOCKS = {
    "conv2_1": (64, 1), "conv2_2": (128, 2), "conv3_1": (128, 1), "conv3_2": (256, 2), "conv4_1": (256, 1),
    "conv4_2": (512, 2), **{f"conv5_{n}": (512, 1) for n in range(1, 6)}, "conv5_6": (1024, 2),
    "conv6": (1024, 1),
}  # fmt: skip


class _Separable(Chain):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self._depthwise_conv = ConvNormActivation(inputs, inputs, 3, stride, groups=inputs)
        self._pointwise_conv = ConvNormActivation(inputs, outputs, 1)


class MobileNetV1(nn.Layer):
    """Thirteen depthwise separable convolutions, with widths multiplied by `scale`."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        channels = int(32 * scale)
        self.conv1 = ConvNormActivation(3, channels, 3, 2)
        for name, (width, stride) in _BLOCKS.items():
            self.add_sublayer(name, _Separable(channels, channels := int(width * scale), stride))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(channels, num_classes)

    def forward(self, x: Tensor) -> Any:
        x = through(self.conv1(x), self, _BLOCKS)
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x


def mobilenet_v1(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV1:
    """A `MobileNetV1`. ImageNet weights are published for a scale of 1."""
    return with_weights(MobileNetV1(scale, **kwargs), pretrained, f"mobilenetv1_{float(scale)}", model_urls)
