"""After He and others, "Deep residual learning for image recognition" (2015).

ResNeXt (Xie and others) has grouped bottlenecks, and Wide ResNet (Zagoruyko and Komodakis) wider ones.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.vision.models._utils import through
from oarlock.paddle.vision.models._weights import constructor, named_alike

__all__ = [
    "ResNet", "resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "resnext50_32x4d",
    "resnext50_64x4d", "resnext101_32x4d", "resnext101_64x4d", "resnext152_32x4d", "resnext152_64x4d",
    "wide_resnet50_2", "wide_resnet101_2",
]  # fmt: skip

model_urls = named_alike(
    {
        "resnet18": "cf548f46534aa3560945be4b95cd11c4",
        "resnet34": "8d2275cf8706028345f78ac0e1d31969",
        "resnet50": "ca6f485ee1ab0492d38f323885b0ad80",
        "resnet101": "02f35f034ca3858e1e54d4036443c92d",
        "resnet152": "7ad16a2f1e7333859ff986138630fd7a",
        "resnext50_32x4d": "dc47483169be7d6f018fcbb7baf8775d",
        "resnext50_64x4d": "063d4b483e12b06388529450ad7576db",
        "resnext101_32x4d": "967b090039f9de2c8d06fe994fb9095f",
        "resnext101_64x4d": "98e04e7ca616a066699230d769d03008",
        "resnext152_32x4d": "18ff0beee21f2efc99c4b31786107121",
        "resnext152_64x4d": "77c4af00ca42c405fa7f841841959379",
        "wide_resnet50_2": "0282f804d73debdab289bd9fea3fa6dc",
        "wide_resnet101_2": "d4360a2d23657f059216f5d5a1a9ac93",
    }
)

_BLOCKS_PER_STAGE = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


def _conv(
    inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1, groups: int = 1
) -> nn.Conv2D:
    return nn.Conv2D(
        inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, groups, bias_attr=False
    )


class BasicBlock(nn.Layer):
    """Adds two 3 by 3 convolutions of its input to that input, or to what `downsample` makes of it.

    `groups` and `base_width` describe a bottleneck, which this block does not have.
    """

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        if dilation > 1:
            raise NotImplementedError(f"BasicBlock: dilation must be 1, not {dilation}")
        norm = norm_layer or nn.BatchNorm2D
        self.conv1, self.bn1, self.relu = _conv(inplanes, planes, 3, stride), norm(planes), nn.ReLU()
        self.conv2, self.bn2 = _conv(planes, planes, 3), norm(planes)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Any:
        residual = through(x, self, ["conv1", "bn1", "relu", "conv2", "bn2"])
        return self.relu(residual + (x if self.downsample is None else self.downsample(x)))


class BottleneckBlock(nn.Layer):
    """A residual block that narrows, convolves 3 by 3, and widens to four times `planes`."""

    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        norm = norm_layer or nn.BatchNorm2D
        narrow, wide = int(planes * base_width / 64) * groups, planes * self.expansion
        self.conv1, self.bn1 = _conv(inplanes, narrow, 1), norm(narrow)
        self.conv2, self.bn2 = _conv(narrow, narrow, 3, stride, dilation, groups), norm(narrow)
        self.conv3, self.bn3 = _conv(narrow, wide, 1), norm(wide)
        self.relu, self.downsample, self.stride = nn.ReLU(), downsample, stride

    def forward(self, x: Tensor) -> Any:
        residual = through(x, self, ["conv1", "bn1", "relu", "conv2", "bn2", "relu", "conv3", "bn3"])
        return self.relu(residual + (x if self.downsample is None else self.downsample(x)))


class ResNet(nn.Layer):
    """Four stages of residual blocks. The first stage's bottlenecks have `groups` of `width` channels."""

    def __init__(
        self,
        block: Any,
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__()
        choice("ResNet", "depth", depth, list(_BLOCKS_PER_STAGE))
        self.groups, self.base_width, self.num_classes, self.with_pool = groups, width, num_classes, with_pool
        self.inplanes, self.dilation, self._norm_layer = 64, 1, nn.BatchNorm2D
        self.conv1, self.bn1, self.relu = _conv(3, 64, 7, 2), nn.BatchNorm2D(64), nn.ReLU()
        self.maxpool = nn.MaxPool2D(3, 2, 1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            self._make_layer(block, 64 * 2**stage, count, stride=2 if stage else 1)
            for stage, count in enumerate(_BLOCKS_PER_STAGE[depth])
        )
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((1, 1))
        if num_classes > 0:
            self.fc = nn.Linear(self.inplanes, num_classes)

    def _make_layer(
        self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> nn.Sequential:
        """The next stage. With `dilate` it has no stride, and later stages are dilated to make up."""
        inputs, outputs, norm = self.inplanes, planes * block.expansion, self._norm_layer
        step = 1 if dilate else stride
        same_shape = step == 1 and inputs == outputs
        shortcut = None if same_shape else nn.Sequential(_conv(inputs, outputs, 1, step), norm(outputs))
        first = block(inputs, planes, step, shortcut, self.groups, self.base_width, self.dilation, norm)
        self.inplanes, self.dilation = outputs, self.dilation * stride // step
        settings = {"groups": self.groups, "base_width": self.base_width, "norm_layer": norm}
        return nn.Sequential(first, *(block(outputs, planes, **settings) for _ in range(blocks - 1)))

    def forward(self, x: Tensor) -> Any:
        x = through(x, self, ["conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4"])
        x = self.avgpool(x) if self.with_pool else x
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x


resnet18 = constructor("resnet18", model_urls, ResNet, BasicBlock, 18)
resnet34 = constructor("resnet34", model_urls, ResNet, BasicBlock, 34)
resnet50 = constructor("resnet50", model_urls, ResNet, BottleneckBlock, 50)
resnet101 = constructor("resnet101", model_urls, ResNet, BottleneckBlock, 101)
resnet152 = constructor("resnet152", model_urls, ResNet, BottleneckBlock, 152)
resnext50_32x4d = constructor("resnext50_32x4d", model_urls, ResNet, BottleneckBlock, 50, 4, groups=32)
resnext50_64x4d = constructor("resnext50_64x4d", model_urls, ResNet, BottleneckBlock, 50, 4, groups=64)
resnext101_32x4d = constructor("resnext101_32x4d", model_urls, ResNet, BottleneckBlock, 101, 4, groups=32)
resnext101_64x4d = constructor("resnext101_64x4d", model_urls, ResNet, BottleneckBlock, 101, 4, groups=64)
resnext152_32x4d = constructor("resnext152_32x4d", model_urls, ResNet, BottleneckBlock, 152, 4, groups=32)
resnext152_64x4d = constructor("resnext152_64x4d", model_urls, ResNet, BottleneckBlock, 152, 4, groups=64)
wide_resnet50_2 = constructor("wide_resnet50_2", model_urls, ResNet, BottleneckBlock, 50, 128)
wide_resnet101_2 = constructor("wide_resnet101_2", model_urls, ResNet, BottleneckBlock, 101, 128)
