"""Convolution and transposed convolution, in one, two and three dimensions."""

from __future__ import annotations

from typing import Any

from oarlock.graph import sizes
from oarlock.ops import convolution, elementwise, movement, windows
from oarlock.paddle._core.arguments import Ints, shape_of
from oarlock.paddle._core.call import Scalar, call, reshaped
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Pairs, Sizes
from oarlock.paddle.nn.functional._padding import are_known, surrounded

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose"]


class Convolution:
    """A convolution's settings, checked and brought to at least two dimensions."""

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
            self.dilations = (1,) * len(self.strides)  # as in Paddle, whose trained weights rely on it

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
            ones = (1,) * self.rank
            aligned = (1, *ones, channels) if self.channels_last else (1, channels, *ones)
            if shape_of(self.name, bias) not in ((channels,), (1,), aligned):
                raise ValueError(f"{self.name}: the bias has shape {bias.shape}, for {channels} filters")
            column = call(movement.reshape, bias, shape=(bias._type.size, *[1] * (y.ndim - 2)))
            y = call(elementwise.add, y, column)
        return arguments.from_image(y, self.rank, self.channels_last)

    def _in_plane(self, paddings: Pairs) -> dict[str, Any]:
        sliding = {"strides": self.strides[-2:], "dilations": self.dilations[-2:], "paddings": paddings[-2:]}
        return {"groups": self.groups, **sliding}

    def _in_depth(self, weight: Tensor, paddings: Pairs) -> tuple[windows.Window, ...]:
        return windows.slide(weight._shape[2:3], self.strides[:1], self.dilations[:1], paddings[:1])

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        x, weight, paddings = self._operands(x, weight)
        if self.paddings is None and not are_known(paddings):
            x, paddings = surrounded(x, Scalar(0, x.dtype), paddings), ((0, 0),) * len(paddings)
        if self.rank < 3:
            return self._finished(call(convolution.conv2d, x, weight, **self._in_plane(paddings)), bias)
        # Each position in depth becomes a sample, and the planes that a filter sees there become channels.
        slabs = call(windows.windows, x.moveaxis(2, 4), window=self._in_depth(weight, paddings), fill=0)
        images = slabs.transpose([0, 4, 1, 5, 2, 3]).flatten(2, 3).flatten(0, 1)
        y = call(convolution.conv2d, images, weight.flatten(1, 2), **self._in_plane(paddings))
        y = reshaped(y, x._shape[0], slabs._shape[4], *y._shape[1:])
        return self._finished(call(movement.transpose, y, perm=(0, 2, 1, 3, 4)), bias)

    def transposed(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, output_padding: Sizes, output_size: Sizes | None
    ) -> Tensor:
        x, weight, paddings = self._operands(x, weight)
        axes = zip(x._shape[2:], weight._shape[2:], self.strides, self.dilations, paddings)
        least = tuple(
            (size - 1) * stride + (k - 1) * gap + 1 - sum(pair) for size, k, stride, gap, pair in axes
        )
        *depth, height, width = self._grown(least, output_padding, output_size)

        def of_images(images: Tensor, filters: Tensor) -> Tensor:
            shape = images._shape[0], filters._shape[1] * self.groups, height, width
            return call(
                convolution.conv2d_transpose, images, filters, shape=shape, **self._in_plane(paddings)
            )

        if self.rank < 3:
            return self._finished(of_images(x, weight), bias)
        # Each plane makes a slab as deep as a filter, and the slabs are added where they overlap.
        batch, channels = x._shape[0], weight._shape[1] * self.groups
        planes = of_images(x.moveaxis(2, 1).flatten(0, 1), weight.flatten(1, 2))
        slabs = reshaped(planes, batch, x._shape[2], channels, weight._shape[2], height, width)
        y = call(
            windows.overlap_add, slabs.transpose([0, 2, 4, 5, 1, 3]),
            window=self._in_depth(weight, paddings), shape=(batch, channels, height, width, *depth),
        )  # fmt: skip
        return self._finished(call(movement.transpose, y, perm=(0, 1, 4, 2, 3)), bias)

    def _grown(self, least: Ints, output_padding: Sizes, output_size: Sizes | None) -> Ints:
        row = len(least) - self.rank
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
        # Without an `output_size`, unknown sizes can only be too small, which the operator refuses.
        misfits = (
            sizes.surely_less(a, b) if output_size is None else not sizes.maybe_at_most(b, a)
            for a, b in bounds
        )
        if any(misfits):
            raise ValueError(
                f"{self.name}: the output size {list(size[row:])} must be positive, and exceed"
                f" {list(least[row:])} by less than the stride"
            )
        return size


