"""Deformable convolution, and the usual block of convolution, normalisation and activation."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from oarlock.graph import sizes
from oarlock.ops import sampling, windows
from oarlock.paddle import nn
from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import call, converted, widened
from oarlock.paddle._core.dtypes import get_default_dtype
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional._arguments import Sizes, per_axis, positive
from oarlock.paddle.nn.initializer import Normal
from oarlock.paddle.tensor.creation import positions


@public
def deform_conv2d(
    x: Tensor, offset: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Sizes = 1,
    padding: Sizes = 0, dilation: Sizes = 1, deformable_groups: int = 1, groups: int = 1,
    mask: Tensor | None = None, name: Name = None,
) -> Any:  # fmt: skip
    """A convolution whose filter cells are each moved by `offset`, and weighed by `mask`.

    For each deformable group and each cell, `offset` has a plane down and a plane across, and `mask` has one.
    """
    title = "deform_conv2d"
    (batch, channels, *image), (filters, depth, *kernel) = (shape_of(title, z, 4) for z in (x, weight))
    if channels != depth * groups or filters % groups or channels % deformable_groups:
        split = f"{groups} groups and {deformable_groups} deformable groups"
        raise ValueError(f"{title}: a {x._type} image and {weight._type} filters do not make {split}")
    strides, dilations = positive(title, "stride", stride, 2), positive(title, "dilation", dilation, 2)
    sides = tuple((n, n) for n in per_axis(title, "padding", padding, 2))
    window = windows.slide(kernel, strides, dilations, sides)
    counts: Any = windows.counts(tuple(image), window)
    parts = batch * deformable_groups
    for argument, given, planes in ("offset", offset, 2), ("mask", mask, 1):
        wanted = [batch, planes * deformable_groups * math.prod(kernel), *counts]
        if given is not None and not sizes.shapes_agree(shape_of(title, given), wanted):
            raise ValueError(f"{title}: {argument} must have shape {wanted}, but is {given._type}")
    moves = widened(offset).reshape([parts, *kernel, 2, *counts])
    places = []
    for n, (axis, moved) in enumerate(zip(window, moves.unbind(3))):
        cells = positions(axis.size, *[1] * (3 - n)) * axis.dilation
        starts = positions(counts[n], *[1] * (1 - n)) * axis.stride - axis.before
        place = (moved + converted(cells + starts, moved.dtype)).flatten(1)
        # Offsets start at 0, so the padding is met at exactly -1. As in Paddle, it has no slope there.
        places.append(place.masked_fill(place == -1, -2))
    images = x.reshape([parts, channels // deformable_groups, *image])
    seen = call(sampling.sample_pixels, images, *places, nearest=False)
    if mask is not None:
        seen = seen * mask.flatten(1).reshape([parts, 1, seen._shape[2]])
    seen = seen.reshape([batch, groups, depth * math.prod(kernel), counts[0] * counts[1]])
    y = (weight.reshape([groups, filters // groups, -1]) @ seen).reshape([batch, filters, *counts])
    return y if bias is None else y + bias.reshape([-1, 1, 1])


class DeformConv2D(nn.Layer):
    """Applies `deform_conv2d`."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1, padding: Sizes = 0,
        dilation: Sizes = 1, deformable_groups: int = 1, groups: int = 1, weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(dtype=get_default_dtype())
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"DeformConv2D: {in_channels} and {out_channels} channels do not divide by {groups}"
            )
        if weight_attr is False:
            raise ValueError("DeformConv2D: weight_attr cannot be False")
        self._in_channels, self._out_channels = in_channels, out_channels
        self._kernel_size = list(positive("DeformConv2D", "kernel_size", kernel_size, 2))
        self._stride = list(positive("DeformConv2D", "stride", stride, 2))
        self._padding = list(per_axis("DeformConv2D", "padding", padding, 2))
        self._dilation = list(positive("DeformConv2D", "dilation", dilation, 2))
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self._deformable_groups, self._groups = deformable_groups, groups
        spread = Normal(0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size))))
        shape = [out_channels, in_channels // groups, *self._kernel_size]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=spread)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Any:
        sliding = self._stride, self._padding, self._dilation
        return deform_conv2d(
            x, offset, self.weight, self.bias, *sliding, self._deformable_groups, self._groups, mask
        )


class ConvNormActivation(nn.Sequential):
    """By default the padding keeps the size, and there is a bias only if there is no normalisation."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int = 3, stride: Sizes = 1,
        padding: Any = None, groups: int = 1, norm_layer: Callable[[int], nn.Layer] | None = nn.BatchNorm2D,
        activation_layer: Callable[[], nn.Layer] | None = nn.ReLU, dilation: int = 1,
        bias: bool | None = None,
    ) -> None:  # fmt: skip
        padding = (kernel_size - 1) // 2 * dilation if padding is None else padding
        bias = norm_layer is None if bias is None else bias
        super().__init__(
            nn.Conv2D(
                in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias_attr=bias
            ),
            *([] if norm_layer is None else [norm_layer(out_channels)]),
            *([] if activation_layer is None else [activation_layer()]),
        )
