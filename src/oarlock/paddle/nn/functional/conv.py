"""Convolution and transposed convolution, in one and two dimensions."""

from __future__ import annotations

from typing import Any

from oarlock.graph import Dim, sizes
from oarlock.ops import convolution, elementwise, movement
from oarlock.paddle._arguments import Ints, shape_of
from oarlock.paddle._dispatch import Scalar, call, expanded
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Pairs, Sizes

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose"]


def _padded(image: Tensor, paddings: Pairs) -> Tensor:
    """For paddings that depend on unknown sizes, which cannot be the operator's attributes."""
    for axis, pair in enumerate(paddings, 2):
        before, after = (
            expanded(Scalar(0, image.dtype), (*image._shape[:axis], n, *image._shape[axis + 1 :]))
            for n in pair
        )
        image = call(movement.concat, before, image, after, axis=axis)
    return image


class Convolution:
    """A convolution's settings, checked and brought to two dimensions."""

    def __init__(
        self,
        name: str,
        rank: int,
        stride: Sizes,
        padding: Any,
        dilation: Sizes,
        groups: int,
        data_format: str,
    ) -> None:
        self.name, self.rank = name, rank
        self.channels_last = arguments.is_channels_last(name, data_format, rank)
        (self.groups,) = arguments.positive(name, "groups", groups, 1)
        row = (1,) * (2 - rank)
        self.strides = row + arguments.positive(name, "stride", stride, rank)
        self.dilations = row + arguments.positive(name, "dilation", dilation, rank)
        pairs = arguments.window_padding(name, padding, rank, self.channels_last)
        self.paddings = pairs and ((0, 0),) * (2 - rank) + pairs
        if pairs is None:
            self.dilations = (1, 1)  # as in Paddle, whose trained weights rely on it

    def _operands(self, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Pairs]:
        x = arguments.as_image(self.name, x, self.rank, self.channels_last)
        weight = arguments.as_image(self.name, weight, self.rank, False)
        return (
            x,
            weight,
            self.paddings or arguments.same_padding(x._shape[2:], weight._shape[2:], self.strides),
        )

    def _finished(self, y: Tensor, bias: Tensor | None) -> Tensor:
        if bias is not None:
            channels = y._shape[1]
            if shape_of(self.name, bias) not in ((channels,), (1,)):
                raise ValueError(f"{self.name}: the bias has shape {bias.shape}, for {channels} filters")
            y = call(elementwise.add, y, call(movement.reshape, bias, shape=(*bias._shape, 1, 1)))
        return arguments.from_image(y, self.rank, self.channels_last)

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        x, weight, paddings = self._operands(x, weight)
        if self.paddings is None and any(isinstance(pair[1], Dim) for pair in paddings):
            x, paddings = _padded(x, paddings), ((0, 0), (0, 0))
        y = call(
            convolution.conv2d, x, weight,
            groups=self.groups, strides=self.strides, dilations=self.dilations, paddings=paddings,
        )  # fmt: skip
        return self._finished(y, bias)

    def transposed(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, output_padding: Sizes, output_size: Sizes | None
    ) -> Tensor:
        x, weight, paddings = self._operands(x, weight)
        axes = zip(x._shape[2:], weight._shape[2:], self.strides, self.dilations, paddings)
        least = tuple(
            (size - 1) * stride + (k - 1) * gap + 1 - sum(pair) for size, k, stride, gap, pair in axes
        )
        size = self._grown(least, output_padding, output_size)
        y = call(
            convolution.conv2d_transpose, x, weight,
            shape=(x._shape[0], weight._shape[1] * self.groups, *size),
            groups=self.groups, strides=self.strides, dilations=self.dilations, paddings=paddings,
        )  # fmt: skip
        return self._finished(y, bias)

    def _grown(self, least: Ints, output_padding: Sizes, output_size: Sizes | None) -> Ints:
        row = 2 - self.rank
        extra = (0,) * row + arguments.per_axis(self.name, "output_padding", output_padding, self.rank)
        size = tuple(n + more for n, more in zip(least, extra))
        if output_size is not None:
            if any(extra):
                raise ValueError(f"{self.name}: give output_padding or output_size, not both")
            size = (1,) * row + arguments.per_axis(self.name, "output_size", output_size, self.rank)
        bounds = [
            pair
            for n, low, step in zip(size, least, self.strides)
            for pair in ((n, 1), (n, low), (low + step - 1, n))
        ]
        if any(sizes.surely_less(*pair) for pair in bounds):
            raise ValueError(
                f"{self.name}: the output size {list(size[row:])} must be positive, and exceed"
                f" {list(least[row:])} by less than the stride"
            )
        return size


def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """Correlates signals with filters of shape `[out, in / groups, width]`."""
    return Convolution("conv1d", 1, stride, padding, dilation, groups, data_format).forward(x, weight, bias)


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Correlates images with filters of shape `[out, in / groups, height, width]`.

    `padding` is "SAME", "VALID", one size, one for each axis, (top, bottom, left, right), or four pairs.
    """
    return Convolution("conv2d", 2, stride, padding, dilation, groups, data_format).forward(x, weight, bias)


def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    output_size: Sizes | None = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv1d`, with filters of shape `[in, out / groups, width]`."""
    settings = Convolution("conv1d_transpose", 1, stride, padding, dilation, groups, data_format)
    return settings.transposed(x, weight, bias, output_padding, output_size)


def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    output_size: Sizes | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv2d`, with filters of shape `[in, out / groups, height, width]`."""
    settings = Convolution("conv2d_transpose", 2, stride, padding, dilation, groups, data_format)
    return settings.transposed(x, weight, bias, output_padding, output_size)
