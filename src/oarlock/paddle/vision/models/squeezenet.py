"""After Iandola and others, "SqueezeNet: AlexNet-level accuracy with 50x fewer parameters" (2016)."""

from __future__ import annotations

from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import relu
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.vision.models._utils import unscaled_dropout
from oarlock.paddle.vision.models._weights import IMAGENET, constructor

__all__ = ["SqueezeNet", "squeezenet1_0", "squeezenet1_1"]

model_urls = {
    "squeezenet1_0": (IMAGENET.format("SqueezeNet1_0"), "30b95af60a2178f03cf9b66cd77e1db1"),
    "squeezenet1_1": (IMAGENET.format("SqueezeNet1_1"), "a11250d3a1f91d7131fd095ebbf09eee"),
}

_POOLED_BEFORE = {"1.0": (1, 4, 8), "1.1": (1, 3, 5)}
_SQUEEZED = (16, 16, 32, 32, 48, 48, 64, 64)


class _Rectified(nn.Layer):
    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self._conv = nn.Conv2D(inputs, outputs, kernel, padding=kernel // 2)

    def forward(self, x: Tensor) -> Any:
        return relu(self._conv(x))


class MakeFire(nn.Layer):
    """Squeezes the channels, and expands them by kernels of two sizes."""

    def __init__(
        self, input_channels: int, squeeze_channels: int, expand1x1_channels: int, expand3x3_channels: int
    ) -> None:
        super().__init__()
        self._conv = _Rectified(input_channels, squeeze_channels, 1)
        self._conv_path1 = _Rectified(squeeze_channels, expand1x1_channels, 1)
        self._conv_path2 = _Rectified(squeeze_channels, expand3x3_channels, 3)

    def forward(self, inputs: Tensor) -> Any:
        squeezed = self._conv(inputs)
        return concat([self._conv_path1(squeezed), self._conv_path2(squeezed)], 1)


class SqueezeNet(nn.Layer):
    """Eight fire modules, and a convolution that classifies. Version "1.1" pools earlier than "1.0"."""

    def __init__(self, version: str, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        choice("SqueezeNet", "version", version, list(_POOLED_BEFORE))
        self.version, self.num_classes, self.with_pool = version, num_classes, with_pool
        channels, kernel, padding = (96, 7, 0) if version == "1.0" else (64, 3, 1)
        self._conv, self._pool = nn.Conv2D(3, channels, kernel, 2, padding), nn.MaxPool2D(3, 2)
        for number, narrow in enumerate(_SQUEEZED, 1):
            self.add_sublayer(f"_conv{number}", MakeFire(channels, narrow, 4 * narrow, 4 * narrow))
            channels = 8 * narrow
        if num_classes > 0:
            self._drop, self._conv9 = unscaled_dropout(0.5), nn.Conv2D(channels, num_classes, 1)
        self._avg_pool = nn.AdaptiveAvgPool2D(1)

    def forward(self, inputs: Tensor) -> Any:
        x = relu(self._conv(inputs))
        for number in range(1, len(_SQUEEZED) + 1):
            x = getattr(self, f"_conv{number}")(
                self._pool(x) if number in _POOLED_BEFORE[self.version] else x
            )
        x = self._conv9(self._drop(x)) if self.num_classes > 0 else x
        return self._avg_pool(relu(x)).flatten(1) if self.with_pool else x


squeezenet1_0 = constructor("squeezenet1_0", model_urls, SqueezeNet, "1.0")
squeezenet1_1 = constructor("squeezenet1_1", model_urls, SqueezeNet, "1.1")
