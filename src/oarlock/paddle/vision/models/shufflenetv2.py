"""After Ma and others, "ShuffleNet V2: practical guidelines for efficient CNN architecture design" (2018)."""

from __future__ import annotations

from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import channel_shuffle
from oarlock.paddle.tensor._pieces import concat, split
from oarlock.paddle.vision.models._utils import Branches, Chain, through
from oarlock.paddle.vision.models._weights import constructor, named_alike
from oarlock.paddle.vision.ops import ConvNormActivation

__all__ = [
    "ShuffleNetV2", "shufflenet_v2_swish", "shufflenet_v2_x0_25", "shufflenet_v2_x0_33", "shufflenet_v2_x0_5",
    "shufflenet_v2_x1_0", "shufflenet_v2_x1_5", "shufflenet_v2_x2_0",
]  # fmt: skip

model_urls = named_alike(
    {
        "shufflenet_v2_x0_25": "1e509b4c140eeb096bb16e214796d03b",
        "shufflenet_v2_x0_33": "3d7b3ab0eaa5c0927ff1026d31b729bd",
        "shufflenet_v2_x0_5": "5e5cee182a7793c4e4c73949b1a71bd4",
        "shufflenet_v2_x1_0": "122d42478b9e81eb49f8a9ede327b1a4",
        "shufflenet_v2_x1_5": "faced5827380d73531d0ee027c67826d",
        "shufflenet_v2_x2_0": "cd3dddcd8305e7bcd8ad14d1c69a5784",
        "shufflenet_v2_swish": "adde0aa3b023e5b0c94a68be1c394b84",
    }
)

# The widths of the three stages and of the last convolution. Paddle's 224 is 244 in the paper.
_WIDTHS = {
    0.25: (24, 48, 96, 512),
    0.33: (32, 64, 128, 512),
    0.5: (48, 96, 192, 1024),
    1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024),
    2.0: (224, 488, 976, 2048),
}
_ACTIVATIONS = {"relu": nn.ReLU, "swish": nn.Swish, None: None}


def _pointwise(inputs: int, outputs: int, activation: Any) -> nn.Layer:
    return ConvNormActivation(inputs, outputs, 1, activation_layer=activation)


def _depthwise(channels: int, stride: int) -> nn.Layer:
    return ConvNormActivation(channels, channels, 3, stride, groups=channels, activation_layer=None)


class InvertedResidual(Chain):
    """Convolves half of the channels, and shuffles them with the rest."""

    def __init__(
        self, in_channels: int, out_channels: int, stride: int, activation_layer: Any = nn.ReLU
    ) -> None:
        super().__init__()
        half = out_channels // 2
        self._conv_pw = _pointwise(in_channels // 2, half, activation_layer)
        self._conv_dw = _depthwise(half, stride)
        self._conv_linear = _pointwise(half, half, activation_layer)

    def forward(self, x: Tensor) -> Any:
        kept, changed = split(x, 2, 1)
        return channel_shuffle(concat([kept, super().forward(changed)], 1), 2)


class InvertedResidualDS(Branches):
    """Shrinks the image in two branches, and shuffles their channels."""

    def __init__(
        self, in_channels: int, out_channels: int, stride: int, activation_layer: Any = nn.ReLU
    ) -> None:
        half = out_channels // 2
        super().__init__(
            {
                "_conv_dw_1": _depthwise(in_channels, stride),
                "_conv_linear_1": _pointwise(in_channels, half, activation_layer),
            },
            {
                "_conv_pw_2": _pointwise(in_channels, half, activation_layer),
                "_conv_dw_2": _depthwise(half, stride),
                "_conv_linear_2": _pointwise(half, half, activation_layer),
            },
        )

    def forward(self, x: Tensor) -> Any:
        return channel_shuffle(super().forward(x), 2)


class ShuffleNetV2(nn.Layer):
    """Three stages of shuffling blocks. `act` is "relu", "swish" or None."""

    def __init__(
        self, scale: float = 1.0, act: str | None = "relu", num_classes: int = 1000, with_pool: bool = True
    ) -> None:
        super().__init__()
        choice("ShuffleNetV2", "scale", scale, list(_WIDTHS))
        choice("ShuffleNetV2", "act", act, list(_ACTIVATIONS))
        self.scale, self.num_classes, self.with_pool = scale, num_classes, with_pool
        widths, activation, channels = _WIDTHS[scale], _ACTIVATIONS[act], 24
        self._conv1 = ConvNormActivation(3, channels, 3, 2, activation_layer=activation)
        self._max_pool = nn.MaxPool2D(3, 2, 1)
        for stage, width, count in zip((2, 3, 4), widths, (4, 8, 4)):
            self.add_sublayer(f"{stage}_1", InvertedResidualDS(channels, width, 2, activation))
            for number in range(2, count + 1):
                self.add_sublayer(f"{stage}_{number}", InvertedResidual(width, width, 1, activation))
            channels = width
        self._last_conv = _pointwise(channels, widths[-1], activation)
        self._trunk = list(self._sub_layers)
        if with_pool:
            self._pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self._fc = nn.Linear(widths[-1], num_classes)

    def forward(self, inputs: Tensor) -> Any:
        x = through(inputs, self, self._trunk)
        x = self._pool2d_avg(x) if self.with_pool else x
        return self._fc(x.flatten(1)) if self.num_classes > 0 else x


shufflenet_v2_x0_25 = constructor("shufflenet_v2_x0_25", model_urls, ShuffleNetV2, 0.25)
shufflenet_v2_x0_33 = constructor("shufflenet_v2_x0_33", model_urls, ShuffleNetV2, 0.33)
shufflenet_v2_x0_5 = constructor("shufflenet_v2_x0_5", model_urls, ShuffleNetV2, 0.5)
shufflenet_v2_x1_0 = constructor("shufflenet_v2_x1_0", model_urls, ShuffleNetV2, 1.0)
shufflenet_v2_x1_5 = constructor("shufflenet_v2_x1_5", model_urls, ShuffleNetV2, 1.5)
shufflenet_v2_x2_0 = constructor("shufflenet_v2_x2_0", model_urls, ShuffleNetV2, 2.0)
shufflenet_v2_swish = constructor("shufflenet_v2_swish", model_urls, ShuffleNetV2, 1.0, "swish")
