"""After Simonyan and Zisserman, "Very deep convolutional networks for large-scale image recognition"."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.vision.models._weights import named_alike, with_weights

__all__ = ["VGG", "vgg11", "vgg13", "vgg16", "vgg19"]

model_urls = named_alike(
    {"vgg16": "89bbffc0f87d260be9b8cdc169c991c4", "vgg19": "23b18bb13d8894f60f54e642be79a0dd"}
)

# The paper's columns, from the number of convolutions before each pooling.
_DEPTHS = {"A": (1, 1, 2, 2, 2), "B": (2, 2, 2, 2, 2), "D": (2, 2, 3, 3, 3), "E": (2, 2, 4, 4, 4)}
cfgs = {
    column: [
        step for width, depth in zip((64, 128, 256, 512, 512), depths) for step in [*[width] * depth, "M"]
    ]
    for column, depths in _DEPTHS.items()
}


def make_layers(cfg: Sequence[Any], batch_norm: bool = False) -> nn.Sequential:
    """A convolution for each width in `cfg`, and a pooling for each "M"."""
    layers: list[nn.Layer] = []
    channels = 3
    for width in cfg:
        if width == "M":
            layers.append(nn.MaxPool2D(2, 2))
            continue
        conv, channels = nn.Conv2D(channels, width, 3, padding=1), width
        layers += [conv, nn.BatchNorm2D(width), nn.ReLU()] if batch_norm else [conv, nn.ReLU()]
    return nn.Sequential(*layers)


class VGG(nn.Layer):
    """Three linear layers over `features` of 512 channels, pooled to 7 by 7."""

    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.features, self.num_classes, self.with_pool = features, num_classes, with_pool
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((7, 7))
        if num_classes > 0:
            self.classifier = nn.Sequential(
                nn.Linear(512 * 7 * 7, 4096), nn.ReLU(), nn.Dropout(),
                nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout(),
                nn.Linear(4096, num_classes),
            )  # fmt: skip

    def forward(self, x: Tensor) -> Any:
        x = self.features(x)
        x = self.avgpool(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


def vgg11(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """The paper's column A. It has no published weights."""
    return with_weights(VGG(make_layers(cfgs["A"], batch_norm), **kwargs), pretrained, "vgg11", model_urls)


def vgg13(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """The paper's column B. It has no published weights."""
    return with_weights(VGG(make_layers(cfgs["B"], batch_norm), **kwargs), pretrained, "vgg13", model_urls)


def vgg16(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """The paper's column D. The published weights are for `batch_norm=False`."""
    return with_weights(VGG(make_layers(cfgs["D"], batch_norm), **kwargs), pretrained, "vgg16", model_urls)


def vgg19(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """The paper's column E. The published weights are for `batch_norm=False`."""
    return with_weights(VGG(make_layers(cfgs["E"], batch_norm), **kwargs), pretrained, "vgg19", model_urls)
