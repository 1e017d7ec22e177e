"""After Huang and others, "Densely connected convolutional networks" (2016)."""

from __future__ import annotations

from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.vision.models._utils import Chain, through, uniform, unscaled_dropout
from oarlock.paddle.vision.models._weights import IMAGENET, constructor

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201", "densenet264"]

model_urls = {
    "densenet121": (IMAGENET.format("DenseNet121"), "db1b239ed80a905290fd8b01d3af08e4"),
    "densenet161": (IMAGENET.format("DenseNet161"), "62158869cb315098bd25ddbfd308a853"),
    "densenet169": (IMAGENET.format("DenseNet169"), "82cc7c635c3f19098c748850efb2d796"),
    "densenet201": (IMAGENET.format("DenseNet201"), "16ca29565a7712329cf9e36e02caaf58"),
    "densenet264": (IMAGENET.format("DenseNet264"), "3270ce516b85370bba88cfdd9f60bff4"),
}

# The channels that each layer adds, and the layers in each block.
_SIZES = {
    121: (32, (6, 12, 24, 16)),
    161: (48, (6, 12, 36, 24)),
    169: (32, (6, 12, 32, 32)),
    201: (32, (6, 12, 48, 32)),
    264: (32, (6, 12, 64, 48)),
}


class _Stem(Chain):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self._conv = nn.Conv2D(3, outputs, 7, 2, 3, bias_attr=False)
        self._batch_norm = nn.BatchNorm(outputs, act="relu")


class _Preactivated(Chain):
    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self._batch_norm = nn.BatchNorm(inputs, act="relu")
        self._conv = nn.Conv2D(inputs, outputs, kernel, padding=kernel // 2, bias_attr=False)


class DenseLayer(Chain):
    """Appends `growth_rate` channels, made through a bottleneck `bn_size` times as wide."""

    def __init__(self, num_channels: int, growth_rate: int, bn_size: int, dropout: float) -> None:
        super().__init__()
        self.bn_ac_func1 = _Preactivated(num_channels, bn_size * growth_rate, 1)
        self.bn_ac_func2 = _Preactivated(bn_size * growth_rate, growth_rate, 3)
        if dropout:
            self.dropout_func = unscaled_dropout(dropout)

    def forward(self, x: Tensor) -> Any:
        return concat([x, super().forward(x)], 1)


class DenseBlock(Chain):
    """Layers that each see the channels of all before them."""

    def __init__(
        self,
        num_channels: int,
        num_layers: int,
        bn_size: int,
        growth_rate: int,
        dropout: float,
        name: str | None = None,
    ) -> None:
        super().__init__()
        for n in range(num_layers):
            self.add_sublayer(
                f"{name}_{n + 1}", DenseLayer(num_channels + n * growth_rate, growth_rate, bn_size, dropout)
            )


class TransitionLayer(Chain):
    """Narrows the channels, and halves the image."""

    def __init__(self, num_channels: int, num_output_features: int) -> None:
        super().__init__()
        self.conv_ac_func = _Preactivated(num_channels, num_output_features, 1)
        self.pool2d_avg = nn.AvgPool2D(2, 2)


class DenseNet(nn.Layer):
    """Four dense blocks, with a transition between each two."""

    def __init__(
        self,
        layers: int = 121,
        bn_size: int = 4,
        dropout: float = 0.0,
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__()
        choice("DenseNet", "layers", layers, list(_SIZES))
        self.num_classes, self.with_pool = num_classes, with_pool
        growth, counts = _SIZES[layers]
        channels = 2 * growth
        self.conv1_func, self.pool2d_max = _Stem(channels), nn.MaxPool2D(3, 2, 1)
        for stage, count in enumerate(counts, 2):
            self.add_sublayer(
                f"db_conv_{stage}", DenseBlock(channels, count, bn_size, growth, dropout, f"conv{stage}")
            )
            channels += count * growth
            if stage < 5:
                self.add_sublayer(f"tr_conv{stage}_blk", TransitionLayer(channels, channels // 2))
                channels //= 2
        self.batch_norm = nn.BatchNorm(channels, act="relu")
        self._trunk = list(self._sub_layers)
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.out = nn.Linear(channels, num_classes, uniform(channels**-0.5))

    def forward(self, input: Tensor) -> Any:
        x = through(input, self, self._trunk)
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.out(x.flatten(1)) if self.num_classes > 0 else x


densenet121 = constructor("densenet121", model_urls, DenseNet, 121)
densenet161 = constructor("densenet161", model_urls, DenseNet, 161)
densenet169 = constructor("densenet169", model_urls, DenseNet, 169)
densenet201 = constructor("densenet201", model_urls, DenseNet, 201)
densenet264 = constructor("densenet264", model_urls, DenseNet, 264)
