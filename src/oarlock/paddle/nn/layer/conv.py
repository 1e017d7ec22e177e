"""Convolution layers."""

from __future__ import annotations

import functools
import math
from typing import Any

from oarlock.ops.resize import pad_from_edges
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._core.call import call
from oarlock.paddle._core.dtypes import DTypeLike, get_default_dtype
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Sizes
from oarlock.paddle.nn.functional.conv import Convolution, _update_padding_nd
from oarlock.paddle.nn.initializer import Normal
from oarlock.paddle.nn.layer._spatial import spatial
from oarlock.paddle.nn.layer.layers import Configured

__all__ = [
    "Conv1D", "Conv1DTranspose", "Conv1d", "Conv2D", "Conv2DTranspose", "Conv2d", "Conv3D", "Conv3DTranspose",
    "Conv3d",
]  # fmt: skip


class _ConvNd(Configured):
    _rank: int
    _transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Any = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(dtype=dtype or get_default_dtype())
        name, inputs, outputs = type(self).__name__, in_channels, out_channels
        bias_attr = bias_attr if bias else False
        self._in_channels, self._out_channels, self._groups = inputs, outputs, groups
        self._kernel_size = list(arguments.positive(name, "kernel_size", kernel_size, self._rank))
        self._stride = list(arguments.positive(name, "stride", stride, self._rank))
        self._dilation = list(arguments.positive(name, "dilation", dilation, self._rank))
        self._padding, self._padding_mode = padding, padding_mode
        self.output_padding: Sizes = 0
        self._param_attr, self._bias_attr, self._data_format = weight_attr, bias_attr, data_format
        if inputs % self._settings.groups or outputs % groups:
            raise ValueError(f"{name}: {inputs} and {outputs} channels do not divide into {groups} groups")
        self._describe_for_subclasses()
        if weight_attr is False:
            raise ValueError(f"{name}: weight_attr cannot be False")
        if self._transposed:
            channels, default = [inputs, outputs // groups], None
        else:
            channels = [outputs, inputs // groups]
            default = Normal(0, math.sqrt(2 / (inputs * math.prod(self._kernel_size) or 1)))
        self.weight = self.create_parameter(
            channels + self._kernel_size, weight_attr, dtype, False, default, device
        )
        self.bias = self.create_parameter([outputs], bias_attr, dtype, is_bias=True, device=device)

    def _describe_for_subclasses(self) -> None:
        """What Paddle's layer keeps for `_conv_nd`. Libraries that override `forward` pass these on."""
        last, padding = self._settings.channels_last, self._padding
        self._channel_dim = self._rank + 1 if last else 1
        self._op_type, self._use_cudnn = f"conv{self._rank}d", False
        if self._padding_mode != "zeros":
            self._reversed_padding_repeated_twice = [side for pair in self._edges()[::-1] for side in pair]
            padding = 0
        self._updated_padding, self._padding_algorithm = _update_padding_nd(padding, last, self._rank)

    @functools.cached_property
    def _settings(self) -> Convolution:
        name = type(self).__name__
        choice(name, "padding_mode", self._padding_mode, ("zeros", "reflect", "replicate", "circular"))
        padding = self._padding if self._padding_mode == "zeros" else 0
        return Convolution(
            name, self._rank, self._stride, padding, self._dilation, self._groups, self._data_format
        )

    def _edges(self) -> arguments.Pairs:
        name = type(self).__name__
        pairs = arguments.window_padding(name, self._padding, self._rank, self._settings.channels_last)
        if pairs is None:
            raise ValueError(f"{name}: padding 'SAME' does not go with padding_mode {self._padding_mode!r}")
        return pairs

    @public
    def forward(self, x: Tensor) -> Tensor:
        if self._padding_mode != "zeros":
            pairs, whole = self._edges(), (0, 0)
            paddings = (whole, *pairs, whole) if self._settings.channels_last else (whole, whole, *pairs)
            x = call(pad_from_edges, x, paddings=paddings, mode=self._padding_mode)
        return self._settings.forward(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        ones = [1] * self._rank
        optional = [
            ("stride", self._stride, ones),
            ("padding", self._padding, 0),
            ("padding_mode", self._padding_mode, "zeros"),
            ("output_padding", self.output_padding, 0),
            ("dilation", self._dilation, ones),
            ("groups", self._groups, 1),
        ]
        shown = "".join(f"{key}={value}, " for key, value, usual in optional if value != usual)
        channels = f"{self._in_channels}, {self._out_channels}"
        return f"{channels}, kernel_size={self._kernel_size}, {shown}data_format={self._data_format}"


@spatial(1)
class Conv1D(_ConvNd):
    """Slides learned filters over signals. The filters are not flipped.

    With a stride and a dilation of 1 and one group, for a padded `x`, summing over `c, u`:

        y[n, o, i] = bias[o] + sum(weight[o, c, u] * x[n, c, i + u])

    - `x`: `[N, in_channels, L]`, or channels last with `data_format="NLC"`.
    - `weight`: `[out_channels, in_channels / groups, kL]` in either layout. `bias`: `[out_channels]`.
    - Result: `[N, out_channels, L_out]`, laid out like `x`. Along each axis:

        out = (size + padding_before + padding_after - dilation * (kernel - 1) - 1) // stride + 1

    Uneven `padding` is `[before, after]`. `Conv2D` explains the other arguments.
    """


@spatial(2)
class Conv2D(_ConvNd):
    """Slides learned filters over images. The filters are not flipped.

    With a stride and a dilation of 1 and one group, for a padded `x`, summing over `c, u, v`:

        y[n, o, i, j] = bias[o] + sum(weight[o, c, u, v] * x[n, c, i + u, j + v])

    - `x`: `[N, in_channels, H, W]`, or channels last with `data_format="NHWC"`.
    - `weight`: `[out_channels, in_channels / groups, kH, kW]` in either layout. `bias`: `[out_channels]`.
    - Result: `[N, out_channels, H_out, W_out]`, laid out like `x`. Along each axis:

        out = (size + padding_before + padding_after - dilation * (kernel - 1) - 1) // stride + 1

    - `kernel_size`, `stride` and `dilation` are one integer, or one for each axis. `dilation` is the distance
      between the pixels that a filter reads.
    - `padding` is one size, `[height, width]`, `[top, bottom, left, right]`, or a pair for each of the four
      axes of `x`. "VALID" is none. "SAME" gives `ceil(size / stride)` outputs, puts an odd pixel at the end,
      and as in Paddle makes `dilation` 1.
    - `groups` splits the input and the output channels into that many runs, and connects only runs that
      correspond. With as many groups as channels, the convolution is depthwise.
    - `padding_mode` is "zeros", or "reflect", "replicate" or "circular" as in `functional.pad`.
    - `weight_attr` and `bias_attr` take a `ParamAttr`. `bias_attr=False` leaves the bias out.

    The weight starts normal with variance `2 / (in_channels * kH * kW)`, and the bias at zero.

    >>> conv = nn.Conv2D(3, 8, kernel_size=3, stride=2, padding=1)
    >>> conv.weight.shape, conv(paddle.ones([1, 3, 32, 32])).shape
    (paddle.Size([8, 3, 3, 3]), paddle.Size([1, 8, 16, 16]))
    """


@spatial(3)
class Conv3D(_ConvNd):
    """Slides learned filters over volumes. The filters are not flipped.

    With a stride and a dilation of 1 and one group, for a padded `x`, summing over `c, t, u, v`:

        y[n, o, d, i, j] = bias[o] + sum(weight[o, c, t, u, v] * x[n, c, d + t, i + u, j + v])

    - `x`: `[N, in_channels, D, H, W]`, or channels last with `data_format="NDHWC"`.
    - `weight`: `[out_channels, in_channels / groups, kD, kH, kW]` in either layout. `bias`: `[out_channels]`.
    - Result: `[N, out_channels, D_out, H_out, W_out]`, laid out like `x`. Along each axis:

        out = (size + padding_before + padding_after - dilation * (kernel - 1) - 1) // stride + 1

    Uneven `padding` is `[front, back, top, bottom, left, right]`. `Conv2D` explains the other arguments.
    """


class _ConvTranspose(_ConvNd):
    _transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Any = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups,
            weight_attr=weight_attr, bias_attr=bias_attr, data_format=data_format,
        )  # fmt: skip
        self.output_padding = output_padding

    def forward(self, x: Tensor, output_size: Sizes | None = None) -> Tensor:
        extra = self.output_padding if output_size is None else 0
        return self._settings.transposed(x, self.weight, self.bias, extra, output_size)


@spatial(1)
class Conv1DTranspose(_ConvTranspose):
    """The transpose of `Conv1D`, in which a stride enlarges the signals.

    The element of `x` at position `i` scales its channel's filters, which are added to the result from
    position `i * stride` on. `padding` is then cut off the edges.

    - `x`: `[N, in_channels, L]`, or channels last with `data_format="NLC"`.
    - `weight`: `[in_channels, out_channels / groups, kL]`, with the inputs first. `bias`: `[out_channels]`.
    - Result: `[N, out_channels, L_out]`, laid out like `x`. Along each axis:

        out = (size - 1) * stride + dilation * (kernel - 1) + 1 - padding_before - padding_after

    `output_padding` lengthens the end of each axis by less than `stride`. A call's `output_size` asks for
    such a length directly.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Any = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
    ) -> None:
        # Only in one dimension does Paddle take `groups` before `dilation`.
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, output_padding, dilation, groups,
            weight_attr, bias_attr, data_format,
        )  # fmt: skip


@spatial(2)
class Conv2DTranspose(_ConvTranspose):
    """The transpose of `Conv2D`, in which a stride enlarges the images.

    The element of `x` at position `i` scales its channel's filters, which are added to the result from
    position `i * stride` on. `padding` is then cut off the edges.

    - `x`: `[N, in_channels, H, W]`, or channels last with `data_format="NHWC"`.
    - `weight`: `[in_channels, out_channels / groups, kH, kW]`, with the inputs first. `bias`:
      `[out_channels]`.
    - Result: `[N, out_channels, H_out, W_out]`, laid out like `x`. Along each axis:

        out = (size - 1) * stride + dilation * (kernel - 1) + 1 - padding_before - padding_after

    `output_padding` lengthens the end of each axis by less than `stride`. A call's `output_size` asks for
    such a length directly.

    >>> up = nn.Conv2DTranspose(8, 3, kernel_size=3, stride=2, padding=1, output_padding=1)
    >>> up.weight.shape, up(paddle.ones([1, 8, 16, 16])).shape
    (paddle.Size([8, 3, 3, 3]), paddle.Size([1, 3, 32, 32]))
    """


@spatial(3)
class Conv3DTranspose(_ConvTranspose):
    """The transpose of `Conv3D`, in which a stride enlarges the volumes.

    The element of `x` at position `i` scales its channel's filters, which are added to the result from
    position `i * stride` on. `padding` is then cut off the edges.

    - `x`: `[N, in_channels, D, H, W]`, or channels last with `data_format="NDHWC"`.
    - `weight`: `[in_channels, out_channels / groups, kD, kH, kW]`, with the inputs first. `bias`:
      `[out_channels]`.
    - Result: `[N, out_channels, D_out, H_out, W_out]`, laid out like `x`. Along each axis:

        out = (size - 1) * stride + dilation * (kernel - 1) + 1 - padding_before - padding_after

    `output_padding` lengthens the end of each axis by less than `stride`. A call's `output_size` asks for
    such a length directly.
    """


Conv1d, Conv2d, Conv3d = Conv1D, Conv2D, Conv3D