@public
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
    """Slides filters over signals. The filters are not flipped.

    With a stride and a dilation of 1 and one group, for a padded `x`, summing over `c, u`:

        y[n, o, i] = bias[o] + sum(weight[o, c, u] * x[n, c, i + u])

    - `x`: `[N, C_in, L]`, or channels last with `data_format="NLC"`.
    - `weight`: `[C_out, C_in / groups, kL]` in either layout. `bias`: `[C_out]`.
    - Result: `[N, C_out, L_out]`, laid out like `x`. Along each axis:

        out = (size + padding_before + padding_after - dilation * (kernel - 1) - 1) // stride + 1

    Uneven `padding` is `[before, after]`. `conv2d` explains the other arguments.
    """
    return Convolution("conv1d", 1, stride, padding, dilation, groups, data_format).forward(x, weight, bias)


@public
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
    """Slides filters over images. The filters are not flipped.

    With a stride and a dilation of 1 and one group, for a padded `x`, summing over `c, u, v`:

        y[n, o, i, j] = bias[o] + sum(weight[o, c, u, v] * x[n, c, i + u, j + v])

    - `x`: `[N, C_in, H, W]`, or channels last with `data_format="NHWC"`.
    - `weight`: `[C_out, C_in / groups, kH, kW]` in either layout. `bias`: `[C_out]`.
    - Result: `[N, C_out, H_out, W_out]`, laid out like `x`. Along each axis:

        out = (size + padding_before + padding_after - dilation * (kernel - 1) - 1) // stride + 1

    - `stride` and `dilation` are one integer, or one for each axis. `dilation` is the distance between the
      pixels that a filter reads.
    - `padding` is one size, `[height, width]`, `[top, bottom, left, right]`, or a pair for each of the four
      axes of `x`. "VALID" is none. "SAME" gives `ceil(size / stride)` outputs, puts an odd pixel at the end,
      and as in Paddle makes `dilation` 1.
    - `groups` splits the input and the output channels into that many runs, and connects only runs that
      correspond. With as many groups as channels, the convolution is depthwise.
    """
    return Convolution("conv2d", 2, stride, padding, dilation, groups, data_format).forward(x, weight, bias)


