"""After Krizhevsky, "One weird trick for parallelizing convolutional neural networks" (2014)."""

from __future__ import annotations

from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import relu
from oarlock.paddle.vision.models._utils import Chain, uniform, unscaled_dropout
from oarlock.paddle.vision.models._weights import IMAGENET, constructor

__all__ = ["AlexNet", "alexnet"]

model_urls = {"alexnet": (IMAGENET.format("AlexNet"), "7f0f9f737132e02732d75a1459d98a43")}

_FEATURES = 256 * 6 * 6


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 1) -> nn.Conv2D:
    start = uniform((inputs * kernel**2) ** -0.5)
    return nn.Conv2D(inputs, outputs, kernel, stride, padding, weight_attr=start, bias_attr=start)


def _linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, uniform(_FEATURES**-0.5), uniform(_FEATURES**-0.5))


class _Pooled(Chain):
    def __init__(self, conv: nn.Conv2D) -> None:
        super().__init__()
        self._conv, self.relu, self._pool = conv, nn.ReLU(), nn.MaxPool2D(3, 2)


class AlexNet(nn.Layer):
    """Five convolutions and three linear layers, for images of 224 by 224 pixels."""

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.num_classes = num_classes
        self._conv1 = _Pooled(_conv(3, 64, 11, stride=4, padding=2))
        self._conv2 = _Pooled(_conv(64, 192, 5, padding=2))
        self._conv3, self._conv4 = _conv(192, 384, 3), _conv(384, 256, 3)
        self._conv5 = _Pooled(_conv(256, 256, 3))
        if num_classes > 0:
            self._drop1, self._fc6 = unscaled_dropout(0.5), _linear(_FEATURES, 4096)
            self._drop2, self._fc7 = unscaled_dropout(0.5), _linear(4096, 4096)
            self._fc8 = _linear(4096, num_classes)

    def forward(self, inputs: Tensor) -> Any:
        x = relu(self._conv3(self._conv2(self._conv1(inputs))))
        x = self._conv5(relu(self._conv4(x)))
        if self.num_classes <= 0:
            return x
        x = relu(self._fc6(self._drop1(x.flatten(1))))
        return self._fc8(relu(self._fc7(self._drop2(x))))


alexnet = constructor("alexnet", model_urls, AlexNet)
