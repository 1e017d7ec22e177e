"""After Szegedy and others, "Rethinking the Inception architecture for computer vision" (2015)."""

from __future__ import annotations

from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.vision.models._utils import Branches, Chain, uniform, unscaled_dropout
from oarlock.paddle.vision.models._weights import constructor, named_alike
from oarlock.paddle.vision.ops import ConvNormActivation

__all__ = ["InceptionV3", "inception_v3"]

model_urls = named_alike({"inception_v3": "649a4547c3243e8b59c656f41fe330b8"})


def _same(inputs: int, outputs: int, height: int = 1, width: int = 1) -> nn.Layer:
    """Keeps the image's size."""
    kernel: Any = height, width
    return ConvNormActivation(inputs, outputs, kernel, padding=(height // 2, width // 2))


def _valid(inputs: int, outputs: int, stride: int = 2) -> nn.Layer:
    """3 by 3, without padding."""
    return ConvNormActivation(inputs, outputs, 3, stride, 0)


def _numbered(stem: str, *layers: nn.Layer) -> dict[str, nn.Layer]:
    return {f"{stem}_{number}": layer for number, layer in enumerate(layers, 1)}


def _averaged(inputs: int, outputs: int) -> dict[str, nn.Layer]:
    return {"branch_pool": nn.AvgPool2D(3, 1, 1, exclusive=False), "branch_pool_conv": _same(inputs, outputs)}


class InceptionStem(Chain):
    """From an image of 299 by 299 to 192 channels of 35 by 35."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_1a_3x3, self.conv_2a_3x3 = _valid(3, 32), _valid(32, 32, stride=1)
        self.conv_2b_3x3, self.max_pool = _same(32, 64, 3, 3), nn.MaxPool2D(3, 2)
        self.conv_3b_1x1, self.conv_4a_3x3 = _same(64, 80), _valid(80, 192, stride=1)

    def forward(self, x: Tensor) -> Any:
        return self.max_pool(super().forward(x))


class InceptionA(Branches):
    """The module of the 35 by 35 grid."""

    def __init__(self, num_channels: int, pool_features: int) -> None:
        super().__init__(
            {"branch1x1": _same(num_channels, 64)},
            _numbered("branch5x5", _same(num_channels, 48), _same(48, 64, 5, 5)),
            _numbered("branch3x3dbl", _same(num_channels, 64), _same(64, 96, 3, 3), _same(96, 96, 3, 3)),
            _averaged(num_channels, pool_features),
        )


class InceptionB(Branches):
    """Reduces the grid to 17 by 17."""

    def __init__(self, num_channels: int) -> None:
        super().__init__(
            {"branch3x3": _valid(num_channels, 384)},
            _numbered("branch3x3dbl", _same(num_channels, 64), _same(64, 96, 3, 3), _valid(96, 96)),
            {"branch_pool": nn.MaxPool2D(3, 2)},
        )


class InceptionC(Branches):
    """The module of the 17 by 17 grid, with 7 by 7 kernels factored into rows and columns."""

    def __init__(self, num_channels: int, channels_7x7: int) -> None:
        n = channels_7x7
        super().__init__(
            {"branch1x1": _same(num_channels, 192)},
            _numbered("branch7x7", _same(num_channels, n), _same(n, n, 1, 7), _same(n, 192, 7, 1)),
            _numbered(
                "branch7x7dbl", _same(num_channels, n),
                _same(n, n, 7, 1), _same(n, n, 1, 7), _same(n, n, 7, 1), _same(n, 192, 1, 7),
            ),
            _averaged(num_channels, 192),
        )  # fmt: skip


class InceptionD(Branches):
    """Reduces the grid to 8 by 8."""

    def __init__(self, num_channels: int) -> None:
        n = 192
        super().__init__(
            _numbered("branch3x3", _same(num_channels, n), _valid(n, 320)),
            _numbered(
                "branch7x7x3", _same(num_channels, n), _same(n, n, 1, 7), _same(n, n, 7, 1), _valid(n, n)
            ),
            {"branch_pool": nn.MaxPool2D(3, 2)},
        )


class InceptionE(nn.Layer):
    """The module of the 8 by 8 grid. Two of its branches fork into a row and a column."""

    def __init__(self, num_channels: int) -> None:
        super().__init__()
        self.branch1x1, self.branch3x3_1 = _same(num_channels, 320), _same(num_channels, 384)
        self.branch3x3_2a, self.branch3x3_2b = _same(384, 384, 1, 3), _same(384, 384, 3, 1)
        self.branch3x3dbl_1, self.branch3x3dbl_2 = _same(num_channels, 448), _same(448, 384, 3, 3)
        self.branch3x3dbl_3a, self.branch3x3dbl_3b = _same(384, 384, 1, 3), _same(384, 384, 3, 1)
        self.branch_pool, self.branch_pool_conv = _averaged(num_channels, 192).values()

    def forward(self, x: Tensor) -> Any:
        near, far = self.branch3x3_1(x), self.branch3x3dbl_2(self.branch3x3dbl_1(x))
        forks = (
            self.branch3x3_2a(near),
            self.branch3x3_2b(near),
            self.branch3x3dbl_3a(far),
            self.branch3x3dbl_3b(far),
        )
        return concat([self.branch1x1(x), *forks, self.branch_pool_conv(self.branch_pool(x))], 1)


class InceptionV3(nn.Layer):
    """Eleven inception modules, without the paper's auxiliary classifier."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        self.inception_stem = InceptionStem()
        self.inception_block_list = nn.LayerList([
            InceptionA(192, 32), InceptionA(256, 64), InceptionA(288, 64), InceptionB(288),
            *(InceptionC(768, width) for width in (128, 160, 160, 192)), InceptionD(768),
            InceptionE(1280), InceptionE(2048),
        ])  # fmt: skip
        if with_pool:
            self.avg_pool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.dropout, self.fc = unscaled_dropout(0.2), nn.Linear(2048, num_classes, uniform(2048**-0.5))

    def forward(self, x: Tensor) -> Any:
        x = self.inception_stem(x)
        for block in self.inception_block_list:
            x = block(x)
        x = self.avg_pool(x) if self.with_pool else x
        return self.fc(self.dropout(x.flatten(1))) if self.num_classes > 0 else x


inception_v3 = constructor("inception_v3", model_urls, InceptionV3)