@public
def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Slides filters over volumes. The filters are not flipped.

    With a stride and a dilation of 1 and one group, for a padded `x`, summing over `c, t, u, v`:

        y[n, o, d, i, j] = bias[o] + sum(weight[o, c, t, u, v] * x[n, c, d + t, i + u, j + v])

    - `x`: `[N, C_in, D, H, W]`, or channels last with `data_format="NDHWC"`.
    - `weight`: `[C_out, C_in / groups, kD, kH, kW]` in either layout. `bias`: `[C_out]`.
    - Result: `[N, C_out, D_out, H_out, W_out]`, laid out like `x`. Along each axis:

        out = (size + padding_before + padding_after - dilation * (kernel - 1) - 1) // stride + 1

    Uneven `padding` is `[front, back, top, bottom, left, right]`. `conv2d` explains the other arguments.
    """
    return Convolution("conv3d", 3, stride, padding, dilation, groups, data_format).forward(x, weight, bias)


@public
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
    """The transpose of `conv1d`, in which a stride enlarges the signals.

    The element of `x` at position `i` scales its channel's filters, which are added to the result from
    position `i * stride` on. `padding` is then cut off the edges.

    - `x`: `[N, C_in, L]`, or channels last with `data_format="NLC"`.
    - `weight`: `[C_in, C_out / groups, kL]`, with the inputs first. `bias`: `[C_out]`.
    - Result: `[N, C_out, L_out]`, laid out like `x`. Along each axis:

        out = (size - 1) * stride + dilation * (kernel - 1) + 1 - padding_before - padding_after

    `output_padding` lengthens the end of each axis by less than `stride`. `output_size` asks for such a
    length directly.
    """
    settings = Convolution("conv1d_transpose", 1, stride, padding, dilation, groups, data_format)
    return settings.transposed(x, weight, bias, output_padding, output_size)


@public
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
    """The transpose of `conv2d`, in which a stride enlarges the images.

    The element of `x` at position `i` scales its channel's filters, which are added to the result from
    position `i * stride` on. `padding` is then cut off the edges.

    - `x`: `[N, C_in, H, W]`, or channels last with `data_format="NHWC"`.
    - `weight`: `[C_in, C_out / groups, kH, kW]`, with the inputs first. `bias`: `[C_out]`.
    - Result: `[N, C_out, H_out, W_out]`, laid out like `x`. Along each axis:

        out = (size - 1) * stride + dilation * (kernel - 1) + 1 - padding_before - padding_after

    `output_padding` lengthens the end of each axis by less than `stride`. `output_size` asks for such a
    length directly.
    """
    settings = Convolution("conv2d_transpose", 2, stride, padding, dilation, groups, data_format)
    return settings.transposed(x, weight, bias, output_padding, output_size)


@public
def conv3d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    output_size: Sizes | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv3d`, in which a stride enlarges the volumes.

    The element of `x` at position `i` scales its channel's filters, which are added to the result from
    position `i * stride` on. `padding` is then cut off the edges.

    - `x`: `[N, C_in, D, H, W]`, or channels last with `data_format="NDHWC"`.
    - `weight`: `[C_in, C_out / groups, kD, kH, kW]`, with the inputs first. `bias`: `[C_out]`.
    - Result: `[N, C_out, D_out, H_out, W_out]`, laid out like `x`. Along each axis:

        out = (size - 1) * stride + dilation * (kernel - 1) + 1 - padding_before - padding_after

    `output_padding` lengthens the end of each axis by less than `stride`. `output_size` asks for such a
    length directly.
    """
    settings = Convolution("conv3d_transpose", 3, stride, padding, dilation, groups, data_format)
    return settings.transposed(x, weight, bias, output_padding, output_size)


def _conv_nd(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Sizes = 1, padding: Any = 0,
    padding_algorithm: str | None = None, dilation: Sizes = 1, groups: int = 1, data_format: str = "NCHW",
    channel_dim: int = 1, op_type: str = "conv2d", use_cudnn: bool = True, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Private to Paddle, but model libraries call it. The weight's rank chooses the convolution."""
    padding = padding if padding_algorithm in (None, "EXPLICIT") else padding_algorithm
    rank = len(shape_of("_conv_nd", weight, 3, 4, 5)) - 2
    return Convolution(op_type, rank, stride, padding, dilation, groups, data_format).forward(x, weight, bias)


def _update_padding_nd(padding: Any, channel_last: bool, num_dims: int) -> tuple[list[int], str]:
    """The `padding` and `padding_algorithm` that `_conv_nd` takes."""
    pairs = arguments.window_padding("_update_padding_nd", padding, num_dims, channel_last)
    if pairs is None or isinstance(padding, str):
        return [0] * num_dims, padding.upper()
    even = all(before == after for before, after in pairs)
    return [side for pair in pairs for side in (pair[:1] if even else pair)], "EXPLICIT"
