"""After Szegedy and others, "Going deeper with convolutions" (2014).

Paddle's weights were trained with fewer rectifiers than the paper has, and with pooling that rounds down.
"""

from __future__ import annotations

from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import relu
from oarlock.paddle.vision.models._utils import Branches, Chain, through, uniform, unscaled_dropout
from oarlock.paddle.vision.models._weights import IMAGENET, constructor

__all__ = ["GoogLeNet", "googlenet"]

model_urls = {"googlenet": (IMAGENET.format("GoogLeNet"), "80c06f038e905c53ab32c40eca6e26ae")}

# The paper's table 1: 1x1, 3x3 reduce, 3x3, 5x5 reduce, 5x5, pool projection.
_MODULES = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


class _Conv(Chain):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self._conv = nn.Conv2D(inputs, outputs, kernel, stride, kernel // 2, bias_attr=False)


class _Inception(Branches):
    def __init__(self, inputs: int, by1: int, to3: int, by3: int, to5: int, by5: int, pooled: int) -> None:
        super().__init__(
            {"_conv1": _Conv(inputs, by1, 1)},
            {"_conv3r": _Conv(inputs, to3, 1), "_conv3": _Conv(to3, by3, 3)},
            {"_conv5r": _Conv(inputs, to5, 1), "_conv5": _Conv(to5, by5, 5)},
            {"_pool": nn.MaxPool2D(3, 1, 1), "_convprj": _Conv(inputs, pooled, 1)},
        )
        self.outputs = by1 + by3 + by5 + pooled

    def forward(self, x: Tensor) -> Any:
        return relu(super().forward(x))


def _linear(inputs: int, outputs: int, variance: float = 1 / 1024) -> nn.Linear:
    return nn.Linear(inputs, outputs, uniform((3 * variance) ** 0.5))


class GoogLeNet(nn.Layer):
    """Nine inception modules. It gives three results: its own, and those of two classifiers on the way."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        self._conv, self._pool = _Conv(3, 64, 7, 2), nn.MaxPool2D(3, 2)
        self._conv_1, self._conv_2 = _Conv(64, 64, 1), _Conv(64, 192, 3)
        channels = 192
        for name, widths in _MODULES.items():
            channels = self.add_sublayer(f"_ince{name}", _Inception(channels, *widths)).outputs
        if with_pool:
            self._pool_5 = nn.AdaptiveAvgPool2D(1)
            self._pool_o1, self._pool_o2 = nn.AvgPool2D(5, 3), nn.AvgPool2D(5, 3)
        if num_classes > 0:
            self._drop, self._fc_out = unscaled_dropout(0.4), _linear(channels, num_classes)
            self._conv_o1, self._fc_o1 = _Conv(512, 128, 1), _linear(1152, 1024, 1 / 2048)
            self._drop_o1, self._out1 = unscaled_dropout(0.7), _linear(1024, num_classes)
            self._conv_o2, self._fc_o2 = _Conv(528, 128, 1), _linear(1152, 1024, 1 / 2048)
            self._drop_o2, self._out2 = unscaled_dropout(0.7), _linear(1024, num_classes)

    def forward(self, inputs: Tensor) -> Any:
        x = through(inputs, self, ["_conv", "_pool", "_conv_1", "_conv_2", "_pool"])
        early = through(x, self, ["_ince3a", "_ince3b", "_pool", "_ince4a"])
        middle = through(early, self, ["_ince4b", "_ince4c", "_ince4d"])
        last = through(middle, self, ["_ince4e", "_pool", "_ince5a", "_ince5b"])
        if self.with_pool:
            last, early, middle = self._pool_5(last), self._pool_o1(early), self._pool_o2(middle)
        if self.num_classes > 0:
            last = self._fc_out(self._drop(last).flatten(1))
            early = self._out1(self._drop_o1(relu(self._fc_o1(self._conv_o1(early).flatten(1)))))
            middle = self._out2(self._drop_o2(self._fc_o2(self._conv_o2(middle).flatten(1))))
        return last, early, middle


googlenet = constructor("googlenet", model_urls, GoogLeNet)
